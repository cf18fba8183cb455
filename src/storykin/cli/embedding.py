"""The `embed` command."""

from pathlib import Path
from typing import Annotated

import typer

from storykin.cli.options import (
    InputOptions,
    ModelName,
    ModelOptions,
    Stories,
    check_outputs,
    with_option_groups,
)
from storykin.progress import log


@with_option_groups
def embed(
    stories: Stories,
    *,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .npy, .jsonl or .parquet file. By default, standard output."),
    ] = None,
    model: ModelName = None,
    loading: ModelOptions,
    reading: InputOptions,
) -> None:
    """Turn each story into one vector, in input order."""
    from storykin.outputs import VECTOR_SUFFIXES, write_vectors

    check_outputs([output], [stories, loading.aspects], *VECTOR_SUFFIXES)
    embedder = loading.load(model)
    rows = loading.described(reading.stories(stories))
    write_vectors(output, rows, embedder.embed_each)
    if output:
        log.info("Wrote %s vectors to %s.", f"{len(rows):,}", output)
