"""A quick test for text that is plainly not English."""

import re

# Frequent in English and rare in its neighbours, which do use some of the shared words.
_COMMON_WORDS = frozenset(
    """the and of his her him she they them their that this with from for when who which but not has have had are
    were been it its you my we our by at into after then will would there what out up""".split()  # noqa: SIM905
)
_SHARED_WORDS = frozenset({"a", "an", "as", "be", "in", "is", "on", "to", "was"})
_WORD = re.compile(r"[^\W\d_]+")
_NOT_LATIN = re.compile(r"[^\W\d_\u0000-\u024f]")
_SAMPLE_CHARACTERS = 600


def plainly_not_english(text: str) -> bool:
    sample = text[:_SAMPLE_CHARACTERS].lower()
    if sample.count(" the ") >= 2:
        return False
    words = _WORD.findall(sample)
    if 2 * len(_NOT_LATIN.findall(sample)) > sum(map(len, words)):
        return True
    if len(words) < 15:
        return False
    common, shared = (sum(word in kind for word in words) / len(words) for kind in (_COMMON_WORDS, _SHARED_WORDS))
    return common < 0.04 and common + shared < 0.12
