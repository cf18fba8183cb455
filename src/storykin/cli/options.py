"""Options that several commands share."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from storykin.errors import InputError
from storykin.files import checked_suffix
from storykin.presets import DEFAULT_PRESET, PRESETS
from storykin.stories import Story, Triplet

if TYPE_CHECKING:
    from storykin.model import Model
    from storykin.reading import ReadOptions, Rows


def option(name: str, help: str, panel: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=help, metavar=metavar, rich_help_panel=panel)


Stories = Annotated[str, typer.Argument(help="A file or folder of stories, or - for standard input.")]
Triplets = Annotated[str, typer.Argument(help="A file of triplets, or - for standard input.")]
BaseUrl = Annotated[
    str | None,
    option("--base-url", "Send openai: and gemini: calls to this server, such as a local one.", "Model", "URL"),
]
ModelName = Annotated[
    str | None,
    option("--model", f"{', '.join(PRESETS)}; a model folder; or a hub id. By default, small.", "Model", "NAME|DIR"),
]


@dataclass(frozen=True)
class InputOptions:
    text_column: Annotated[
        str | None, option("--text-column", "In a file of stories, their column.", "Input", "NAME")
    ] = None
    id_column: Annotated[str | None, option("--id-column", "The column of ids.", "Input", "NAME")] = None
    encoding: Annotated[
        str | None, option("--encoding", "For text that is not UTF-8, UTF-16 or cp1252.", "Input", "NAME")
    ] = None
    sheet: Annotated[str | None, option("--sheet", "A workbook's sheet, by name or number.", "Input", "NAME")] = None
    skip_bad: Annotated[bool, option("--skip-bad", "Leave out unusable rows, and list them.", "Input")] = False

    def for_reading(self) -> "ReadOptions":
        from storykin.reading import ReadOptions

        return ReadOptions(**asdict(self))

    def stories(self, source: str) -> "Rows[Story]":
        from storykin.reading import read_stories

        return read_stories(source, self.for_reading())

    def triplets(self, source: str, *, labelled: bool = False) -> "Rows[Triplet]":
        from storykin.reading import read_triplets

        return read_triplets(source, self.for_reading(), labelled=labelled)


@dataclass(frozen=True)
class ModelOptions:
    """How a command that embeds loads its `--model`, and where it finds written aspects."""

    encoder: Annotated[
        str | None,
        option("--encoder", "A hub id, folder or hosted model in place of the recipe's encoder.", "Model", "ID"),
    ] = None
    aspects: Annotated[
        Path | None, option("--aspects", "Written aspects for ubse, as `storykin aspects` makes them.", "Model", "FILE")
    ] = None
    device: Annotated[
        str | None, option("--device", "cpu or cuda. By default, a GPU if there is one.", "Model", "NAME")
    ] = None
    threads: Annotated[int | None, option("--threads", "CPU threads. By default, all.", "Model", "N")] = None
    base_url: BaseUrl = None
    trust_remote_code: Annotated[
        bool, option("--trust-remote-code", "Let the encoder run Python code that it brings.", "Model")
    ] = False

    def load(self, name: str | None) -> "Model":
        from storykin.model import load

        return load(
            name or DEFAULT_PRESET,
            encoder=self.encoder,
            base_url=self.base_url,
            device=self.device,
            threads=self.threads,
            trust_remote_code=self.trust_remote_code,
        )

    def described(self, rows: "Rows[Any]") -> "Rows[Any]":
        """Stories or triplets, with the aspects that --aspects holds for them."""
        from storykin.reading import read_aspects

        return rows if self.aspects is None else rows.with_aspects(read_aspects(self.aspects))


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None], *suffixes: str) -> None:
    """Find a bad name before any work is done or paid for, and before an input is overwritten."""
    from storykin.reading.formats import SUFFIXES

    taken = {Path(path).expanduser().resolve() for path in inputs if path}
    for path in filter(None, outputs):
        suffix = checked_suffix(path, suffixes)
        if path.resolve() in taken:
            raise InputError(f"{path} is already an input or output of this command. Choose another name.")
        if suffix in SUFFIXES and not taken.isdisjoint(path.resolve().parents):
            raise InputError(f"{path} is in the input folder, so it would be read as input. Write it somewhere else.")
        taken.add(path.resolve())


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter as its fields, and hand the command the dataclass."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {one.name: one.annotation for one in parameters if is_dataclass(one.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**values: Any) -> None:
        made = {name: groups[name](**{key: values.pop(key) for key in keys}) for name, keys in members.items()}
        command(**values, **made)

    flat = [
        member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for one in parameters
        for member in (members[one.name].values() if one.name in groups else [one])
    ]
    run.__dict__["__signature__"] = inspect.Signature(flat)
    run.__annotations__ = {one.name: one.annotation for one in flat}
    return run
