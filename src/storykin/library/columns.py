"""Users' columns as filters see them: every cell as text, and as a number where it is one."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, TypeAlias

from storykin.reading.columns import folded

ColumnType: TypeAlias = Literal["number", "boolean", "text"]

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
# A leading zero, or more digits than a float holds, marks a code such as 0333.
_CODE = re.compile(r"0\d.*|[+-]?\d{16,}")


@dataclass(frozen=True, slots=True)
class Column:
    """One of the user's columns, and how many stories have a value in it.

    Its type is `number` if every value is one, even as text in a CSV file. A code such as 0333 is text.
    """

    name: str
    type: ColumnType
    filled: int


def cell_text(value: Any) -> str | None:
    """A value as text, or None if it is blank."""
    if value is None or isinstance(value, str):
        return value or None
    return str(value) if type(value) is int else json.dumps(value, ensure_ascii=False)


def title_in(fields: Mapping[str, Any]) -> str | None:
    """A story's `title`, or failing that a column such as `tale_title`."""
    titles = (value for name, value in fields.items() if folded(name).endswith("_title"))
    return next(filter(None, map(cell_text, chain([fields.get("title")], titles))), None)


def cell_number(text: str | None) -> float | None:
    if text is None or not _NUMBER.fullmatch(text):
        return None
    return number if math.isfinite(number := float(text)) else None


def is_quantity(text: str) -> bool:
    """Whether the text is a number, and not a code made of digits."""
    return cell_number(text) is not None and not _CODE.fullmatch(text)


def describe_columns(rows: Iterable[Mapping[str, Any]]) -> list[Column]:
    """The columns, in the order in which they first appear."""
    types: dict[str, set[ColumnType]] = {}
    filled: dict[str, int] = {}
    for row in rows:
        for name, value in row.items():
            seen = types.setdefault(name, set())
            if (text := cell_text(value)) is not None:
                filled[name] = filled.get(name, 0) + 1
                if "text" not in seen:
                    seen.add(_type_of(text))
    return [Column(name, seen.pop() if len(seen) == 1 else "text", filled.get(name, 0)) for name, seen in types.items()]


def _type_of(text: str) -> ColumnType:
    if is_quantity(text):
        return "number"
    return "boolean" if text.lower() in ("true", "false") else "text"
