"""Finding the header row, and columns by name."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from storykin.errors import InputError
from storykin.reading.tables import ReadOptions
from storykin.reading.values import as_text, is_blank, shortened

TEXT_COLUMNS = ("text", "story", "plot", "synopsis", "summary")
TRIPLET_COLUMNS = ("anchor_text", "text_a", "text_b")
LABEL_COLUMN = "text_a_is_closer"

# How far down a header is looked for, in rows that are not blank.
HEADER_ROWS = 20
_LONGEST_NAME = 80
_COLUMNS_LISTED = 12


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    """A column's name without its letter case and spacing: "Text A" is text_a."""
    return re.sub(r"[\s_-]+", "_", name.strip("\ufeff").strip().casefold())


def match_column(columns: Iterable[str], name: str) -> str | None:
    """The column with exactly this name, or else the first that differs only in case and spacing."""
    matches = [column for column in columns if folded(column) == folded(name)]
    return name if name in matches else next(iter(matches), None)


def find_column(columns: Iterable[str], name: str) -> str:
    """The column called `name` in any letter case, as it is spelled in `columns`."""
    columns = list(columns)
    if (column := match_column(columns, name)) is None:
        raise InputError(f"There is no column {name!r}. {listed(columns)}")
    return column


def listed(columns: Sequence[str]) -> str:
    """A sentence that tells the user which columns there are."""
    if not columns:
        return "The input has no other columns."
    names = ", ".join(repr(shortened(column)) for column in columns[:_COLUMNS_LISTED])
    more = len(columns) - _COLUMNS_LISTED
    return f"The columns are {names}{f' and {more} more' if more > 0 else ''}."


def are_triplet_columns(columns: Iterable[str]) -> bool:
    """Two of the three names are enough, so that a misspelt third is reported as such."""
    return len({folded(column) for column in columns}.intersection(TRIPLET_COLUMNS)) >= 2


def header_names(options: ReadOptions) -> frozenset[str]:
    """The folded names by which a header is recognised."""
    chosen = [folded(options.text_column)] if options.text_column else []
    return frozenset([*chosen, *TEXT_COLUMNS, *TRIPLET_COLUMNS])


def filled(row: Iterable[Any]) -> int:
    return sum(not is_blank(cell) for cell in row)


def are_names(cells: Iterable[str]) -> bool:
    """Whether the cells are short enough to be column names, and not pieces of a sentence."""
    return all(len(cell.split()) <= 3 and not cell.endswith((".", "!", "?", '"')) for cell in cells)


def may_be_title(row: Iterable[str]) -> bool:
    """A lone cell such as "Summary" may head one column, or the whole table."""
    cells = [folded(cell) for cell in row if not is_blank(cell)]
    return len(cells) == 1 and cells != ["text"]


def find_header(rows: Sequence[Sequence[Any]], names: Collection[str]) -> int | None:
    """The index of the row that names a text column, below any title rows.

    Titles must be narrower than the header, so that a data cell that says "story" does not pass as one.
    """
    found, widest = None, 0
    for index, row in enumerate(rows):
        cells = [str(cell) for cell in row if not is_blank(cell)]
        if (
            (len(cells) > widest or (found is None and widest == 1))
            and any(len(cell) <= _LONGEST_NAME and folded(cell) in names for cell in cells)
            and (found is None or are_names(cells))
        ):
            if not may_be_title(cells):
                return index
            found = index
        widest = max(widest, len(cells))
    return found


def unique_names(header: Iterable[Any]) -> list[str]:
    """A name for each column: a second "note" becomes note_2, and an unnamed third column column_3."""
    given = [as_text(cell) for cell in header]
    names: dict[str, None] = {}
    for position, original in enumerate(given, start=1):
        name = stem = original or f"column_{position}"
        copy = 1
        while name in names or (name != original and name in given):
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return list(names)


class Header:
    """The header row of a CSV file or a sheet."""

    def __init__(self, row: Sequence[Any]) -> None:
        self._names = unique_names(row)
        self._unnamed = [name for name, cell in zip(self._names, row, strict=True) if is_blank(cell)]
        self.columns = [name for name in self._names if name not in self._unnamed]
        self.width = len(row)
        self.named_width = self._names.index(self.columns[-1]) + 1 if self.columns else 0

    def cells(self, row: Sequence[Any]) -> dict[str, Any]:
        """The row by column name. A blank cell under no heading is only a spreadsheet's margin."""
        cells = dict(zip(self._names, row, strict=False))
        for name in self._unnamed:
            if is_blank(cells.get(name)):
                cells.pop(name, None)
        return cells
