"""The `compare` command."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from storykin.cli.judge_options import RouterOptions, is_waiting
from storykin.cli.llm_options import LLMOptions
from storykin.cli.options import (
    InputOptions,
    ModelName,
    ModelOptions,
    check_outputs,
    option,
    with_option_groups,
)
from storykin.errors import InputError
from storykin.progress import log
from storykin.stories import Story, Triplet, joined_columns


def _one_story(name: str, help: str) -> Any:
    return option(name, help, "One triplet", "TEXT|FILE")


@with_option_groups
def compare(
    triplets: Annotated[str | None, typer.Argument(help="A file of triplets, or - for standard input.")] = None,
    *,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .jsonl file. By default, standard output.", metavar="FILE")
    ] = None,
    anchor: Annotated[str | None, _one_story("--anchor", "The story to compare with.")] = None,
    a: Annotated[str | None, _one_story("--a", "Story A.")] = None,
    b: Annotated[str | None, _one_story("--b", "Story B.")] = None,
    model: ModelName = None,
    loading: ModelOptions,
    routing: RouterOptions,
    llm_options: LLMOptions,
    reading: InputOptions,
) -> None:
    """Say which of two stories is closer to an anchor.

    Give a file with the columns anchor_text, text_a and text_b, or one triplet as --anchor, --a and --b.
    """
    from storykin.model import Comparison
    from storykin.outputs import write_jsonl
    from storykin.routing import comparison_fields

    given = [value for value in (anchor, a, b) if value is not None]
    if len(given) != (0 if triplets else 3):
        raise InputError("Give either a file of triplets, or all of --anchor, --a and --b.")
    inputs = [triplets, loading.aspects, *filter(os.path.isfile, given), *(llm_options.batch_in or ())]
    check_outputs([output, llm_options.batch_out], inputs, ".jsonl")
    comparer = loading.load(model)
    router = routing.router(llm_options, loading.base_url, comparer)
    rows = loading.described(reading.triplets(triplets)) if triplets else None
    items: Iterable[Triplet] = rows or [_given_triplet(given, loading, reading)]
    comparisons: Iterable[Comparison]
    if router:
        comparisons = router.compare_all(comparer, items)
        if is_waiting(router.judge):
            return
    else:
        comparisons = (comparison for _, comparison in comparer.compare_each(items))
    answers: Iterable[dict[str, Any]] = map(comparison_fields, comparisons)
    if rows:
        answers = (
            joined_columns(({"row": number} if rows.skipped else {}) | answer, triplet.as_row())
            for (number, triplet), answer in zip(rows.numbered(), answers, strict=True)
        )
    write_jsonl(output, answers)
    if output:
        log.info("Wrote %s comparisons to %s.", f"{len(rows) if rows else 1:,}", output)


def _given_triplet(values: list[str], loading: ModelOptions, reading: InputOptions) -> Triplet:
    from storykin.reading import as_triplets, read_aspects

    [triplet] = as_triplets([[_given_story(value, reading) for value in values]])
    return read_aspects(loading.aspects).attach_triplet(triplet) if loading.aspects else triplet


def _given_story(value: str, reading: InputOptions) -> Story:
    # A mistyped file name must fail, not be compared as a story.
    names_a_file = value.lower().endswith((".txt", ".md", ".json", ".jsonl", ".csv", ".pdf", ".docx"))
    is_a_path = len(value.split()) == 1 and bool({"/", "\\"} & set(value))
    if not (names_a_file or is_a_path or os.path.isfile(value)):  # noqa: PTH113 (Path raises on a long text)
        return Story(value)
    stories = reading.stories(value)
    if len(stories) > 1:
        raise InputError(f"{value} holds {len(stories):,} stories. Give a file that holds one.")
    return next(iter(stories))
