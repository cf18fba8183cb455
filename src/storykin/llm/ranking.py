"""An LLM's ranking of the stories in a group: for each, its closest others."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import BaseModel, model_validator

from storykin.errors import InputError
from storykin.llm.client import LLM
from storykin.llm.messages import Answer, Failure, Request, prompt
from storykin.llm.records import read_records
from storykin.reading import as_stories
from storykin.stories import Story, text_key

CLOSEST = 4


class Ranking(BaseModel, frozen=True):
    """`stories` are `text_key`s. `closest[i]` indexes those most like story i, from 0, best first."""

    stories: list[str]
    closest: list[list[int]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        places = set(range(len(self.stories)))
        sizes = {len(set(row) & (places - {at})) for at, row in enumerate(self.closest)}
        if len(self.closest) != len(places) or len(sizes | set(map(len, self.closest))) != 1 or 0 in sizes:
            raise ValueError("each story needs the same number of closest others")
        return self


def read_rankings(path: str | Path) -> list[Ranking]:
    """Read a JSONL file of rankings: plain, `.gz` or `.xz`."""
    return read_records(Path(path), Ranking, "storykin synth --kind rankings")


class Neighbours(Answer):
    story: int
    closest: list[int]


class Rankings(Answer):
    rankings: list[Neighbours]


def rank_groups(groups: Iterable[Iterable[Story | str]], llm: LLM) -> list[Ranking | None]:
    """One ranking for each group, in order, or None where there is no answer. Each group is one call."""
    checked = [as_stories(group) for group in groups]
    if any(len(group) <= CLOSEST for group in checked):
        raise InputError(f"Ranking needs groups of at least {CLOSEST + 1} stories. Give more stories.")
    requests = [
        Request(
            prompt("aspect_terms", "rank"),
            {"stories": [{"story": number, "text": story.text} for number, story in enumerate(group, start=1)]},
            Rankings,
            accepts=partial(_covers, len(group)),
        )
        for group in checked
    ]
    return [
        None if isinstance(answer, Failure) else _ranking(group, answer)
        for group, answer in zip(checked, llm.ask(requests, "Ranking"), strict=True)
    ]


def _covers(size: int, answer: Rankings) -> bool:
    numbers = set(range(1, size + 1))
    return sorted(row.story for row in answer.rankings) == sorted(numbers) and all(
        len(row.closest) == len(set(row.closest) & (numbers - {row.story})) == CLOSEST for row in answer.rankings
    )


def _ranking(group: Sequence[Story], answer: Rankings) -> Ranking:
    rows = sorted(answer.rankings, key=lambda row: row.story)
    return Ranking(
        stories=[text_key(story.text) for story in group],
        closest=[[number - 1 for number in row.closest] for row in rows],
    )
