"""CSV and TSV files, whatever their separator."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from storykin.reading.columns import (
    HEADER_ROWS,
    Header,
    are_names,
    filled,
    find_header,
    header_names,
    may_be_title,
)
from storykin.reading.decoding import TextFile
from storykin.reading.tables import TOO_LONG, ReadOptions, Record, Table
from storykin.stories import MAX_STORY_CHARACTERS

_SEPARATORS = ",\t;|"
# Stands in for the separator of a one-column file, whose commas belong to the stories.
_NO_SEPARATOR = "\x1f"
_DECLARATION = re.compile(r'"?sep=([^"\n])"?[,;\t]*\s*$', re.IGNORECASE)


class Layout(NamedTuple):
    """A file's separator and header. `recognised` says that the header names a text column."""

    separator: str
    header_line: int
    header: list[str]
    recognised: bool


class _Row(NamedTuple):
    line: int
    cells: list[str]
    problem: str | None = None


def read_delimited(text: TextFile, layout: Layout) -> Table:
    header = Header(layout.header)
    return Table(text.name, header.columns, _records(text, layout, header))


def find_layout(text: TextFile, options: ReadOptions) -> Layout:
    """Find the separator under which a row near the top names a text column."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_STORY_CHARACTERS + 1))
    declared = _DECLARATION.match(next(text.lines(), ""))
    layouts = []
    for separator in declared[1] if declared else _SEPARATORS:
        rows = [row for row in islice(_rows(text, separator), bool(declared), HEADER_ROWS) if row.cells]
        index = find_header([row.cells for row in rows], header_names(options))
        if rows:
            row = rows[index or 0]
            layouts.append(Layout(separator, row.line, row.cells, index is not None))
    best = max(
        layouts,
        key=_plausibility,
        default=Layout(",", 0, [], False),
    )
    return best._replace(separator=_NO_SEPARATOR) if len(best.header) == 1 else best


def _plausibility(layout: Layout) -> tuple[bool, bool, int, int]:
    """The highest header wins, unless it may be a title: under a wrong separator, prose can pass for one."""
    return layout.recognised, not may_be_title(layout.header), -layout.header_line, len(layout.header)


def is_table(text: TextFile, layout: Layout) -> bool:
    """Whether a text with no known suffix is a table, and not one story in prose."""
    if len(layout.header) < 2:
        # "Plot" on a line of its own is a story's heading.
        name = "".join(layout.header).strip()
        return layout.recognised and layout.header_line == 1 and (name.islower() or name.lower() == "text")
    widths = [len(row.cells) for row in islice(_rows(text, layout.separator), HEADER_ROWS)]
    spaced_like_prose = f"{layout.separator} " in next(islice(text.lines(), layout.header_line - 1, None))
    lined_up = len(widths) > 1 and set(widths) == {len(layout.header)}
    if layout.recognised:
        return not spaced_like_prose or (lined_up and are_names(layout.header))
    return lined_up and are_names(layout.header) and not spaced_like_prose


def _records(text: TextFile, layout: Layout, header: Header) -> Iterator[Record]:
    for line, cells, problem in _rows(text, layout.separator):
        if line <= layout.header_line or cells == ["```"]:  # The end of a pasted Markdown block.
            continue
        if not problem and (len(cells) < header.named_width or filled(cells[header.width :])):
            problem = (
                f"the row has {len(cells)} cell{'s' * (len(cells) > 1)} but the header has {header.width} "
                f"(a cell that holds {layout.separator!r} or a line break needs double quotes round it)"
            )
        yield Record(f"{text.name} line {line}", None if problem else header.cells(cells), problem)


def _rows(text: TextFile, separator: str) -> Iterator[_Row]:
    """The rows that are not blank. After a broken row, reading resumes on the line below its first."""
    lines = enumerate(text.lines(), start=1)
    taken: list[tuple[int, str]] = []
    put_back: deque[tuple[int, str]] = deque()

    def feed() -> Iterator[str]:
        while numbered := put_back.popleft() if put_back else next(lines, None):
            taken.append(numbered)
            yield numbered[1]

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True):
                if len(taken) > 1 and _swallows_rows(taken, separator, len(cells)):
                    raise csv.Error("unclosed quote")
                if any(cell.strip() for cell in cells):
                    yield _Row(taken[0][0], cells)
                taken.clear()
            return
        except csv.Error as error:
            yield _broken_row(taken, separator, error)
            put_back.extendleft(reversed(taken[1:]))
            taken.clear()


def _swallows_rows(lines: list[tuple[int, str]], separator: str, width: int) -> bool:
    """Whether each line of a multi-line row is a row itself, as when one stray quote closes another."""
    mark = re.escape(separator)
    starts_with_id = re.compile(rf'[^\s"{mark}]+{mark}(?![\s"]|\d{{3}}\b)')
    below = [line for _, line in lines[1:] if line.strip()]
    return all(starts_with_id.match(line) and line.count(separator) >= width - 1 for line in below)


def _broken_row(lines: list[tuple[int, str]], separator: str, error: csv.Error) -> _Row:
    number, line = lines[0]
    if "field limit" in str(error):
        return _Row(number, [], f"a quote is never closed, or {TOO_LONG}")
    if len(lines) == 1 and line.count('"') % 2 == 0 and separator in ("\t", _NO_SEPARATOR):
        # These files are often written with no quoting, and a story may open with speech.
        return _Row(number, line.rstrip("\n").split(separator))
    return _Row(number, [], 'a double quote is not closed, or one inside a quoted cell is not doubled ("")')
