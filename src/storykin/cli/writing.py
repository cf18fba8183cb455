"""The commands in which an LLM writes: `aspects` and `synth`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from storykin.cli.llm_options import BaseUrl, LLMName, LLMOptions, with_option_groups
from storykin.errors import InputError, StorykinError
from storykin.files import staged
from storykin.progress import log
from storykin.stories import Story, Triplet

if TYPE_CHECKING:
    from storykin.llm import LLM

Output = Annotated[Path, typer.Option("--output", "-o", help="The JSONL file to write.", metavar="FILE")]


@dataclass(frozen=True)
class InputOptions:
    text_column: Annotated[str | None, typer.Option(help="The column that holds the stories.")] = None
    id_column: Annotated[str | None, typer.Option(help="The column that holds their ids.")] = None
    encoding: Annotated[str | None, typer.Option(help="The input's text encoding.")] = None
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet, by name or number.")] = None
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Go on without unusable rows.")] = False

    def read(self, source: str) -> list[Story]:
        from storykin.reading import ReadOptions, read_stories

        return list(read_stories(source, ReadOptions(**asdict(self))))


@with_option_groups
def aspects(
    stories: Annotated[str, typer.Argument(help="A file or folder of stories, or - for standard input.")],
    *,
    output: Output,
    llm: LLMName = None,
    base_url: BaseUrl = None,
    llm_options: LLMOptions,
    reading: InputOptions,
) -> None:
    """Write each story's theme, action and outcome with an LLM."""
    from storykin.llm.aspects import FAILURE_FIELD, extract_aspects

    _check_outputs([output, llm_options.batch_out], [stories, *(llm_options.batch_in or ())])
    given = reading.read(stories)
    writer = llm_options.open(llm, base_url) if llm else None
    described = extract_aspects(given, writer)
    if (writer and not _is_ready(writer)) or llm_options.dry_run:
        return
    _write(output, map(_story_row, described), "stories")
    failed = [
        story.id or f"row {row}" for row, story in enumerate(described, 1) if FAILURE_FIELD in story.fields
    ]
    if failed:
        raise StorykinError(
            f"{len(failed)} of {len(described)} stories got no aspects (first: {', '.join(failed[:5])}). "
            f"Their {FAILURE_FIELD} column in {output} says why."
        )


@with_option_groups
def synth(
    stories: Annotated[
        str | None, typer.Argument(help="Stories to start from. Random seeds if left out.")
    ] = None,
    *,
    output: Output,
    llm: LLMName = None,
    n: Annotated[
        int | None, typer.Option("-n", min=1, help="Families, or ranked groups: one call each.")
    ] = None,
    kind: Annotated[
        Literal["family", "morals", "variants", "rankings"], typer.Option(help="What to write.")
    ] = "family",
    families: Annotated[Path | None, typer.Option(help="Also save the families, for distill.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another number gives other stories.")] = 0,
    model: Annotated[str, typer.Option(help="The model that groups stories for rankings.")] = "small",
    base_url: BaseUrl = None,
    llm_options: LLMOptions,
    reading: InputOptions,
) -> None:
    """Write training data with an LLM: triplets with hard negatives, or rankings."""
    from storykin.llm.synthesis import make_triplets, write_families

    if llm is None:
        raise InputError("Name the LLM that is to write: --llm openai:MODEL or gemini:MODEL.")
    if kind == "rankings" and (stories is None or families):
        raise InputError("--kind rankings needs STORIES to rank, and has no --families to save.")
    _check_outputs([output, families, llm_options.batch_out], [stories, *(llm_options.batch_in or ())])
    given = [] if stories is None else reading.read(stories)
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
        _write(output, map(_triplet_row, make_triplets(written, seed)), "triplets")


def _check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Find a bad name before anything is paid for, or overwritten."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.suffix.lower() != ".jsonl" or path.is_dir():
            raise InputError(f"Cannot write {path}. Name a file that ends in .jsonl.")
        if path.resolve() in taken:
            raise InputError(f"{path} is already an input or output of this command. Choose another name.")
        taken.add(path.resolve())


def _is_ready(llm: "LLM") -> bool:
    llm.report()
    return not llm.is_unfinished


def _write(path: Path, rows: Iterable[Mapping[str, Any]], noun: str) -> None:
    lines = [json.dumps(row, ensure_ascii=False) + "\n" for row in rows]
    if not lines:
        raise StorykinError(f"The LLM gave no usable {noun}. Try a stronger model, or a larger -n.")
    with staged(path) as stage:
        stage.write_text("".join(lines), encoding="utf-8", errors="replace")
    log.info("Wrote %d %s to %s.", len(lines), noun, path)


def _story_row(story: Story) -> dict[str, Any]:
    row = ({} if story.id is None else {"id": story.id}) | {"text": story.text}
    # With --text-column or --id-column, another column may already bear one of these names.
    return row | {f"original_{name}" if name in row else name: value for name, value in story.fields.items()}


def _triplet_row(triplet: Triplet) -> dict[str, Any]:
    texts = {"anchor_text": triplet.anchor.text, "text_a": triplet.a.text, "text_b": triplet.b.text}
    return {**texts, "text_a_is_closer": triplet.a_is_closer, **triplet.fields}
