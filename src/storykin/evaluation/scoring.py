"""Score a system on labelled triplets, or on finding the other stories of a group."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from storykin.errors import InputError
from storykin.evaluation.results import RetrievalResult, TripletResult, column_values
from storykin.evaluation.similarity import distinct
from storykin.evaluation.systems import System, similarity_of
from storykin.model import Model
from storykin.progress import log, tracked
from storykin.reading import as_stories, as_triplets
from storykin.routing import Router
from storykin.stories import Story, text_key

# How many scores are held at once. The whole matrix of pairs never is.
_SCORES_AT_ONCE = 4_000_000


def evaluate(
    system: System,
    triplets: Iterable[Any],
    *,
    weights: Mapping[str, float] | None = None,
    router: Router | None = None,
) -> TripletResult:
    """Accuracy on labelled triplets. As in the task, a tie is the answer B.

    `weights` replaces the weights of a model's blocks: `{"action": 1}` scores that block alone.
    """
    triplets = as_triplets(triplets, labelled=True)
    if not triplets:
        raise InputError("There are no triplets to score.")
    stories, places = distinct(story for triplet in triplets for story in triplet.stories)
    similarity = similarity_of(system, stories, weights)
    comparisons = [similarity.compare(*row) for row in places.reshape(-1, 3)]
    if router:
        # A model's threshold suits its own margins only.
        own = system.recipe.routing.threshold if isinstance(system, Model) and not weights else None
        comparisons = router.route(triplets, comparisons, own)
    labels = np.array([triplet.a_is_closer for triplet in triplets])
    return TripletResult(
        name=system.name,
        columns=np.array([triplet.as_row() for triplet in triplets]),
        correct=labels == [one.text_a_is_closer for one in comparisons],
        signed_margins=np.where(labels, 1.0, -1.0) * [one.margin for one in comparisons],
        decided_by=np.array([one.decided_by for one in comparisons]),
    )


def evaluate_retrieval(
    system: System, stories: Iterable[Any], group: str, *, weights: Mapping[str, float] | None = None
) -> RetrievalResult:
    """How soon each story finds another with the same value in the column `group`.

    A story that is alone in its group, or has none, is a candidate but not a query. A tie counts against.
    """
    stories, groups = grouped(as_stories(stories), group)
    queries = np.flatnonzero(np.bincount(groups)[groups] > 1)
    similarity = similarity_of(system, stories, weights)
    size = max(1, _SCORES_AT_ONCE // len(stories))
    blocks = [queries[start : start + size] for start in range(0, len(queries), size)]
    ranks = np.concatenate(
        [_ranks(similarity.scores(block), block, groups) for block in tracked(blocks, "Ranking", len(blocks))]
    )
    return RetrievalResult(system.name, np.array([stories[row].as_row() for row in queries]), ranks == 1, ranks)


def grouped(stories: Sequence[Story], column: str) -> tuple[list[Story], NDArray[np.intp]]:
    """The stories without repeats, and the number of each one's group. A blank cell is a group of one."""
    values = column_values([story.as_row() for story in stories], column)
    first: dict[str, tuple[Story, str | int]] = {}
    for row, (story, value) in enumerate(zip(stories, values, strict=True)):
        first.setdefault(text_key(story.text), (story, value or row))
    if len(first) < len(stories):
        log.warning("Left out %d repeat(s) of an earlier story's text.", len(stories) - len(first))
    numbers: dict[str | int, int] = {}
    groups = [numbers.setdefault(value, len(numbers)) for _, value in first.values()]
    if not 1 < len(numbers) < len(groups):
        raise InputError(f"The column {column!r} must put two stories in one group, and a third outside it.")
    return [story for story, _ in first.values()], np.array(groups, dtype=np.intp)


def _ranks(scores: NDArray[Any], queries: NDArray[np.intp], groups: NDArray[np.intp]) -> NDArray[np.intp]:
    scores[np.arange(len(queries)), queries] = -np.inf
    same = groups[queries, None] == groups
    best = np.where(same, scores, -np.inf).max(axis=1, keepdims=True)
    return np.asarray(1 + ((scores >= best) & ~same).sum(axis=1))
