"""An LLM that reasons about which story is closer, and votes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from storykin.errors import InputError
from storykin.llm.client import LLM
from storykin.llm.messages import Answer, Failure, Request, prompt
from storykin.reading import as_stories, as_triplets
from storykin.stories import ASPECTS, Story, Triplet, text_key

_TOP_SCORE = 10


# In both schemas the reasoning comes first, so that it is written before the answer.
class Vote(Answer):
    reasoning: str
    closer: Literal["A", "B"]


class Scores(Answer):
    reasoning: str
    theme: int
    action: int
    outcome: int


@dataclass(frozen=True, slots=True)
class Verdict:
    """`a_is_closer` is None unless one story won most of the judge's votes. A failure is not a vote.

    Each of `votes` is True for A, whichever way round the two were shown.
    """

    a_is_closer: bool | None = None
    votes: tuple[bool, ...] = ()
    failures: tuple[Failure, ...] = ()


class Judge:
    """Asks for up to `votes` votes a triplet, and no more than it takes to settle the majority."""

    def __init__(self, llm: LLM, votes: int = 3) -> None:
        if votes < 1:
            raise InputError("A judge needs at least one vote.")
        self.llm, self.votes = llm, votes
        self._majority = votes // 2 + 1

    def decide(self, triplets: Iterable[Triplet]) -> list[Verdict]:
        """One verdict for each triplet, in order. Where A and B are the same text, nothing is asked."""
        triplets = as_triplets(triplets)
        verdicts = [Verdict()] * len(triplets)
        rows = [row for row, triplet in enumerate(triplets) if text_key(triplet.a.text) != text_key(triplet.b.text)]
        while True:
            ballots = [(row, number) for row in rows for number in self._next_votes(verdicts[row])]
            requests = [_ballot(triplets[row], number) for row, number in ballots]
            for (row, number), result in zip(ballots, self.llm.ask(requests, "Judging"), strict=True):
                verdicts[row] = self._counted(verdicts[row], result, _shows_a_first(triplets[row], number))
            if not ballots:
                return verdicts

    def score(self, query: Story | str, candidates: Iterable[Story | str]) -> list[float | None]:
        """How like the query each candidate is, from 0 to 1, or None where there is no answer.

        Each candidate is one call, so its score does not depend on the others.
        """
        text = as_stories([query])[0].text
        instructions = prompt("score", "aspect_terms")
        requests = [
            Request(instructions, {"query": text, "candidate": story.text}, Scores, accepts=_in_range)
            for story in as_stories(candidates)
        ]
        return [
            None if isinstance(result, Failure) else sum(_scores(result)) / (len(ASPECTS) * _TOP_SCORE)
            for result in self.llm.ask(requests, "Scoring")
        ]

    def _next_votes(self, verdict: Verdict) -> range:
        """The fewest votes that could settle the verdict: none if it is settled, or cannot be."""
        asked = len(verdict.votes) + len(verdict.failures)
        needed = self._majority - max(verdict.votes.count(True), verdict.votes.count(False))
        if Failure.PENDING in verdict.failures or asked + needed > self.votes:
            return range(0)
        return range(asked, asked + needed)

    def _counted(self, verdict: Verdict, result: Vote | Failure, a_first: bool) -> Verdict:
        if isinstance(result, Failure):
            return replace(verdict, failures=(*verdict.failures, result))
        for_a = (result.closer == "A") == a_first
        votes = (*verdict.votes, for_a)
        return Verdict(for_a if votes.count(for_a) >= self._majority else None, votes, verdict.failures)


def _shows_a_first(triplet: Triplet, number: int) -> bool:
    """Votes alternate. The texts pick the first order, so a taste for first place favours neither A nor B."""
    a, b = (text_key(triplet.anchor.text + story.text) for story in (triplet.a, triplet.b))
    return (a < b) == (number % 2 == 0)


def _ballot(triplet: Triplet, number: int) -> Request[Vote]:
    first, second = (triplet.a, triplet.b) if _shows_a_first(triplet, number) else (triplet.b, triplet.a)
    data = {"anchor": triplet.anchor.text, "story_a": first.text, "story_b": second.text}
    return Request(prompt("judge", "aspect_terms"), data, Vote, sample=number)


def _scores(answer: Scores) -> list[int]:
    return [getattr(answer, name) for name in ASPECTS]


def _in_range(answer: Scores) -> bool:
    return all(0 <= score <= _TOP_SCORE for score in _scores(answer))
