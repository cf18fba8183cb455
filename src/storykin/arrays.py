"""Small helpers on vectors and on named arrays."""

import hashlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vectors: TypeAlias = NDArray[np.float32]
Arrays: TypeAlias = Mapping[str, NDArray[Any]]


def unit(vectors: NDArray[Any]) -> Vectors:
    """Scale each row to length one. A row of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)


def under(arrays: Arrays, prefix: str) -> dict[str, NDArray[Any]]:
    """The arrays named `prefix.*`, without the prefix."""
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def prefixed(arrays: Arrays, prefix: str) -> dict[str, NDArray[Any]]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def quantised(matrix: NDArray[Any], largest: int) -> tuple[NDArray[np.int8], Vectors]:
    """Whole numbers within ±`largest`, and the scale of each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / largest
    return np.round(matrix / scales[:, None]).astype(np.int8), scales.astype(np.float32)


def digest(description: str, arrays: Arrays) -> str:
    """A short hash of some settings and the arrays that go with them."""
    running = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        running.update(name.encode())
        running.update(np.ascontiguousarray(arrays[name]).data)
    return running.hexdigest()[:16]
