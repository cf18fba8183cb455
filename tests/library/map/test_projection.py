import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist
from sklearn.manifold import trustworthiness
from threadpoolctl import threadpool_limits

from storykin.arrays import unit
from storykin.library.map.projection import project


def families(count, kinds, seed=0):
    """Vectors around some centres, in too many dimensions for a linear projection."""
    chance = np.random.default_rng(seed)
    kind = np.arange(count) % kinds
    return unit(chance.normal(size=(kinds, 48))[kind] + 0.5 * chance.normal(size=(count, 48))), kind


def beside_their_kind(points, kind):
    return (kind[KDTree(points).query(points, k=6)[1][:, 1:]] == kind[:, None]).mean()


@pytest.mark.parametrize("count", [1, 2, 3, 6, 7, 20])
def test_a_few_stories_get_distinct_points_that_never_move(count):
    vectors, _ = families(count, 3)
    points = project(vectors)
    assert points.shape == (count, 2)
    assert np.abs(points).max() <= 1
    assert len(np.unique(points, axis=0)) == count
    assert np.array_equal(points, project(vectors))


def test_three_stories_keep_their_distances():
    vectors, _ = families(3, 2)
    ratios = pdist(project(vectors)) / pdist(vectors)
    assert ratios == pytest.approx(ratios[0], rel=1e-3)


@pytest.mark.parametrize("distinct", [1, 2, 12])
def test_copies_share_a_point(distinct):
    points = project(np.tile(families(distinct, 3)[0], (5, 1))).reshape(5, distinct, 2)
    assert np.abs(points - points[0]).max() < 1e-4


def test_neighbours_stay_together_on_any_number_of_threads():
    vectors, kind = families(300, 30)
    with threadpool_limits(3):
        points = project(vectors)
    true, drawn = (np.argsort(cdist(space, space))[:, 1:10] for space in (vectors, points))
    assert np.mean([len(set(a) & set(b)) / 9 for a, b in zip(true, drawn, strict=True)]) > 0.95
    assert trustworthiness(vectors, points, n_neighbors=5) > 0.98
    assert beside_their_kind(points, kind) > 0.98
    with threadpool_limits(1):
        assert np.array_equal(points, project(vectors))


def test_fifty_thousand_stories_lie_among_their_kind_and_not_in_heaps():
    vectors, kind = families(50_000, 40)
    points = project(vectors, landmarks=600)
    assert beside_their_kind(points, kind) > 0.97
    assert len(np.unique(points, axis=0)) > 49_000
