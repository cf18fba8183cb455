"""BERT encoders on a GPU: half precision, batches packed by tokens, and tokenising done meanwhile."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from storykin.arrays import Vectors
from storykin.encoders import Tuning
from storykin.encoders.checkpoint import BertCheckpoint
from storykin.encoders.network import Packed, StoryNetwork
from storykin.encoders.windows import Window, Windower

_BATCH_TOKENS = {"cpu": 2048, "cuda": 65_536}
_TEXTS_AT_ONCE = 512

# From a batch and its number of stories to their weighted sums and total weights.
Pooler = Callable[[Packed, int], tuple[Tensor, Tensor]]


class TorchEncoder:
    def __init__(self, checkpoint: BertCheckpoint, tuning: Tuning, device: str) -> None:
        self._device = torch.device(device)
        self._windower = checkpoint.windower(tuning.head_arrays.get("depths"))
        self._network = StoryNetwork(checkpoint, tuning.head, tuning.head_arrays).to(device).eval()
        if self._device.type == "cuda":
            self._network.half()
            if self._network.head is not None:
                self._network.head.float()

    @torch.inference_mode()
    def encode(self, texts: Sequence[str], instruction: str | None = None) -> Vectors:
        sums, mass = pooled(self._network, self._windower, texts, self._device)
        return self._network.vectors(sums, mass).flatten(1).cpu().numpy()


def pooled(pool: Pooler, windower: Windower, texts: Sequence[str], device: torch.device) -> tuple[Tensor, Tensor]:
    """Each text's weighted sums and total weights, over all of its windows."""
    parts = [texts[at : at + _TEXTS_AT_ONCE] for at in range(0, len(texts), _TEXTS_AT_ONCE)]
    sums, masses = [], []
    with ThreadPoolExecutor(2) as tokenising:
        for stories in tokenising.map(windower.windows, parts):
            batches = _batches(stories, _BATCH_TOKENS[device.type])
            readings = (pool(Packed.of(*batch, device), len(stories)) for batch in batches)
            total, mass = next(readings)
            for more_total, more_mass in readings:
                total, mass = total + more_total, mass + more_mass
            sums.append(total)
            masses.append(mass)
    return torch.cat(sums), torch.cat(masses)


def _batches(stories: list[list[Window]], budget: int) -> Iterator[tuple[list[Window], list[int]]]:
    windows: list[Window] = []
    owners: list[int] = []
    tokens = 0
    for owner, story in enumerate(stories):
        for window in story:
            if tokens >= budget:
                yield windows, owners
                windows, owners, tokens = [], [], 0
            windows.append(window)
            owners.append(owner)
            tokens += len(window.ids)
    yield windows, owners
