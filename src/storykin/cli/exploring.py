"""The commands for looking closer: `explain`, `map` and `serve`."""

import json
import re
import shutil
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from storykin.cli.library_options import Filters, LibraryModel, LibraryPath, open_library, print_aligned, visible
from storykin.cli.options import ModelOptions, check_outputs, option, with_option_groups
from storykin.cli.searching import query_story
from storykin.errors import InputError
from storykin.progress import log
from storykin.web import DEFAULT_PORT

if TYPE_CHECKING:
    from storykin.library.explain import Explanation

_PASSAGE_SHOWN = 400
_NUMBER_WIDTH = 5
# One word is no story, so a mistyped id is never explained as if it were one.
_LIKE_AN_ID = re.compile(r"[\w:#/-]+", re.ASCII)


@with_option_groups
def explain(
    stories: Annotated[list[str] | None, typer.Argument(help="A story's text, or with --library its id.")] = None,
    *,
    file: Annotated[
        list[str] | None, typer.Option("--file", help="A story in a file, or - for stdin.", metavar="FILE")
    ] = None,
    id: Annotated[list[str] | None, typer.Option("--id", help="A stored story.", metavar="ID")] = None,
    library: Annotated[
        Path | None,
        typer.Option("--library", "-l", help="A library, for its ids and its model.", metavar="DIR"),
    ] = None,
    as_json: Annotated[bool, option("--json", "Print JSON.", "Output")] = False,
    model: LibraryModel = None,
    loading: ModelOptions,
    encoding: Annotated[str | None, option("--encoding", "The encoding of --file.", "Input", "NAME")] = None,
) -> None:
    """Show why two stories match, by aspect and by sentence.

    Give two stories in all. They are taken in this order: arguments, --file, --id.
    """
    from storykin.library.explain import explain as explain_with

    stories, file, id = stories or [], file or [], id or []
    if len(stories) + len(file) + len(id) != 2:
        raise InputError("Give two stories, each as its text in quotes, --id ID or --file FILE.")
    opened = None if library is None else open_library(library, model, loading)
    if opened is None and (id or any(map(_LIKE_AN_ID.fullmatch, stories))):
        raise InputError("An id needs its library. Add --library DIR, or give the story's text in quotes.")
    a, b = [
        *(
            opened.get(text)
            if opened and (text in opened or _LIKE_AN_ID.fullmatch(text))
            else query_story(text, None, None, loading)
            for text in stories
        ),
        *(query_story(None, name, encoding, loading) for name in file),
        *(opened.get(one) for one in id if opened),
    ]
    result = opened.explain(a, b) if opened else explain_with(a, b, loading.load(model))
    if as_json:
        print(json.dumps(asdict(result), indent=2))
    else:
        print_aligned("\n".join(_lines(result)))


def _lines(result: "Explanation") -> Iterator[str]:
    for letter, side in (("A", result.a), ("B", result.b)):
        name = visible(side.title or side.passages[0], 70)
        yield f"{letter}: {name}" + (f" ({visible(side.id)})" if side.id else "")
    yield ""
    scores = {"score": result.score, **result.aspects}
    yield "   ".join([*(f"{name} {score:.3f}" for name, score in scores.items()), f"overlap {result.overlap:.0%}"])
    yield ""
    lengths = f"A has {len(result.a.passages)} and B has {len(result.b.passages)}"
    yield f"Passages that correspond, in order: {len(result.pairs) or 'none'} ({lengths})."
    width = max((min(shutil.get_terminal_size((100, 0)).columns, 160) - 2 * _NUMBER_WIDTH - 10) // 2, 20)
    for pair in result.pairs:
        yield ""
        left = _column(f"A{pair.a + 1}", result.a.passages[pair.a], width)
        right = _column(f"B{pair.b + 1}", result.b.passages[pair.b], width)
        for first, score, second in zip_longest(left, [f"{pair.score:.2f}"], right, fillvalue=""):
            yield f"{first:{_NUMBER_WIDTH + width}}  {score:>5}  {second}".rstrip()


def _column(label: str, passage: str, width: int) -> list[str]:
    return textwrap.wrap(
        visible(passage, _PASSAGE_SHOWN),
        _NUMBER_WIDTH + width,
        initial_indent=label.ljust(_NUMBER_WIDTH),
        subsequent_indent=" " * _NUMBER_WIDTH,
    )


def map_stories(
    *,
    library: LibraryPath,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="An .html file, or .csv or .parquet for the coordinates.", metavar="FILE"),
    ] = Path("map.html"),
    color: Annotated[
        str | None,
        typer.Option("--color", "--colour", help="The column to colour by at first.", metavar="COLUMN"),
    ] = None,
    where: Filters = None,
    title: Annotated[
        str | None, typer.Option(help="The heading. By default, the library's name.", metavar="TEXT")
    ] = None,
) -> None:
    """Draw a library as a map: one HTML file that works offline."""
    from storykin.library.map import MAP_SUFFIXES

    check_outputs([output], [], *MAP_SUFFIXES)
    drawn = open_library(library).map(where=where, color=color, title=title)
    drawn.save(output)
    log.info("Wrote %s. Stories in it, with their text and columns: %s.", output, f"{len(drawn.stories):,}")


@with_option_groups
def serve(
    *,
    library: LibraryPath,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.", metavar="N")] = DEFAULT_PORT,
    model: LibraryModel = None,
    loading: ModelOptions,
) -> None:
    """Search a library from a web page, on this machine only."""
    from storykin import web
    from storykin.reading import read_aspects

    aspects = read_aspects(loading.aspects) if loading.aspects else None
    web.serve(open_library(library, model, loading), port, aspects=aspects)
