"""What can be scored: a model, the Jaccard baseline, or another system's vectors."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from storykin import space
from storykin.arrays import unit
from storykin.errors import InputError
from storykin.evaluation.similarity import Cosines, Similarity, WordOverlap
from storykin.model import Model
from storykin.reading import as_stories
from storykin.stories import Story, text_key
from storykin.views import check_aspects


class Jaccard:
    """The task's baseline: the story that shares more of its words with the anchor is closer."""

    name = "jaccard"


class GivenVectors:
    """Vectors that another system made, as an array or a .npy file, with one row for each of `stories`."""

    def __init__(self, vectors: Any, stories: Iterable[Any], name: str | None = None) -> None:
        is_file = isinstance(vectors, str | os.PathLike)
        self.name = name or (os.fspath(vectors) if is_file else "vectors")
        keys = [text_key(story.text) for story in as_stories(stories)]
        try:
            if is_file:
                vectors = np.lib.format.open_memmap(vectors, mode="r")
            array = np.asarray(vectors).astype(np.float64, casting="same_kind")
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.name} is not a .npy array of numbers. Save it with numpy.save.") from error
        if array.ndim != 2 or len(array) != len(keys):
            raise InputError(
                f"{self.name} has the shape {array.shape}, but there are {len(keys):,} stories. "
                "Give the stories that it was made from, one for each row."
            )
        if len(bad := np.flatnonzero(~(np.isfinite(array).all(axis=1) & array.any(axis=1)))):
            raise InputError(f"Row {bad[0] + 1} of {self.name} is all zeros, or not finite. Make it again.")
        self._vectors = unit(array / np.abs(array).max(axis=1, keepdims=True))
        self._rows = {key: row for row, key in reversed(list(enumerate(keys)))}

    def of(self, stories: Sequence[Story]) -> Cosines:
        if missing := [story for story in stories if text_key(story.text) not in self._rows]:
            raise InputError(
                f"{self.name} has no vector for {len(missing):,} of {len(stories):,} stories "
                f"(first: {missing[0].text[:40]!r}). Score it on the stories that it was made from."
            )
        return Cosines(self._vectors[[self._rows[text_key(story.text)] for story in stories]])


System = Model | Jaccard | GivenVectors


def check_usable(system: System, stories: Sequence[Story], weights: Mapping[str, float] | None) -> None:
    """Raise, before anything is embedded, whatever would stop this system from scoring these stories."""
    if weights:
        space.chosen_shares(weights, system.block_weights if isinstance(system, Model) else {}, system.name)
    if isinstance(system, Model):
        system.check_fitted()
        check_aspects(system.recipe.views, stories)
    elif isinstance(system, GivenVectors):
        system.of(stories)


def similarity_of(system: System, stories: Sequence[Story], weights: Mapping[str, float] | None) -> Similarity:
    check_usable(system, stories, weights)
    if isinstance(system, Jaccard):
        return WordOverlap(stories)
    if isinstance(system, GivenVectors):
        return system.of(stories)
    vectors = system.embed(stories)
    if not weights:
        return Cosines(vectors)
    shares = space.chosen_shares(weights, system.block_weights, system.name)
    sizes = {name: abs(share) for name, share in shares.items()}
    signs = np.repeat(np.sign(list(shares.values())), vectors.shape[1] // len(shares)).astype(np.float32)
    return Cosines(space.weighted(space.unit_blocks(vectors, system.spans), system.blocks, sizes), signs)
