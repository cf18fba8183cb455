"""The way in to a library's folder: a consistent view for each reader, and a turn for each writer."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import Timeout

from storykin.errors import ModelError
from storykin.library.folder import Folder, LibraryError, Manifest, flush_to_disk
from storykin.library.snapshot import Snapshot
from storykin.library.writer import Writer
from storykin.model import Model, load
from storykin.model_folder import read_model
from storykin.progress import log


class View(NamedTuple):
    """The library at one moment. Later writes leave it as it is."""

    snapshot: Snapshot
    model: Model
    version: str | None


class Store:
    def __init__(self, path: Path, model: Model | None) -> None:
        self.folder = Folder(path)
        self.folder.check_usable()
        self._model = model
        self._view: View | None = None
        self._opening = threading.Lock()
        self._can_catch_up = True
        manifest = self.folder.read()
        # Someone who asks for a model must get no other. But once it is accepted, a re-embedding is followed.
        self._awaits_check = model is not None
        if manifest:
            self._check_model(manifest)

    def view(self) -> View:
        with self._opening:
            manifest = self.folder.read()
            if manifest and manifest.behind and self._can_catch_up:
                manifest = self._caught_up()
            while True:
                try:
                    return self._open(manifest)
                except (OSError, ValueError, EOFError, ModelError) as error:
                    # A writer may have replaced these files since the manifest was read.
                    manifest = self._recovered(manifest, error)

    def filled(self) -> View:
        """The view, for work that needs stories."""
        view = self.view()
        if not len(view.snapshot):
            what = "has no stories yet" if self.folder.read() else "does not exist"
            raise LibraryError(
                f"The library {self.folder.path} {what}. Add stories with `storykin index FILE --library DIR`."
            )
        return view

    @contextmanager
    def writing(self) -> Iterator[tuple[Writer, View]]:
        with self.folder.locked():
            view = self._own_view()
            if not view.version:
                # Until it holds a story, a library is bound to no model.
                shutil.rmtree(self.folder.tables, ignore_errors=True)
                self.folder.write(self._keep(view.model))
            writer = Writer(self.folder, self._manifest())
            yield writer, view
            if writer.manifest.behind:
                writer.finish()

    @contextmanager
    def changing_model(self, model: Model) -> Iterator[tuple[Writer | None, View]]:
        """A writer of a second table, which takes over at the end. None if the model is the library's own."""
        self.filled()
        model.check_fitted()
        with self.folder.locked():
            view = self._own_view()
            if model.fingerprint == view.model.fingerprint:
                yield None, view
                return
            writer = Writer(self.folder, self._keep(model), live=False)
            yield writer, view
            writer.finish()
            self._model = model

    def _own_view(self) -> View:
        """The view of the holder of the lock, which must lack nothing that the table has."""
        manifest = self.folder.read()
        if manifest:
            manifest = self._settled(manifest)
        with self._opening:
            return self._open(manifest)

    def _open(self, manifest: Manifest | None) -> View:
        if manifest is None or manifest.snapshot is None:
            if self._model is None:
                self._model = load(own) if (own := self.folder.own_model()) else load()
            return View(Snapshot.empty(), self._model, None)
        if self._view is None or self._view.version != manifest.snapshot:
            self._check_model(manifest)
            if self._model is None or self._model.fingerprint != manifest.fingerprint:
                hardware = self._model.hardware if self._model else None
                self._model = Model(*read_model(self.folder.model(manifest.fingerprint)), hardware=hardware)
            self._view = View(Snapshot.open(self.folder.snapshot(manifest.snapshot)), self._model, manifest.snapshot)
        return self._view

    def _check_model(self, manifest: Manifest) -> None:
        if self._model and self._awaits_check and (manifest.snapshot or manifest.behind):
            if self._model.fingerprint != manifest.fingerprint:
                raise LibraryError(
                    f"The library {self.folder.path} was made with the model {manifest.model} "
                    f"({manifest.fingerprint}), not {self._model.name} ({self._model.fingerprint}). "
                    "Leave out --model and --encoder to use its own, or change it with `storykin reembed`."
                )
            self._awaits_check = False

    def _keep(self, model: Model) -> Manifest:
        """Save a copy of the model, and describe an empty library that uses it."""
        model.check_fitted()
        if not (copy := self.folder.model(model.fingerprint)).exists():
            model.save(copy)
            for path in copy.iterdir():
                flush_to_disk(path)
        return Manifest(fingerprint=model.fingerprint, model=model.name)

    def _caught_up(self) -> Manifest | None:
        """Publish what an interrupted writer saved. While a writer is at work, its last snapshot serves."""
        try:
            with suppress(Timeout), self.folder.locked(wait=False):
                self._settled(self._manifest())
        except (OSError, LibraryError) as error:
            self._can_catch_up = False
            log.warning("The changes of an interrupted run cannot be shown yet (%s).", error)
        return self.folder.read()

    def _recovered(self, manifest: Manifest | None, error: Exception) -> Manifest | None:
        if (latest := self.folder.read()) != manifest:
            return latest
        if manifest is None or self._is_readable(manifest):
            raise error
        with suppress(Timeout), self.folder.locked(wait=False):
            return self._settled(self._manifest())
        raise LibraryError(f"The library {self.folder.path} is being repaired. Try again shortly.") from error

    def _is_readable(self, manifest: Manifest) -> bool:
        try:
            return manifest.snapshot is None or len(Snapshot.open(self.folder.snapshot(manifest.snapshot))) > 0
        except (OSError, ValueError, EOFError):
            return False

    def _settled(self, manifest: Manifest) -> Manifest:
        """Bring the table and the snapshot into agreement. Either can be made again from the other."""
        writer, readable = Writer(self.folder, manifest), self._is_readable(manifest)
        if manifest.snapshot and not writer.table.is_sound():
            if not readable:
                raise LibraryError(f"The library {self.folder.path} is damaged. Restore it from a copy, or index anew.")
            log.warning("The table in %s is damaged. Making it again from the snapshot.", self.folder.path)
            writer.restore(Snapshot.open(self.folder.snapshot(manifest.snapshot)))
        if not readable:
            log.warning("The snapshot in %s is damaged. Making it again from the table.", self.folder.path)
        if manifest.behind or not readable:
            writer.publish()
        return writer.manifest

    def _manifest(self) -> Manifest:
        if (manifest := self.folder.read()) is None:
            raise LibraryError(f"The library {self.folder.path} was removed while it was in use.")
        return manifest
