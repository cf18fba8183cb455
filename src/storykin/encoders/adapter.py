"""Changes to an encoder's weights, as they are stored in a model folder.

The weight `NAME` is cut down to `NAME.rows` and `NAME.columns`, and then changes by `NAME.delta`, or by
`NAME.up @ NAME.down`. A stored matrix of int8 has its rows' scales beside it, in `….scale`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from storykin.arrays import Arrays, quantised

AXES = ("rows", "columns")


def is_pruned(adapter: Arrays) -> bool:
    return any(name.rpartition(".")[2] in AXES for name in adapter)


def merged(name: str, weight: NDArray[Any], adapter: Arrays) -> NDArray[np.float32]:
    """A weight with the adapter's change to it, if there is one."""
    for axis, kept in enumerate(AXES):
        if f"{name}.{kept}" in adapter:
            weight = weight.take(adapter[f"{name}.{kept}"], axis)
    if f"{name}.delta" in adapter:
        weight = weight + _unpacked(adapter, f"{name}.delta")
    if f"{name}.up" in adapter:
        weight = weight + _unpacked(adapter, f"{name}.up") @ _unpacked(adapter, f"{name}.down")
    return weight.astype(np.float32)


def packed(changes: Arrays) -> dict[str, NDArray[Any]]:
    """Changes at a quarter of their size. The rounding is far finer than that of the int8 engine."""
    adapter: dict[str, NDArray[Any]] = {}
    for name, change in changes.items():
        if change.ndim == 2:
            adapter[name], adapter[f"{name}.scale"] = quantised(change, 127)
        else:
            adapter[name] = change.astype(np.float32)
    return adapter


def _unpacked(adapter: Arrays, name: str) -> NDArray[np.float64]:
    # In float64, a product rounds to the same float32 on every machine.
    array = adapter[name].astype(np.float64)
    return array * adapter[f"{name}.scale"][:, None] if f"{name}.scale" in adapter else array
