"""Bytes to text."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from storykin.errors import InputError
from storykin.reading.tables import File

# Left free, the detector takes short Windows-1252 files for other code pages.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Almost any bytes decode as Windows-1252. Other scripts, read that way, score above this.
_MOST_MESS = 1.0
_BLOCK_BYTES = 1 << 16
_START_CHARACTERS = 4096
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")


class TextFile:
    """A file's text, which can be read any number of times."""

    def __init__(self, file: File, encoding: str | None) -> None:
        self.name = file.name
        self.path = file.path
        self._encoding = _checked(encoding) if encoding else _detected(file)
        start = self.read(_START_CHARACTERS)
        if len(_CONTROLS.findall(start)) > max(2, len(start) // 20):
            raise _not_text(file)

    def lines(self) -> Iterator[str]:
        with self._opened() as stream:
            yield from stream

    def read(self, characters: int = -1) -> str:
        with self._opened() as stream:
            return stream.read(characters)

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        """The text with plain line feeds, after any byte-order mark."""
        try:
            with self.path.open(encoding=self._encoding) as stream:
                if stream.read(1) != "\ufeff":
                    stream.seek(0)
                yield stream
        except UnicodeError:
            raise InputError(
                f"{self.name} line {self._undecodable_line()} is not {self._encoding} text. "
                "Save the file as UTF-8, or name its encoding with --encoding."
            ) from None

    def _undecodable_line(self) -> int:
        try:
            with self.path.open(encoding=self._encoding, errors="replace") as stream:
                return next((number for number, line in enumerate(stream, start=1) if "\ufffd" in line), 1)
        except UnicodeError:
            return 1


def _checked(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8, utf-16, cp1252 or cp1251.") from None
    return encoding


def _detected(file: File) -> str:
    sample = _first_block_beyond_ascii(file.path)
    if not sample:
        return "utf-8"
    from charset_normalizer import from_bytes

    # By the detector's own ranking, UTF-8 that is heavy with punctuation can lose to Windows-1252.
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if (match is None or match.encoding == "cp1252") and _is_mostly_utf8(file.path):
        return "utf-8"  # Reading then names the damaged line, where Windows-1252 would garble every accent.
    if match is None or (match.encoding == "cp1252" and match.chaos > _MOST_MESS):
        raise _not_text(file)
    return codecs.lookup(match.encoding).name


def _is_mostly_utf8(path: Path) -> bool:
    """Whether at least half of what lies beyond ASCII is sound UTF-8."""
    beyond = damaged = 0
    with path.open(encoding="utf-8", errors="replace") as stream:
        while block := stream.read(_BLOCK_BYTES):
            beyond += len(block) - len(block.encode("ascii", "ignore"))
            damaged += block.count("\ufffd")
    return 2 * damaged <= beyond


def _not_text(file: File) -> InputError:
    return InputError(
        f"{file.name} is binary data, or text in an encoding other than UTF-8, UTF-16 and Windows-1252. "
        "If it is text, name its encoding with --encoding."
    )


def _first_block_beyond_ascii(path: Path) -> bytes:
    """The part of a file that shows its encoding, ending between characters. Empty if it is all ASCII."""
    with path.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            if not block.isascii():
                sample = bytearray(block)
                while max(sample[-2:]) > 0x7F and (more := stream.read(2)):
                    sample += more
                return bytes(sample)
    return b""
