"""The commands in which an LLM writes: `aspects` and `synth`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from storykin.cli.llm_options import LLMName, LLMOptions
from storykin.cli.options import BaseUrl, InputOptions, check_outputs, with_option_groups
from storykin.errors import InputError, StorykinError
from storykin.progress import log
from storykin.stories import Story, Triplet

if TYPE_CHECKING:
    from storykin.llm import LLM

Output = Annotated[Path, typer.Option("--output", "-o", help="The JSONL file to write.", metavar="FILE")]


@with_option_groups
def aspects(
    stories: Annotated[str, typer.Argument(help="Stories or triplets: a file, a folder, or - for standard input.")],
    *,
    output: Output,
    llm: LLMName = None,
    base_url: BaseUrl = None,
    llm_options: LLMOptions,
    reading: InputOptions,
) -> None:
    """Write each story's theme, action and outcome with an LLM."""
    from storykin.llm.aspects import FAILURE_FIELD, extract_aspects
    from storykin.reading import read_all_stories

    check_outputs([output, llm_options.batch_out], [stories, *(llm_options.batch_in or ())], ".jsonl")
    given = read_all_stories(stories, reading.for_reading())
    writer = llm_options.open(llm, base_url) if llm else None
    described = extract_aspects(given, writer)
    if (writer and not _is_ready(writer)) or llm_options.dry_run:
        return
    _write(output, map(Story.as_row, described), "stories")
    failed = [story.id or f"row {row}" for row, story in enumerate(described, 1) if FAILURE_FIELD in story.fields]
    if failed:
        raise StorykinError(
            f"{len(failed)} of {len(described)} stories got no aspects (first: {', '.join(failed[:5])}). "
            f"Their {FAILURE_FIELD} column in {output} says why."
        )


@with_option_groups
def synth(
    stories: Annotated[str | None, typer.Argument(help="Stories to start from. Random seeds if left out.")] = None,
    *,
    output: Output,
    llm: LLMName = None,
    n: Annotated[
        int | None, typer.Option("-n", min=1, metavar="N", help="How many families or rankings: one call each.")
    ] = None,
    kind: Annotated[
        Literal["family", "morals", "variants", "rankings"],
        typer.Option(help="Triplets from families of plots, morals or variants; or rankings."),
    ] = "family",
    families: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the families, for distill.")] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Another number gives other stories.")] = 0,
    model: Annotated[
        str, typer.Option(metavar="NAME|DIR", help="The model that groups stories for rankings.")
    ] = "small",
    base_url: BaseUrl = None,
    llm_options: LLMOptions,
    reading: InputOptions,
) -> None:
    """Write training triplets or rankings with an LLM."""
    from storykin.llm.synthesis import make_triplets, write_families

    if llm is None:
        raise InputError("Name the LLM that is to write: --llm openai:MODEL or gemini:MODEL.")
    if kind == "rankings" and (stories is None or families):
        raise InputError("--kind rankings needs STORIES to rank, and has no --families to save.")
    check_outputs([output, families, llm_options.batch_out], [stories, *(llm_options.batch_in or ())], ".jsonl")
    given = [] if stories is None else list(reading.stories(stories))
    writer = llm_options.open(llm, base_url)
    if kind == "rankings":
        from storykin.model import load
        from storykin.training.rankings import rank_neighbours

        rankings = rank_neighbours(given, load(model), writer, n=n, seed=seed)
        if _is_ready(writer):
            _write(output, (ranking.model_dump() for ranking in rankings), "rankings")
        return
    written = write_families(writer, given, n=n, kind=kind, seed=seed)
    if _is_ready(writer):
        if families:
            _write(families, (family.model_dump() for family in written), "families")
        _write(output, map(Triplet.as_row, make_triplets(written, seed)), "triplets")


def _is_ready(llm: "LLM") -> bool:
    llm.report()
    return not llm.is_unfinished


def _write(path: Path, rows: Iterable[Mapping[str, Any]], noun: str) -> None:
    from storykin.outputs import write_jsonl

    if not (rows := list(rows)):
        raise StorykinError(f"The LLM gave no usable {noun}. Try a stronger model, or a larger -n.")
    write_jsonl(path, rows)
    log.info("Wrote %d %s to %s.", len(rows), noun, path)
