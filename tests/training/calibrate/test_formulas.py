import numpy as np
import pytest
from scipy.optimize import nnls

from storykin import space
from storykin.errors import ModelError
from storykin.recipe import Step
from storykin.training.calibrate import formulas
from tests.planted import unit_rows

WHOLE = [slice(None)]


def vectors_of(count, width):
    return unit_rows(np.random.default_rng(1).normal(0.5, 1, (count, width))).astype(np.float32)


def test_margin_weights_are_normalised_means_and_never_negative():
    margins = [np.array([0.4, 0.2]), np.array([0.3, -0.1]), np.array([-0.2, 0.1])]
    assert formulas.margin_weights(margins) == pytest.approx([0.75, 0.25, 0])
    assert formulas.margin_weights([np.array([-1.0]), np.array([0.0])]) == [0.5, 0.5]


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_top_components_are_the_singular_vectors(shape):
    vectors = vectors_of(*shape)
    expected = np.linalg.svd(vectors - vectors.mean(axis=0))[2][:3]
    assert np.abs(formulas.top_components(vectors, 3) @ expected.T) == pytest.approx(np.eye(3), abs=1e-4)


@pytest.mark.parametrize("alpha", [0.01, 0.1, 1])
@pytest.mark.parametrize("width", [6, 96])
def test_the_diagonal_is_the_papers_ridge_nnls(alpha, width):
    vectors = vectors_of(120, width)
    rows, labels = np.arange(120).reshape(40, 3), np.arange(40) % 2
    q, a, b = vectors[rows.T]
    system = np.vstack([(q - b) ** 2 - (q - a) ** 2, alpha**0.5 * np.eye(width)])
    expected = nnls(system, np.concatenate([2.0 * labels - 1, np.zeros(width)]))[0]
    ordered = np.where(labels[:, None], rows, rows[:, [0, 2, 1]])
    assert formulas.diagonal(vectors, ordered, alpha) == pytest.approx(expected / expected.max(), abs=1e-4)


def test_a_story_that_lies_in_zeroed_dimensions_keeps_its_direction():
    vectors = np.array([[1, 0, 0], [0.8, 0.6, 0], [0, 0, 1], [0, 1, 0]], dtype=np.float32)
    for triplet in ([0, 1, 2], [0, 3, 0]):
        weights = formulas.diagonal(vectors, np.array([triplet]), 0.1)
        assert space.apply_step(Step(kind="diagonal"), weights, vectors, WHOLE)[3] == pytest.approx([0, 1, 0])


def test_a_step_that_leaves_nothing_of_a_vector_says_so():
    vectors = vectors_of(2, 8)
    with pytest.raises(ModelError, match="leaves nothing"):
        space.apply_step(Step(kind="mean-direction"), vectors[:1], vectors, WHOLE)
