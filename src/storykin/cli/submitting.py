"""The `submit` command."""

from pathlib import Path
from typing import Annotated

import typer

from storykin.cli.judge_options import RouterOptions
from storykin.cli.llm_options import LLMOptions
from storykin.cli.options import InputOptions, ModelName, ModelOptions, check_outputs, with_option_groups
from storykin.errors import InputError
from storykin.progress import log


@with_option_groups
def submit(
    *,
    track_a: Annotated[str | None, typer.Option("--track-a", help="Track A's triplets.", metavar="FILE")] = None,
    track_b: Annotated[str | None, typer.Option("--track-b", help="Track B's stories.", metavar="FILE")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .zip file to write.", metavar="FILE")],
    model: ModelName = None,
    loading: ModelOptions,
    routing: RouterOptions,
    llm_options: LLMOptions,
    reading: InputOptions,
) -> None:
    """Write a submission to SemEval-2026 Task 4."""
    from storykin.submission import write_submission

    if not (track_a or track_b):
        raise InputError("Give --track-a TRIPLETS, --track-b STORIES, or both.")
    inputs = [track_a, track_b, loading.aspects, *(llm_options.batch_in or ())]
    check_outputs([output], inputs, ".zip")
    check_outputs([llm_options.batch_out], inputs, ".jsonl")
    system = loading.load(model)
    router = routing.router(llm_options, loading.base_url, system)
    written = write_submission(
        output,
        system,
        track_a=loading.described(reading.triplets(track_a)) if track_a else None,
        track_b=loading.described(reading.stories(track_b)) if track_b else None,
        router=router,
    )
    if router:
        router.judge.llm.report()
    if written:
        log.info("Wrote %s.", output)
