"""`Library`: stories, their columns and their vectors, in a folder."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from storykin.arrays import Vectors
from storykin.errors import InputError
from storykin.library.columns import Column
from storykin.library.duplicates import DEFAULT_THRESHOLD, Duplicate, find_duplicates
from storykin.library.explain import Explanation, explain
from storykin.library.export import export_stories
from storykin.library.filters import Where, matching
from storykin.library.folder import FORMAT_VERSION
from storykin.library.map import Map, draw_map
from storykin.library.planning import Changes, make_plan, reembedded, source_of
from storykin.library.search import Hit, Query, check_threshold, find_hits, reranked, weight_scale
from storykin.library.store import Store
from storykin.library.writer import embedded
from storykin.model import Model, load
from storykin.outputs import Embedder
from storykin.reading import AspectTable, Rows, as_stories, read_stories
from storykin.stories import Story

if TYPE_CHECKING:
    from storykin.llm.judge import Judge

DEFAULT_K = 10


class Library:
    """The library in `folder`, which the first `add` makes. It is safe to share among threads.

    It keeps a copy of the model it was made with, and refuses any other. Each call sees the latest
    finished write, by any process.
    """

    def __init__(self, folder: str | os.PathLike[str], model: Model | str | os.PathLike[str] | None = None) -> None:
        self.path = Path(folder).expanduser().absolute()
        self._store = Store(self.path, None if model is None else _loaded(model))

    def __repr__(self) -> str:
        return f"<storykin library {self.path}>"

    def __len__(self) -> int:
        return len(self._store.view().snapshot)

    def __iter__(self) -> Iterator[Story]:
        return self.stories()

    def __contains__(self, id: object) -> bool:
        return self._store.view().snapshot.find(id) is not None

    @property
    def model(self) -> Model:
        return self._store.view().model

    @property
    def columns(self) -> dict[str, Column]:
        """The user's columns, by name."""
        return dict(self._store.view().snapshot.columns)

    @property
    def version(self) -> str | None:
        """Changes whenever the contents do, so that it can key a cache. None for an empty library."""
        return self._store.view().version

    def get(self, id: str) -> Story:
        snapshot = self._store.view().snapshot
        return snapshot.story(*snapshot.rows_of([id]))

    def vector(self, id: str) -> Vectors:
        snapshot = self._store.view().snapshot
        return np.array(snapshot.vectors[snapshot.rows_of([id])[0]])

    def count(self, where: Where = None) -> int:
        return int(matching(self._store.view().snapshot, where).sum())

    def stories(self, where: Where = None) -> Iterator[Story]:
        """The stories, in the order in which they were first added."""
        snapshot = self._store.view().snapshot
        return snapshot.stories(np.flatnonzero(matching(snapshot, where)))

    def vectors(self, where: Where = None) -> tuple[list[str], Vectors]:
        """Ids and their vectors, in the order of `stories`. With no filter, the array is read-only."""
        snapshot = self._store.view().snapshot
        if where is None:
            return list(snapshot.ids), snapshot.vectors
        rows = np.flatnonzero(matching(snapshot, where))
        return [snapshot.ids[row] for row in rows], snapshot.vectors[rows]

    def search(
        self,
        text: str | Story | None = None,
        k: int | None = None,
        *,
        id: str | None = None,
        threshold: float | None = None,
        where: Where = None,
        weights: Mapping[str, float] | None = None,
        judge: "Judge | None" = None,
    ) -> list[Hit]:
        """The stories most like a text, or like the stored story `id`, which is itself left out.

        There are `k` hits, by default 10, or with a `threshold` all that reach it. `where` applies before
        ranking. `weights` weighs the model's blocks. A `judge` reorders the hits, at one call each.
        """
        if (text is None) == (id is None):
            raise InputError("Search with either a story's text or a stored story's id.")
        if k is not None and k < 1:
            raise InputError("The number of hits must be 1 or more.")
        if threshold is None:
            k = k or DEFAULT_K
        else:
            check_threshold(threshold)
        snapshot, model, _ = self._store.filled()
        scale, allowed = weight_scale(model, weights), matching(snapshot, where)
        if text is None:
            (row,) = snapshot.rows_of([id])
            query = Query(snapshot.story(row), snapshot.vectors[row], scale, row)
        else:
            story = as_stories([text])[0]
            query = Query(story, model.embed([story])[0], scale)
        hits = find_hits(snapshot, model, query, allowed, k, threshold)
        return hits if judge is None else reranked(hits, query.story, judge)

    def duplicates(self, threshold: float | None = None, *, where: Where = None) -> list[list[Duplicate]]:
        """Groups of stories with nearly the same plot, the closest first. Each begins with its lead."""
        threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        check_threshold(threshold)
        snapshot = self._store.filled().snapshot
        return find_duplicates(snapshot, np.flatnonzero(matching(snapshot, where)), threshold)

    def explain(self, a: str | Story, b: str | Story) -> Explanation:
        """Why two stories match. Each is a text, or a stored story from `get`."""
        snapshot, model, _ = self._store.filled()
        return explain(a, b, model, stored=snapshot)

    def map(self, *, where: Where = None, color: str | None = None, title: str | None = None) -> Map:
        """Lay the stories out on a plane. `save` writes the result as one HTML file."""
        view = self._store.filled()
        return draw_map(view, matching(view.snapshot, where), title or self.path.name, color)

    def export(self, path: str | os.PathLike[str] | None, *, where: Where = None, vectors: bool = False) -> int:
        """Write stories to .jsonl, .csv or .parquet (which always has vectors), or None for stdout."""
        snapshot = self._store.filled().snapshot
        rows = np.flatnonzero(matching(snapshot, where))
        export_stories(None if path is None else Path(path), snapshot, rows, vectors=vectors)
        return len(rows)

    def info(self) -> dict[str, Any]:
        """The library's size, its columns, and the model and settings to cite."""
        snapshot, model, _ = self._store.filled()
        return {
            "stories": len(snapshot),
            "format": FORMAT_VERSION,
            "model": model.name,
            "fingerprint": model.fingerprint,
            "encoder": model.recipe.encoder.id,
            "dimensions": snapshot.vectors.shape[1],
            "weights": model.block_weights,
            "columns": {column.name: column.type for column in snapshot.columns.values()},
        }

    def add(
        self,
        stories: Iterable[Any] | os.PathLike[str],
        *,
        embedder: Embedder | None = None,
        source: str | None = None,
        prune: bool = False,
        replace: bool = False,
        id_prefix: str = "",
    ) -> Changes:
        """Store new stories and bring known ones up to date. Only texts that are not yet stored are embedded.

        `stories` is a `Path`, the result of `read_stories`, a data frame, or texts, mappings or `Story`s.
        `embedder` stands in for `model.embed_each`, and may answer in any order. `source` names stories that
        come from no file, so that a later call can follow their edits. `prune` removes the stories and
        columns that the source no longer has. A different story from another source under a stored id is
        refused, unless `replace` lets it overwrite or `id_prefix` keeps the two apart.
        """
        if isinstance(stories, os.PathLike):
            stories = read_stories(stories)
        if isinstance(stories, Rows):
            source = source or source_of(stories)
            if stories.source and self.path.resolve().is_relative_to(stories.source.resolve()):
                raise InputError(f"The library would be read as part of {stories.source}. Keep it elsewhere.")
            if prune and stories.skipped:
                raise InputError("--prune would remove the stories of the skipped rows. Fix those rows first.")
        else:
            stories = as_stories(stories)
        if prune and not source:
            raise InputError("--prune needs a file, a folder or a named source to compare the library with.")
        with self._store.writing() as (writer, (snapshot, model, _)):
            plan = make_plan(snapshot, model, stories, source or "", prune=prune, replace=replace, id_prefix=id_prefix)
            reused = (snapshot.record(entry, row) for entry, row in plan.reused)
            width = snapshot.vectors.shape[1] or model.spans[-1].stop
            fresh = embedded(stories, plan.to_embed, embedder or model.embed_each, width)
            writer.store(chain(reused, fresh), set(snapshot.ids))
            writer.delete(plan.to_delete)
        plan.changes.embedded = len({entry.vector_key for entry in plan.to_embed.values()})
        return plan.changes

    def remove(self, ids: str | Iterable[str] = (), *, where: Where = None) -> int:
        """Erase the stories with these ids, or those that pass a filter, and say how many there were."""
        ids = [ids] if isinstance(ids, str) else list(ids)
        if ids and where:
            raise InputError("Remove stories either by their ids or by a filter, not both.")
        self._store.filled()
        with self._store.writing() as (writer, (snapshot, _, _)):
            rows = set(np.flatnonzero(matching(snapshot, where)) if where else snapshot.rows_of(ids))
            writer.delete([entry.position for row, entry in enumerate(snapshot.entries()) if row in rows])
        return len(rows)

    def reembed(
        self,
        model: Model | str | os.PathLike[str],
        *,
        embedder: Embedder | None = None,
        aspects: AspectTable | None = None,
    ) -> int:
        """Move to another model, and say how many texts it embedded. The old vectors serve until the end."""
        new = _loaded(model)
        with self._store.changing_model(new) as (writer, (snapshot, _, _)):
            if writer is None:
                return 0

            def stories() -> Iterator[Story]:
                stored = snapshot.stories(range(len(snapshot)))
                return stored if aspects is None else map(aspects.attach, stored)

            wanted = [reembedded(entry, new, story) for entry, story in zip(snapshot.entries(), stories(), strict=True)]
            # An interrupted run left these, and the library may have changed since.
            done = set(writer.table.entries())
            writer.delete([entry.position for entry in done.difference(wanted)])
            to_embed = {row: entry for row, entry in enumerate(wanted) if entry not in done}
            writer.store(embedded(stories(), to_embed, embedder or new.embed_each, new.spans[-1].stop), ())
        return len({entry.vector_key for entry in to_embed.values()})


def _loaded(model: Model | str | os.PathLike[str]) -> Model:
    return model if isinstance(model, Model) else load(model)
