"""Stories and triplets from Python objects: iterables, data-frame columns and whole frames."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from storykin.errors import InputError
from storykin.reading.columns import unique_names
from storykin.reading.items import story_maker, triplet_maker
from storykin.reading.rows import Skipped, T, describe, outcomes, warn_of
from storykin.reading.tables import DEFAULTS, ReadOptions, Record, Table, table_of
from storykin.stories import Story, Triplet

_NAMED_IN_A_MESSAGE = 20


def as_stories(items: Iterable[Any], options: ReadOptions = DEFAULTS) -> list[Story]:
    """Check and return strings, stories, mappings or a frame's rows as stories, in positional order."""
    table = _table(items, "stories")
    return _checked(table, story_maker(table, options), options.skip_bad)


def as_triplets(items: Iterable[Any], *, labelled: bool = False) -> list[Triplet]:
    """Check and return triplets, mappings, a frame's rows or (anchor, a, b[, label]) tuples as triplets."""
    table = _table(items, "triplets")
    return _checked(table, triplet_maker(table, labelled), skip_bad=False)


def _checked(table: Table, make: Callable[[Any], T], skip_bad: bool) -> list[T]:
    results = list(outcomes(table, make))
    bad = [result for result in results if isinstance(result, Skipped)]
    if bad and not skip_bad:
        raise InputError(f"{describe(bad[:_NAMED_IN_A_MESSAGE], len(bad), 'item')} first.")
    warn_of(bad)
    return [result for result in results if not isinstance(result, Skipped)]


def _table(items: Any, noun: str) -> Table:
    records = (Record(f"position {index}", value) for index, value in enumerate(_values(items, noun)))
    return table_of("The input", records)


def _values(items: Any, noun: str) -> Iterator[Any]:
    if isinstance(items, str | bytes | os.PathLike | Mapping | Story | Triplet):
        raise InputError(
            f"Expected several {noun}, but got one {type(items).__name__}. "
            f"Put it in a list, or read a file with storykin.read_{noun}(path)."
        )
    if hasattr(items, "itertuples"):  # pandas
        return _frame_rows(items.columns, items.itertuples(index=False, name=None))
    if hasattr(items, "iter_rows") and hasattr(items, "columns"):  # polars
        return _frame_rows(items.columns, items.iter_rows())
    if hasattr(items, "itercolumns"):  # a pyarrow table
        columns = (column.to_pylist() for column in items.itercolumns())
        return _frame_rows(items.column_names, zip(*columns, strict=True))
    if hasattr(items, "to_pylist"):  # a pyarrow array
        return _values(items.to_pylist(), noun)
    if hasattr(items, "tolist"):  # numpy, or a pandas column
        return _values(items.tolist(), noun)
    try:
        values: Iterator[Any] = iter(items)
    except TypeError:
        raise InputError(f"Expected a list or a data frame of {noun}, but got {type(items).__name__}.") from None
    return values


def _frame_rows(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> Iterator[dict[str, Any]]:
    names = unique_names(header)
    return (dict(zip(names, row, strict=True)) for row in rows)
