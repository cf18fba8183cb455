"""Tune a model's encoder on labelled triplets: LoRA, with the multiple-negatives ranking loss."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from storykin.arrays import Arrays, prefixed, under
from storykin.errors import InputError, ModelError, first_fault, import_extra
from storykin.files import check_new_folder
from storykin.model import Model, load
from storykin.progress import log
from storykin.reading import as_triplets
from storykin.recipe import Lora, Recipe
from storykin.training.finetune.batches import examples_of

__all__ = ["DEFAULT_ENCODER", "DEFAULT_MODEL", "finetune"]

# A start that trains on a laptop.
DEFAULT_MODEL, DEFAULT_ENCODER = "plain", "intfloat/e5-small-v2"


def finetune(
    triplets: Iterable[Any],
    output: str | os.PathLike[str],
    *,
    model: Model | None = None,
    seed: int = 0,
    **lora: Any,
) -> Model:
    """Tune `model`'s encoder, save the result in the new folder `output`, and return it.

    `lora` may override `rank`, `alpha`, `target_modules`, `learning_rate`, `epochs` or `batch_size`.
    Checkpoints go in `OUTPUT.training`: the same call goes on from the last one.
    """
    output = Path(output).resolve()
    check_new_folder(output)
    model = model or load(DEFAULT_MODEL, encoder=DEFAULT_ENCODER)
    _check_tunable(model.recipe)
    settings = _overridden(model.recipe.lora, lora)
    view = max(model.recipe.views, key=lambda view: view.weight)
    examples = examples_of(as_triplets(triplets, labelled=True), view)
    import_extra("sentence_transformers", "torch")
    import_extra("peft", "torch")
    from storykin.training.finetune.trainer import Trainer

    trainer = Trainer(model, examples, view.instruction, settings, seed)
    workspace = trainer.workspace(output.with_name(f"{output.name}.training"))
    adapter = trainer.train(workspace)
    recipe = _without_fits(model.pinned_recipe, model.arrays).but(name=output.name, lora=trainer.settings)
    tuned = Model(recipe, prefixed(adapter, "adapter"), hardware=model.hardware)
    tuned.save(output)
    workspace.clear()
    return tuned


def _check_tunable(recipe: Recipe) -> None:
    if recipe.head:
        raise ModelError(
            f"The model {recipe.name} has a trained head, which tuning its encoder would spoil. "
            "Train such a model with `storykin distill`, or leave out --model."
        )
    if recipe.encoder.hosted:
        raise ModelError(f"{recipe.encoder.id} is hosted, so it cannot be tuned. Name a local one with --encoder.")


def _overridden(settings: Lora, changes: dict[str, Any]) -> Lora:
    try:
        return settings.but(**{name: value for name, value in changes.items() if value is not None})
    except ValidationError as error:
        raise InputError(f"A setting is not valid ({first_fault(error)}).") from error


def _without_fits(recipe: Recipe, arrays: Arrays) -> Recipe:
    """The recipe, less what was fitted to the vectors of the encoder as it was."""
    outdated = []
    if under(arrays, "space"):
        outdated.append(f"space ({', '.join(step.kind for step in recipe.space)})")
        recipe = recipe.but(space=())
    if recipe.routing.threshold is not None:
        outdated.append("routing threshold")
        recipe = recipe.but(routing=recipe.routing.but(threshold=None))
    if outdated:
        log.warning(
            "Tuning outdates the fitted %s, which the new model leaves out. Run `storykin calibrate`.",
            " or ".join(outdated),
        )
    if recipe.space:
        log.warning("The new model's space is not fitted yet. Run `storykin calibrate` before you use it.")
    return recipe
