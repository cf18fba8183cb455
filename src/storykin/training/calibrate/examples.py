"""Labelled triplets, in folds that share no story."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from storykin.errors import InputError
from storykin.evaluation.scoring import grouped
from storykin.evaluation.similarity import distinct
from storykin.stories import Story, Triplet, text_key
from storykin.training.calibrate.formulas import Positions

FOLDS = 5
ALL_FOLDS = frozenset(range(FOLDS))

_FEWEST_TRIPLETS = 2 * FOLDS
_TRIPLETS_PER_STORY = 4
_MOST_DERIVED_TRIPLETS = 2000


@dataclass(frozen=True, eq=False)
class Examples:
    stories: list[Story]
    # Rows of (anchor, closer, farther): positions among the stories.
    triplets: Positions
    folds: Positions
    # The same rows, with one number for all the stories of one text.
    texts: Positions

    def within(self, folds: frozenset[int]) -> Positions:
        """The rows of these folds that share no story with any other fold: what a fit may learn from."""
        inside = np.isin(self.folds, list(folds))
        return np.flatnonzero(inside & ~np.isin(self.texts, self.texts[~inside]).any(axis=1))

    def held_out(self, fold: int) -> Positions:
        return np.flatnonzero(self.folds == fold)

    def as_triplets(self) -> list[Triplet]:
        return [Triplet(self.stories[q], self.stories[a], self.stories[b], True) for q, a, b in self.triplets]


def from_triplets(triplets: Sequence[Triplet], folds: Positions | None = None) -> Examples:
    if len(triplets) < _FEWEST_TRIPLETS:
        raise InputError(f"Cross-validation needs {_FEWEST_TRIPLETS} triplets or more, and has {len(triplets)}.")
    ordered = [(one.anchor, one.a, one.b) if one.a_is_closer else (one.anchor, one.b, one.a) for one in triplets]
    stories, places = distinct(story for row in ordered for story in row)
    rows = places.reshape(-1, 3)
    texts = np.unique([text_key(story.text) for story in stories], return_inverse=True)[1][rows]
    examples = Examples(stories, rows, _linked_folds(texts) if folds is None else folds, texts)
    if min(len(examples.within(ALL_FOLDS - {fold})) for fold in ALL_FOLDS) < FOLDS:
        raise InputError(
            "These triplets share so many stories that none can be held out. Add triplets of other stories, "
            "or give the stories themselves, with --group."
        )
    return examples


def from_groups(stories: Sequence[Story], column: str) -> Examples:
    """Triplets of a story, another of its group and one from outside, drawn at random within each fold."""
    stories, groups = grouped(stories, column)
    random = np.random.default_rng(0)
    folds = _group_folds(groups, random)
    anchors = random.permutation(np.repeat(np.arange(len(stories)), _TRIPLETS_PER_STORY))
    drawn: dict[tuple[int, int, int], int] = {}
    for anchor in anchors:
        near, same = folds == folds[anchor], groups == groups[anchor]
        near[anchor] = False
        closer, farther = np.flatnonzero(near & same), np.flatnonzero(near & ~same)
        if len(closer) and len(farther):
            drawn[anchor, random.choice(closer), random.choice(farther)] = int(folds[anchor])
        if len(drawn) == _MOST_DERIVED_TRIPLETS:
            break
    if len(set(drawn.values())) < FOLDS:
        raise InputError(
            f"The column {column!r} has too few stories in groups to cross-validate. "
            f"It needs {2 * FOLDS} groups of two stories, or two groups of {2 * FOLDS}."
        )
    triplets = [Triplet(stories[q], stories[a], stories[b], True) for q, a, b in drawn]
    return from_triplets(triplets, np.array(list(drawn.values())))


def _linked_folds(texts: Positions) -> Positions:
    """Triplets that a chain of shared stories links go in one fold, unless they are too many for one."""
    rows = np.repeat(np.arange(len(texts)), 3)
    membership = coo_array((np.ones(len(rows)), (rows, texts.ravel()))).tocsr()
    links = (membership @ membership.T).tocsr()
    clusters = connected_components(links, directed=False)[1]
    # In this order linked triplets lie close together, so cutting a cluster breaks few links.
    order = reverse_cuthill_mckee(links, symmetric_mode=True)
    parcels = []
    for cluster in range(clusters.max() + 1):
        members = order[clusters[order] == cluster]
        parcels += np.array_split(members, max(1, round(len(members) * FOLDS / len(texts))))
    folds = np.empty(len(texts), dtype=np.intp)
    sizes = np.zeros(FOLDS, dtype=np.intp)
    for parcel in sorted(parcels, key=len, reverse=True):
        folds[parcel] = smallest = sizes.argmin()
        sizes[smallest] += len(parcel)
    return folds


def _group_folds(groups: Positions, random: np.random.Generator) -> Positions:
    """Whole groups, where every fold can have two. Else each group is dealt out in pairs."""
    sizes = np.bincount(groups)
    if (sizes > 1).sum() >= 2 * FOLDS:
        return np.asarray(np.argsort(np.argsort(-sizes, kind="stable"))[groups] % FOLDS)
    order = np.lexsort((random.random(len(groups)), groups))
    return np.asarray(np.argsort(order) // 2 % FOLDS)
