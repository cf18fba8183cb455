"""The output folder of a cluster run: finished shards, and a mark that all of them are there."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from storykin.cluster.shards import SHARD_NAME
from storykin.errors import InputError
from storykin.outputs import VECTOR_SUFFIXES

# Readers of Parquet folders pass over names that start with _ or a dot.
_COMPLETE, _LOCK = "_SUCCESS", ".lock"


class ShardFolder:
    def __init__(self, path: Path, source: Path | None) -> None:
        self.path = path
        if path.is_file() or (path.suffix.lower() in VECTOR_SUFFIXES and not path.is_dir()):
            raise InputError(f"A cluster writes a folder of Parquet shards, not {path.name}. Name a folder.")
        if source and (path.is_relative_to(source.resolve()) or source.resolve().is_relative_to(path)):
            raise InputError(f"{path} and the input {source} overlap. Choose another output folder.")
        if other := next((one for one in path.glob("[!._]*") if not SHARD_NAME.fullmatch(one.name)), None):
            raise InputError(f"{path} holds other files, such as {other.name}. Choose another folder.")

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / _LOCK).acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another run is writing {self.path}. Wait for it to finish.") from None
        with held:
            yield

    def holds(self, name: str) -> bool:
        try:
            pq.read_metadata(self.path / name)
        except (OSError, pa.ArrowInvalid):
            return False
        return True

    def keep_only(self, names: Container[str]) -> None:
        """Remove the shards of other models and of older input, so that no reader gets a mixture."""
        (self.path / _COMPLETE).unlink(missing_ok=True)
        for path in list(self.path.iterdir()):
            if SHARD_NAME.fullmatch(path.name) and path.name not in names:
                path.unlink()

    def finish(self, names: Container[str]) -> None:
        self.keep_only(names)
        (self.path / _COMPLETE).touch()
