from types import SimpleNamespace

import numpy as np
import pytest

from storykin.arrays import unit
from storykin.errors import InputError
from storykin.stories import text_key
from storykin.training.rankings import rank_neighbours
from tests.llm.drafts import rankings

pytest_plugins = ["tests.llm_server"]

MODEL = SimpleNamespace(embed=lambda stories: unit(np.random.default_rng(0).normal(size=(len(stories), 8))))


@pytest.mark.parametrize(("count", "size"), [(6, 6), (48, 16)])
def test_a_group_holds_different_stories(llm_server, count, size):
    llm_server.answer = rankings
    texts = [f"story {number}" for number in range(count)]
    (ranking,) = rank_neighbours(texts * 2, MODEL, llm_server.llm(), n=1)
    assert len(set(ranking.stories) & set(map(text_key, texts))) == len(ranking.closest) == size


def test_too_few_stories(llm_server):
    with pytest.raises(InputError, match="at least 5 different"):
        rank_neighbours(["a", "b", "c", "d", "d"], MODEL, llm_server.llm())
