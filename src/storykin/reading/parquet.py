"""Parquet files, read a few rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from storykin.errors import InputError
from storykin.reading.columns import unique_names
from storykin.reading.tables import File, Record, Table

_BATCH_ROWS = 256
_BUFFER_BYTES = 1 << 20


def read_parquet(file: File) -> Table:
    with _opened(file) as parquet:
        columns = unique_names(parquet.schema_arrow.names)
    return Table(file.name, columns, _records(file, columns))


def _records(file: File, columns: list[str]) -> Iterator[Record]:
    with _opened(file) as parquet:
        batches = parquet.iter_batches(_BATCH_ROWS, use_threads=False)
        rows = (row for batch in batches for row in batch.rename_columns(columns).to_pylist())
        for number, row in enumerate(rows, start=1):
            yield Record(f"{file.name} row {number}", row)


@contextmanager
def _opened(file: File) -> Iterator[pq.ParquetFile]:
    try:
        # Without a buffer size, Arrow loads a whole row group, which may be the whole file.
        with pq.ParquetFile(file.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as parquet:
            yield parquet
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{file.name} cannot be read as Parquet ({cause}). Export it again.") from None
