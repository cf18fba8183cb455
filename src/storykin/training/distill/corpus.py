"""The training texts, and what is known of how they relate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from storykin.errors import InputError
from storykin.llm.families import Family, Role
from storykin.llm.ranking import Ranking
from storykin.progress import log
from storykin.stories import Story, text_key


class Telling(NamedTuple):
    row: int
    role: Role


class RankedGroup(NamedTuple):
    rows: list[int]
    closest: list[list[int]]


@dataclass
class Corpus:
    stories: list[Story] = field(default_factory=list)
    families: list[list[Telling]] = field(default_factory=list)
    groups: list[RankedGroup] = field(default_factory=list)
    # Each tale's variants, where they are kept apart from the stories and families.
    tales: list[list[str]] = field(default_factory=list)

    @classmethod
    def gather(
        cls,
        stories: Sequence[Story],
        families: Iterable[Family],
        rankings: Iterable[Ranking],
        hold_out: Sequence[Story],
        *,
        tales_apart: bool = False,
    ) -> Self:
        """Join the sources. A held-out story is left out, with every family and ranking that draws on it."""
        held = {text_key(story.text) for story in hold_out}
        by_key = {key: story for story in stories if (key := text_key(story.text)) not in held}
        rows = {key: row for row, key in enumerate(by_key)}
        corpus = cls(list(by_key.values()))
        for row, story in enumerate(by_key.values()):
            corpus._add_columns_as_family(row, story)
        for family in families:
            texts = {text_key(text) for plot in family.plots for text in plot.tellings}
            if family.source in held or not held.isdisjoint(texts):
                continue
            if tales_apart and family.kind == "variants":
                corpus.tales.append(family.base.tellings)
            else:
                corpus._add_family(family, rows.get(family.source or ""))
        rankings = list(rankings)
        for ranking in rankings:
            if all(key in rows for key in ranking.stories):
                corpus.groups.append(RankedGroup([rows[key] for key in ranking.stories], ranking.closest))
        if unused := len(rankings) - len(corpus.groups):
            log.warning("Left out %d rankings of stories that are held out or were not given.", unused)
        if not corpus.stories:
            raise InputError("No story is left to train on. Give more stories, or hold fewer out.")
        return corpus

    def _add(self, story: Story, role: Role) -> Telling:
        self.stories.append(story)
        return Telling(len(self.stories) - 1, role)

    def _add_columns_as_family(self, row: int, story: Story) -> None:
        retelling, decoy = story.aspect("retelling"), story.aspect("decoy")
        if retelling:
            family = [Telling(row, "base"), self._add(Story(retelling, fields=story.fields), "base")]
            self.families.append(family + ([self._add(Story(decoy), "decoy")] if decoy else []))

    def _add_family(self, family: Family, source_row: int | None) -> None:
        tellings = [self._add(plot.story(at), plot.role) for plot in family.plots for at in range(len(plot.tellings))]
        self.families.append(tellings + ([] if source_row is None else [Telling(source_row, "base")]))
