"""Triplets as training examples, in batches that hold no text twice."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from storykin.errors import InputError
from storykin.progress import log
from storykin.recipe import View
from storykin.stories import Triplet, text_key
from storykin.views import check_aspects, view_text

# The places in `Examples.texts` of an anchor, its closer story and its farther story.
Row = tuple[int, int, int]


class Examples(NamedTuple):
    texts: list[str]
    rows: list[Row]


def examples_of(triplets: Sequence[Triplet], view: View) -> Examples:
    check_aspects([view], (story for triplet in triplets for story in triplet.stories))
    places: dict[str, int] = {}
    texts: list[str] = []
    rows: list[Row] = []
    for triplet in triplets:
        row = []
        for story in triplet.stories:
            text = view_text(view, story)
            row.append(places.setdefault(text_key(text), len(texts)))
            if row[-1] == len(texts):
                texts.append(text)
        anchor, a, b = row
        if len(set(row)) == 3:
            rows.append((anchor, a, b) if triplet.a_is_closer else (anchor, b, a))
    if not rows:
        raise InputError("There is nothing to train on. Give labelled triplets of three different stories.")
    if len(rows) < len(triplets):
        log.warning("Left out %d of %d triplets, which hold one text twice.", len(triplets) - len(rows), len(triplets))
    return Examples(texts, rows)


def batches_of(rows: Sequence[Row], size: int, epochs: int, seed: int) -> list[list[Row]]:
    """Every row once an epoch. A second copy of a text would count as a wrong answer, so its row waits."""
    chance = random.Random(seed)
    batches = []
    for _ in range(epochs):
        unfilled: list[tuple[list[Row], set[int]]] = []
        for row in chance.sample(rows, len(rows)):
            at = next((at for at, (_, held) in enumerate(unfilled) if held.isdisjoint(row)), len(unfilled))
            if at == len(unfilled):
                unfilled.append(([], set()))
            batch, held = unfilled[at]
            batch.append(row)
            held.update(row)
            if len(batch) == size:
                batches.append(unfilled.pop(at)[0])
        batches += [batch for batch, _ in unfilled]
    return batches
