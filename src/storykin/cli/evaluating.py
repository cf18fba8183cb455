"""The `eval` command."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from storykin.cli.judge_options import RouterOptions, is_waiting
from storykin.cli.llm_options import LLMOptions
from storykin.cli.options import InputOptions, ModelOptions, check_outputs, option, with_option_groups
from storykin.errors import InputError
from storykin.presets import DEFAULT_PRESET

if TYPE_CHECKING:
    from storykin.evaluation.results import Result
    from storykin.evaluation.systems import System

Group = Annotated[
    str | None,
    typer.Option(
        "--group", help="Read stories, not triplets. Those that agree in this column are alike.", metavar="COLUMN"
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


@with_option_groups
def evaluate(
    labelled: Annotated[list[str], typer.Argument(help="Files of labelled triplets. Several are pooled.")],
    *,
    as_json: AsJson = False,
    by: Annotated[
        str | None, typer.Option("--by", help="Break the figures down by a column.", metavar="COLUMN")
    ] = None,
    group: Group = None,
    weights: Annotated[
        str | None,
        typer.Option("--weights", help="Score these aspects alone, as in action=1,outcome=2.", metavar="LIST"),
    ] = None,
    models: Annotated[
        list[str] | None,
        option("--model", "A model, or jaccard. Repeat it for a paired test.", "Model", "NAME|DIR"),
    ] = None,
    vectors: Annotated[
        list[Path] | None,
        option("--vectors", "Another system's .npy file. May be repeated.", "Model", "FILE"),
    ] = None,
    stories: Annotated[
        str | None, option("--stories", "The stories that --vectors has a row for.", "Model", "FILE")
    ] = None,
    loading: ModelOptions,
    routing: RouterOptions,
    llm_options: LLMOptions,
    reading: InputOptions,
) -> None:
    """Score models on labelled triplets or grouped stories."""
    from storykin import evaluation
    from storykin.evaluation import report
    from storykin.evaluation.results import column_values
    from storykin.evaluation.systems import check_usable
    from storykin.model import Model
    from storykin.space import parse_weights

    inputs = [*labelled, stories, loading.aspects, *(llm_options.batch_in or ())]
    check_outputs([llm_options.batch_out], inputs, ".jsonl")
    if group and routing.judge:
        raise InputError("A judge decides triplets, so --judge cannot go with --group.")
    if bool(vectors) != bool(stories):
        raise InputError("--vectors and --stories go together: a .npy file, and the stories it has a row for.")
    blocks = None if weights is None else parse_weights(weights)
    names = models or ([] if vectors else [DEFAULT_PRESET])
    systems = _systems(names, loading)
    if vectors and stories:
        systems += [evaluation.GivenVectors(path, reading.stories(stories)) for path in vectors]
    router = routing.router(llm_options, loading.base_url, *(one for one in systems if isinstance(one, Model)))
    items = pooled(labelled, loading, reading, triplets=not group)
    if by:
        column_values([item.as_row() for item in items], by)
    for system in systems:
        check_usable(system, items if group else [one for item in items for one in item.stories], blocks)

    results: list[Result] = [
        evaluation.evaluate_retrieval(system, items, group, weights=blocks)
        if group
        else evaluation.evaluate(system, items, weights=blocks, router=router)
        for system in systems
    ]
    if is_waiting(router.judge if router else None):
        return
    # Two folders can hold models of one name, and a preset on another encoder is not that preset.
    for at, name in enumerate(names):
        swapped = loading.encoder and name != evaluation.Jaccard.name
        results[at] = replace(results[at], name=f"{name} on {loading.encoder}" if swapped else name)
    print(json.dumps(report.as_json(results, by), indent=2) if as_json else report.as_text(results, by))


def pooled(sources: Sequence[str], loading: ModelOptions, reading: InputOptions, *, triplets: bool) -> list[Any]:
    """The labelled triplets, or the stories, of some files. Each gains a `file` column if it has none."""

    def read(source: str) -> Iterable[Any]:
        return loading.described(reading.triplets(source, labelled=True) if triplets else reading.stories(source))

    if len({Path(source).resolve() for source in sources}) < len(sources):
        raise InputError("A file is named twice, which would count its rows twice. Name it once.")
    return [replace(item, fields={"file": source, **item.fields}) for source in sources for item in read(source)]


def _systems(names: Sequence[str], loading: ModelOptions) -> "list[System]":
    from storykin.evaluation import Jaccard

    return [Jaccard() if name == Jaccard.name else loading.load(name) for name in names]
