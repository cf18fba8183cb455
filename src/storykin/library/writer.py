"""Changing a library: small commits to its table, then a new snapshot for its readers."""

import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from storykin.arrays import Vectors
from storykin.errors import ModelError
from storykin.library.folder import Folder, Manifest
from storykin.library.snapshot import Snapshot, write_snapshot
from storykin.library.table import Entry, Record, Table
from storykin.outputs import Embedder
from storykin.stories import Story

# A kill costs at most one commit's work.
COMMIT_SECONDS = 3.0
COMMIT_ROWS = 8192
# In a long run, readers get a new snapshot this often, or less often if that would slow the run.
_PUBLISH_SECONDS = 15.0
_PUBLISH_SHARE = 0.02


class Writer:
    """The caller holds the lock. Unless `live`, readers keep their snapshot and model until `publish`."""

    def __init__(self, folder: Folder, manifest: Manifest, *, live: bool = True) -> None:
        self._folder, self.manifest, self._live = folder, manifest, live
        self.table = Table(folder.table(manifest.fingerprint))
        self._publish_at = time.monotonic() + _PUBLISH_SECONDS
        self._has_deleted = False

    def store(self, records: Iterable[Record], stored_ids: Container[str]) -> None:
        batch: list[Record] = []
        commit_at = time.monotonic() + COMMIT_SECONDS
        try:
            for record in records:
                batch.append(record)
                if len(batch) >= COMMIT_ROWS or time.monotonic() >= commit_at:
                    full, batch = batch, []
                    self._commit(full, stored_ids)
                    if self._live and time.monotonic() >= self._publish_at:
                        self.publish()
                    commit_at = time.monotonic() + COMMIT_SECONDS
        finally:
            # What was embedded before Ctrl-C or a failure is kept.
            if batch:
                self._commit(batch, stored_ids)

    def delete(self, positions: Sequence[int]) -> None:
        if positions:
            self._fall_behind()
            _to_its_end(lambda: self.table.delete(positions))
            self._has_deleted = True

    def finish(self) -> None:
        self.publish()
        _to_its_end(lambda: self.table.tidy(erase=self._has_deleted))

    def restore(self, snapshot: Snapshot) -> None:
        """Make the table again. It is made under another name, so that half of it never passes for all."""
        target = self._folder.table(self.manifest.fingerprint)
        spare = self._folder.table("restoring")
        shutil.rmtree(spare, ignore_errors=True)
        table, entries = Table(spare), snapshot.entries()
        for start in range(0, len(entries), COMMIT_ROWS):
            rows = range(start, min(start + COMMIT_ROWS, len(entries)))
            table.write([snapshot.record(entries[row], row) for row in rows], all_new=True)
        shutil.rmtree(target, ignore_errors=True)
        spare.rename(target)

    def publish(self) -> None:
        """Show readers all that the table holds."""
        started, name = time.monotonic(), secrets.token_hex(8)
        self._folder.sweep(self._folder.read() or self.manifest)
        has_rows = write_snapshot(self._folder.snapshot(name), self.table)
        self.manifest = self.manifest.but(snapshot=name if has_rows else None, behind=False)
        self._folder.write(self.manifest)
        self._folder.sweep(self.manifest, other_models=self._has_deleted or not self._live)
        now = time.monotonic()
        self._publish_at = now + max(_PUBLISH_SECONDS, (now - started) / _PUBLISH_SHARE)

    def _commit(self, records: Sequence[Record], stored_ids: Container[str]) -> None:
        self._fall_behind()
        all_new = not any(entry.id in stored_ids for entry, _, _ in records)
        _to_its_end(lambda: self.table.write(records, all_new=all_new))

    def _fall_behind(self) -> None:
        if self._live and not self.manifest.behind:
            self.manifest = self.manifest.but(behind=True)
            self._folder.write(self.manifest)


def _to_its_end(change: Callable[[], None]) -> None:
    """Make Ctrl-C wait. Lance works in threads of its own, and could else commit after the lock is freed."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(change).result()


@dataclass(frozen=True)
class _Chosen:
    """Some stories of an input, under their ids. They are streamed, but their number is known, for a bar."""

    stories: Iterable[Story]
    ids: Mapping[int, str]

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Story]:
        return (
            Story(story.text, self.ids[at], story.fields) for at, story in enumerate(self.stories) if at in self.ids
        )


def embedded(
    stories: Iterable[Story], entries: Mapping[int, Entry], embedder: Embedder, width: int | None
) -> Iterator[Record]:
    """A record for each entry, whose key is its place among the stories. A repeated text is embedded once."""
    sharing: dict[str, list[Entry]] = defaultdict(list)
    firsts = {}
    for at, entry in entries.items():
        if not sharing[entry.vector_key]:
            firsts[at] = entry.id
        sharing[entry.vector_key].append(entry)
    waiting: dict[str | None, list[Entry]] = {group[0].id: group for group in sharing.values()}
    for story, given in embedder(_Chosen(stories, firsts)) if firsts else ():
        vector: Vectors = np.asarray(given, dtype=np.float32)
        width = width or vector.size
        if vector.shape != (width,) or not abs(vector @ vector - 1) < 0.01 or story.id not in waiting:
            raise ModelError(f"The embedder must give each story back once, with a unit vector of {width} numbers.")
        yield from ((entry, story.text, vector) for entry in waiting.pop(story.id))
    if waiting:
        raise ModelError(f"The embedder left out {len(waiting):,} stories. Run again to add them.")
