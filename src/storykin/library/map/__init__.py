"""A library as a map, on which stories that are alike lie together."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from storykin.arrays import Vectors
from storykin.errors import InputError
from storykin.files import checked_suffix, staged
from storykin.library.columns import Column, cell_number, cell_text
from storykin.library.export import write_csv
from storykin.library.map.document import render
from storykin.library.map.projection import Points, nearest, project, sample
from storykin.library.store import View
from storykin.progress import log
from storykin.reading import find_column
from storykin.stories import Story, joined_columns

MAP_SUFFIXES = (".html", ".csv", ".parquet")
MAX_STORIES = 50_000

_NEIGHBOURS = 10
_WORTH_A_NOTICE = 1000


@dataclass(frozen=True, eq=False)
class Map:
    """Stories, and in `points` the x and y of each. Only nearness means anything: the axes do not."""

    stories: list[Story] = field(repr=False)
    points: Points = field(repr=False)
    vectors: Vectors = field(repr=False)
    columns: list[Column] = field(repr=False)
    title: str
    # The column that colours the points at first.
    color: str | None
    # How many stories there were to draw. If they were too many, `stories` is a sample.
    total: int
    model: str

    def html(self) -> str:
        heading = {"title": self.title, "color": self.color, "total": self.total, "model": self.model}
        return render(self.stories, self.points, self.columns, heading)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the map as .html, or its stories and their points as .csv or .parquet."""
        path = Path(path)
        match checked_suffix(path, MAP_SUFFIXES):
            case ".html":
                with staged(path) as stage:
                    stage.write_bytes(self.html().encode())
            case ".csv":
                table = self._table()
                rows = zip(*table.values(), strict=True)
                write_csv(path, (dict(zip(table, row, strict=True)) for row in rows), list(table))
            case ".parquet":
                import pyarrow.parquet as pq

                with staged(path) as stage:
                    pq.write_table(pa.table(self._table(neighbors=self._neighbours())), stage)

    def _table(self, **more: list[Any]) -> dict[str, list[Any]]:
        ours = {
            "id": [story.id for story in self.stories],
            "x": self.points[:, 0].tolist(),
            "y": self.points[:, 1].tolist(),
            "text": [story.text for story in self.stories],
        }
        return joined_columns(ours | more, {column.name: self._cells(column) for column in self.columns})

    def _cells(self, column: Column) -> list[Any]:
        texts = [cell_text(story.fields.get(column.name)) for story in self.stories]
        if column.type != "number":
            return texts
        numbers = map(cell_number, texts)
        return [int(one) if one is not None and one.is_integer() and abs(one) < 2**53 else one for one in numbers]

    def _neighbours(self) -> list[dict[str, list[Any]]]:
        found = nearest(self.vectors, np.arange(len(self.vectors)), self.vectors, _NEIGHBOURS + 1)
        return [
            {
                "ids": ids[ids != row][:_NEIGHBOURS].tolist(),
                "distances": far[ids != row][:_NEIGHBOURS].tolist(),
            }
            for batch in found
            for row, ids, far in zip(*batch, strict=True)
        ]


def draw_map(view: View, allowed: NDArray[np.bool_], title: str, color: str | None) -> Map:
    snapshot, model, _ = view
    color = None if color is None else find_column(snapshot.columns, color)
    if not (total := int(allowed.sum())):
        raise InputError("No story passes the filter, so there is nothing to map.")
    if total > MAX_STORIES:
        log.warning(
            "The map shows a random %s of the %s stories. Choose which with --where.",
            f"{MAX_STORIES:,}",
            f"{total:,}",
        )
    rows = np.flatnonzero(allowed)[sample(total, MAX_STORIES)]
    if len(rows) >= _WORTH_A_NOTICE:
        log.info("Laying out %s stories. This may take a minute or two.", f"{len(rows):,}")
    vectors = snapshot.vectors if len(rows) == len(snapshot) else snapshot.vectors[rows]
    return Map(
        stories=list(snapshot.stories(rows)),
        points=project(vectors),
        vectors=vectors,
        columns=list(snapshot.columns.values()),
        title=title,
        color=color,
        total=total,
        model=f"{model.name} ({model.fingerprint})",
    )
