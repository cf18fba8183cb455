"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from storykin.errors import InputError
from storykin.reading.columns import HEADER_ROWS, Header, filled, find_header, header_names, match_column
from storykin.reading.tables import File, ReadOptions, Record, Table


def read_workbook(file: File, options: ReadOptions) -> Table:
    """The sheet that was asked for, or else the one that has a text column."""
    sheets = [sheet for sheet in _sheets(file, options.sheet) if next(_rows(sheet), None)]
    if not sheets:
        return Table(file.name, [], [])
    with_text = [(sheet, index) for sheet in sheets if (index := _header_index(sheet, options)) is not None]
    if len(with_text) > 1:
        names = ", ".join(repr(sheet.name) for sheet, _ in with_text)
        raise InputError(f"{file.name} has stories on several sheets ({names}). Choose one with --sheet.")
    sheet, index = with_text[0] if with_text else (max(sheets, key=lambda sheet: sheet.height), 0)
    name = f"{file.name} sheet {sheet.name!r}"
    rows = islice(_rows(sheet), index, None)
    header = Header(next(rows)[1])
    return Table(name, header.columns, (Record(f"{name} row {n}", header.cells(row)) for n, row in rows))


def _sheets(file: File, chosen: str | None) -> list[CalamineSheet]:
    try:
        # Given a stream, calamine goes by the content and not by the file's name.
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            if chosen is not None:
                names = [_sheet_name(file, book.sheet_names, str(chosen))]
            else:
                names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            return [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except PasswordError:
        raise InputError(f"{file.name} is protected by a password. Save a copy without one.") from None
    except CalamineError as error:
        raise InputError(
            f"{file.name} is not a workbook that can be read ({error}). Save it as .xlsx, .csv or .txt."
        ) from None


def _sheet_name(file: File, names: list[str], chosen: str) -> str:
    if name := match_column(names, chosen):
        return name
    if chosen.isdecimal() and 1 <= int(chosen) <= len(names):
        return names[int(chosen) - 1]
    raise InputError(f"{file.name} has no sheet {chosen!r}. Its sheets are {', '.join(map(repr, names))}.")


def _header_index(sheet: CalamineSheet, options: ReadOptions) -> int | None:
    return find_header([row for _, row in islice(_rows(sheet), HEADER_ROWS)], header_names(options))


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[Any]]]:
    """The rows that are not blank, numbered as the spreadsheet shows them."""
    if sheet.start is not None:
        for number, row in enumerate(sheet.iter_rows(), start=1):
            if filled(row):
                yield number, [_typed(cell) for cell in row]


def _typed(cell: Any) -> Any:
    """Workbooks hold every number as a float, and an empty cell as empty text."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if cell == "" else cell
