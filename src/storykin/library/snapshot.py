"""What readers use: an unchanging copy of the table, mapped into memory, that opens in milliseconds."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from storykin.arrays import Vectors
from storykin.errors import InputError
from storykin.files import staged
from storykin.library.columns import Column, cell_number, cell_text, describe_columns
from storykin.library.folder import flush_to_disk
from storykin.library.table import ENTRY_SCHEMA, Entry, Record, Table, entries_of
from storykin.outputs import write_npy
from storykin.reading.values import as_text, shortened
from storykin.stories import Story

RowNumbers: TypeAlias = Sequence[int] | NDArray[np.intp]

_ROWS, _VECTORS = "rows.arrow", "vectors.npy"
_SCHEMA = ENTRY_SCHEMA.append(pa.field("text", pa.large_string()))
_IDS_NAMED = 5


class Snapshot:
    """Rows are numbered from zero, in the order in which they were first added."""

    def __init__(self, rows: pa.Table, vectors: Vectors) -> None:
        self._rows, self.vectors = rows, vectors
        described = json.loads((rows.schema.metadata or {}).get(b"columns", "[]"))
        self.columns = {column["name"]: Column(**column) for column in described}
        self._ids, self._texts, self._fields = rows["id"], rows["text"], rows["fields"]

    @classmethod
    def empty(cls) -> Self:
        return cls(_SCHEMA.empty_table(), np.empty((0, 0), np.float32))

    @classmethod
    def open(cls, folder: Path) -> Self:
        rows = pa.ipc.open_file(pa.memory_map(str(folder / _ROWS))).read_all()
        return cls(rows, np.asarray(np.load(folder / _VECTORS, mmap_mode="r")))

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def ids(self) -> list[str]:
        return list(self._ids.to_pylist())

    def entries(self) -> list[Entry]:
        return entries_of(self._rows)

    def story(self, row: int) -> Story:
        return Story(self._texts[row].as_py(), self._ids[row].as_py(), json.loads(self._fields[row].as_py()))

    def record(self, entry: Entry, row: int) -> Record:
        """An entry with a row's text and vector."""
        return entry, self._texts[row].as_py(), self.vectors[row]

    def stories(self, rows: RowNumbers) -> Iterator[Story]:
        return (self.story(int(row)) for row in rows)

    def find(self, id: object) -> int | None:
        text = as_text(id)
        row = -1 if text is None else pc.index(self._ids, text).as_py()
        return None if row < 0 else int(row)

    def rows_of(self, ids: Sequence[object]) -> list[int]:
        """The row of each id. Ids that are not here are named."""
        if len(ids) == 1:
            rows = [self.find(ids[0])]
        else:
            wanted = pa.array(map(as_text, ids), pa.large_string())
            rows = pc.index_in(wanted, value_set=self._ids.combine_chunks()).to_pylist()
        if absent := [str(id) for id, row in zip(ids, rows, strict=True) if row is None]:
            raise InputError(f"The library has no story with the id {named(absent)}. `storykin list` shows its ids.")
        return [row for row in rows if row is not None]

    def texts(self, column: str) -> pa.ChunkedArray:
        """A column's cells as text. A blank cell is null."""
        return self._rows[column if column in ("id", "text") else f"text:{column}"]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column's cells as numbers. Any other cell is NaN."""
        if column == "text":
            return np.full(len(self), np.nan)
        if column == "id":
            return _numbers(self.ids)
        return np.asarray(self._rows[f"number:{column}"])


def named(ids: Sequence[str]) -> str:
    """The first few ids, for a message."""
    more = f" and {len(ids) - _IDS_NAMED:,} more" if len(ids) > _IDS_NAMED else ""
    return ", ".join(repr(shortened(id, 80)) for id in ids[:_IDS_NAMED]) + more


def write_snapshot(folder: Path, table: Table) -> bool:
    """Copy the table into a new folder, unless it has no rows."""
    entries = sorted(table.entries(), key=lambda entry: entry.position)
    if not entries:
        return False
    columns = describe_columns(json.loads(entry.fields) for entry in entries)
    batches = ((_for_filtering(batch, columns), _matrix(batch)) for batch in table.batches())
    first = next(batches)
    schema = first[0].schema.with_metadata({"columns": json.dumps([asdict(column) for column in columns])})

    def vectors(writer: Any) -> Iterator[Vectors]:
        for rows, matrix in chain([first], batches):
            writer.write_table(rows)
            yield from matrix

    with staged(folder) as stage:
        stage.mkdir()
        with (stage / _ROWS).open("wb") as file, pa.ipc.new_file(file, schema) as writer:
            write_npy(stage / _VECTORS, vectors(writer), len(entries))
        for path in stage.iterdir():
            flush_to_disk(path)
    return True


def _for_filtering(batch: pa.Table, columns: Sequence[Column]) -> pa.Table:
    arrays = {name: batch[name] for name in _SCHEMA.names}
    rows = [json.loads(fields) for fields in batch["fields"].to_pylist()]
    for column in columns:
        texts = [cell_text(row.get(column.name)) for row in rows]
        arrays[f"text:{column.name}"] = pa.array(texts, pa.large_string())
        arrays[f"number:{column.name}"] = pa.array(_numbers(texts))
    return pa.table(arrays).combine_chunks()


def _numbers(texts: Sequence[str | None]) -> NDArray[np.float64]:
    return np.array([cell_number(text) for text in texts], dtype=np.float64)


def _matrix(batch: pa.Table) -> Vectors:
    return np.asarray(batch["vector"].combine_chunks().flatten()).reshape(len(batch), -1)
