"""The files behind a source: one file, a folder of them, or standard input."""

import atexit
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import IO, Any

from storykin.errors import InputError
from storykin.reading.formats import FORMATS, SUFFIXES
from storykin.reading.tables import File
from storykin.reading.values import clean_text, shortened

PathLike = str | os.PathLike[str]

_SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "__macosx")


class Source:
    """The files to read, in order. `unread` names those in a folder that are of no known format."""

    def __init__(self, source: PathLike) -> None:
        self.path = None if os.fspath(source) == "-" else Path(source).expanduser()
        self.name = clean_text(str(self.path or "standard input"))
        self.is_folder = False
        self.files: list[File] = []
        self.unread: list[str] = []
        try:
            self._find_files()
        except OSError as error:
            raise unreadable(shortened(str(error.filename or self.name), 200), error) from None

    def _find_files(self) -> None:
        if self.path is None:
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("Nothing is piped to standard input. Pipe stories in, or name a file.")
            self.files = [File(_spooled(sys.stdin), self.name)]
        elif self.path.is_dir():
            self._find_in_folder(self.path)
        elif self.path.is_file():
            self.files = [File(self.path, self.name, clean_text(self.path.name))]
        else:
            self.path.stat()
            self.files = [File(_spooled(self.path), self.name)]

    def _find_in_folder(self, folder: Path) -> None:
        self.is_folder = True
        for path in _walk(folder, frozenset()):
            relative = clean_text(path.relative_to(folder).as_posix())
            if path.suffix.lower() in SUFFIXES and (path.is_file() or not path.exists()):
                self.files.append(File(path, clean_text(str(path)), relative))
            else:
                self.unread.append(relative)
        if not self.files:
            example = f", only others such as {self.unread[0]}" if self.unread else ""
            raise InputError(f"The folder {self.name} holds no {FORMATS} files{example}.")


def unreadable(name: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {name}: {error.strerror or error}. Check the path.")


def _walk(folder: Path, parents: frozenset[Path]) -> Iterator[Path]:
    """Every visible file, in natural order. Links are followed, except back into a folder above."""
    if (real := folder.resolve()) in parents:
        return
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith((".", "~$")) or path.name.lower() in _SYSTEM_NAMES:
            continue
        if path.is_dir():
            yield from _walk(path, parents | {real})
        else:
            yield path


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """Puts tale2 before tale10, in the same way on every system."""
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


@cache
def _spool_folder() -> str:
    """A private folder that is removed when the process ends."""
    folder = tempfile.mkdtemp(prefix="storykin-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def _spooled(pipe: Path | IO[Any]) -> Path:
    """A copy of a pipe, which can itself be read only once."""
    with tempfile.NamedTemporaryFile(dir=_spool_folder(), delete=False) as copy:
        if isinstance(pipe, Path):
            with pipe.open("rb") as stream:
                shutil.copyfileobj(stream, copy)
        elif hasattr(pipe, "buffer"):
            shutil.copyfileobj(pipe.buffer, copy)
        else:
            copy.writelines(clean_text(line).encode() for line in pipe)
    return Path(copy.name)
