"""What an evaluation found, item by item, and the figures that follow from it."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from storykin.errors import InputError
from storykin.evaluation import statistics
from storykin.evaluation.statistics import Interval
from storykin.reading import find_column

BLANK = "(blank)"


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """Every field after the name has one entry for each item."""

    name: str
    # Each item's other columns.
    columns: NDArray[np.object_]
    correct: NDArray[np.bool_]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.name}: {self.figures()}>"

    @property
    def n(self) -> int:
        return len(self.correct)

    @property
    def ci95(self) -> Interval:
        """Wilson's interval for the share of items that are right."""
        return statistics.wilson(int(self.correct.sum()), self.n)

    @abstractmethod
    def figures(self) -> dict[str, Any]:
        """The figures, ready for JSON."""

    def by(self, column: str) -> dict[str, Self]:
        """The result for each value of a column."""
        values = np.array([value or BLANK for value in column_values(list(self.columns), column)], dtype=object)
        return {value: self._only(values == value) for value in sorted(set(values))}

    def _only(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[chosen] for field in fields(self)[1:]})


@dataclass(frozen=True, eq=False, repr=False)
class TripletResult(Result):
    # Positive where the margin favours the story that the label names.
    signed_margins: NDArray[np.float64]
    decided_by: NDArray[np.str_]

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def d(self) -> float | None:
        """The mean signed margin over its standard deviation. A judge does not change it."""
        return statistics.effect_size(self.signed_margins)

    def figures(self) -> dict[str, Any]:
        counts = dict(sorted(Counter(self.decided_by.tolist()).items()))
        return {"n": self.n, "accuracy": self.accuracy, "ci95": self.ci95, "d": self.d, "decided_by": counts}


@dataclass(frozen=True, eq=False, repr=False)
class RetrievalResult(Result):
    # For each query, the rank of the first story of its own group, from 1.
    ranks: NDArray[np.intp]

    @property
    def p_at_1(self) -> float:
        return float(self.correct.mean())

    @property
    def mrr(self) -> float:
        return float((1 / self.ranks).mean())

    def figures(self) -> dict[str, Any]:
        mrr = {"mrr": self.mrr, "mrr_ci95": statistics.mean_interval(1 / self.ranks)}
        return {"n": self.n, "p_at_1": self.p_at_1, "ci95": self.ci95} | mrr


@dataclass(frozen=True)
class PairedTest:
    """One system against a baseline on the same items. `wins` are the items that only it got right."""

    model: str
    baseline: str
    difference: float
    ci95: Interval
    wins: int
    losses: int
    p: float


def paired_test(result: Result, baseline: Result) -> PairedTest:
    """McNemar's exact test on accuracy, or on P@1. Both results must be of the same items, in one order."""
    if result.n != baseline.n:
        raise InputError("A paired test needs two results on the same items.")
    wins = int((result.correct & ~baseline.correct).sum())
    losses = int((baseline.correct & ~result.correct).sum())
    interval = statistics.difference_interval(wins, losses, result.n)
    p = statistics.mcnemar(wins, losses)
    return PairedTest(result.name, baseline.name, (wins - losses) / result.n, interval, wins, losses, p)


def column_values(rows: Sequence[Mapping[str, Any]], column: str) -> list[str | None]:
    """A column's values as text, with None where a cell is blank."""
    name = find_column({name: None for row in rows for name in row}, column)
    return [_as_label(row.get(name)) for row in rows]


def _as_label(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or isinstance(value, str):
        return (value or "").strip() or None
    return json.dumps(value, ensure_ascii=False)
