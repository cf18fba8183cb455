"""A story's theme, action and outcome, written by an LLM."""

from collections.abc import Iterable
from dataclasses import replace

from storykin.errors import InputError
from storykin.llm.client import LLM
from storykin.llm.messages import Answer, Failure, Request, Words, prompt
from storykin.reading import as_stories
from storykin.stories import ASPECTS, Story

FAILURE_FIELD = "aspects_failure"


class Aspects(Answer):
    theme: Words
    action: Words
    outcome: Words


def extract_aspects(stories: Iterable[Story | str], llm: LLM | None) -> list[Story]:
    """The same stories, in order, each with its three aspects or with an `aspects_failure` field.

    An aspect that a story already carries is kept, and a story with all three costs no call.
    """
    given = as_stories(stories)
    texts = [story.text for story in given if not all(map(story.aspect, ASPECTS))]
    if texts and llm is None:
        raise InputError(
            f"{len(texts)} of {len(given)} stories lack a theme, action or outcome. "
            "Name an LLM to write them: --llm openai:MODEL or gemini:MODEL."
        )
    requests = [Request(prompt("aspects", "aspect_terms"), {"story": text}, Aspects) for text in texts]
    results = dict(zip(texts, llm.ask(requests, "Writing aspects") if llm else [], strict=True))
    return [_with_aspects(story, results.get(story.text)) for story in given]


def _with_aspects(story: Story, result: Aspects | Failure | None) -> Story:
    fields = {name: value for name, value in story.fields.items() if name != FAILURE_FIELD}
    missing = [name for name in ASPECTS if not story.aspect(name)]
    if isinstance(result, Aspects):
        fields |= {name: getattr(result, name) for name in missing}
    elif missing:
        fields |= dict.fromkeys(missing) | {FAILURE_FIELD: str(result)}
    return replace(story, fields=fields)
