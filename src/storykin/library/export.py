"""Stories, hits and groups as flat rows, and those rows as files."""

import csv
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from storykin.errors import InputError
from storykin.files import checked_suffix, staged
from storykin.library.columns import cell_number, cell_text
from storykin.library.duplicates import Duplicate
from storykin.library.search import Hit
from storykin.library.snapshot import RowNumbers, Snapshot
from storykin.outputs import write_jsonl, write_vectors
from storykin.stories import Story, joined_columns

EXPORT_SUFFIXES = (".jsonl", ".csv", ".parquet")

# What a spreadsheet takes for the start of a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def hit_rows(hits: Sequence[Hit]) -> list[dict[str, Any]]:
    judged = any(hit.judge_score is not None for hit in hits)
    return [
        joined_columns(
            {"id": hit.id}
            | ({"judge_score": hit.judge_score} if judged else {})
            | {"score": hit.score, "percentile": hit.percentile, "overlap": hit.overlap}
            | {f"{name}_score": score for name, score in hit.aspects.items()}
            | {"text": hit.text},
            hit.fields,
        )
        for hit in hits
    ]


def duplicate_rows(groups: Iterable[Sequence[Duplicate]]) -> list[dict[str, Any]]:
    return [
        joined_columns(
            {"group": number, "id": one.id, "like": one.like, "score": one.score, "overlap": one.overlap}
            | {"text": one.text},
            one.fields,
        )
        for number, group in enumerate(groups, start=1)
        for one in group
    ]


def write_csv(path: Path | None, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Write to a file, or to standard output. Text that a spreadsheet would run gets a leading apostrophe."""

    def write(file: TextIO, line_end: str) -> None:
        writer = csv.writer(file, lineterminator=line_end)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(name)) for name in columns] for row in rows)

    if path is None:
        write(sys.stdout, "\n")
        return
    # Without the byte-order mark, Excel does not read UTF-8.
    with staged(path) as stage, stage.open("w", encoding="utf-8-sig", newline="") as file:
        write(file, "\r\n")


def _inert(value: Any) -> str:
    text = cell_text(value) or ""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and cell_number(text) is None else text


class _Selection:
    """Some stored stories, as `write_vectors` takes them."""

    skipped = ()

    def __init__(self, snapshot: Snapshot, rows: RowNumbers) -> None:
        self._snapshot, self._rows, self.columns = snapshot, rows, list(snapshot.columns)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Story]:
        return self._snapshot.stories(self._rows)

    def numbered(self) -> Iterator[tuple[int, Story]]:
        return enumerate(self, start=1)


def export_stories(path: Path | None, snapshot: Snapshot, rows: RowNumbers, *, vectors: bool) -> None:
    suffix = checked_suffix(path, EXPORT_SUFFIXES) if path else ".jsonl"
    stories = _Selection(snapshot, rows)
    if not len(rows):
        raise InputError("No story passes the filter, so there is nothing to export.")
    if suffix == ".csv":
        if vectors:
            raise InputError("A CSV file has no room for vectors. Export them to .parquet or .jsonl.")
        write_csv(path, map(Story.as_row, stories), ["id", *stories.columns, "text"])
    elif vectors or suffix == ".parquet":
        stored = (snapshot.vectors[row] for row in rows)
        write_vectors(path, stories, lambda given: zip(given, stored, strict=True))
    else:
        write_jsonl(path, map(Story.as_row, stories))
