"""A library's folder: its manifest, its lock, and where each part lies. No part names a path outside it."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import Field

from storykin.errors import DISK_FULL, StorykinError
from storykin.files import staged
from storykin.progress import log
from storykin.recipe import Settings

FORMAT_VERSION = 1

RESUMING = "Run again to go on from the last stories saved."

_MANIFEST, _LOCK = "library.json", "write.lock"
# A lock held for less than this is not worth a notice.
_QUIET_SECONDS = 0.5


class LibraryError(StorykinError):
    """A library that cannot be found, read or written."""


class Manifest(Settings):
    """Replacing this file is what shows a change to readers."""

    format: int = FORMAT_VERSION
    fingerprint: str = Field(pattern=r"^[0-9a-f]+$")
    model: str
    # Snapshots are named at random, so that a library made anew is never taken for the one before it.
    snapshot: str | None = Field(default=None, pattern=r"^[0-9a-f]+$")
    # Whether the table may hold changes that the snapshot lacks.
    behind: bool = False


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.tables = path / "tables"

    def model(self, fingerprint: str) -> Path:
        return self.path / "models" / fingerprint

    def table(self, fingerprint: str) -> Path:
        return self.tables / f"{fingerprint}.lance"

    def snapshot(self, name: str) -> Path:
        return self.path / "snapshots" / name

    def read(self) -> Manifest | None:
        """The manifest, or None if no library is here yet."""
        try:
            fields = json.loads((self.path / _MANIFEST).read_bytes())
            if fields["format"] > FORMAT_VERSION:
                raise LibraryError(
                    f"The library {self.path} has format {fields['format']}, and this storykin reads up to "
                    f"{FORMAT_VERSION}. Upgrade storykin."
                )
            return Manifest.model_validate(fields)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError) as error:
            raise LibraryError(
                f"{self.path / _MANIFEST} is damaged. Restore it from a copy, or index into a new folder."
            ) from error

    def own_model(self) -> Path | None:
        """The library's copy of its model. One with which no story was ever stored does not count."""
        manifest = self.read()
        if manifest and (manifest.snapshot or self.table(manifest.fingerprint).exists()):
            return self.model(manifest.fingerprint)
        return None

    def write(self, manifest: Manifest) -> None:
        with staged(self.path / _MANIFEST) as stage:
            stage.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
            flush_to_disk(stage)

    def check_usable(self) -> None:
        """A library tidies its folder, so it never moves into one that holds anything else."""
        if self.path.is_file():
            raise LibraryError(f"{self.path} is a file, and a library is a folder. Choose another name.")
        names = {path.name for path in self.path.glob("[!.]*")}
        # A first run that stops before it has a manifest leaves only these.
        if _MANIFEST not in names and names not in (set(), {_LOCK}, {_LOCK, "models"}):
            raise LibraryError(f"{self.path} holds other files, and is not a library. Choose a new or empty folder.")

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        """One writer at a time. The system frees the lock when its holder dies. Raises `filelock.Timeout`."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / _LOCK)
        try:
            lock.acquire(timeout=_QUIET_SECONDS if wait else 0)
        except Timeout:
            if not wait:
                raise
            log.warning("Another process is writing to %s. Waiting for it to finish.", self.path)
            lock.acquire()
        try:
            yield
        except OSError as error:
            if error.errno not in DISK_FULL:
                raise
            raise LibraryError(f"Cannot write to {self.path}: {error.strerror}. Free some space. {RESUMING}") from error
        finally:
            lock.release()

    def sweep(self, manifest: Manifest, *, other_models: bool = False) -> None:
        """Remove old snapshots and what killed writers left. Files that Windows holds open go next time."""
        kinds = [self.snapshot(manifest.snapshot or "none")]
        if other_models:
            kinds += [self.model(manifest.fingerprint), self.table(manifest.fingerprint)]
        stale = [path for kept in kinds for path in kept.parent.glob("*") if path != kept]
        for path in [*stale, *self.path.glob(f".{_MANIFEST}.*.partial")]:
            shutil.rmtree(path, ignore_errors=True)


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
