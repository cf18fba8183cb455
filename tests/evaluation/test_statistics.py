import statistics as plain

import numpy as np
import pytest
from scipy.stats import binomtest, norm

from storykin.evaluation import statistics


@pytest.mark.parametrize(("hits", "n"), [(0, 1), (1, 1), (0, 40), (7, 10), (140, 200), (200, 200)])
def test_wilson_agrees_with_scipy(hits, n):
    assert statistics.wilson(hits, n) == pytest.approx(binomtest(hits, n).proportion_ci(method="wilson"))


@pytest.mark.parametrize(("wins", "losses"), [(0, 1), (3, 3), (14, 34), (9, 2), (600, 540)])
def test_mcnemar_is_the_two_sided_sign_test(wins, losses):
    assert statistics.mcnemar(wins, losses) == pytest.approx(binomtest(wins, wins + losses).pvalue)


def test_the_interval_of_a_difference_adds_half_an_item_to_each_cell():
    values, counts = np.array([1, -1, 0]), np.array([12.5, 5.5, 84])
    mean = np.average(values, weights=counts)
    error = (np.average((values - mean) ** 2, weights=counts) / 102) ** 0.5
    assert statistics.difference_interval(12, 5, 100) == pytest.approx(norm.interval(0.95, mean, error))


def test_d_and_the_interval_of_a_mean():
    values = [1, 0.5, 0.25, 0.5, 1 / 3, 1]
    mean, spread = plain.mean(values), plain.stdev(values)
    assert statistics.effect_size(np.array(values)) == pytest.approx(mean / spread)
    assert statistics.mean_interval(np.array(values)) == pytest.approx(norm.interval(0.95, mean, spread / 6**0.5))
    assert statistics.effect_size(np.full(3, 0.1)) is None
    assert statistics.mean_interval(np.array([0.5])) == (0, 1)
