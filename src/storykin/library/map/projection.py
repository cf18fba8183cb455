"""Vectors as points on a plane, with neighbours kept together."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from storykin.arrays import Vectors
from storykin.progress import tracked

Points: TypeAlias = NDArray[np.float64]

# t-SNE lays out this many stories. Each of the others is set beside the most similar of them.
LANDMARKS = 5000

_FEWEST_FOR_TSNE = 7
_PERPLEXITY = 30
_ITERATIONS = 500
_GUIDES = 8
_ROWS_AT_ONCE = 512


def project(vectors: Vectors, landmarks: int = LANDMARKS) -> Points:
    """A point for each unit vector, within 1 of the origin on both axes. Equal vectors share a point."""
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    distinct = {vectors[row].tobytes(): row for row in sample(len(vectors), landmarks)}
    laid_out = np.array(list(distinct.values()))
    chosen = vectors[laid_out]
    # Threads add numbers up in any order, and t-SNE turns the least difference into another map.
    with threadpool_limits(1):
        if len(chosen) < _FEWEST_FOR_TSNE:
            anchors = _principal_plane(chosen)
        else:
            perplexity = min(_PERPLEXITY, (len(chosen) - 1) / 3)
            anchors = TSNE(perplexity=perplexity, max_iter=_ITERATIONS, random_state=0).fit_transform(chosen)
        points = np.empty((len(vectors), 2))
        points[laid_out] = anchors
        others = np.setdiff1d(np.arange(len(vectors)), laid_out)
        for rows, guides, distances in nearest(vectors, others, chosen, _GUIDES):
            points[rows] = _beside(anchors[guides], distances, np.ptp(anchors) / len(anchors) ** 0.5)
    points -= (points.max(axis=0) + points.min(axis=0)) / 2
    return np.asarray((points / max(np.abs(points).max(), 1e-6)).round(6))


def sample(count: int, most: int) -> NDArray[np.intp]:
    """At most `most` of `count` rows, in order: the same ones on every run."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def nearest(
    vectors: Vectors, rows: NDArray[np.intp], among: Vectors, k: int
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], Vectors]]:
    """A few rows at a time, with their `k` nearest in `among`, in order, and the cosine distances."""
    k, starts = min(k, len(among)), range(0, len(rows), _ROWS_AT_ONCE)
    for start in tracked(starts, "Finding neighbours", len(starts)):
        some = rows[start : start + _ROWS_AT_ONCE]
        distances = np.maximum(1 - vectors[some] @ among.T, 0)
        found = np.argpartition(distances, k - 1, axis=1)[:, :k]
        found = np.take_along_axis(found, np.lexsort((found, np.take_along_axis(distances, found, axis=1))), axis=1)
        yield some, found, np.take_along_axis(distances, found, axis=1)


def _beside(guides: Points, distances: Vectors, reach: float) -> NDArray[Any]:
    """Start at the nearest guide, and lean towards the others by no more than `reach`.

    A plain mean would leave a story whose guides lie in two clusters among strangers between them.
    """
    pulls = guides - guides[:, :1]
    pulls /= np.maximum(np.linalg.norm(pulls, axis=2, keepdims=True) / reach, 1) if reach else 1
    weights = np.maximum(distances.astype(np.float64), 1e-7) ** -2
    return np.asarray(guides[:, 0] + np.einsum("nk,nkd->nd", weights / weights.sum(axis=1)[:, None], pulls))


def _principal_plane(vectors: Vectors) -> Points:
    """The plane that keeps most of the distances. For up to three stories it keeps them all."""
    left, lengths, _ = np.linalg.svd(vectors - vectors.mean(axis=0, dtype=np.float64), full_matrices=False)
    plane = (left * lengths)[:, :2]
    return np.pad(plane, ((0, 0), (0, 2 - plane.shape[1])))
