"""The fits of UBSE (Marogel and Popescu 2026, section 3), each on one block of unit vectors.

`triplets` has a row (anchor, closer, farther) of positions in `vectors` for each labelled triplet.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from storykin.arrays import Vectors, unit

Margins = NDArray[np.float64]
Positions = NDArray[np.intp]

# A dimension that NNLS zeroes keeps this much of the largest weight, so that no vector can vanish.
_LEAST_WEIGHT = 1e-6
_TOLERANCE, _MOST_STEPS = 1e-4, 20_000


def signed_margins(vectors: Vectors, triplets: Positions) -> Margins:
    """The anchor's cosine with the closer story, less its cosine with the farther."""
    anchor, closer, farther = vectors[triplets.T]
    return np.asarray((anchor * (closer - farther)).sum(axis=1, dtype=np.float64))


def margin_weights(margins: list[Margins]) -> list[float]:
    """Equation 1, normalised. A part whose mean margin is negative gets nothing, unless all are."""
    means = np.maximum([part.mean() for part in margins], 0)
    shares = means / means.sum() if means.any() else np.full(len(means), 1 / len(means))
    return [float(share) for share in shares]


def mean_direction(vectors: Vectors) -> Vectors:
    return unit(vectors.mean(axis=0, keepdims=True, dtype=np.float64))


def top_components(vectors: Vectors, k: int) -> Vectors:
    """The first k right singular vectors of the centred rows, from the smaller of their two Gram matrices."""
    centred = vectors - vectors.mean(axis=0, dtype=np.float64)
    is_wide = len(centred) < centred.shape[1]
    gram = centred @ centred.T if is_wide else centred.T @ centred
    top = eigh(gram, subset_by_index=(len(gram) - k, len(gram) - 1))[1].T[::-1]
    return unit(top @ centred if is_wide else top)


def diagonal(vectors: Vectors, triplets: Positions, alpha: float) -> Vectors:
    """The weight of each dimension, up to scale.

    F is d²(anchor, farther) - d²(anchor, closer), so every target is +1. That is the paper's F times its t.
    """
    anchor, closer, farther = vectors[triplets.T].astype(np.float64)
    weights = ridge_nnls((anchor - farther) ** 2 - (anchor - closer) ** 2, alpha)
    if not weights.any():
        return np.ones_like(weights, dtype=np.float32)
    return np.asarray(np.maximum(weights / weights.max(), _LEAST_WEIGHT), dtype=np.float32)


def ridge_nnls(features: NDArray[Any], alpha: float) -> NDArray[np.float64]:
    """The w >= 0 that minimises |Fw - 1|² + alpha |w|².

    The ridge makes this well conditioned, so Nesterov's projected descent gets there far sooner than an
    active set, which nested cross-validation could not afford.
    """
    gram = features @ features.T if len(features) < features.shape[1] else features.T @ features
    curvature = np.linalg.norm(gram) + alpha
    root = (curvature / alpha) ** 0.5
    weights = ahead = np.zeros(features.shape[1])
    for _ in range(_MOST_STEPS):
        # Not BLAS, whose threads stall on products this small when the machine is busy.
        errors = np.einsum("nd,d->n", features, ahead) - 1
        moved = np.maximum(ahead - (np.einsum("n,nd->d", errors, features) + alpha * ahead) / curvature, 0)
        if np.abs(moved - ahead).max() * root**2 <= _TOLERANCE * moved.max():
            return np.asarray(moved)
        weights, ahead = moved, moved + (root - 1) / (root + 1) * (moved - weights)
    return weights
