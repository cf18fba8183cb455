"""The space: frozen steps on vectors. Each acts on one row and one block at a time."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from storykin.arrays import Vectors, unit
from storykin.errors import InputError, ModelError
from storykin.recipe import Step

# What is left of a unit vector below this length is rounding error, with no direction of its own.
_VANISHED = 1e-5


def apply_step(step: Step, fitted: NDArray[Any], vectors: Vectors, blocks: Sequence[slice]) -> Vectors:
    """One step on vectors whose blocks have unit length, as they have again afterwards.

    `fitted` is [d] for `centre` and `diagonal`, and [k, d], orthonormal within each block, for the others.
    """
    moved = [_moved(step, fitted[..., block], vectors[:, block]) for block in blocks]
    if any((np.linalg.norm(part, axis=1) < _VANISHED).any() for part in moved):
        raise ModelError(
            f"The model's {step.kind} step leaves nothing of a story's vector. "
            "Calibrate it on more stories, and more varied ones."
        )
    return np.hstack([unit(part) for part in moved])


def unit_blocks(vectors: Vectors, blocks: Sequence[slice]) -> Vectors:
    return np.hstack([unit(vectors[:, block]) for block in blocks])


def weighted(vectors: Vectors, blocks: Mapping[str, slice], weights: Mapping[str, float]) -> Vectors:
    """Scale unit blocks by the roots of their shares, so that a cosine is their weighted sum of cosines."""
    total = sum(weights.values())
    return np.hstack([vectors[:, block] * (weights[name] / total) ** 0.5 for name, block in blocks.items()])


def parse_weights(text: str) -> dict[str, float]:
    """Weights of blocks, written as `action=1,outcome=-1`."""
    pairs = [part.partition("=") for part in text.split(",")]
    try:
        weights = {name.strip().lower(): float(number) for name, _, number in pairs}
    except ValueError:
        weights = {}
    if len(weights) != len(pairs):
        raise InputError(f"Cannot read the weights {text!r}. Name each block once, as in action=1,outcome=-1.")
    return weights


def chosen_shares(weights: Mapping[str, float], shares: Mapping[str, float], model: str) -> dict[str, float]:
    """Each block's signed share of a score, given the user's weights and the model's own shares.

    Blocks that are not named count for nothing, unless every named weight is zero, which switches those off.
    """
    if not shares:
        raise InputError(f"{model} has no separate aspects to weigh. Leave out the weights.")
    if unknown := [name for name in weights if name not in shares]:
        raise InputError(f"{unknown[0]!r} is not an aspect of {model}. Weigh {', '.join(shares)}.")
    if not any(weights.values()):
        weights = {name: share for name, share in shares.items() if name not in weights}
    if not 0 < (total := sum(map(abs, weights.values()))) < math.inf:
        raise InputError("Weights must be finite numbers, and leave at least one aspect switched on.")
    return {name: weights.get(name, 0) / total for name in shares}


def _moved(step: Step, fitted: NDArray[Any], vectors: Vectors) -> NDArray[Any]:
    match step.kind:
        case "centre":
            return np.asarray(vectors - fitted)
        case "diagonal":
            return np.asarray(vectors * np.sqrt(fitted))
        case "mean-direction" | "top-components":
            # Not a BLAS product, whose rounding can depend on how many rows it is given.
            along = np.einsum("nd,kd->nk", vectors, fitted)
            return np.asarray(vectors - np.einsum("nk,kd->nd", along, fitted))
