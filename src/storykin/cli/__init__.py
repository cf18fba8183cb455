"""The `storykin` command. Its modules import nothing heavy until a command runs."""

import io
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from storykin.cli import (
    calibrating,
    comparing,
    distilling,
    embedding,
    evaluating,
    exploring,
    finetuning,
    library,
    searching,
    submitting,
    writing,
)
from storykin.cli.help import GroupedCommand
from storykin.errors import StorykinError, explained
from storykin.progress import log

_COMMANDS: dict[str, Callable[..., None]] = {
    "embed": embedding.embed,
    "compare": comparing.compare,
    "eval": evaluating.evaluate,
    "calibrate": calibrating.calibrate,
    "submit": submitting.submit,
    "index": library.index,
    "search": searching.search,
    "explain": exploring.explain,
    "duplicates": searching.duplicates,
    "map": exploring.map_stories,
    "serve": exploring.serve,
    "list": library.list_stories,
    "info": library.info,
    "remove": library.remove,
    "export": library.export,
    "reembed": library.reembed,
    "aspects": writing.aspects,
    "synth": writing.synth,
    "finetune": finetuning.finetune,
    "distill": distilling.distill,
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in _COMMANDS.items():
    app.command(name, cls=GroupedCommand)(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"storykin {version('storykin')}")
        raise typer.Exit


@app.callback()
def _storykin(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Find stories that are alike as stories: in theme, course of action and outcome."""


def main() -> None:
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # A polite kill unwinds as Ctrl-C does, so that half-written files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected results are UTF-8, as our files are. A console spells out what it cannot show.
        is_chosen = sys.stdout.isatty() or "PYTHONIOENCODING" in os.environ
        # Line by line, a closed pipe or a full disk fails inside the command, and not as Python exits.
        sys.stdout.reconfigure(encoding=None if is_chosen else "utf-8", errors="backslashreplace", line_buffering=True)
    try:
        app(prog_name="storykin")
    except (StorykinError, OSError) as error:
        sys.exit(f"Error: {explained(error)}")
