"""How much wording two texts share, which tells a copy from a retelling."""

import re

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_RUN = 3


class Wording:
    """A text's runs of three words, whatever their case and punctuation."""

    def __init__(self, text: str) -> None:
        self.words = _WORD.findall(text.casefold())
        self.runs = self._runs(_RUN)

    def overlap(self, other: "Wording") -> float:
        """The share of the shorter text's runs that the other has too: 1 for a copy or an excerpt."""
        length = min(len(self.words), len(other.words))
        if length == 0:
            return 0.0
        ours, theirs = (self.runs, other.runs) if length >= _RUN else (self._runs(length), other._runs(length))
        return len(ours & theirs) / min(len(ours), len(theirs))

    def _runs(self, length: int) -> set[tuple[str, ...]]:
        return set(zip(*(self.words[start:] for start in range(length)), strict=False))


def word_overlap(a: str, b: str) -> float:
    return Wording(a).overlap(Wording(b))
