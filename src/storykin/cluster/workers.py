"""A pool of Ray Data actors, each with one model, that turn shards of stories into shards with vectors."""

import os
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

import pyarrow.parquet as pq

from storykin.arrays import Arrays
from storykin.cluster.connection import LOCAL, connected, first_line
from storykin.cluster.shards import Shard, embed_shard
from storykin.encoders import Hardware
from storykin.errors import InputError, StorykinError, explained
from storykin.machine import usable_cores
from storykin.model import Model
from storykin.progress import log, tracked
from storykin.recipe import Recipe

_INPUT = "stories.parquet"


def check_model(model: Model) -> None:
    model.check_fitted()
    if model.recipe.encoder.hosted:
        raise InputError(
            f"{model.recipe.encoder.id} runs on its own server, so a cluster gains nothing. Leave out --ray."
        )
    if model.encoder_was_given:
        raise InputError("An encoder object cannot be sent to workers. Name a hub id or a folder instead.")
    if model.hardware.device not in (None, "cpu", "cuda"):
        raise InputError("On a cluster, Ray gives each worker its GPU. Use --device cuda.")


def embed_shards(
    shards: Iterator[Shard], model: Model, folder: Path, address: str, workers: int | None
) -> Generator[Path, None, None]:
    """Yield each finished shard, in any order, as a file under `folder`. With no shards, Ray never starts."""
    if (first := next(shards, None)) is None:
        return
    hardware = replace(model.hardware, device=model.hardware.device or "cpu", threads=model.hardware.threads or 1)
    needs = {"CPU": hardware.threads or 1, "GPU": int(hardware.device == "cuda")}
    local_cpus = needs["CPU"] * workers if workers else max(needs["CPU"], usable_cores())
    with connected(address, local_cpus) as ray:
        size = pool_size(ray.cluster_resources(), needs, workers, can_grow=address != LOCAL)
        jobs = [_lay_out(shard, folder) for shard in tracked(chain([first], shards), "Cutting shards", None)]
        results = _dataset(ray, jobs).map_batches(
            Worker,
            fn_constructor_args=(model.pinned_recipe, model.arrays, hardware),
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(size=min(size, len(jobs)), max_tasks_in_flight_per_actor=2),
            num_cpus=needs["CPU"],
            num_gpus=needs["GPU"],
        )
        try:
            for done in tracked(results.iter_batches(batch_size=1, prefetch_batches=0), "Shards", len(jobs)):
                if problem := done["problem"][0]:
                    raise StorykinError(f"A worker failed: {problem}")
                target = Path(done["target"][0])
                target.with_name(_INPUT).unlink()
                yield target
        except ray.exceptions.RayError as error:
            raise StorykinError(
                f"The cluster failed ({first_line(getattr(error, 'cause', error))}). Check that each "
                "node has storykin and free memory, then run again: finished work is kept."
            ) from error


def pool_size(resources: Mapping[str, float], needs: Mapping[str, int], workers: int | None, *, can_grow: bool) -> int:
    """How many workers to ask for. A cluster that scales itself may be asked for more than it has."""
    room = int(min(resources.get(kind, 0) // count for kind, count in needs.items() if count))
    each = " and ".join(f"{count} {kind}" for kind, count in needs.items() if count)
    if workers and can_grow:
        if workers > room:
            log.warning("The cluster has room for %d of %d workers. The rest wait for nodes.", room, workers)
        return workers
    if not room:
        raise InputError(f"The cluster has no room for a worker with {each}. Change --device or --threads.")
    return min(workers or room, room)


def _lay_out(shard: Shard, folder: Path) -> dict[str, str]:
    target = folder / Path(shard.name).stem / shard.name
    target.parent.mkdir()
    pq.write_table(shard.table, target.with_name(_INPUT))
    return {"target": str(target)}


def _dataset(ray: ModuleType, jobs: list[dict[str, str]]) -> Any:
    dataset = ray.data.from_items(jobs, override_num_blocks=len(jobs))
    dataset.context.enable_progress_bars = False
    return dataset


class Worker:
    """The encoder opens with the first shard, so that its failures come back as that shard's problem."""

    def __init__(self, recipe: Recipe, arrays: Arrays, hardware: Hardware) -> None:
        # The tokenizer would otherwise start a thread for each core of the node.
        os.environ["RAYON_NUM_THREADS"] = str(hardware.threads)
        self._model = Model(recipe, arrays, hardware=hardware)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[str]]:
        (target,) = map(Path, batch["target"])
        return {"target": [str(target)], "problem": [self._problem_with(target)]}

    def _problem_with(self, target: Path) -> str:
        source = target.with_name(_INPUT)
        try:
            if not source.exists():
                return f"its node cannot see {source}. Write to a folder that all nodes share, at one path."
            embed_shard(self._model, source, target)
        except (StorykinError, OSError) as error:
            return explained(error)
        return ""
