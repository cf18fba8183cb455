"""A run's folder of targets and checkpoints, from which it goes on after a stop."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from storykin.files import staged
from storykin.progress import log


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

    def save_progress(self, optimiser: torch.optim.Optimizer) -> None:
        """Keep an AdamW's parameters and state as the checkpoint."""
        tensors = {
            f"{number}.{name}": value
            for number, parameter in enumerate(_parameters(optimiser))
            for name, value in {"value": parameter, **optimiser.state[parameter]}.items()
        }
        self.write("checkpoint", tensors)

    @torch.no_grad()
    def restore_progress(self, optimiser: torch.optim.Optimizer) -> int:
        """Load the last checkpoint, if there is one, and return the number of steps that it had taken."""
        if (saved := self.read("checkpoint")) is None:
            return 0
        for number, parameter in enumerate(_parameters(optimiser)):
            parameter.copy_(saved[f"{number}.value"])
            optimiser.state[parameter] = {name: saved[f"{number}.{name}"] for name in ("step", "exp_avg", "exp_avg_sq")}
        steps = int(saved["0.step"])
        log.info("Going on from step %d.", steps)
        return steps

    def clear(self) -> None:
        """Remove this run's files, and the folder if it holds nothing else."""
        for path in self._folder.glob(f"*-{self._key}.safetensors"):
            path.unlink()
        for half_written in self._folder.glob(f".*-{self._key}.safetensors.*"):
            shutil.rmtree(half_written, ignore_errors=True)
        with suppress(OSError):
            self._folder.rmdir()

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}-{self._key}.safetensors"


def _parameters(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]
