"""Where storykin keeps its caches, and how it writes outputs whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from storykin.errors import InputError


def home() -> Path:
    """The folder of storykin's caches: `STORYKIN_HOME`, or `storykin` in the user's cache folder."""
    if chosen := os.environ.get("STORYKIN_HOME"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "storykin"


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
    target.parent.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=f".{target.name}.", suffix=".partial", dir=target.parent))
    try:
        yield stage / target.name
        if target.is_dir():
            target.rmdir()
        (stage / target.name).replace(target)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
