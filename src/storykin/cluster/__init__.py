"""Embed and index on a Ray cluster. This process reads and publishes, and the workers only embed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from storykin.arrays import Vectors
from storykin.cluster.folder import ShardFolder
from storykin.cluster.shards import BARE_SCHEMA, Shard, cut, embedded_stories
from storykin.cluster.workers import check_model, embed_shards
from storykin.errors import InputError
from storykin.files import scratch
from storykin.model import Model
from storykin.outputs import output_schema
from storykin.reading import Rows, read_stories
from storykin.stories import Story
from storykin.views import check_aspects

if TYPE_CHECKING:
    from storykin.library import Library
    from storykin.library.planning import Changes

__all__ = ["Cluster", "Written"]


@dataclass(frozen=True)
class Written:
    """What an output folder holds, and how many of its shards an earlier run had finished."""

    stories: int
    shards: int
    reused: int

    def __str__(self) -> str:
        return f"{self.stories:,} vectors in {self.shards:,} shard(s), {self.reused:,} from an earlier run"


@dataclass(frozen=True)
class Cluster:
    """`address` is `local` for a cluster that lasts for one call, or `auto` or `HOST:PORT` for a running one.

    Each worker gets the model's `threads`, by default one, and a GPU if the model's device is `cuda`.
    By default there are as many `workers` as fit.
    """

    address: str = "local"
    workers: int | None = None
    shard_stories: int = 1000

    def __post_init__(self) -> None:
        if not self.address or "://" in self.address:
            raise InputError(f"'{self.address}' will not do for Ray Data. On one of the nodes, give auto or HOST:PORT.")
        if self.shard_stories < 1 or (self.workers is not None and self.workers < 1):
            raise InputError("The number of workers, and of stories in a shard, must be 1 or more.")

    def embed(
        self, model: Model, stories: Rows[Story] | str | os.PathLike[str], output: str | os.PathLike[str]
    ) -> Written:
        """Embed stories into a folder of Parquet shards, keeping the shards that are up to date."""
        check_model(model)
        rows = stories if isinstance(stories, Rows) else read_stories(stories)
        check_aspects(model.recipe.views, rows)
        folder = ShardFolder(Path(output).expanduser().resolve(), rows.source)
        with folder.writing(), scratch(folder.path / "shards") as work:
            wanted: set[str] = set()

            def unfinished() -> Iterator[Shard]:
                schema = output_schema(rows, None)
                for shard in cut(rows.numbered(), schema, model.fingerprint, self.shard_stories):
                    wanted.add(shard.name)
                    if not folder.holds(shard.name):
                        yield shard

            made = 0
            with closing(embed_shards(unfinished(), model, work, self.address, self.workers)) as finished:
                for made, path in enumerate(finished, start=1):
                    # An older result goes only once this run has proved that it works.
                    if made == 1:
                        folder.keep_only(wanted)
                    path.replace(folder.path / path.name)
            folder.finish(wanted)
        return Written(len(rows), len(wanted), len(wanted) - made)

    def index(self, library: "Library", stories: Iterable[Any] | os.PathLike[str], **options: Any) -> "Changes":
        """`Library.add`, with its options. The workers embed, and this process alone writes the library."""
        check_model(library.model)
        with ExitStack() as stack:

            def embedder(new: Iterable[Story]) -> Iterator[tuple[Story, Vectors]]:
                # The library is locked by now, so this is the model that it will keep.
                model = library.model
                check_aspects(model.recipe.views, new)
                work = stack.enter_context(scratch(library.path))
                shards = cut(enumerate(new, start=1), BARE_SCHEMA, model.fingerprint, self.shard_stories)
                finished = embed_shards(shards, model, work, self.address, self.workers)
                for path in stack.enter_context(closing(finished)):
                    yield from embedded_stories(path)
                    path.unlink()

            return library.add(stories, embedder=embedder, **options)
