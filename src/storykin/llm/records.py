"""Read back the JSONL files that `storykin synth` writes, compressed or not."""

import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

from pydantic import BaseModel, ValidationError

from storykin.errors import InputError

Record = TypeVar("Record", bound=BaseModel)

_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".xz": lzma.open}


def read_records(path: Path, kind: type[Record], command: str) -> list[Record]:
    def parse(line: str, number: int) -> Record:
        try:
            return kind.model_validate_json(line)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "the line"
            raise InputError(
                f"{path}, line {number}, is not a {kind.__name__.lower()} ({where}: {fault['msg']}). "
                f"Give a file from `{command}`."
            ) from error

    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as lines:
            return [parse(line, number) for number, line in enumerate(lines, start=1) if line.strip()]
    except (OSError, EOFError, UnicodeDecodeError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({error}). Give a file from `{command}`.") from error
