"""What every format is read into: a table of records that know where they came from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from storykin.stories import MAX_STORY_CHARACTERS

TOO_LONG = f"the story is over the limit of {MAX_STORY_CHARACTERS:,} characters (split it into parts)"

# Records with no header show their columns in this many rows.
_ROWS_SAMPLED = 1000


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How to read an input. What is left as None is found from the input itself."""

    text_column: str | None = None
    id_column: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_bad: bool = False


DEFAULTS = ReadOptions()


class File(NamedTuple):
    """A file to read, and the name that messages give it."""

    path: Path
    name: str
    id: str | None = None


class Record(NamedTuple):
    """One row: a mapping of cells, a bare value, or the reason why it could not be read."""

    where: str
    value: Any = None
    problem: str | None = None


class Table(NamedTuple):
    """The records of one file or collection. One that holds only bare values has no columns."""

    name: str
    columns: Sequence[str]
    records: Iterable[Record]


def table_of(name: str, records: Iterator[Record]) -> Table:
    """A table of records that each name their own columns, as JSON objects do."""
    first = list(islice(records, _ROWS_SAMPLED))
    keys = (str(key) for record in first if isinstance(record.value, Mapping) for key in record.value)
    return Table(name, list(dict.fromkeys(keys)), chain(first, records))
