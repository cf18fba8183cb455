"""Texts to windows of token ids that fit the encoder. No token is cut off, and windows end with sentences."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

# What a head's table says of each word piece: never read, read by the first layers only, or read by all.
SKIPPED, LIGHT, FULL = 0, 1, 2

# The tokenizer needs a few hundred bytes for each character that it holds, so a novel goes to it in parts.
_PART = re.compile(r".{1,20000}(?:\s|\Z)|.{20000}", re.DOTALL)
_LONG_TEXT_CHARACTERS = 20_000
_PARTS_AT_ONCE = 16


class Window(NamedTuple):
    ids: NDArray[np.int64]
    # Indexes of the tokens that go through every layer and are pooled.
    kept: NDArray[np.int64]
    # Where each kept token lies in the whole story, from 0 to 1.
    places: NDArray[np.float32]


class Windower:
    def __init__(self, tokenizer_file: Path, size: int, prefix: str, depths: NDArray[np.uint8] | None) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer_file))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        frame = np.array(self._tokenizer.encode(prefix).ids, dtype=np.int64)
        self._opening, self._closing = frame[:-1], frame[-1:]
        self._room = size - len(frame)
        # A story that spells out "[SEP]" holds five characters, not a control token.
        self._tokenizer.encode_special_tokens = True
        stops = [self._tokenizer.token_to_id(mark) for mark in ".!?。"]
        self._stops = [stop for stop in stops if stop is not None]
        self._depths = depths

    @property
    def vocabulary(self) -> dict[str, int]:
        return dict(self._tokenizer.get_vocab())

    def windows(self, texts: Sequence[str]) -> list[list[Window]]:
        """Each text's windows, in order. There is always at least one."""
        return [self._windows_of(ids) for ids in self.token_ids(texts)]

    def token_ids(self, texts: Sequence[str]) -> Iterator[NDArray[np.int64]]:
        short = self._tokenize([text for text in texts if len(text) <= _LONG_TEXT_CHARACTERS])
        for text in texts:
            yield next(short) if len(text) <= _LONG_TEXT_CHARACTERS else self._tokenize_long(text)

    def _tokenize(self, texts: list[str]) -> Iterator[NDArray[np.int64]]:
        for encoding in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False):
            yield np.array(encoding.ids, dtype=np.int64)

    def _tokenize_long(self, text: str) -> NDArray[np.int64]:
        parts = _PART.findall(text)
        starts = range(0, len(parts), _PARTS_AT_ONCE)
        return np.concatenate([ids for at in starts for ids in self._tokenize(parts[at : at + _PARTS_AT_ONCE])])

    def _windows_of(self, story: NDArray[np.int64]) -> list[Window]:
        if self._depths is not None:
            story = story[self._depths[story] != SKIPPED]
        windows = []
        for start, end in pairwise(self._cuts(story)):
            ids = np.concatenate((self._opening, story[start:end], self._closing))
            kept = np.arange(len(ids)) if self._depths is None else (self._depths[ids] == FULL).nonzero()[0]
            places = (kept + start) / (len(story) + len(self._opening))
            windows.append(Window(ids, kept, places.astype(np.float32)))
        return windows

    def _cuts(self, story: NDArray[np.int64]) -> list[int]:
        """Bounds of windows that are about equally long, so that the ending is never a stray scrap."""
        cuts = [0]
        while (left := len(story) - cuts[-1]) > self._room:
            even = left // -(-left // self._room)
            ends = np.isin(story[cuts[-1] : cuts[-1] + self._room], self._stops).nonzero()[0] + 1
            ends = ends[ends > even // 2]
            cuts.append(cuts[-1] + (int(ends[np.abs(ends - even).argmin()]) if len(ends) else even))
        return [*cuts, len(story)]
