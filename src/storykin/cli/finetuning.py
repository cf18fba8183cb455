"""The `finetune` command."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from storykin.cli.options import InputOptions, ModelOptions, Triplets, option, with_option_groups
from storykin.progress import log

_PANEL = "Training"


@dataclass(frozen=True)
class LoraOptions:
    """Changes to the recipe's `lora` settings."""

    epochs: Annotated[int | None, option("--epochs", "Passes over the triplets.", _PANEL, "N")] = None
    batch_size: Annotated[int | None, option("--batch-size", "Triplets in a step.", _PANEL, "N")] = None
    learning_rate: Annotated[float | None, option("--learning-rate", "The peak learning rate.", _PANEL, "RATE")] = None
    rank: Annotated[int | None, option("--rank", "LoRA's rank.", _PANEL, "N")] = None
    alpha: Annotated[int | None, option("--alpha", "LoRA's alpha: updates scale by alpha / rank.", _PANEL, "N")] = None
    target_modules: Annotated[
        list[str] | None, option("--target-module", "A module to tune. May be repeated.", _PANEL, "NAME")
    ] = None


@with_option_groups
def finetune(
    triplets: Triplets,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model folder to make.", metavar="DIR")],
    model: Annotated[
        str | None,
        option("--model", "A model with no head. By default, plain on e5-small-v2.", "Model", "NAME|DIR"),
    ] = None,
    lora: LoraOptions,
    seed: Annotated[int, option("--seed", "Seeds LoRA and the order of triplets.", _PANEL, "N")] = 0,
    loading: ModelOptions,
    reading: InputOptions,
) -> None:
    """Tune a model's encoder on labelled triplets, with LoRA.

    Settings that are left out come from the model's recipe. Run it again to resume.
    """
    from storykin.training.finetune import DEFAULT_ENCODER, DEFAULT_MODEL, finetune

    if model is None:
        loading = replace(loading, encoder=loading.encoder or DEFAULT_ENCODER)
    start = loading.load(model or DEFAULT_MODEL)
    labelled = loading.described(reading.triplets(triplets, labelled=True))
    finetune(labelled, output, model=start, seed=seed, **asdict(lora))
    log.info("Saved the model. Use it with --model %s.", output)
