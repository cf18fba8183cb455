"""Why two stories match: their score in each aspect, and the passages that correspond."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from storykin.arrays import Vectors
from storykin.library.alignment import correspondences, passage_spans
from storykin.library.search import aspect_scores, tidy_score, title_of
from storykin.library.snapshot import Snapshot
from storykin.library.wording import word_overlap
from storykin.model import Model, load
from storykin.reading import as_stories
from storykin.stories import Story


@dataclass(frozen=True, slots=True)
class Telling:
    """One of the two stories, cut into passages: its sentences, or in a long story runs of them."""

    id: str | None
    title: str | None
    passages: list[str]


@dataclass(frozen=True, slots=True)
class Pair:
    """Two passages that correspond, by their places in `passages`, and their cosine."""

    a: int
    b: int
    score: float


@dataclass(frozen=True, slots=True)
class Explanation:
    """`score`, `aspects` and `overlap` are those of a search's hit. `pairs` keep both stories' order."""

    score: float
    aspects: Mapping[str, float]
    overlap: float
    pairs: list[Pair]
    a: Telling
    b: Telling


def explain(
    a: str | Story, b: str | Story, model: Model | None = None, *, stored: Snapshot | None = None
) -> Explanation:
    """Set two stories side by side. One that is in `stored` as it is given is not embedded again."""
    model = model or load()
    stories = as_stories([a, b])
    first, second = (_vector(story, model, stored) for story in stories)
    left, right = map(_telling, stories)
    return Explanation(
        score=tidy_score(first @ second),
        aspects=aspect_scores(model, first, second),
        overlap=round(word_overlap(stories[0].text, stories[1].text), 4),
        pairs=[
            Pair(row, column, tidy_score(score))
            for row, column, score in correspondences(left.passages, right.passages, model)
        ],
        a=left,
        b=right,
    )


def _vector(story: Story, model: Model, stored: Snapshot | None) -> Vectors:
    if stored and (row := stored.find(story.id)) is not None and stored.story(row) == story:
        return np.array(stored.vectors[row])
    return np.array(model.embed([story])[0])


def _telling(story: Story) -> Telling:
    passages = [" ".join(story.text[start:end].split()) for start, end in passage_spans(story.text)]
    return Telling(story.id, title_of(story), passages)
