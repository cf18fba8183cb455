"""A BERT encoder's files, read without torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from storykin.arrays import Arrays, Vectors
from storykin.encoders.adapter import merged
from storykin.encoders.prefixes import own_prefix
from storykin.encoders.windows import Windower
from storykin.errors import ModelError

_PLAIN_MODULES = {"Transformer", "Pooling", "Normalize"}
_OLD_NAMES = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}


@dataclass(frozen=True)
class BertCheckpoint:
    folder: Path
    layers: int
    head_width: int
    width: int
    epsilon: float
    window: int
    pooling: Literal["mean", "cls"]
    prefix: str
    stored_names: dict[str, str]
    adapter: Arrays

    @classmethod
    def open(cls, folder: Path, name: str, adapter: Arrays) -> Self | None:
        """The checkpoint in a folder, or None if our own engines cannot run it."""
        try:
            config = _json(folder / "config.json")
            pooling = _pooling(folder)
            if not (_is_plain_bert(folder, config) and pooling):
                return None
            with safe_open(folder / "model.safetensors", "numpy") as file:
                stored = file.keys()
                if any(file.get_slice(key).get_dtype() == "BF16" for key in stored):
                    return None
            positions = config["max_position_embeddings"]
            return cls(
                folder=folder,
                layers=config["num_hidden_layers"],
                head_width=config["hidden_size"] // config["num_attention_heads"],
                width=config["hidden_size"],
                epsilon=config.get("layer_norm_eps", 1e-12),
                window=min(positions, _window(folder) or positions),
                pooling=pooling,
                prefix=own_prefix(f"{name} {config.get('_name_or_path', '')}"),
                stored_names={_usual_name(key): key for key in stored},
                adapter=adapter,
            )
        except (SafetensorError, ValueError, KeyError) as error:
            raise ModelError(f"The encoder in {folder} is damaged ({error}). Fetch it again.") from error

    def windower(self, depths: NDArray[np.uint8] | None) -> Windower:
        return Windower(self.folder / "tokenizer.json", self.window, self.prefix, depths)

    def weight(self, name: str) -> Vectors:
        """One tensor, with the adapter's change. They are read one by one to keep memory low."""
        if name not in self.stored_names:
            raise ModelError(f"The encoder in {self.folder} lacks the weight {name}. Fetch it again.")
        with safe_open(self.folder / "model.safetensors", "numpy") as file:
            return merged(name, file.get_tensor(self.stored_names[name]), self.adapter)

    def pair(self, *modules: str) -> tuple[Vectors, Vectors]:
        """The weight and the bias of a module. Those of several are stacked, to be run as one product."""
        return (
            np.concatenate([self.weight(f"{module}.weight") for module in modules]),
            np.concatenate([self.weight(f"{module}.bias") for module in modules]),
        )

    def positions(self) -> Vectors:
        """Position embeddings, with that of the first token type added: no other type is ever used."""
        token_type = self.weight("embeddings.token_type_embeddings.weight")[0]
        return np.asarray(self.weight("embeddings.position_embeddings.weight") + token_type)


def layer_modules(layer: int) -> dict[str, tuple[str, ...]]:
    """The parts of a layer as our engines name them, and the checkpoint's modules behind each."""
    parts = {
        "qkv": ("attention.self.query", "attention.self.key", "attention.self.value"),
        "mix": ("attention.output.dense",),
        "mix_norm": ("attention.output.LayerNorm",),
        "widen": ("intermediate.dense",),
        "narrow": ("output.dense",),
        "narrow_norm": ("output.LayerNorm",),
    }
    return {part: tuple(f"encoder.layer.{layer}.{name}" for name in names) for part, names in parts.items()}


def _is_plain_bert(folder: Path, config: dict[str, Any]) -> bool:
    modules = {module["type"].rpartition(".")[2] for module in _json(folder / "modules.json")}
    return (
        config.get("model_type") == "bert"
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and "auto_map" not in config
        and modules <= _PLAIN_MODULES
        and (folder / "model.safetensors").exists()
        and (folder / "tokenizer.json").exists()
    )


def _pooling(folder: Path) -> Literal["mean", "cls"] | None:
    config = _json(folder / "1_Pooling" / "config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if "mode_" in key and on]
    match config.get("pooling_mode") or "+".join(flags) or "mean":
        case "mean" | "mean_tokens":
            return "mean"
        case "cls" | "cls_token":
            return "cls"
    return None


def _window(folder: Path) -> int | None:
    stated = _json(folder / "sentence_bert_config.json").get("max_seq_length")
    window = stated or _json(folder / "tokenizer_config.json").get("model_max_length")
    return int(window) if window else None


def _usual_name(stored: str) -> str:
    for old, new in _OLD_NAMES.items():
        stored = stored.replace(old, new)
    return stored.removeprefix("bert.")


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
