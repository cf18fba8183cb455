"""Shards: runs of stories as Parquet, named by their place, their contents and the model."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from storykin.arrays import Vectors
from storykin.files import staged
from storykin.model import Model
from storykin.outputs import output_row, output_table
from storykin.stories import ASPECTS, Story

SHARD_NAME = re.compile(r"part-\d{12}-[0-9a-f]{16}\.parquet")

# The columns that a vector depends on.
BARE_SCHEMA = pa.schema(dict.fromkeys(("id", "text", *ASPECTS), pa.string()) | {"embedding": pa.null()})

# Long stories end a shard early, which bounds a worker's memory and the work that a kill costs.
_SHARD_CHARACTERS = 4_000_000


class Shard(NamedTuple):
    name: str
    table: pa.Table


def cut(numbered: Iterable[tuple[int, Story]], schema: pa.Schema, fingerprint: str, size: int) -> Iterator[Shard]:
    """Shards with no embeddings yet, whose names sort in input order."""
    for run in _runs(numbered, size):
        table = output_table((output_row(number, story, None) for number, story in run), schema)
        key = hashlib.sha256(repr((fingerprint, schema.types, table.to_pydict())).encode()).hexdigest()
        yield Shard(f"part-{run[0][0]:012d}-{key[:16]}.parquet", table)


def _runs(numbered: Iterable[tuple[int, Story]], size: int) -> Iterator[list[tuple[int, Story]]]:
    # Bounds at fixed row numbers keep an edit to one story from moving every later shard.
    for _, group in groupby(numbered, lambda pair: (pair[0] - 1) // size):
        run, characters = [], 0
        for number, story in group:
            run.append((number, story))
            characters += len(story.text)
            if characters >= _SHARD_CHARACTERS:
                yield run
                run, characters = [], 0
        if run:
            yield run


def embed_shard(model: Model, source: Path, target: Path) -> None:
    table = _read(source)
    vectors = np.stack([vector for _, vector in model.embed_each(_stories(table))])
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    with staged(target) as stage:
        pq.write_table(table.set_column(table.column_names.index("embedding"), "embedding", column), stage)


def embedded_stories(path: Path) -> Iterator[tuple[Story, Vectors]]:
    table = _read(path)
    vectors = table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return zip(_stories(table), vectors, strict=True)


def _read(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(use_threads=False)


def _stories(table: pa.Table) -> list[Story]:
    rows = table.drop_columns("embedding").to_pylist()
    return [Story(row.pop("text"), row.pop("id"), row) for row in rows]
