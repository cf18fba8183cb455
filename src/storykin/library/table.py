"""The LanceDB table that is a library's record. Only a writer opens it: importing lancedb takes seconds."""

import os
import re
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from storykin.arrays import Vectors
from storykin.library.folder import RESUMING, LibraryError

_BATCH_ROWS = 4096
# Compaction rewrites files, so it waits until there are this many small ones, or old versions.
_UNTIDY_VERSIONS = 32


class Entry(NamedTuple):
    """All that is stored of a story but its text and its vector."""

    id: str
    # Its place in the order in which stories were first added.
    position: int
    # The file it came from, or nothing.
    source: str
    text_key: str
    # A hash of all that the model reads of it.
    vector_key: str
    # The user's columns as a JSON object, which keeps any name and any mix of types.
    fields: str


ENTRY_SCHEMA = pa.schema({name: pa.int64() if name == "position" else pa.large_string() for name in Entry._fields})
Record = tuple[Entry, str, Vectors]


class Table:
    """Each change is one atomic commit. The caller holds the library's lock."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @cached_property
    def _database(self) -> Any:
        # Lance logs what it also raises.
        os.environ.setdefault("LANCEDB_LOG", "off")
        import lancedb

        return lancedb.connect(self._path.parent)

    @cached_property
    def _table(self) -> Any:
        """None until the first commit."""
        return self._database.open_table(self._path.stem) if self.is_sound() else None

    def is_sound(self) -> bool:
        """Lance does not flush its commits to disk, so a power cut can leave an empty manifest."""
        sizes = [path.stat().st_size for path in self._path.glob("_versions/*.manifest")]
        return bool(sizes) and all(sizes)

    def write(self, records: Sequence[Record], *, all_new: bool) -> None:
        entries, texts, vectors = zip(*records, strict=True)
        matrix = np.asarray(vectors, dtype=np.float32)
        data = pa.table(list(zip(*entries, strict=True)), schema=ENTRY_SCHEMA)
        data = data.append_column("text", pa.array(texts, pa.large_string()))
        data = data.append_column("vector", pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1]))
        with self._explained():
            if self._table is None:
                shutil.rmtree(self._path, ignore_errors=True)
                self._table = self._database.create_table(self._path.stem, data)
            elif all_new:
                self._table.add(data)
            else:
                self._table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(data)

    def delete(self, positions: Sequence[int]) -> None:
        if positions:
            with self._explained():
                self._table.delete(f"position IN ({','.join(map(str, positions))})")

    def entries(self) -> list[Entry]:
        with self._explained():
            return [] if self._table is None else entries_of(self._columns(Entry._fields))

    def batches(self) -> Iterator[pa.Table]:
        """Every row, by position, a few at a time."""
        with self._explained():
            order = np.argsort(self._columns(["position"])["position"].to_numpy())
            for start in range(0, len(order), _BATCH_ROWS):
                offsets = order[start : start + _BATCH_ROWS].tolist()
                yield self._table.take_offsets(offsets).to_arrow().sort_by("position")

    def tidy(self, *, erase: bool) -> None:
        """Join small files and drop old versions. With `erase`, leave no trace of deleted rows either."""
        with self._explained(), warnings.catch_warnings():
            # The warning is about other users of the table, and the lock rules them out.
            warnings.filterwarnings("ignore", "optimize.cleanup_older_than=0")
            if self._table is None or not (erase or len(self._table.list_versions()) > _UNTIDY_VERSIONS):
                return
            options = {"materialize_deletions_threshold": 0.0} if erase else {}
            self._table.optimize(cleanup_older_than=timedelta(0), delete_unverified=True, compaction_options=options)

    def _columns(self, names: Sequence[str]) -> pa.Table:
        return self._table.search().select(list(names)).limit(None).to_arrow()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError) as error:
            found = re.search(r"[A-Z][\w /-]+(?= \(os error \d+\))", str(error))
            cause = found[0] if found else str(error).partition("\n")[0][:200]
            raise LibraryError(
                f"Cannot use the table in {self._path.parent}: {cause}. A library needs free space on a disk "
                f"with hard links (not exFAT). {RESUMING}"
            ) from error


def entries_of(table: pa.Table) -> list[Entry]:
    return list(map(Entry, *(table[name].to_pylist() for name in Entry._fields)))
