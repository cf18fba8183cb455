"""Choosing the reader for a file."""

import re
from pathlib import PurePath

from storykin.errors import InputError
from storykin.reading.columns import filled
from storykin.reading.decoding import TextFile
from storykin.reading.delimited import find_layout, is_table, read_delimited
from storykin.reading.json_text import read_json
from storykin.reading.tables import TOO_LONG, File, ReadOptions, Record, Table
from storykin.stories import MAX_STORY_CHARACTERS, Story

_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".csv", ".tsv")
_WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PROSE = (".txt", ".md", ".markdown")
SUFFIXES = frozenset([*_JSON, *_DELIMITED, *_WORKBOOK, *_PROSE, ".parquet"])
FORMATS = "JSONL, JSON, CSV, TSV, Excel, ODS, Parquet, .txt or .md"

_DOCUMENTS = (".pdf", ".docx", ".doc", ".odt", ".rtf", ".epub", ".pages", ".html", ".htm")
_DOCUMENT_STARTS = (b"%PDF-", b"{\\rtf")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{"\]])')
_HEAD = 4096
_MOST_BYTES_A_CHARACTER = 4


def read_table(file: File, options: ReadOptions) -> Table:
    """Open a file by its first bytes and its suffix, or by its content where it has no known suffix."""
    suffix = file.path.suffix.lower()
    with file.path.open("rb") as stream:
        head = stream.read(_HEAD)
    if suffix in _DOCUMENTS or head.startswith(_DOCUMENT_STARTS):
        raise InputError(f"{file.name} is a formatted document (PDF, Word or the like). Save it as .txt.")
    if head.startswith(b"PAR1") or suffix == ".parquet":
        from storykin.reading.parquet import read_parquet

        return read_parquet(file)
    if head.startswith(_WORKBOOK_STARTS):
        from storykin.reading.workbooks import read_workbook

        return read_workbook(file, options)
    # Excel saves tab-separated tables as .txt, and JSON Lines get that name too.
    if suffix in _PROSE and not (suffix == ".txt" and (b"\t" in head or head.startswith(b'{"'))):
        return _whole_story(file, options)
    return _read_text(file, suffix, options)


def _read_text(file: File, suffix: str, options: ReadOptions) -> Table:
    text = TextFile(file, options.encoding)
    if suffix in _JSON or _JSON_START.match(text.read(_HEAD)):
        return read_json(text, options)
    layout = find_layout(text, options)
    if suffix in _PROSE:
        tabular = layout.separator == "\t" and layout.recognised and filled(layout.header) > 1
    else:
        tabular = suffix in SUFFIXES or bool(options.text_column) or is_table(text, layout)
    return read_delimited(text, layout) if tabular else _whole_story(file, options)


def _whole_story(file: File, options: ReadOptions) -> Table:
    if file.path.stat().st_size > MAX_STORY_CHARACTERS * _MOST_BYTES_A_CHARACTER:
        return Table(file.name, [], [Record(file.name, problem=TOO_LONG)])
    text = TextFile(file, options.encoding).read(MAX_STORY_CHARACTERS + 1)
    fields = {"title": PurePath(file.id).stem} if file.id else {}
    return Table(file.name, [], [Record(file.name, Story(text, file.id, fields))])
