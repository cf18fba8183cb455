"""What each step reads. A step's batch depends on its number alone, so a resumed run sees the same ones."""

import random
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar, get_args

import numpy as np

from storykin.encoders.windows import Window, Windower
from storykin.llm.families import Role
from storykin.training.distill.augment import NameSwapper
from storykin.training.distill.corpus import Corpus, RankedGroup
from storykin.training.distill.plan import Plan

T = TypeVar("T")

ROLES: tuple[Role, ...] = get_args(Role)


class Examples(NamedTuple):
    """A batch. The families' tellings come first, with each one's family and role as a number."""

    rows: list[int]
    windows: list[list[Window]]
    families: list[int]
    roles: list[int]
    # Here a group's rows are places in the batch.
    groups: list[RankedGroup]
    # The tales' tellings come last, and have no rows, but each one's place among the corpus's tales.
    tales: list[int]


class Sampler:
    def __init__(self, plan: Plan, corpus: Corpus, names: Sequence[str], windower: Windower) -> None:
        self._plan, self._corpus, self._windower = plan, corpus, windower
        self._swapper = NameSwapper(names)

    def examples(self, step: int) -> Examples:
        corpus, sizes = self._corpus, self._plan.batch
        rows, families, roles, groups, tales = [], [], [], [], []
        for number, family in enumerate(self._dealt(corpus.families, sizes.families, step)):
            rows += [telling.row for telling in family]
            families += [number] * len(family)
            roles += [ROLES.index(telling.role) for telling in family]
        for group in self._dealt(corpus.groups, sizes.rankings, step):
            groups.append(group._replace(rows=list(range(len(rows), len(rows) + len(group.rows)))))
            rows += group.rows
        rows += self._dealt(range(len(corpus.stories)), sizes.stories, step)
        chance = random.Random(f"{self._plan.seed} {step}")
        texts = [corpus.stories[row].text for row in rows]
        for number in self._dealt(range(len(corpus.tales)), sizes.tales, step):
            pair = chance.sample(corpus.tales[number], min(2, len(corpus.tales[number])))
            texts += pair
            tales += [number] * len(pair)
        texts = [
            self._swapper.swapped(text, chance) if chance.random() < self._plan.name_swaps else text for text in texts
        ]
        return Examples(rows, self._windower.windows(texts), families, roles, groups, tales)

    def _dealt(self, items: Sequence[T], count: int, step: int) -> list[T]:
        """The step's hand from a deck that is shuffled again whenever it runs out."""
        count = min(count, len(items))
        if count == 0:
            return []
        deal, hand = divmod(step, len(items) // count)
        return [items[at] for at in _shuffled(len(items), self._plan.seed, deal)[hand * count :][:count]]


@lru_cache(maxsize=8)
def _shuffled(size: int, seed: int, deal: int) -> np.ndarray:
    return np.random.default_rng([seed, deal]).permutation(size)
