"""The commands that keep a library: `index`, `list`, `remove`, `export`, `reembed` and `info`."""

import json
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from storykin.cli.cluster_options import ClusterOptions
from storykin.cli.library_options import (
    Filters,
    LibraryModel,
    LibraryPath,
    ResultOptions,
    open_library,
    print_table,
    visible,
)
from storykin.cli.options import InputOptions, ModelOptions, Stories, check_outputs, with_option_groups
from storykin.errors import InputError
from storykin.progress import log


@with_option_groups
def index(
    stories: Stories,
    *,
    library: LibraryPath,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the stories and columns that came from this file and have left it.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Let a different story overwrite one that another file stored under its id."),
    ] = False,
    id_prefix: Annotated[
        str,
        typer.Option(help="Put this before the file's ids, to keep them apart from another file's.", metavar="TEXT"),
    ] = "",
    model: LibraryModel = None,
    loading: ModelOptions,
    reading: InputOptions,
    sharing: ClusterOptions,
) -> None:
    """Add stories to a library, or bring them up to date. Only new texts are embedded."""
    from storykin.library.folder import RESUMING

    cluster = sharing.cluster()
    opened = open_library(library, model, loading, filled=False)
    add = partial(cluster.index, opened) if cluster else opened.add
    rows = loading.described(reading.stories(stories))
    try:
        changes = add(rows, prune=prune, replace=replace, id_prefix=id_prefix)
    except KeyboardInterrupt:
        log.warning("Stopped. %s", RESUMING)
        raise
    log.info("%s. Stories in %s: %s.", changes, library, f"{len(opened):,}")


@with_option_groups
def list_stories(
    *,
    library: LibraryPath,
    where: Filters = None,
    limit: Annotated[int | None, typer.Option("--limit", "-n", min=1, help="At most this many.", metavar="N")] = None,
    results: ResultOptions,
) -> None:
    """List a library's stories, oldest first."""
    opened = open_library(library)
    results.check(opened)
    stories = list(islice(opened.stories(where), limit))
    rows = [story.as_row() for story in stories]
    results.write(opened, rows, rows, ["id"], stories)
    log.info("%s of %s stories.", f"{len(stories):,}", f"{len(opened):,}")


def remove(
    ids: Annotated[list[str] | None, typer.Argument(help="The ids of the stories.")] = None,
    *,
    library: LibraryPath,
    where: Filters = None,
) -> None:
    """Erase stories from a library, by id or by a filter."""
    if not (ids or where):
        raise InputError("Say which stories to remove: give their ids, or --where.")
    opened = open_library(library)
    removed = opened.remove(ids or (), where=where)
    log.info("%s removed. Stories in %s: %s.", f"{removed:,}", library, f"{len(opened):,}")


def export(
    *,
    library: LibraryPath,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .jsonl, .csv or .parquet file. By default, standard output.", metavar="FILE"
        ),
    ] = None,
    where: Filters = None,
    vectors: Annotated[
        bool, typer.Option("--vectors", help="Add the vectors to JSON Lines. Parquet always has them.")
    ] = False,
) -> None:
    """Write out a library's stories with all their columns."""
    from storykin.library.export import EXPORT_SUFFIXES

    check_outputs([output], [], *EXPORT_SUFFIXES)
    count = open_library(library).export(output, where=where, vectors=vectors)
    if output:
        log.info("Wrote %s stories to %s.", f"{count:,}", output)


@with_option_groups
def reembed(
    *,
    library: LibraryPath,
    model: Annotated[str, typer.Option(help="A preset, a model folder or a hub id.", metavar="NAME|DIR")],
    loading: ModelOptions,
) -> None:
    """Move a library to another model. The old vectors serve until it is done."""
    from storykin.reading import read_aspects

    aspects = read_aspects(loading.aspects) if loading.aspects else None
    opened = open_library(library)
    count = opened.reembed(loading.load(model), aspects=aspects)
    log.info("%s embedded. %s uses the model %s.", f"{count:,}", library, opened.model.name)


def info(*, library: LibraryPath, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show a library's size, model and columns."""
    facts = open_library(library).info()
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    columns, weights = facts.pop("columns"), facts.pop("weights")
    facts["weights"] = ",".join(f"{name}={weight:.3g}" for name, weight in weights.items()) or "none"
    lines = [*facts.items(), *(("column", f"{name} ({kind})") for name, kind in columns.items())]
    print_table([[name, visible(value)] for name, value in lines])
