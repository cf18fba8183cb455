"""The space: frozen steps on vectors. Each acts on one row and one block at a time."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from storykin.arrays import Vectors, unit
from storykin.errors import InputError
from storykin.recipe import Step


def apply_step(step: Step, fitted: NDArray[Any], vectors: Vectors, blocks: Sequence[slice]) -> Vectors:
    """One step on vectors whose blocks have unit length, as they have again afterwards.

    `fitted` is [d] for `centre` and `diagonal`, and [k, d], orthonormal within each block, for the others.
    """
    return np.hstack([unit(_moved(step, fitted[..., block], vectors[:, block])) for block in blocks])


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
        raise InputError(
            f"Cannot read the weights {text!r}. Name each block once, as in action=1,outcome=-1."
        )
    return weights


def check_weights(weights: Mapping[str, float], blocks: Collection[str], model: str) -> None:
    if not blocks:
        raise InputError(f"{model} has no aspect blocks to weigh. Use a model that has, such as small.")
    if unknown := [name for name in weights if name not in blocks]:
        raise InputError(f"{model} has no block {unknown[0]!r}. Its blocks are {', '.join(blocks)}.")
    if not 0 < sum(map(abs, weights.values())) < math.inf:
        raise InputError("Weights must be finite numbers, and not all zero.")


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
