"""Notices and progress bars. Both go to stderr, so that stdout holds only results."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("storykin")

# Work that ends sooner than this never shows a bar, nor pays for importing one.
_QUIET_SECONDS = 1.0


def tracked(items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    """Yield the items. On a terminal, long work gets a bar with the time left."""
    remaining = iter(items)
    if not sys.stderr.isatty():
        yield from remaining
        return
    started = time.monotonic()
    for done, item in enumerate(remaining, start=1):
        yield item
        if time.monotonic() - started > _QUIET_SECONDS:
            yield from _with_bar(remaining, description, total, done)


def _with_bar(items: Iterator[T], description: str, total: int | None, done: int) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (description, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "left")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
