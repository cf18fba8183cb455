"""The options that move `embed` and `index` to a Ray cluster."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from storykin.cli.options import option
from storykin.errors import InputError

if TYPE_CHECKING:
    from storykin.cluster import Cluster

_RAY = option("--ray", "Embed on Ray: local, auto or HOST:PORT.", "Cluster", "ADDRESS")
_WORKERS = option("--workers", "Ray workers. By default, as many as fit.", "Cluster", "N")


@dataclass(frozen=True)
class ClusterOptions:
    ray: Annotated[str | None, _RAY] = None
    workers: Annotated[int | None, _WORKERS] = None

    def cluster(self) -> "Cluster | None":
        if self.ray is None:
            if self.workers is not None:
                raise InputError("--workers needs --ray. One process already uses all cores: see --threads.")
            return None
        from storykin.cluster import Cluster

        return Cluster(self.ray, self.workers)
