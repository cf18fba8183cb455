"""JSON Lines and JSON, told apart by their content, since each is often saved under the other's name."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from storykin.errors import InputError
from storykin.reading.columns import folded, header_names, unique_names
from storykin.reading.decoding import TextFile
from storykin.reading.tables import ReadOptions, Record, Table, table_of

_NEXT_VALUE = re.compile(r"[^\s,]")
_LINES_SAMPLED = 5


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object that keeps the values of repeated keys."""
    cells = dict(pairs)
    if len(cells) == len(pairs):
        return cells
    return dict(zip(unique_names(key for key, _ in pairs), (value for _, value in pairs), strict=True))


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_object)


def read_json(text: TextFile, options: ReadOptions) -> Table:
    records = _lines(text) if _is_one_value_a_line(text) else _document(text, header_names(options))
    return table_of(text.name, records)


def _is_one_value_a_line(text: TextFile) -> bool:
    first = list(islice((line.strip() for line in text.lines() if line.strip()), _LINES_SAMPLED))
    if len(first) < 2 or first[0].startswith("[") or first[0].endswith(("{", "[")):
        return False
    return any(_parsed("", line).problem is None for line in first if line.startswith(("{", '"')))


def _lines(text: TextFile) -> Iterator[Record]:
    for number, line in enumerate(text.lines(), start=1):
        if content := line.lstrip("\ufeff").rstrip():  # Joined files carry a byte-order mark each.
            yield _parsed(f"{text.name} line {number}", content)


def _parsed(where: str, line: str) -> Record:
    try:
        return Record(where, _DECODER.decode(line.removesuffix(",")))
    except (ValueError, RecursionError) as error:
        return Record(where, problem=_invalid(error))


def _invalid(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return "not valid JSON (too deeply nested, or a number is too long)"


def _document(text: TextFile, names: frozenset[str]) -> Iterator[Record]:
    content = text.read()
    values, position = [], 0
    while start := _NEXT_VALUE.search(content, position):
        try:
            value, position = _DECODER.raw_decode(content, start.start())
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", 1)
            raise InputError(f"{text.name} line {line} is {_invalid(error)}. Correct the file.") from None
        values.append(value)
    if len(values) == 1 and isinstance(values[0], dict):
        values = _unwrapped(text.name, values[0], names)
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    for number, item in enumerate(items, start=1):
        yield Record(f"{text.name} item {number}", item)


def _unwrapped(name: str, document: dict[str, Any], names: frozenset[str]) -> list[Any]:
    """The rows of a file that is one object: a wrapper round a list, a table by columns, or a single row."""
    texts = [value for key, value in document.items() if folded(key) in names]
    # A wrapper may well have a summary. Any other text makes the object a row itself.
    if any(isinstance(document[key], str) for key in document if folded(key) in names - {"summary"}):
        return [document]
    lists = dict(_lists(document))
    found = [key for key, items in lists.items() if _holds_rows(items, names)]
    if not found and not texts:
        found = [key for key, items in lists.items() if isinstance(items[0], str) and " " in items[0]]
    if len(found) > 1:
        raise InputError(f"{name} holds several lists of stories ({', '.join(found)}). Save one to a file.")
    if found:
        return lists[found[0]]
    if texts and isinstance(texts[0], list | dict):
        columns = {
            key: dict(enumerate(cells)) if isinstance(cells, list) else cells
            for key, cells in document.items()
            if type(cells) is type(texts[0]) and len(cells) == len(texts[0])
        }
        if len(columns) == len(document):
            rows = next(iter(columns.values()))
            return [{key: cells.get(row) for key, cells in columns.items()} for row in rows]
    return [document]


def _lists(document: dict[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", items) for inner, items in _lists(value))
        elif isinstance(value, list) and value:
            yield key, value


def _holds_rows(items: list[Any], names: frozenset[str]) -> bool:
    return any(folded(key) in names for item in items if isinstance(item, dict) for key in item)
