"""Intervals and tests. Every interval is at 95%."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]

_Z = 1.959963984540054


def wilson(hits: int, n: int) -> Interval:
    """Wilson's score interval for a share."""
    centre = (hits + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(hits * (n - hits) / n + _Z**2 / 4) / (n + _Z**2)
    return 0.0 if hits == 0 else centre - half, 1.0 if hits == n else centre + half


def mean_interval(values: NDArray[Any]) -> Interval:
    """The normal interval for the mean of values from 0 to 1."""
    half = _Z * values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else 1.0
    return max(0.0, float(values.mean() - half)), min(1.0, float(values.mean() + half))


def effect_size(signed_margins: NDArray[Any]) -> float | None:
    """The mean over the sample standard deviation, or None where the margins do not vary."""
    if np.ptp(signed_margins) == 0:
        return None
    return float(signed_margins.mean() / signed_margins.std(ddof=1))


def mcnemar(wins: int, losses: int) -> float:
    """The exact two-sided p-value for items that only one of two systems got right."""
    from scipy.special import bdtr

    return 1.0 if wins == losses else min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def difference_interval(wins: int, losses: int, n: int) -> Interval:
    """Agresti and Min's interval for the difference of two paired shares."""
    size, gap = n + 2, wins - losses
    half = _Z * math.sqrt(wins + losses + 1 - gap**2 / size) / size
    return max(-1.0, gap / size - half), min(1.0, gap / size + half)
