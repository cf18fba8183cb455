"""Texts to windows of token ids, for any tokenizer.

The text is cut, not its tokens: most tokenizers read a prefix and the first word together.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

from storykin.errors import InputError, ModelError
from storykin.sentences import sentence_spans

# A longer text is cut before it is tokenised, which takes a few hundred bytes for each character.
_MOST_CHARACTERS = 200_000
# Sentences differ in length, so windows are planned a little short of full.
_FULLNESS = 0.9


class TextWindower:
    def __init__(self, tokenizer: Tokenizer, size: int, frame: str | None) -> None:
        self._tokenizer, self._size = tokenizer, size
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # A story that spells out "</s>" holds four characters, not a control token.
        tokenizer.encode_special_tokens = True
        if frame:
            tokenizer.post_processor = _framer(tokenizer, frame)

    def windows(self, texts: Sequence[str], prefix: str) -> list[list[list[int]]]:
        """Each text's windows, in order. There is always at least one, and each starts with the prefix."""
        room = self._size - len(self._ids(prefix))
        if room < self._size // 4:
            raise InputError(f"The instruction leaves little of the encoder's {self._size} tokens. Shorten it.")
        short = [prefix + text if len(text) <= _MOST_CHARACTERS else "" for text in texts]
        whole = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(short)]
        return [
            [ids] if len(ids) <= self._size and len(text) <= _MOST_CHARACTERS else [*self._cut(text, prefix, room)]
            for text, ids in zip(texts, whole, strict=True)
        ]

    def prefix_length(self, prefix: str) -> int:
        """How many of a window's tokens come before its text."""
        if not prefix:
            return 0
        tokens = self._tokenizer.encode(prefix)
        return max(at for at, special in enumerate(tokens.special_tokens_mask) if not special) + 1

    def _cut(self, text: str, prefix: str, room: int) -> Iterator[list[int]]:
        if len(text) > _MOST_CHARACTERS:
            count = len(text) // _MOST_CHARACTERS + 1
        elif len(ids := self._ids(prefix + text)) <= self._size or len(text) == 1:
            yield ids
            return
        else:
            count = int((len(ids) - self._size + room) / (_FULLNESS * room)) + 1
        for piece in _even_pieces(text, count):
            yield from self._cut(piece, prefix, room)

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)


def _framer(tokenizer: Tokenizer, frame: str) -> TemplateProcessing:
    ids = {token: tokenizer.token_to_id(token) for token in frame.split() if token != "$A"}
    if None in ids.values():
        raise ModelError(f"The encoder's tokenizer must know {' and '.join(ids)}. Fetch the encoder again.")
    return TemplateProcessing(single=frame, special_tokens=list(ids.items()))


def _even_pieces(text: str, count: int) -> list[str]:
    """About `count` pieces, cut between sentences. Failing that, between words, or else anywhere."""
    places = np.array(
        [start for start, _ in sentence_spans(text)[1:]]
        or [word.start() for word in re.finditer(r"\S+", text)][1:]
        or range(1, len(text))
    )
    cuts = {int(places[np.abs(places - len(text) * at / count).argmin()]) for at in range(1, count)}
    pieces = (text[start:end].strip() for start, end in pairwise([0, *sorted(cuts), len(text)]))
    return [piece for piece in pieces if piece] or [""]
