"""How alike some stories are: by their vectors, or by the words that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from storykin.arrays import Vectors
from storykin.model import Comparison, compare_vectors
from storykin.stories import ASPECTS, Story


class Similarity(Protocol):
    """Stories are named by their positions."""

    def compare(self, anchor: int, a: int, b: int) -> Comparison: ...

    def scores(self, queries: NDArray[np.intp]) -> NDArray[Any]:
        """For each query, its score with every story."""


@dataclass(frozen=True)
class Cosines:
    vectors: Vectors
    # Turns a vector into a query: -1 on the blocks whose weight is negative.
    signs: Vectors | float = 1.0

    def compare(self, anchor: int, a: int, b: int) -> Comparison:
        return compare_vectors(self.vectors[anchor] * self.signs, self.vectors[a], self.vectors[b], {})

    def scores(self, queries: NDArray[np.intp]) -> NDArray[Any]:
        return np.asarray((self.vectors[queries] * self.signs) @ self.vectors.T)


class WordOverlap:
    """The Jaccard index of two stories' sets of words."""

    def __init__(self, stories: Sequence[Story]) -> None:
        self._words = [frozenset(story.text.lower().split()) for story in stories]

    def compare(self, anchor: int, a: int, b: int) -> Comparison:
        first, second = self._score(anchor, a), self._score(anchor, b)
        decided_by: Any = "tie" if first == second else "embedding"
        return Comparison(first > second, first - second, decided_by, first, second, {})

    def scores(self, queries: NDArray[np.intp]) -> NDArray[Any]:
        return np.array([[self._score(query, other) for other in range(len(self._words))] for query in queries])

    def _score(self, one: int, other: int) -> float:
        shared = len(self._words[one] & self._words[other])
        return shared / (len(self._words[one]) + len(self._words[other]) - shared)


def distinct(stories: Iterable[Story]) -> tuple[list[Story], NDArray[np.intp]]:
    """The stories that differ in text or aspects, and where among them each given story is."""
    found: dict[tuple[str | None, ...], tuple[int, Story]] = {}
    places = [found.setdefault((story.text, *map(story.aspect, ASPECTS)), (len(found), story))[0] for story in stories]
    return [story for _, story in found.values()], np.array(places, dtype=np.intp)
