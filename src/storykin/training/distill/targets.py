"""The vector that each block of each story should have. A story with no target has zeros."""

from collections.abc import Sequence

import numpy as np

from storykin.arrays import Vectors, unit
from storykin.encoders import Hardware
from storykin.encoders.hub import pinned
from storykin.errors import InputError
from storykin.model import Model
from storykin.recipe import EncoderSpec, Recipe
from storykin.stories import ASPECTS, Story
from storykin.training.distill.plan import Plan

_FEWEST_DESCRIBED = 8


def check_targets(plan: Plan, stories: Sequence[Story], teacher: Model | None) -> None:
    """Find out before any work is done whether there will be targets."""
    if teacher is not None:
        shape = [(name, block.stop - block.start) for name, block in teacher.blocks.items()]
        if shape != [(name, plan.width) for name in plan.head.blocks]:
            raise InputError(f"The teacher {teacher.name} does not have the blocks that the recipe trains.")
        theirs = teacher.pinned_recipe.encoder.sha256, teacher.recipe.head and teacher.recipe.head.layers
        if plan.keep and theirs != (pinned(plan.encoder).sha256, plan.head.layers):
            raise InputError(
                f"The recipe {plan.name} starts from its teacher's weights, so it needs a teacher with "
                f"{plan.head.layers} layers of {plan.encoder.id}. {teacher.name} is not one."
            )
    elif plan.keep or not plan.target_encoders:
        raise InputError(f"The recipe {plan.name} learns from a teacher. Name one with --teacher.")
    elif len(_described(stories)) < _FEWEST_DESCRIBED:
        raise InputError(
            f"Training needs at least {_FEWEST_DESCRIBED} stories with a theme, an action and an outcome. "
            "Write them with `storykin aspects`, or name a --teacher."
        )


def teacher_targets(teacher: Model, stories: Sequence[Story]) -> Vectors:
    vectors = np.stack([vector for _, vector in teacher.embed_each(stories)])
    return unit(vectors.reshape(len(stories), len(teacher.blocks), -1))


def tale_targets(teacher: Model | None, tales: Sequence[Sequence[str]], shape: tuple[int, ...]) -> Vectors:
    """Each tale's mean among the teacher's vectors, less what all tales share and what its variants differ in."""
    if teacher is None or len(tales) < _FEWEST_DESCRIBED:
        return np.zeros((len(tales), *shape), dtype=np.float32)
    vectors = teacher_targets(teacher, [Story(text) for tale in tales for text in tale])
    variants = np.split(vectors, np.cumsum([len(tale) for tale in tales])[:-1])
    means = np.stack([group.mean(axis=0) for group in variants])
    strays = np.concatenate([group - mean for group, mean in zip(variants, means, strict=True)])
    spreads, directions = np.linalg.eigh(np.einsum("nbi,nbj->bij", strays, strays))
    scales = (spreads + spreads.mean(axis=1, keepdims=True) + 1e-6) ** -0.5
    whitening = directions * scales[:, None] @ directions.transpose(0, 2, 1)
    return unit(np.einsum("nbi,bij->nbj", means - means.mean(axis=0), whitening))


def aspect_targets(plan: Plan, stories: Sequence[Story], content: Vectors, hardware: Hardware) -> Vectors:
    """An aspect's block gets its encoded text. Any other gets all three as one text, beside the story's `content`."""
    rows = _described(stories)
    encoders = [
        Model(Recipe(name="target", encoder=EncoderSpec(id=id)), hardware=hardware) for id in plan.target_encoders
    ]
    targets = np.zeros((len(stories), len(plan.head.blocks), plan.width), dtype=np.float32)
    for number, block in enumerate(plan.head.blocks):
        names = [block] if block in ASPECTS else ASPECTS
        texts = [" ".join(f"{stories[row].fields[name].rstrip('.')}." for name in names) for row in rows]
        distinct, order = np.unique(np.array(texts, dtype=object), return_inverse=True)
        parts = [encoder.embed(distinct.tolist())[order] for encoder in encoders]
        targets[rows, number] = _reduced(parts if block in ASPECTS else [*parts, content[rows]], plan.width)
    return targets


def _described(stories: Sequence[Story]) -> list[int]:
    return [row for row, story in enumerate(stories) if all(map(story.aspect, ASPECTS))]


def _reduced(parts: list[Vectors], width: int) -> Vectors:
    """Centred parts of equal weight, side by side, cut to their leading principal components."""
    joined = np.hstack([unit(part - part.mean(axis=0)) for part in parts])
    _, directions = np.linalg.eigh(joined.T @ joined)
    leading = joined @ directions[:, ::-1][:, :width]
    return unit(np.pad(leading, ((0, 0), (0, width - leading.shape[1]))))
