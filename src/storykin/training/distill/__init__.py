"""Train a model that predicts a story's aspect vectors from one reading of it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from storykin.encoders import Hardware
from storykin.errors import import_extra
from storykin.files import check_new_folder
from storykin.llm.families import Family
from storykin.llm.ranking import Ranking
from storykin.model import Model
from storykin.reading import as_stories
from storykin.training.distill.corpus import Corpus
from storykin.training.distill.plan import Plan, read_plan

__all__ = ["Plan", "distill", "read_plan"]


def distill(
    stories: Iterable[Any],
    output: str | os.PathLike[str],
    *,
    recipe: Plan | str = "ridge",
    families: Iterable[Family] = (),
    rankings: Iterable[Ranking] = (),
    hold_out: Iterable[Any] = (),
    teacher: Model | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Model:
    """Train a model, save it in the new folder `output`, and return it.

    Its targets are the `teacher`'s vectors if there is one, and otherwise those of the stories' written aspects.
    Checkpoints go in `OUTPUT.training`: the same call goes on from the last one.
    """
    output = Path(output).resolve()
    check_new_folder(output)
    plan = recipe if isinstance(recipe, Plan) else read_plan(recipe)
    corpus = Corpus.gather(
        as_stories(stories), families, rankings, as_stories(hold_out), tales_apart=plan.batch.tales > 0
    )
    torch = import_extra("torch", "torch")
    torch.set_num_threads(threads or torch.get_num_threads())
    from storykin.training.distill.trainer import train

    return train(plan, corpus, teacher, Hardware(device, threads), output)
