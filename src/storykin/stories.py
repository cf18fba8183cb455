"""The two things that storykin reads: stories, and triplets of them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

ASPECTS = ("theme", "action", "outcome")

# About three times War and Peace.
MAX_STORY_CHARACTERS = 10_000_000


@dataclass(frozen=True, slots=True)
class Story:
    """A story's text, its id if it has one, and every other column that came with it."""

    text: str
    id: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)

    def aspect(self, name: str) -> str | None:
        """The story's written theme, action or outcome, if it carries one."""
        value = self.fields.get(name)
        return value if isinstance(value, str) and value.strip() else None

    def as_row(self) -> dict[str, Any]:
        named = {} if self.id is None else {"id": self.id}
        return joined_columns(named | {"text": self.text}, self.fields)


@dataclass(frozen=True, slots=True)
class Triplet:
    """Which of two stories is closer to an anchor? `a_is_closer` is None when nobody has said."""

    anchor: Story
    a: Story
    b: Story
    a_is_closer: bool | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def stories(self) -> tuple[Story, Story, Story]:
        return self.anchor, self.a, self.b

    def as_row(self) -> dict[str, Any]:
        """The triplet with the task's field names."""
        texts = {"anchor_text": self.anchor.text, "text_a": self.a.text, "text_b": self.b.text}
        label = {} if self.a_is_closer is None else {"text_a_is_closer": self.a_is_closer}
        return joined_columns({**texts, **label}, self.fields)


def joined_columns(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Our columns, then the user's. One of theirs that bears a name of ours becomes `original_NAME`."""
    row = dict(ours)
    for name, value in theirs.items():
        while name in row:
            name = f"original_{name}"
        row[name] = value
    return row


def text_key(text: str) -> str:
    """A text's identity, whatever its spacing and line breaks: 16 hex digits of its SHA-256."""
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:16]
