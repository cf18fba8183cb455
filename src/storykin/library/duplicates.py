"""Groups of stories with nearly the same vector. No pair is missed, and one tile of pairs is held at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from storykin.arrays import Vectors
from storykin.library.search import ROUNDING, tidy_score, title_of
from storykin.library.snapshot import Snapshot
from storykin.library.wording import Wording
from storykin.progress import tracked

DEFAULT_THRESHOLD = 0.9

# A tile of 2,048 x 2,048 scores is 16 MB, and 256 leads against 200,000 stories 200 MB.
_TILE = 2048
_LEADS_AT_ONCE = 256
_SKETCH_WIDTH = 128
# More than float32 can lose in a product of two sketches.
_SKETCH_ROUNDING = 1e-4

Indices = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class Duplicate:
    """One story of a group. `score` and `overlap` compare it with `like`, another story of the group."""

    id: str
    like: str
    score: float
    overlap: float
    title: str | None
    text: str
    fields: Mapping[str, Any]


def find_duplicates(snapshot: Snapshot, rows: Indices, threshold: float) -> list[list[Duplicate]]:
    """The groups among some rows, the closest first."""
    vectors = snapshot.vectors if len(rows) == len(snapshot) else snapshot.vectors[rows]
    groups = [
        _described(snapshot, {int(rows[member]): int(rows[like]) for member, like in group.items()})
        for group in tracked(groups_of(vectors, threshold), "Describing", None)
    ]
    return sorted(groups, key=lambda group: -group[0].score)


def groups_of(vectors: Vectors, threshold: float) -> list[dict[int, int]]:
    """Each group maps its members, its lead first, to the member that each is like.

    The story with the most near neighbours leads a group of those that no earlier lead took. A story left
    alone joins its nearest neighbour. So no member is over two steps from its lead, and groups cannot chain.
    """
    floor = threshold - ROUNDING
    counts, nearest = _neighbours(vectors, floor)
    candidates = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    groups, alone = [], []
    for lead, members in _stars(vectors, candidates, floor):
        if members:
            groups.append({lead: members[0]} | dict.fromkeys(members, lead))
        else:
            alone.append(lead)
    group_of = {member: group for group in groups for member in group}
    for row in alone:
        # Only rounding, at the very threshold, can have left the neighbour alone too.
        if group := group_of.get(int(nearest[row])):
            group[row] = int(nearest[row])
    return groups


def _neighbours(vectors: Vectors, floor: float) -> tuple[Indices, Indices]:
    """For each row, how many others reach the floor, and the nearest of them."""
    counts, nearest = np.zeros((2, len(vectors)), np.intp)
    best = np.full(len(vectors), -np.inf, np.float32)

    def note(scores: Vectors, rows: Indices, columns: Indices) -> None:
        counts[rows] += np.count_nonzero(scores >= floor, axis=1)
        highest = scores.max(axis=1)
        better = np.flatnonzero((highest > best[rows]) & (highest >= floor))
        best[rows[better]], nearest[rows[better]] = highest[better], columns[scores[better].argmax(axis=1)]

    sketches = _sketches(vectors)
    starts = range(0, len(vectors), _TILE)
    tiles = [(top, left) for top in starts for left in starts if left >= top]
    for top, left in tracked(tiles, "Comparing", len(tiles)):
        possible = sketches[top : top + _TILE] @ sketches[left : left + _TILE].T >= floor - _SKETCH_ROUNDING
        if top == left:
            np.fill_diagonal(possible, False)
        if len(rows := top + np.flatnonzero(possible.any(axis=1))):
            columns = left + np.flatnonzero(possible.any(axis=0))
            scores = vectors[rows] @ vectors[columns].T
            if top == left:
                scores[rows[:, None] == columns] = -np.inf
            else:
                note(scores.T, columns, rows)
            note(scores, rows, columns)
    return counts, nearest


def _sketches(vectors: Vectors) -> Vectors:
    """Short vectors whose products are never under the full ones': the main components, and the length of the rest."""
    sample = vectors[:: len(vectors) // _TILE + 1].astype(np.float64)
    directions = np.linalg.eigh(sample.T @ sample)[1][:, ::-1].astype(np.float32)
    sketches = np.empty((len(vectors), min(_SKETCH_WIDTH, vectors.shape[1] + 1)), np.float32)
    for top in range(0, len(vectors), _TILE):
        main, rest = np.hsplit(vectors[top : top + _TILE] @ directions, [_SKETCH_WIDTH - 1])
        sketches[top : top + _TILE] = np.column_stack([main, np.linalg.norm(rest, axis=1)])
    return sketches


def _stars(vectors: Vectors, candidates: Indices, floor: float) -> Iterator[tuple[int, list[int]]]:
    """Each lead in turn, with the later candidates that it takes, the closest first."""
    ordered, free = vectors[candidates], np.ones(len(candidates), np.bool_)
    starts = range(0, len(candidates), _LEADS_AT_ONCE)
    for start in tracked(starts, "Grouping", len(starts)):
        leads = start + np.flatnonzero(free[start : start + _LEADS_AT_ONCE])
        for lead, scores in zip(leads, ordered[leads] @ ordered[start:].T, strict=True):
            if free[lead]:
                free[lead] = False
                taken = np.flatnonzero((scores >= floor) & free[start:])
                taken = start + taken[np.argsort(-scores[taken].round(6), kind="stable")]
                free[taken] = False
                yield int(candidates[lead]), candidates[taken].tolist()


def _described(snapshot: Snapshot, group: Mapping[int, int]) -> list[Duplicate]:
    stories = {row: snapshot.story(row) for row in group}
    liked = {row: Wording(stories[row].text) for row in set(group.values())}
    return [
        Duplicate(
            id=str(story.id),
            like=str(stories[group[row]].id),
            score=tidy_score(snapshot.vectors[row] @ snapshot.vectors[group[row]]),
            overlap=round((liked.get(row) or Wording(story.text)).overlap(liked[group[row]]), 4),
            title=title_of(story),
            text=story.text,
            fields=story.fields,
        )
        for row, story in stories.items()
    ]
