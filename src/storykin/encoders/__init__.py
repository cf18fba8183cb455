"""Texts to vectors: one Protocol, and the choice of the engine behind it."""

import ctypes
import importlib.util
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from storykin.arrays import Arrays, Vectors
from storykin.errors import InputError, ModelError, import_extra
from storykin.recipe import EncoderSpec, Head


class Encoder(Protocol):
    def encode(self, texts: Sequence[str], instruction: str | None = None) -> Vectors:
        """One row for each text, in order, of any length. The whole text counts, and no other text does."""


@dataclass(frozen=True)
class Tuning:
    """What training added to a stock encoder: changes to its weights, and a head in place of its pooling."""

    adapter: Arrays = field(default_factory=dict)
    head: Head | None = None
    head_arrays: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class Hardware:
    """Where an encoder runs: `cpu`, `cuda` or `cuda:N`, and on how many threads. None chooses."""

    device: str | None = None
    threads: int | None = None
    # Whether an encoder's own code may run here. It is no part of a recipe, so no saved model can grant it.
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        if self.device is not None and self.device.partition(":")[0] not in ("cpu", "cuda"):
            raise InputError(f"'{self.device}' is not a device. Use cpu, cuda or cuda:N.")
        if self.threads is not None and self.threads < 1:
            raise InputError("The number of threads must be 1 or more.")

    def chosen_device(self) -> str:
        if self.device is None:
            return "cuda" if _torch_sees_a_gpu() else "cpu"
        if self.device != "cpu":
            number = self.device.partition(":")[2] or "0"
            if not number.isdigit() or int(number) >= import_extra("torch", "torch").cuda.device_count():
                raise ModelError(f"torch sees no GPU '{self.device}' here. Use --device cpu.")
        return self.device


def open_encoder(spec: EncoderSpec, tuning: Tuning, hardware: Hardware) -> Encoder:
    """The fastest engine that can run this encoder here. A local encoder's `spec` must be pinned."""
    if spec.hosted:
        from storykin.encoders.hosted import open_hosted

        return open_hosted(spec)

    from storykin.encoders.engine_cache import cached_engine
    from storykin.encoders.onnx_encoder import OnnxEncoder

    device = hardware.chosen_device()
    if device == "cpu" and (engine := cached_engine(spec, tuning)):
        return OnnxEncoder(engine, tuning, hardware.threads)

    from storykin.encoders.checkpoint import BertCheckpoint
    from storykin.encoders.hub import encoder_folder

    folder = encoder_folder(spec)
    checkpoint = BertCheckpoint.open(folder, spec.id, tuning.adapter)
    if checkpoint is None:
        import_extra("sentence_transformers", "torch")
        from storykin.encoders.transformer import TransformerEncoder

        if hardware.threads:
            import_extra("torch", "torch").set_num_threads(hardware.threads)
        return TransformerEncoder(folder, spec, tuning.adapter, device, trust_remote_code=hardware.trust_remote_code)
    if device == "cpu":
        from storykin.encoders.engine_cache import build_engine

        return OnnxEncoder(build_engine(checkpoint, spec, tuning), tuning, hardware.threads)

    from storykin.encoders.torch_encoder import TorchEncoder

    return TorchEncoder(checkpoint, tuning, device)


def _torch_sees_a_gpu() -> bool:
    # Importing torch takes seconds, so first look for the driver that it would need.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return importlib.util.find_spec("torch") is not None and import_extra("torch", "torch").cuda.is_available()
