"""Write rows and vectors as they are made. Each file appears whole or not at all."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from storykin.arrays import Vectors
from storykin.files import staged
from storykin.progress import log
from storykin.stories import Story, joined_columns

if TYPE_CHECKING:
    import pyarrow as pa

VECTOR_SUFFIXES = (".npy", ".jsonl", ".parquet")

_PARQUET_GROUP_ROWS = 2048

Embedder = Callable[[Iterable[Story]], Iterator[tuple[Story, Vectors]]]


class StoryTable(Protocol):
    """Stories that can be read more than once, such as `Rows` or part of a library."""

    @property
    def columns(self) -> Sequence[str]: ...

    @property
    def skipped(self) -> Sized: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Story]: ...

    def numbered(self) -> Iterator[tuple[int, Story]]: ...


def write_jsonl(path: Path | None, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write JSON lines to a file, or to standard output."""
    if path is None:
        sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)
        return
    with staged(path) as stage, stage.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def write_vectors(path: Path | None, stories: StoryTable, embed: Embedder) -> None:
    """Embed the stories into a .npy, .jsonl or .parquet file, or as JSON lines to standard output."""
    suffix = path.suffix.lower() if path else ".jsonl"
    vectors = (vector for _, vector in embed(stories))
    if path and suffix == ".npy":
        _write_npy_and_ids(path, stories, vectors)
        return
    rows = (
        output_row(number, story, vector) for (number, story), vector in zip(stories.numbered(), vectors, strict=True)
    )
    if path and suffix == ".parquet":
        _write_parquet(path, stories, rows)
    else:
        write_jsonl(path, (row | {"embedding": row["embedding"].tolist()} for row in rows))


def output_row(number: int, story: Story, vector: Vectors | None) -> dict[str, Any]:
    return joined_columns({"id": _id(number, story), "text": story.text, "embedding": vector}, story.fields)


def output_schema(stories: StoryTable, width: int | None) -> "pa.Schema":
    """The columns of `output_row`. With no `width`, the embeddings are yet to be made."""
    import pyarrow as pa

    embedding = pa.null() if width is None else pa.list_(pa.float32(), width)
    ours = {"id": pa.string(), "text": pa.string(), "embedding": embedding}
    return pa.schema(joined_columns(ours, _column_types(stories)))


def output_table(rows: Iterable[dict[str, Any]], schema: "pa.Schema") -> "pa.Table":
    import pyarrow as pa

    as_text = [field.name for field in schema if field.type == pa.string()]
    typed = [row | {name: _as_text(row.get(name)) for name in as_text} for row in rows]
    return pa.Table.from_pylist(typed, schema)


def write_npy(path: Path, vectors: Iterator[Vectors], count: int) -> None:
    first = next(vectors)
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, len(first))}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(vector.astype("<f4").tobytes() for vector in chain([first], vectors))


def _id(number: int, story: Story) -> str:
    return str(number) if story.id is None else story.id


def _write_npy_and_ids(path: Path, stories: StoryTable, vectors: Iterator[Vectors]) -> None:
    ids = path.with_suffix(".ids.jsonl")
    with staged(path) as stage:
        write_npy(stage, vectors, len(stories))
        # Ids left by an earlier run would name the wrong rows.
        if stories.skipped or ids.exists():
            write_jsonl(ids, ({"row": row, "id": _id(row, story)} for row, story in stories.numbered()))
            log.warning("%s says which input row each vector belongs to.", ids)


def _write_parquet(path: Path, stories: StoryTable, rows: Iterator[dict[str, Any]]) -> None:
    import pyarrow.parquet as pq

    first = next(rows)
    schema = output_schema(stories, len(first["embedding"]))
    rows = chain([first], rows)
    with staged(path) as stage, pq.ParquetWriter(stage, schema) as writer:
        while group := list(islice(rows, _PARQUET_GROUP_ROWS)):
            writer.write_table(output_table(group, schema))


def _column_types(stories: StoryTable) -> dict[str, Any]:
    """One Arrow type for each of the user's columns. A column of mixed or nested values becomes text."""
    import pyarrow as pa

    kinds: dict[str, set[type]] = {name: set() for name in stories.columns}
    for story in stories:
        for name, value in story.fields.items():
            if value is not None:
                too_large = isinstance(value, int) and abs(value) > 2**53
                kinds.setdefault(name, set()).add(str if too_large else type(value))
    types = [({bool}, pa.bool_()), ({int}, pa.int64()), ({float}, pa.float64()), ({int, float}, pa.float64())]
    return {name: next((t for kind, t in types if kind == seen), pa.string()) for name, seen in kinds.items()}


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
