"""Read back the JSONL files that `storykin synth` writes, compressed or not."""

import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

from pydantic import BaseModel, ValidationError

from storykin.errors import InputError, first_fault

Record = TypeVar("Record", bound=BaseModel)

_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".xz": lzma.open}


def read_records(path: Path, kind: type[Record], command: str) -> list[Record]:
    def parse(line: str, number: int) -> Record:
        try:
            return kind.model_validate_json(line)
        except ValidationError as error:
            raise InputError(
                f"{path}, line {number}, is not a {kind.__name__.lower()} ({first_fault(error)}). "
                f"Give a file from `{command}`."
            ) from error

    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as lines:
            return [parse(line, number) for number, line in enumerate(lines, start=1) if line.strip()]
    except (OSError, EOFError, UnicodeDecodeError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({error}). Give a file from `{command}`.") from error
