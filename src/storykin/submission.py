"""A submission to SemEval-2026 Task 4: a zip with one answer for each row of the task's files, in order."""

import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from storykin.errors import InputError
from storykin.files import staged
from storykin.model import Model
from storykin.outputs import write_jsonl, write_npy
from storykin.reading import Rows, as_stories, as_triplets
from storykin.routing import Router
from storykin.views import check_aspects

TRACK_A, TRACK_B = "track_a.jsonl", "track_b.npy"

_FEWEST_DIMENSIONS, _MOST_DIMENSIONS = 10, 8192


def write_submission(
    path: str | os.PathLike[str],
    model: Model,
    *,
    track_a: Iterable[Any] | None = None,
    track_b: Iterable[Any] | None = None,
    router: Router | None = None,
) -> bool:
    """Answer Track A's triplets, embed Track B's stories, or both.

    Returns False, and writes nothing, while the judge's answers wait for a batch.
    """
    for rows in (track_a, track_b):
        if isinstance(rows, Rows) and rows.skipped:
            raise InputError(f"A submission is matched by position, so no row can be skipped. Fix {rows.skipped[0]}.")
    triplets = [] if track_a is None else as_triplets(track_a)
    stories = [] if track_b is None else as_stories(track_b)
    if not (triplets or stories) or (track_a is not None and not triplets) or (track_b is not None and not stories):
        raise InputError("There is nothing to submit. Give triplets for Track A, stories for Track B, or both.")
    if router and not triplets:
        raise InputError("A judge serves Track A only. Give its triplets, or leave the judge out.")
    check_aspects(model.recipe.views, [*stories, *(story for triplet in triplets for story in triplet.stories)])
    if stories and not _FEWEST_DIMENSIONS <= (size := model.embed(stories[:1]).shape[1]) <= _MOST_DIMENSIONS:
        raise InputError(
            f"Track B takes {_FEWEST_DIMENSIONS} to {_MOST_DIMENSIONS:,} dimensions, "
            f"and {model.name} gives {size:,}. Choose another model."
        )
    comparisons = router.compare_all(model, triplets) if router else model.compare_all(triplets)
    if router and router.judge.llm.is_unfinished:
        return False
    with staged(Path(path)) as stage, zipfile.ZipFile(stage, "w", zipfile.ZIP_DEFLATED) as archive:
        part = stage.with_name(f"{stage.name}.part")
        if triplets:
            write_jsonl(part, ({"text_a_is_closer": one.text_a_is_closer} for one in comparisons))
            archive.write(part, TRACK_A)
        if stories:
            write_npy(part, (vector for _, vector in model.embed_each(stories)), len(stories))
            archive.write(part, TRACK_B)
    return True
