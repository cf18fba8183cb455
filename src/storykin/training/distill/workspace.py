"""A run's folder of targets and checkpoints, from which it goes on after a stop."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from storykin.files import staged


class Workspace:
    """Files are named by the run's `key`, so that those of another recipe or other data are never used."""

    def __init__(self, folder: Path, key: str, device: torch.device) -> None:
        self._folder, self._key, self._device = folder, key, device

    def read(self, name: str) -> dict[str, Tensor] | None:
        try:
            return load_file(self._path(name), str(self._device))
        except (FileNotFoundError, SafetensorError):
            return None

    def write(self, name: str, tensors: dict[str, Tensor]) -> None:
        with staged(self._path(name)) as stage:
            stage.write_bytes(save({key: tensor.detach().contiguous() for key, tensor in tensors.items()}))

    def once(self, name: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        if (tensors := self.read(name)) is None:
            self.write(name, tensors := compute())
        return tensors

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}-{self._key}.safetensors"
