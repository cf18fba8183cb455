"""Exact search: one product of the query with every stored vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from storykin.arrays import Vectors, unit
from storykin.errors import InputError
from storykin.library.columns import title_in
from storykin.library.filters import Mask
from storykin.library.snapshot import Snapshot
from storykin.library.wording import Wording
from storykin.model import Model
from storykin.progress import log
from storykin.space import chosen_shares
from storykin.stories import Story

if TYPE_CHECKING:
    from storykin.llm.judge import Judge

# A float32 product can fall this far short, and a copy must still reach a threshold of 1.
ROUNDING = 1e-6


@dataclass(frozen=True, slots=True)
class Hit:
    """A story that a search found, and the evidence."""

    id: str
    # The weighted mean of `aspects`, or the cosine for a model without blocks. From -1 to 1.
    score: float
    # The cosine in each block, whatever the weights.
    aspects: Mapping[str, float]
    # The percentage of the library's stories, filtered or not, that score no higher for this query.
    percentile: float
    # The share of wording in common, from 0 to 1: high for a copy, low for a retelling.
    overlap: float
    title: str | None
    text: str
    fields: Mapping[str, Any]
    # From 0 to 1, if a judge was asked and answered.
    judge_score: float | None = None


def title_of(story: Story) -> str | None:
    return title_in(story.fields)


def aspect_scores(model: Model, a: Vectors, b: Vectors) -> dict[str, float]:
    """The cosine of two story vectors in each of the model's blocks."""
    return {name: tidy_score(unit(a[block]) @ unit(b[block])) for name, block in model.blocks.items()}


def tidy_score(score: Any) -> float:
    """A cosine without float32's noise."""
    return round(min(max(float(score), -1.0), 1.0), 6)


def weight_scale(model: Model, weights: Mapping[str, float] | None) -> Vectors:
    """What to multiply a query by, so that its product with a stored vector weighs the blocks as asked."""
    if not weights:
        return np.ones(1, np.float32)
    own, scale = model.block_weights, np.zeros(model.spans[-1].stop or 0, np.float32)
    for name, share in chosen_shares(weights, own, model.name).items():
        scale[model.blocks[name]] = share / own[name]
    return scale


def check_threshold(threshold: float) -> None:
    if not -1 <= threshold <= 1:
        raise InputError(f"The threshold is a score, from -1 to 1, and cannot be {threshold}.")


@dataclass(frozen=True)
class Query:
    story: Story
    vector: Vectors
    scale: Vectors
    # Its own row, if it is a stored story.
    row: int | None = None


def find_hits(
    snapshot: Snapshot, model: Model, query: Query, allowed: Mask, k: int | None, threshold: float | None
) -> list[Hit]:
    """The best of the allowed rows. Ties go to the story that was added first."""
    scores = snapshot.vectors @ (query.vector * query.scale)
    rows = np.flatnonzero(allowed if threshold is None else allowed & (scores >= threshold - ROUNDING))
    others = scores
    if query.row is not None:
        rows, others = rows[rows != query.row], np.delete(scores, query.row)
    if k is not None and k < len(rows):
        rows = rows[scores[rows] >= np.partition(scores[rows], -k)[-k] - ROUNDING]
    rows = rows[np.argsort(-scores[rows].round(6), kind="stable")][:k]
    no_higher = np.searchsorted(np.sort(others), scores[rows] + ROUNDING, side="right")
    wording = Wording(query.story.text)
    return [
        Hit(
            id=str(story.id),
            score=tidy_score(scores[row]),
            aspects=aspect_scores(model, query.vector, snapshot.vectors[row]),
            percentile=round(100 * int(count) / len(others), 4),
            overlap=round(wording.overlap(Wording(story.text)), 4),
            title=title_of(story),
            text=story.text,
            fields=story.fields,
        )
        for row, count, story in zip(rows, no_higher, snapshot.stories(rows), strict=True)
    ]


def reranked(hits: Sequence[Hit], query: Story, judge: "Judge") -> list[Hit]:
    """The hits in the judge's order. One that it gave no answer for keeps its place."""
    scores = judge.score(query, [hit.text for hit in hits]) if hits else []
    judged = [replace(hit, judge_score=score) for hit, score in zip(hits, scores, strict=True) if score is not None]
    if len(judged) < len(hits) and not judge.llm.is_unfinished:
        log.warning("The judge scored %d of %d hits. The others keep their places.", len(judged), len(hits))
    best_first = iter(sorted(judged, key=lambda hit: -(hit.judge_score or 0)))
    return [hit if score is None else next(best_first) for hit, score in zip(hits, scores, strict=True)]
