"""Turning a table's records into stories or triplets."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from storykin.errors import InputError
from storykin.reading.columns import (
    LABEL_COLUMN,
    TEXT_COLUMNS,
    TRIPLET_COLUMNS,
    are_triplet_columns,
    folded,
    listed,
    match_column,
    unique_names,
)
from storykin.reading.tables import TOO_LONG, ReadOptions, Table
from storykin.reading.values import as_text, json_safe, shortened
from storykin.stories import ASPECTS, MAX_STORY_CHARACTERS, Story, Triplet

_STANDARD_FIELDS = ("title", *ASPECTS)
_LABELS = dict.fromkeys(("true", "1", "1.0", "a", "yes"), True)
_LABELS |= dict.fromkeys(("false", "0", "0.0", "b", "no"), False)
# What data tools and spreadsheets write in place of a missing value.
_PLACEHOLDER = re.compile(r"nan|null|none|#?n/a|<?na>?|\\N|#(ref|value|div/0)!|#name\?", re.IGNORECASE)
_VISIBLE = re.compile(r"[^\s\x00-\x1f\u200b-\u200f\u2060\ufeff\ufffd]")


class BadRowError(Exception):
    """Why one row cannot be used."""


def story_maker(table: Table, options: ReadOptions) -> Callable[[Any], Story]:
    """Check the table's columns, and return what makes a story of each of its values."""
    text = _text_column(table, options)
    id_ = options.id_column or "id"
    if options.id_column and table.columns and not match_column(table.columns, id_):
        raise InputError(f"{table.name} has no column {id_!r} for --id-column. {listed(table.columns)}")

    def make(value: Any) -> Story:
        if not isinstance(value, Mapping):
            return _story(value)
        (text_cell, id_cell), fields = _split(value, (text, id_), _STANDARD_FIELDS)
        return Story(_text(text_cell, text), as_text(id_cell), fields)

    return make


def _text_column(table: Table, options: ReadOptions) -> str:
    """The column that holds the stories: the chosen one, or text, or the only other usual name."""
    first_choice = options.text_column or TEXT_COLUMNS[0]
    if match_column(table.columns, first_choice) or not table.columns:
        return first_choice
    if options.text_column:
        raise InputError(f"{table.name} has no column {options.text_column!r}. {listed(table.columns)}")
    usual = [column for name in TEXT_COLUMNS if (column := match_column(table.columns, name))]
    if len(usual) == 1:
        return usual[0]
    if usual:
        raise InputError(
            f"{table.name} could hold its stories in {' or '.join(map(repr, usual))}. Choose one with --text-column."
        )
    if are_triplet_columns(table.columns):
        raise InputError(
            f"{table.name} holds triplets, not stories. "
            "Use it with compare or eval, or read one of its columns with --text-column."
        )
    raise InputError(
        f"{table.name} has no column called {', '.join(TEXT_COLUMNS[:-1])} or {TEXT_COLUMNS[-1]}. "
        f"{listed(table.columns)} Choose one with --text-column, or add a header row."
    )


def triplet_maker(table: Table, labelled: bool) -> Callable[[Any], Triplet]:
    """Check the table's columns, and return what makes a triplet of each of its values."""
    required = [*TRIPLET_COLUMNS, LABEL_COLUMN] if labelled else TRIPLET_COLUMNS
    missing = [name for name in required if table.columns and not match_column(table.columns, name)]
    if missing == [LABEL_COLUMN]:
        raise InputError(f"{table.name} has no labels. Add a column {LABEL_COLUMN}, of true or false.")
    if missing and not are_triplet_columns(table.columns) and set(map(folded, table.columns)) & {*TEXT_COLUMNS}:
        hint = " In eval, stories need --group COLUMN." if labelled else ""
        raise InputError(
            f"{table.name} holds stories, not triplets. Give a file with the columns {', '.join(required)}.{hint}"
        )
    if missing:
        raise InputError(f"{table.name} needs the columns {', '.join(missing)}. {listed(table.columns)}")
    if labelled and match_column(table.columns, f"original_{LABEL_COLUMN}"):
        raise InputError(
            f"{table.name} has both a model's answers, in {LABEL_COLUMN}, and labels, in original_{LABEL_COLUMN}. "
            "Give the file that was compared, or keep only one of the two columns."
        )
    return lambda value: _triplet(value, labelled)


def _triplet(value: Any, labelled: bool) -> Triplet:
    fields: Mapping[str, Any] = {}
    if isinstance(value, Triplet):
        cells, fields = [*value.stories, value.a_is_closer], value.fields
    elif isinstance(value, Mapping):
        cells, fields = _split(value, (*TRIPLET_COLUMNS, LABEL_COLUMN), ())
    elif isinstance(value, tuple | list) and len(value) in (3, 4):
        cells = [*value, None]
    else:
        raise BadRowError(f"not a triplet (it needs {', '.join(TRIPLET_COLUMNS)})")
    anchor, a, b = map(_story, cells, TRIPLET_COLUMNS)
    return Triplet(anchor, a, b, _label(cells[3], labelled), fields)


def _label(cell: Any, required: bool) -> bool | None:
    label = as_text(cell)
    if label is None or _PLACEHOLDER.fullmatch(label):
        if required:
            raise BadRowError(f"{LABEL_COLUMN} is empty")
        return None
    if label.lower() not in _LABELS:
        raise BadRowError(f"{LABEL_COLUMN} is {shortened(label)!r}, not true/false, 1/0, A/B or yes/no")
    return _LABELS[label.lower()]


def _story(value: Any, name: str = "the text") -> Story:
    if isinstance(value, Story):
        return Story(_text(value.text, name), as_text(value.id), json_safe(value.fields))
    if isinstance(value, Triplet):
        raise BadRowError("a triplet, not a story")
    return Story(_text(value, name))


def _text(cell: Any, name: str) -> str:
    if isinstance(cell, str) and len(cell) > MAX_STORY_CHARACTERS:
        raise BadRowError(TOO_LONG)
    text = json_safe(cell)
    if text is None:
        raise BadRowError(f"{name} is missing")
    if not isinstance(text, str) or not isinstance(cell, str | bytes):
        raise BadRowError(f"{name} is {shortened(str(text))} ({type(cell).__name__}), not a string")
    if not _VISIBLE.search(text):
        raise BadRowError(f"{name} is empty")
    if _PLACEHOLDER.fullmatch(text):
        raise BadRowError(f"{name} is only {text!r}, the mark of a missing value")
    return text


def _split(
    row: Mapping[Any, Any], wanted: tuple[str, ...], standard: tuple[str, ...]
) -> tuple[list[Any], dict[str, Any]]:
    """The cells of the wanted columns, and all the others as fields."""
    keys, field_names = _plan(tuple(row), wanted, standard)
    cells = [None if key is None else row[key] for key in keys]
    return cells, {name: json_safe(row[key]) for key, name in field_names}


@lru_cache(maxsize=256)
def _plan(
    keys: tuple[Any, ...], wanted: tuple[str, ...], standard: tuple[str, ...]
) -> tuple[list[Any], list[tuple[Any, str]]]:
    """The key of each wanted column and the field name of each other. Most rows share one plan."""
    by_name = dict(zip(unique_names(keys), keys, strict=True))
    found = [match_column(by_name, name) for name in wanted]
    others = [name for name in by_name if name not in found]
    renamed = {match_column(others, name): name for name in standard}
    return (
        [None if name is None else by_name[name] for name in found],
        [(by_name[name], renamed.get(name, name)) for name in others],
    )
