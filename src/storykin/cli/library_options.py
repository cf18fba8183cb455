"""What the commands that use a library share: their options, and how they show results."""

import json
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from storykin.cli.options import ModelOptions, check_outputs, option
from storykin.errors import InputError

if TYPE_CHECKING:
    from storykin.library import Library

LibraryPath = Annotated[Path, typer.Option("--library", "-l", help="The library's folder.", metavar="DIR")]
LibraryModel = Annotated[
    str | None,
    option(
        "--model",
        "A preset, a model folder or a hub id. By default, the library's own, or else small.",
        "Model",
        "NAME|DIR",
    ),
]
Filters = Annotated[
    list[str] | None,
    typer.Option("--where", help='A filter on any column, such as "year > 1950". May be repeated.', metavar="FILTER"),
]

_WIDEST_CELL = 30
_LEAST_ROOM = 30
_TURNS_OF_DIRECTION = ("LRE", "RLE", "LRO", "RLO", "LRI", "RLI", "FSI")


def open_library(
    path: Path, model: str | None = None, loading: ModelOptions | None = None, *, filled: bool = True
) -> "Library":
    """The library, with its own model unless another is named. With `filled`, it must hold stories."""
    from storykin.library import Library
    from storykin.library.folder import Folder

    if loading is None:
        library = Library(path, model)
    else:
        own = Folder(path.expanduser()).own_model()
        library = Library(path, loading.load(model or (str(own.absolute()) if own else None)))
    if filled:
        library.info()
    return library


@dataclass(frozen=True)
class ResultOptions:
    as_json: Annotated[bool, option("--json", "Print JSON.", "Output")] = False
    as_csv: Annotated[bool, option("--csv", "Print CSV.", "Output")] = False
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .csv or .json file.", metavar="FILE")
    ] = None
    show: Annotated[
        list[str] | None, option("--show", "Add a column to the table. May be repeated.", "Output", "COLUMN")
    ] = None

    def check(self, library: "Library", *inputs: str | Path | None) -> None:
        check_outputs([self.output], [*inputs, *library.path.glob("*.json")], ".csv", ".json")
        suffix = self.output.suffix.lower() if self.output else None
        if (self.as_json or suffix == ".json") and (self.as_csv or suffix == ".csv"):
            raise InputError("Choose either JSON or CSV.")
        self._shown(library)

    def write(
        self,
        library: "Library",
        value: Any,
        rows: Sequence[Mapping[str, Any]],
        leading: Sequence[str],
        found: Iterable[Any],
    ) -> None:
        """`value` as JSON, or `rows` as CSV, or a table of their `leading` columns.

        `found` has the `text` and `fields` of each row's story.
        """
        from storykin.files import staged
        from storykin.library.columns import title_in
        from storykin.library.export import write_csv

        suffix = self.output.suffix.lower() if self.output else None
        if self.as_csv or suffix == ".csv":
            names = dict.fromkeys([*leading, *(name for row in rows for name in row if name != "text"), "text"])
            write_csv(self.output, rows, list(names))
        elif self.output:
            with staged(self.output) as stage:
                stage.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        elif self.as_json:
            print(json.dumps(value, indent=2))
        elif rows:
            shown = self._shown(library)
            cells = [
                [
                    *(_figure(name, row[name]) for name in leading),
                    *(visible(story.fields.get(name), _WIDEST_CELL) for name in shown),
                    visible(title_in(story.fields) or story.text, 200),
                ]
                for row, story in zip(rows, found, strict=True)
            ]
            header = [*(name.removesuffix("_score") for name in leading), *shown, "title"]
            print_table([[visible(name, _WIDEST_CELL) for name in header], *cells])

    def _shown(self, library: "Library") -> list[str]:
        from storykin.reading import find_column

        return [find_column(library.columns, name) for name in self.show or ()]


def visible(value: Any, length: int | None = None) -> str:
    """A value on one line, with its control characters spelt out, so that none can act on a terminal."""
    from storykin.library.columns import cell_text
    from storykin.reading.values import shortened

    text = cell_text(value) or ""
    if not (text := shortened(text, length or len(text))).isprintable():
        text = "".join(ascii(one)[1:-1] if _is_control(one) else one for one in text)
    return text


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Aligned columns. Only the last is cut to fit a terminal, so that ids can always be copied."""
    from rich.cells import cell_len, set_cell_size

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    room = max(shutil.get_terminal_size((120, 0)).columns - sum(widths[:-1]) - 2 * len(widths), _LEAST_ROOM)
    for *cells, last in rows:
        end = last if cell_len(last) <= room else f"{set_cell_size(last, room - 3)}..."
        line = "  ".join([*map(set_cell_size, cells, widths), end])
        print_aligned(line.rstrip())


def print_aligned(text: str) -> None:
    """A character that the console lacks becomes one question mark, so that columns stay in place."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))


def _is_control(character: str) -> bool:
    return unicodedata.category(character) == "Cc" or unicodedata.bidirectional(character) in _TURNS_OF_DIRECTION


def _figure(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return visible(value)
    if name == "overlap":
        return f"{value:.0%}"
    return f"{value:.2f}" if name == "percentile" else f"{value:.3f}"
