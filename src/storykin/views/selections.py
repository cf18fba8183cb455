"""Views that select some of a story's sentences, as YNU-HPCC's do."""

from storykin.sentences import split_sentences

_ENDING = 2
_PART = 3


def ending(text: str) -> str:
    """The last two sentences."""
    return " ".join(_sentences(text)[-_ENDING:])


def head_body_tail(text: str) -> str:
    """The first three sentences, three spread evenly over the middle, and the last three, each once."""
    sentences = _sentences(text)
    body = sentences[_PART:-_PART]
    if len(body) > _PART:
        sentences[_PART:-_PART] = [body[(2 * at + 1) * len(body) // (2 * _PART)] for at in range(_PART)]
    return " ".join(sentences)


def _sentences(text: str) -> list[str]:
    # A row of stars between scenes, or a stray quotation mark, is no sentence.
    return [sentence for sentence in split_sentences(text) if any(map(str.isalnum, sentence))]
