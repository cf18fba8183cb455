"""Which passages of two stories correspond: the best pairing that keeps the order of both."""

from collections.abc import Sequence
from importlib.resources import files
from statistics import NormalDist
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from storykin.arrays import Vectors
from storykin.model import Model
from storykin.progress import tracked
from storykin.sentences import Span, sentence_spans
from storykin.stories import Story

MAX_PASSAGES = 200

# Roughly how often a passage with no counterpart may find one all the same.
_FALSE_MATCHES = 0.15
# Keeping the order leaves a passage only so many candidates, however long the other story is.
_MOST_CANDIDATES = 16
_PASSAGES_AT_ONCE = 16

_bystander_vectors: WeakKeyDictionary[Model, Vectors] = WeakKeyDictionary()


def passage_spans(text: str) -> list[Span]:
    """The text's sentences, joined into even runs if there are over `MAX_PASSAGES`."""
    sentences = sentence_spans(text)
    runs = np.array_split(np.arange(len(sentences)), min(len(sentences), MAX_PASSAGES))
    return [(sentences[run[0]][0], sentences[run[-1]][1]) for run in runs]


def correspondences(a: Sequence[str], b: Sequence[str], model: Model) -> list[tuple[int, int, float]]:
    """The place of a passage in `a`, that of its counterpart in `b`, and their cosine.

    Each encoder has its own range of cosines, so no fixed threshold would do. A pair must stand out from
    what its two passages score with the rest of the other story, and with some unrelated sentences.
    """
    first, second = np.split(_vectors([*a, *b], model), [len(a)])
    if model not in _bystander_vectors:
        lines = (files(__package__) / "bystanders.txt").read_text(encoding="utf-8").splitlines()
        _bystander_vectors[model] = _vectors(lines, model)
    bystanders = _bystander_vectors[model]
    surprise = (_surprise(first, second, bystanders) + _surprise(second, first, bystanders).T) / 2
    # The more passages there are to choose from, the higher the best of them scores by chance.
    needed = NormalDist().inv_cdf(1 - _FALSE_MATCHES / min(max(len(a), len(b)), _MOST_CANDIDATES))
    return [(row, column, float(first[row] @ second[column])) for row, column in align(surprise - needed)]


def align(gains: NDArray[Any]) -> list[tuple[int, int]]:
    """The cells with the greatest total gain, such that each lies below and to the right of the last."""
    row, column = gains.shape
    best = np.zeros((row + 1, column + 1))
    for at, line in enumerate(gains):
        best[at + 1, 1:] = np.maximum.accumulate(np.maximum(best[at, 1:], best[at, :-1] + line))
    cells = []
    while best[row, column] > 0:
        if best[row, column] == best[row - 1, column]:
            row -= 1
        elif best[row, column] == best[row, column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            cells.append((row, column))
    return cells[::-1]


def _surprise(passages: Vectors, others: Vectors, bystanders: Vectors) -> NDArray[Any]:
    """Each passage's cosines with the others, in standard deviations above its mean."""
    cosines = passages @ np.vstack([others, bystanders]).T
    spread = np.maximum(cosines.std(axis=1, keepdims=True), 1e-6)
    return np.asarray((cosines - cosines.mean(axis=1, keepdims=True)) / spread)[:, : len(others)]


def _vectors(passages: Sequence[str], model: Model) -> Vectors:
    """A passage has no written aspects, and no ending of its own, so it stands in for every view."""
    views = model.recipe.views
    whole, starts = views[0].but(select="story"), range(0, len(passages), _PASSAGES_AT_ONCE)
    read = [
        model.encode_view(whole, [Story(text) for text in passages[start : start + _PASSAGES_AT_ONCE]])
        for start in tracked(starts, "Reading passages", len(starts))
    ]
    return model.finish([np.vstack(read)] * len(views))
