"""Where storykin keeps its caches, and how it writes outputs whole or not at all."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from storykin.errors import DISK_FULL, InputError

_LOCK, _WORK = "lock", "work"


def home() -> Path:
    """The folder of storykin's caches: `STORYKIN_HOME`, or `storykin` in the user's cache folder."""
    if chosen := os.environ.get("STORYKIN_HOME"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "storykin"


def checked_suffix(path: Path, suffixes: Sequence[str]) -> str:
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file that ends in {' or '.join(suffixes)}.")
    return path.suffix.lower()


def check_new_folder(path: Path) -> None:
    """Find, before the work that is to fill it, that a folder's name is taken."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another name, or remove it.")


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or a folder, and move it to `target` once it is whole.

    A file replaces an older file. A folder never replaces one that holds anything.
    """
    target = target.resolve()
    if target.is_dir() and any(target.iterdir()):
        raise InputError(f"{target} is a folder that already holds files. Choose another name, or remove it.")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise InputError(f"{target} is not a regular file. Choose another name.")
    with scratch(target) as folder:
        yield folder / target.name
        if target.is_dir():
            target.rmdir()
        (folder / target.name).replace(target)


@contextmanager
def scratch(target: Path) -> Iterator[Path]:
    """Yield a hidden, empty folder beside `target`, and remove it afterwards. Those of killed runs go too."""
    from filelock import FileLock

    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # A run makes its work folder only once it holds the lock, so a free lock means that it is dead.
        for work in list(target.parent.glob(f".{glob.escape(target.name)}.*.partial/{_WORK}")):
            with suppress(OSError):
                with FileLock(work.with_name(_LOCK), timeout=0):
                    pass
                shutil.rmtree(work.parent)
        stage = Path(tempfile.mkdtemp(prefix=f".{target.name}.", suffix=".partial", dir=target.parent))
        try:
            with FileLock(stage / _LOCK):
                (stage / _WORK).mkdir()
                yield stage / _WORK
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        # A failed write names no file, or a hidden one that the user has never heard of.
        if error.errno in DISK_FULL or ".partial" in str(error.filename):
            error.filename = str(target)
        raise
