"""A text's sentences, and where each lies in it."""

import re
from collections.abc import Iterator

from sentencex import get_sentence_boundaries

Span = tuple[int, int]

# sentencex keeps a quotation whole. One longer than this is read again without its marks.
_LONG_SENTENCE = 300
MAX_SENTENCE_CHARACTERS = 800

_LINE_WRAP = re.compile(r"(?<![\r\n])\r?\n(?![^\S\n]*\n)")
_ENCLOSING = re.compile(r"""["“”„«»‹›「」『』()\[\]]|(?<!\w)['‘’]|['‘’](?!\w)""")  # noqa: RUF001
_OPENING_MARKS = re.compile(r"""(?<=\s)["“„«'‘(\[]+\Z""")  # noqa: RUF001
_PIECE = re.compile(
    rf"\S.{{0,{MAX_SENTENCE_CHARACTERS - 1}}}(?<=\S)(?!\S)|\S{{1,{MAX_SENTENCE_CHARACTERS}}}", re.DOTALL
)


def split_sentences(text: str) -> list[str]:
    """The sentences, each on one line."""
    return [" ".join(text[start:end].split()) for start, end in sentence_spans(text)]


def sentence_spans(text: str) -> list[Span]:
    """The start and end of each sentence, in order. Only white space lies outside them.

    Text with no full stops is cut between words, so that no span is over `MAX_SENTENCE_CHARACTERS`.
    """
    unwrapped = _LINE_WRAP.sub(lambda match: " " * len(match[0]), text)
    return [
        piece.span()
        for start, end in _boundaries(unwrapped)
        for first, last in _within_quotations(unwrapped[start:end])
        for piece in _PIECE.finditer(text, start + first, start + last)
    ]


def _boundaries(text: str) -> list[Span]:
    starts = sorted({0, *(found["start_index"] for found in get_sentence_boundaries("en", text))})
    return list(zip(starts, [*starts[1:], len(text)], strict=True))


def _within_quotations(sentence: str) -> Iterator[Span]:
    start = 0
    if len(sentence) > _LONG_SENTENCE:
        for _, end in _boundaries(_ENCLOSING.sub(" ", sentence))[:-1]:
            # A blanked mark that opens the next sentence belongs to it.
            opening = _OPENING_MARKS.search(sentence, start, end)
            cut = opening.start() if opening else end
            yield start, cut
            start = cut
    yield start, len(sentence)
