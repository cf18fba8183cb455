"""Which words say little about a plot: fillers, function words and names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from storykin.encoders.windows import FULL, LIGHT, SKIPPED

CAPITALISED = re.compile(r"\b[A-Z][a-z]{2,}\b")

_FILLERS = {"the", "a", "an", "s", *",;:\"'()[]-*_\u2018\u2019\u201c\u201d\u2013\u2014"}
# Negations and words of order, such as "not", "but", "after" and "until", are no function words here.
_FUNCTION_WORDS = """
    and or so as of to in on at by for with from into onto about over up out that which who whom whose what where
    when while there this these those it its he him his she her they them their i me my we us our you your
    is are was were be been being am has have had having do does did will would can could may might shall should
    also very just some any such than then said says
"""
_WORD_IN_CONTEXT = re.compile(r"([A-Za-z]+),? (?=([A-Za-z]{3,})\b)")
# These come before places, peoples and feasts, whose names do bear on a plot.
_BEFORE_NO_PERSON = {"the", "a", "an", "in", "at", "from"}


def personal_names(texts: Iterable[str]) -> list[str]:
    """Words that are nearly always capitalised within a sentence, and are used as people's names are."""
    as_name: Counter[str] = Counter()
    otherwise: Counter[str] = Counter()
    for text in texts:
        for before, word in _WORD_IN_CONTEXT.findall(text):
            named = word.istitle() and before.lower() not in _BEFORE_NO_PERSON
            (as_name if named else otherwise)[word.title()] += 1
    return sorted(word for word, count in as_name.items() if count >= 2 and count > 7 * otherwise[word])


def token_depths(vocabulary: Mapping[str, int], names: Iterable[str], *, skip_fillers: bool) -> NDArray[np.uint8]:
    """How far each word piece is carried through the encoder. The table is the same for any letter case."""
    light = {*_FUNCTION_WORDS.split(), *_FILLERS, *(name.lower() for name in names), "[sep]", "query"}
    depths = np.full(max(vocabulary.values()) + 1, FULL, dtype=np.uint8)
    for piece, number in vocabulary.items():
        if skip_fillers and piece.lower() in _FILLERS:
            depths[number] = SKIPPED
        elif piece.lower() in light or piece.startswith("##") or not any(map(str.isalpha, piece)):
            depths[number] = LIGHT
    return depths
