"""Load an encoder from its folder alone: quietly, with no pickle, and with no code that is not trusted."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from sentence_transformers import SentenceTransformer
from transformers.utils import logging as transformers_logging

from storykin.arrays import Arrays
from storykin.encoders.adapter import merged
from storykin.encoders.prefixes import settings_in
from storykin.errors import ModelError, first_line

_LIBRARIES = ("transformers", "sentence_transformers", "peft")


def brings_code(folder: Path) -> bool:
    """Without its code, such an encoder may load as a stock architecture and give wrong vectors."""
    modules = settings_in(folder / "modules.json")
    return any(not module["type"].startswith("sentence_transformers.") for module in modules) or any(
        "auto_map" in settings_in(folder / name) for name in ("config.json", "tokenizer_config.json")
    )


def load_pretrained(folder: Path, name: str, dtype: torch.dtype, device: str, *, trusted: bool) -> Any:
    for module in settings_in(folder / "modules.json"):
        part = folder / module["path"]
        if (part / "pytorch_model.bin").exists() and not any(part.glob("*.safetensors")):
            raise ModelError(f"{part} holds pickled weights, which are never read. Convert them to safetensors.")
    with quiet_libraries():
        model = SentenceTransformer(
            str(folder),
            device=device,
            local_files_only=True,
            trust_remote_code=trusted,
            model_kwargs={"dtype": dtype, "use_safetensors": True},
        )
    # transformers fills a missing weight with random numbers, and only logs it.
    needed = sum(weight.numel() for key, weight in model[0].named_parameters() if ".pooler." not in key)
    if _stored_numbers(folder) < needed:
        raise ModelError(f"The encoder {name} lacks some of its weights. Fetch it again.")
    return model.eval().requires_grad_(False)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn the libraries' many kinds of failure to load into one line."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, ImportError, RuntimeError, SafetensorError) as error:
        raise ModelError(f"Could not load the encoder {name} ({first_line(error)}). Check its files.") from error


@torch.no_grad()
def merge_adapter(network: torch.nn.Module, adapter: Arrays, name: str) -> None:
    weights = dict(network.named_parameters())
    for key in {key.rpartition(".")[0] for key in adapter if key.endswith((".up", ".delta"))}:
        if key not in weights:
            raise ModelError(f"The model changes the weight {key}, which its encoder {name} does not have.")
        weights[key].copy_(torch.from_numpy(merged(key, weights[key].float().cpu().numpy(), adapter)))


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """No bars, logs or warnings. The caller's own settings come back afterwards."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _LIBRARIES)}
    had_bars = transformers_logging.is_progress_bar_enabled()
    try:
        with warnings.catch_warnings(action="ignore"):
            transformers_logging.disable_progress_bar()
            for logger in levels:
                logger.setLevel(logging.CRITICAL)
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
        if had_bars:
            transformers_logging.enable_progress_bar()


def _stored_numbers(folder: Path) -> int:
    total = 0
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            names = file.keys()
            total += sum(math.prod(file.get_slice(name).get_shape()) for name in names)
    return total
