import tracemalloc

import numpy as np
import pytest

from storykin.arrays import unit
from storykin.library import duplicates
from storykin.library.duplicates import groups_of
from tests.library.fakes import tale


def test_groups_tell_a_copy_from_a_retelling(library):
    texts = {"a": "greed steals gold and dies", "b": tale(1), "c": "greed steals gold and dies"}
    library.add({"id": id, "text": text} for id, text in (texts | {"d": "greed steals hens so dies"}).items())
    (group,) = library.duplicates(0.8)
    assert [(one.id, one.like, one.overlap) for one in group] == [("a", "c", 1), ("c", "a", 1), ("d", "a", 0)]
    assert group[1].score == 1 > group[2].score >= 0.8
    assert [[one.id for one in group] for group in library.duplicates(0.8, where="id != a")] == [["c", "d"]]
    assert [len(group) for group in library.duplicates(1)] == [2]
    assert library.duplicates(where="id = nobody") == []


def test_a_chain_does_not_become_one_group():
    angles = np.arange(100) * 0.03
    groups = groups_of(np.float32([np.cos(angles), np.sin(angles)]).T, np.cos(0.04))
    assert sorted(member for group in groups for member in group) == list(range(100))
    assert max(max(group) - min(group) for group in groups) <= 4


@pytest.mark.parametrize("sketch_width", [2, 4, 128])
@pytest.mark.parametrize("seed", range(5))
def test_every_story_with_a_near_neighbour_is_in_one_group(seed, sketch_width, monkeypatch):
    monkeypatch.setattr(duplicates, "_SKETCH_WIDTH", sketch_width)
    monkeypatch.setattr(duplicates, "_TILE", 37)
    monkeypatch.setattr(duplicates, "_LEADS_AT_ONCE", 7)
    vectors = unit(np.random.default_rng(seed).standard_normal((300, 5)))
    near = (vectors @ vectors.T >= 0.93) & ~np.eye(300, dtype=bool)
    groups = groups_of(vectors, 0.93)
    assert sorted(member for group in groups for member in group) == np.flatnonzero(near.any(axis=1)).tolist()
    for group in groups:
        lead = next(iter(group))
        assert all(near[member, like] and lead in (member, like, group[like]) for member, like in group.items())


def test_the_matrix_of_all_pairs_is_never_made():
    vectors = unit(np.random.default_rng(0).standard_normal((30_000, 32)))
    vectors[29_000] = vectors[5]
    tracemalloc.start()
    groups = groups_of(vectors, 0.99)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert groups == [{5: 29_000, 29_000: 5}]
    assert peak < 200e6
