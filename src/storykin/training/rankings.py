"""Rankings for training: an LLM orders groups of stories that a model finds alike."""

from collections.abc import Iterable
from typing import Any

from storykin.errors import InputError
from storykin.llm import LLM
from storykin.llm.ranking import CLOSEST, Ranking, rank_groups
from storykin.model import Model
from storykin.reading import as_stories
from storykin.stories import text_key
from storykin.training.groups import neighbour_groups

GROUP_SIZE = 16


def rank_neighbours(
    stories: Iterable[Any], model: Model, llm: LLM, *, n: int | None = None, seed: int = 0
) -> list[Ranking]:
    """The rankings of the first `n` groups (by default, of all), less those that got no answer."""
    distinct = list({text_key(story.text): story for story in as_stories(stories)}.values())
    if len(distinct) <= CLOSEST:
        raise InputError(f"Ranking needs at least {CLOSEST + 1} different stories. Give more.")
    groups = neighbour_groups(model.embed(distinct), min(GROUP_SIZE, len(distinct)), seed)
    chosen = [[distinct[row] for row in group] for group in groups if len(group) > CLOSEST][:n]
    return [ranking for ranking in rank_groups(chosen, llm) if ranking]
