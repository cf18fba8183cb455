"""Paid calls, a few at a time."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from storykin.progress import log, tracked

T = TypeVar("T")


def run_calls(call: Callable[[T], None], items: Sequence[T], concurrency: int, description: str | None) -> None:
    """Call once for each item. After an error or Ctrl-C no call starts, and those under way finish.

    `call` must store what it gets: that way no reply depends on the main thread being there to take it.
    Without a description there is no bar, for a caller that shows its own.
    """
    stopped = threading.Event()

    def guarded(item: T) -> None:
        if stopped.is_set():
            return
        try:
            call(item)
        except BaseException:
            stopped.set()
            raise

    with ThreadPoolExecutor(concurrency, thread_name_prefix="storykin-llm") as pool:
        try:
            futures = [pool.submit(guarded, item) for item in items]
            finished = as_completed(futures)
            for future in tracked(finished, description, len(futures)) if description else finished:
                future.result()
        except KeyboardInterrupt:
            stopped.set()
            log.warning("Stopping. Waiting for the calls under way, so that their replies are kept.")
            raise
