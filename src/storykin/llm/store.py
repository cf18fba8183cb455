"""Everything that a service was paid for, kept in one SQLite file. Rows are added, and never changed."""

import hashlib
import json
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from storykin import files
from storykin.llm.messages import LLMError

FORMAT_VERSION = 1

_ADD = "INSERT INTO replies SELECT :key, :value EXCEPT SELECT key, value FROM replies WHERE key = :key"


def key_of(*parts: Any) -> str:
    """The key of a result that depends on these parts and nothing else."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:40]


class Store:
    """Safe to share between threads and processes. A file that cannot be used stops the run, untouched."""

    def __init__(self) -> None:
        self.path = files.home() / "llm" / "replies.sqlite"
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise LLMError(f"A newer storykin wrote {self.path}. Upgrade, or set STORYKIN_HOME to another folder.")
            database.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT NOT NULL, value BLOB NOT NULL)")
            database.execute("CREATE INDEX IF NOT EXISTS replies_by_key ON replies (key)")
            # Always written, so that a read-only file is found before anything is paid for.
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._take_in_unsaved()

    def get(self, keys: Iterable[str]) -> dict[str, list[bytes]]:
        """Every value stored under each key, oldest first."""
        query = "SELECT value FROM replies WHERE key = ? ORDER BY rowid"
        with self._transaction() as database:
            return {key: [value for (value,) in database.execute(query, (key,))] for key in keys}

    def add(self, values: Iterable[tuple[str, bytes]]) -> None:
        """Store the values now. If the database fails, they wait in a file beside it for the next run."""
        values = list(values)
        try:
            self._insert(values)
        except LLMError:
            unsaved = self.path.with_name(f"unsaved-{uuid.uuid4().hex}.json")
            with suppress(OSError), files.staged(unsaved) as path:
                path.write_text(json.dumps([(key, value.hex()) for key, value in values]))
            raise

    def _insert(self, values: Iterable[tuple[str, bytes]]) -> None:
        with self._transaction() as database:
            database.executemany(_ADD, ({"key": key, "value": value} for key, value in values))

    def _take_in_unsaved(self) -> None:
        for path in self.path.parent.glob("unsaved-*.json"):
            with suppress(OSError, ValueError):  # Another run took it first, or it is damaged and stays.
                self._insert((key, bytes.fromhex(value)) for key, value in json.loads(path.read_bytes()))
                path.unlink()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                yield database
        except (OSError, sqlite3.OperationalError) as error:
            raise LLMError(f"Cannot keep replies in {self.path} ({error}). Fix that, or move STORYKIN_HOME.") from error
        except sqlite3.DatabaseError as error:
            raise LLMError(
                f"{self.path} is damaged ({error}). It holds paid-for replies, so it was left as it is. "
                "Rescue them with sqlite3's .recover command, or move the file away to start afresh."
            ) from error
