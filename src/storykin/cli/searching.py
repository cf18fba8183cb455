"""The commands that ask a library questions: `search` and `duplicates`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from storykin.cli.judge_options import JudgeOptions, is_waiting
from storykin.cli.library_options import Filters, LibraryModel, LibraryPath, ResultOptions, open_library
from storykin.cli.llm_options import LLMOptions
from storykin.cli.options import InputOptions, ModelOptions, check_outputs, option, with_option_groups
from storykin.errors import InputError
from storykin.progress import log
from storykin.stories import Story


@with_option_groups
def search(
    text: Annotated[str | None, typer.Argument(help="The story to look for, in quotes.")] = None,
    *,
    library: LibraryPath,
    id: Annotated[str | None, typer.Option("--id", help="Look for stories like this stored one.", metavar="ID")] = None,
    file: Annotated[
        str | None, typer.Option("--file", help="Read the story from a file, or - for stdin.", metavar="FILE")
    ] = None,
    k: Annotated[
        int | None,
        typer.Option("-k", min=1, help="How many hits. By default, 10, or all that reach --threshold.", metavar="N"),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Keep hits with at least this score, from -1 to 1.", metavar="SCORE")
    ] = None,
    where: Filters = None,
    weights: Annotated[
        str | None,
        typer.Option(
            help="How much each aspect counts. The same plot with another ending: theme=1,action=1,outcome=-1.",
            metavar="ASPECT=N,...",
        ),
    ] = None,
    judge: Annotated[
        str | None, option("--judge", "Send the hits to openai:MODEL or gemini:MODEL, to reorder them.", "LLM", "LLM")
    ] = None,
    results: ResultOptions,
    model: LibraryModel = None,
    loading: ModelOptions,
    encoding: Annotated[str | None, option("--encoding", "The encoding of --file.", "Input", "NAME")] = None,
    llm_options: LLMOptions,
) -> None:
    """Find the stories in a library that are most like one."""
    from storykin.library.export import hit_rows
    from storykin.space import parse_weights

    if sum(given is not None for given in (text, id, file)) != 1:
        raise InputError("Give one story to look for: its text in quotes, --id ID or --file FILE.")
    opened = open_library(library, model, loading)
    if text in opened:
        raise InputError(f"{text!r} is a stored story's id. Put --id before it, or give a story's text.")
    results.check(opened, file, loading.aspects)
    check_outputs([llm_options.batch_out], [file, *(llm_options.batch_in or ())], ".jsonl")
    reranker = JudgeOptions(judge).open(llm_options, loading.base_url, opened.model)
    hits = opened.search(
        None if id is not None else query_story(text, file, encoding, loading),
        k,
        id=id,
        threshold=threshold,
        where=where,
        weights=None if weights is None else parse_weights(weights),
        judge=reranker,
    )
    if is_waiting(reranker):
        return
    rows = hit_rows(hits)
    leading = ["id", "score", "percentile", "overlap", *(f"{name}_score" for name in opened.model.blocks)]
    if any(hit.judge_score is not None for hit in hits):
        leading.insert(1, "judge_score")
    results.write(opened, [asdict(hit) for hit in hits], rows, leading, hits)
    if not hits:
        log.info("Found no story. Any --where or --threshold may be too strict.")


def query_story(text: str | None, file: str | None, encoding: str | None, loading: ModelOptions) -> Story:
    from storykin.reading import as_stories, read_aspects
    from storykin.reading.formats import SUFFIXES

    if file is None:
        if not (text := text or "").strip():
            raise InputError("The story to look for is empty.")
        if Path(text).suffix.lower() in SUFFIXES:
            raise InputError(f"{text[:80]!r} looks like a file's name, not a story. Give a file with --file.")
        story = as_stories([text])[0]
    elif len(stories := InputOptions(encoding=encoding).stories(file)) == 1:
        (story,) = stories
    else:
        raise InputError(f"{file} holds {len(stories):,} stories. Search with one at a time.")
    return read_aspects(loading.aspects).attach(story) if loading.aspects else story


@with_option_groups
def duplicates(
    *,
    library: LibraryPath,
    threshold: Annotated[
        float | None,
        typer.Option(help="Two stories with at least this score count as one plot. By default, 0.9.", metavar="SCORE"),
    ] = None,
    where: Filters = None,
    results: ResultOptions,
) -> None:
    """Find groups of stories with nearly the same plot."""
    from storykin.library.duplicates import DEFAULT_THRESHOLD
    from storykin.library.export import duplicate_rows

    opened = open_library(library)
    results.check(opened)
    groups = opened.duplicates(threshold, where=where)
    members = [one for group in groups for one in group]
    value = [[asdict(one) for one in group] for group in groups]
    results.write(opened, value, duplicate_rows(groups), ["group", "id", "like", "score", "overlap"], members)
    log.info(
        "%s stories in %s group(s), at a score of %g or more. --threshold changes that.",
        f"{len(members):,}",
        f"{len(groups):,}",
        DEFAULT_THRESHOLD if threshold is None else threshold,
    )
