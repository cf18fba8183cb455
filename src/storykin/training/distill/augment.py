"""More texts from the same stories: other names, excerpts and abridgements."""

import random
from collections import defaultdict
from collections.abc import Sequence

from storykin.sentences import split_sentences
from storykin.stories import Story
from storykin.training.distill.words import CAPITALISED

_SENTENCES = (3, 12)


class NameSwapper:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._known = frozenset(names)

    def swapped(self, text: str, chance: random.Random) -> str:
        """The text with each person's name replaced, throughout, by another."""
        others: dict[str, str] = defaultdict(lambda: chance.choice(self._names))
        return CAPITALISED.sub(lambda word: others[word[0]] if word[0] in self._known else word[0], text)


def variations(stories: Sequence[Story], count: int, seed: int) -> list[Story]:
    """New texts for a teacher to label. Longer stories, which hold more, give more of them."""
    chance = random.Random(seed)
    split = [sentences for story in stories if len(sentences := split_sentences(story.text)) > _SENTENCES[0]]
    if not split:
        return []
    sources = chance.choices(split, [sum(map(len, sentences)) for sentences in split], k=count)
    texts = []
    for sentences in sources:
        kind = chance.random()
        if kind < 0.25:
            # One story's opening with another's close: an ending that the opening does not foretell.
            part = sentences[: chance.randint(2, 5)] + chance.choice(sources)[-chance.randint(1, 4) :]
        else:
            size = chance.randint(_SENTENCES[0], min(_SENTENCES[1], len(sentences) - 1))
            start = chance.randint(0, len(sentences) - size)
            picks = range(start, start + size) if kind < 0.65 else sorted(chance.sample(range(len(sentences)), size))
            part = [sentences[at] for at in picks]
        texts.append(" ".join(part))
    return [Story(text) for text in dict.fromkeys(texts)]
