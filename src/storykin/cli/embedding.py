"""The `embed` command."""

from pathlib import Path
from typing import Annotated

import typer

from storykin.cli.cluster_options import ClusterOptions
from storykin.cli.options import (
    InputOptions,
    ModelName,
    ModelOptions,
    Stories,
    check_outputs,
    with_option_groups,
)
from storykin.errors import InputError
from storykin.progress import log


@with_option_groups
def embed(
    stories: Stories,
    *,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .npy, .jsonl or .parquet file (--ray: a folder). By default, stdout.",
            metavar="FILE",
        ),
    ] = None,
    model: ModelName = None,
    loading: ModelOptions,
    reading: InputOptions,
    sharing: ClusterOptions,
) -> None:
    """Turn each story into one vector, in input order."""
    from storykin.outputs import VECTOR_SUFFIXES, write_vectors

    if cluster := sharing.cluster():
        if output is None:
            raise InputError("A cluster writes a folder of Parquet shards. Name it with -o DIR.")
        written = cluster.embed(loading.load(model), loading.described(reading.stories(stories)), output)
        log.info("%s holds %s.", output, written)
        return
    check_outputs([output], [stories, loading.aspects], *VECTOR_SUFFIXES)
    embedder = loading.load(model)
    rows = loading.described(reading.stories(stories))
    write_vectors(output, rows, embedder.embed_each)
    if output:
        log.info("Wrote %s vectors to %s.", f"{len(rows):,}", output)
