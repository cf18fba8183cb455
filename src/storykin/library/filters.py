"""Which rows a filter keeps. Values are only ever compared, so no text can act as a query."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from storykin.errors import InputError
from storykin.library.columns import cell_number, cell_text, is_quantity
from storykin.library.filter_syntax import FilterError, evaluate
from storykin.library.snapshot import Snapshot
from storykin.reading.columns import listed, match_column
from storykin.reading.values import json_safe, shortened

Mask: TypeAlias = NDArray[np.bool_]

_ORDERINGS: dict[str, tuple[Callable[[Any, Any], Any], str]] = {
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
}
# Beside a number, a date counts as its year.
_ISO_DATE = r"^(?P<year>\d{4})-\d\d(?:-\d\d|$)"
_OPPOSITES = {
    "!=": "=",
    "not in": "in",
    "not contains": "contains",
    "not like": "like",
    "is not null": "is null",
}
OPERATORS = ("=", *_ORDERINGS, "in", "contains", "like", "is null", *_OPPOSITES)


class Filter(NamedTuple):
    """One condition, such as `Filter("year", ">", 1950)`. `in` takes a list, and `is null` no value."""

    column: str
    operator: str
    value: Any = None


# An expression such as "year > 1950 and genre = drama", a condition, or a list of either that must all hold.
Where: TypeAlias = str | Filter | Sequence[str | Filter | tuple[str, str, Any]] | None


def matching(snapshot: Snapshot, where: Where) -> Mask:
    """For each row, whether it passes."""
    passes = np.ones(len(snapshot), dtype=np.bool_)
    parts: Sequence[Any] = [where] if isinstance(where, str | tuple) else where or []
    for part in parts:
        try:
            if isinstance(part, str):
                passes &= evaluate(part, lambda *condition: _passing(snapshot, *condition))
            elif isinstance(part, tuple | list) and len(part) in (2, 3):
                passes &= _passing(snapshot, *part)
            else:
                raise FilterError("expected text, or a column, an operator and a value")
        except FilterError as error:
            shown = shortened(part if isinstance(part, str) else str(part), 80)
            raise InputError(f"Cannot use the filter {shown!r}: {error}. {listed(_names(snapshot))}") from None
    return passes


def _names(snapshot: Snapshot) -> list[str]:
    return ["id", *snapshot.columns, "text"]


def _passing(snapshot: Snapshot, name: str, comparison: str, value: Any = None) -> Mask:
    column = match_column(_names(snapshot), str(name))
    if column is None:
        raise FilterError(f"there is no column {shortened(str(name))!r}")
    if comparison not in OPERATORS:
        raise FilterError(f"the operator must be one of {', '.join(OPERATORS)}")
    if comparison in _OPPOSITES:
        # A story with no author is not by this author.
        return ~_passing(snapshot, column, _OPPOSITES[comparison], value)
    if comparison == "is null":
        return _mask(pc.is_null(snapshot.texts(column)))
    value = json_safe(list(value) if isinstance(value, set) else value)
    if comparison in ("=", "in"):
        return _among(snapshot, column, value if comparison == "in" and isinstance(value, list) else [value])
    if (text := cell_text(value)) is None:
        raise FilterError(f"{comparison} needs a value")
    if comparison in _ORDERINGS:
        return _ordered(snapshot, column, comparison, text)
    match = pc.match_like if comparison == "like" else pc.match_substring
    return _mask(match(snapshot.texts(column), text, ignore_case=True))


def _among(snapshot: Snapshot, column: str, values: Sequence[Any]) -> Mask:
    kind = snapshot.columns[column].type if column in snapshot.columns else None
    cells, texts = snapshot.texts(column), [cell_text(value) for value in values]
    if kind == "boolean":
        cells, texts = pc.utf8_lower(cells), [text and text.lower() for text in texts]
    passes = _mask(pc.is_in(cells, value_set=pa.array(texts, pa.large_string())))
    # 1950 is also 1950.0. But 333 is not the code 0333, and an id is only ever itself.
    numbers = [
        float(text)
        for value, text in zip(values, texts, strict=True)
        if kind and text and is_quantity(text) and (kind == "number" or not isinstance(value, str))
    ]
    if numbers:
        equal = np.flatnonzero(np.isin(snapshot.numbers(column), numbers) & ~passes)
        passes[equal] = [is_quantity(cell) for cell in cells.take(equal).to_pylist()]
    return passes


def _ordered(snapshot: Snapshot, column: str, comparison: str, text: str) -> Mask:
    compare, text_function = _ORDERINGS[comparison]
    number, numbers = cell_number(text), snapshot.numbers(column)
    kind = snapshot.columns[column].type if column in snapshot.columns else None
    if number is not None and kind == "text":
        years = pc.struct_field(pc.extract_regex(snapshot.texts(column), _ISO_DATE), "year")
        numbers = np.fmin(numbers, years.cast(pa.float64()).to_numpy())
    if number is not None and not np.isnan(numbers).all():
        return np.asarray(compare(numbers, number))
    if kind == "number":
        raise FilterError(f"{column!r} holds numbers, and {shortened(text)!r} is not one")
    return _mask(getattr(pc, text_function)(snapshot.texts(column), text))


def _mask(flags: pa.ChunkedArray) -> Mask:
    return np.array(flags.fill_null(False), dtype=np.bool_)
