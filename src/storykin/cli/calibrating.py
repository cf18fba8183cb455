"""The `calibrate` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from storykin.cli.evaluating import AsJson, Group, pooled
from storykin.cli.judge_options import JudgeOptions, is_waiting
from storykin.cli.llm_options import LLMOptions
from storykin.cli.options import InputOptions, ModelName, ModelOptions, check_outputs, with_option_groups
from storykin.errors import InputError
from storykin.progress import log


@with_option_groups
def calibrate(
    labelled: Annotated[list[str], typer.Argument(help="Labelled triplets, or stories. Several are pooled.")],
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The new model folder.", metavar="DIR")],
    group: Group = None,
    keep_all: Annotated[
        bool, typer.Option("--keep-all", help="Keep every step, even one that loses on held-out triplets.")
    ] = False,
    k: Annotated[
        int | None,
        typer.Option("-k", min=1, metavar="N", help="Top components to remove. By default, the best of 1 to 10."),
    ] = None,
    alpha: Annotated[
        float | None,
        typer.Option("--alpha", metavar="A", help="The diagonal metric's ridge. By default, the best of 0.01, 0.1, 1."),
    ] = None,
    skip_search: Annotated[
        bool, typer.Option("--skip-search", help="Keep the recipe's instructions, and try no others.")
    ] = False,
    as_json: AsJson = False,
    model: ModelName = None,
    loading: ModelOptions,
    judging: JudgeOptions,
    llm_options: LLMOptions,
    reading: InputOptions,
) -> None:
    """Fit a model to your labels, and save it.

    With --judge, fit the threshold under which comparisons go to that judge.
    """
    from storykin.files import check_new_folder
    from storykin.reading import holds_triplets
    from storykin.training import calibrate as fitting
    from storykin.training.calibrate.result import FIGURE_FILE

    check_new_folder(output)
    check_outputs([llm_options.batch_out], [*labelled, loading.aspects, *(llm_options.batch_in or ())], ".jsonl")
    if llm_options.batch_out and output.resolve() in llm_options.batch_out.resolve().parents:
        raise InputError(f"{output} must stay empty for the model. Write the batch somewhere else.")
    start = loading.load(model)
    judge = judging.open(llm_options, loading.base_url, start)
    budget = 1.0 if judging.share is None else judging.share
    triplets = not (group or reading.text_column) and holds_triplets(labelled[0], reading.for_reading())
    items = pooled(labelled, loading, reading, triplets=triplets)
    if triplets or group:
        result = fitting.calibrate(
            start,
            items,
            group=group,
            keep_all=keep_all,
            search_instructions=not skip_search,
            k=k,
            alpha=alpha,
            judge=judge,
            budget=budget,
        )
    elif judge or alpha is not None:
        raise InputError("--judge and --alpha need labels. Give triplets, or name a column with --group.")
    else:
        result = fitting.calibrate_unlabelled(start, items, k=k)
    if is_waiting(judge):
        return
    result.save(output)
    print(json.dumps(result.figures(), indent=2) if as_json else result)
    log.info("Saved the model. Use it with --model %s.", output)
    if result.routing:
        log.info("%s shows accuracy against the share of triplets judged.", output / FIGURE_FILE)
