"""The `distill` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from storykin.cli.options import InputOptions, ModelOptions, option, with_option_groups
from storykin.errors import InputError
from storykin.progress import log


@with_option_groups
def distill(
    stories: Annotated[list[str], typer.Argument(help="Files of stories, with their theme, action and outcome.")],
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model folder to make.", metavar="DIR")],
    recipe: Annotated[
        str, option("--recipe", "ridge, large, small, pruned or a TOML file.", "Training", "NAME")
    ] = "ridge",
    families: Annotated[
        list[Path] | None, option("--families", "Families from `synth`. May be repeated.", "Training", "FILE")
    ] = None,
    rankings: Annotated[
        list[Path] | None, option("--rankings", "Rankings from `synth`. May be repeated.", "Training", "FILE")
    ] = None,
    hold_out: Annotated[
        list[str] | None, option("--hold-out", "Stories or triplets not to train on.", "Training", "FILE")
    ] = None,
    teacher: Annotated[
        str | None, option("--teacher", "A model whose vectors are the targets.", "Training", "NAME|DIR")
    ] = None,
    loading: ModelOptions,
    reading: InputOptions,
) -> None:
    """Train a model that reads aspects from a story without an LLM. Run it again to resume."""
    from storykin.llm.families import read_families
    from storykin.llm.ranking import read_rankings
    from storykin.reading import holds_triplets, read_stories, read_triplets
    from storykin.recipe import EncoderSpec
    from storykin.training.distill import distill, read_plan

    plan = read_plan(recipe)
    if loading.encoder:
        plan = plan.but(encoder=EncoderSpec(id=loading.encoder))
    if loading.base_url:
        raise InputError("distill trains a local encoder, so it takes no --base-url.")
    held = []
    for source in hold_out or ():
        if holds_triplets(source):
            held += [story for triplet in read_triplets(source) for story in triplet.stories]
        else:
            held += read_stories(source)
    distill(
        [story for source in stories for story in loading.described(reading.stories(source))],
        output,
        recipe=plan,
        families=[family for path in families or () for family in read_families(path)],
        rankings=[ranking for path in rankings or () for ranking in read_rankings(path)],
        hold_out=held,
        teacher=replace(loading, encoder=None).load(teacher) if teacher else None,
        device=loading.device,
        threads=loading.threads,
    )
    log.info("Saved the model. Use it with --model %s.", output)
