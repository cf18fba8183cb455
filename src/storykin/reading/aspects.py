"""Written themes, actions and outcomes, looked up by the text of their story."""

from collections.abc import Iterable
from dataclasses import replace

from storykin.errors import InputError
from storykin.reading.rows import read_stories
from storykin.reading.sources import PathLike
from storykin.reading.tables import DEFAULTS, ReadOptions
from storykin.reading.values import clean_text
from storykin.stories import ASPECTS, Story, Triplet, text_key


class AspectTable:
    """The aspects that some stories carry. Where a text is repeated, the first of each aspect is kept."""

    def __init__(self, stories: Iterable[Story]) -> None:
        self._aspects: dict[str, dict[str, str]] = {}
        for story in stories:
            if written := {name: aspect for name in ASPECTS if (aspect := story.aspect(name))}:
                key = _key(story)
                self._aspects[key] = written | self._aspects.get(key, {})

    def __len__(self) -> int:
        return len(self._aspects)

    def attach(self, story: Story) -> Story:
        """The story with the aspects that it lacks filled in, if its text is in the table."""
        known = self._aspects.get(_key(story), {})
        added = {name: aspect for name, aspect in known.items() if story.aspect(name) is None}
        return replace(story, fields={**story.fields, **added}) if added else story

    def attach_triplet(self, triplet: Triplet) -> Triplet:
        anchor, a, b = map(self.attach, triplet.stories)
        return replace(triplet, anchor=anchor, a=a, b=b)


def _key(story: Story) -> str:
    return text_key(clean_text(story.text))


def read_aspects(path: PathLike, options: ReadOptions = DEFAULTS) -> AspectTable:
    """Read rows of text, theme, action and outcome."""
    table = AspectTable(read_stories(path, options))
    if not table:
        raise InputError(
            f"{path} holds no aspects. It needs the columns {', '.join(ASPECTS)}, as storykin aspects writes."
        )
    return table
