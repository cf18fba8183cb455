"""LoRA matrices: put into a network by peft, and taken out as an adapter."""

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from transformers.pytorch_utils import Conv1D

from storykin.arrays import Arrays
from storykin.encoders.pretrained import quiet_libraries
from storykin.errors import InputError
from storykin.recipe import Lora

# Encoders up to this width are the small ones, which need larger steps.
_NARROW = 768
_NARROW_RATE, _WIDE_RATE = 5e-4, 1e-4


def default_learning_rate(width: int) -> float:
    return _NARROW_RATE if width <= _NARROW else _WIDE_RATE


def add_lora(network: torch.nn.Module, settings: Lora) -> list[torch.nn.Parameter]:
    """Give the target modules LoRA matrices, and return those. They are float32 whatever the network is."""
    config = LoraConfig(
        r=settings.rank, lora_alpha=settings.alpha, target_modules=_targets(network, settings.target_modules)
    )
    with quiet_libraries():
        inject_adapter_in_model(config, network)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    for parameter in parameters:
        parameter.data = parameter.data.float()
    return parameters


def adapter_of(network: torch.nn.Module, earlier: Arrays) -> Arrays:
    """The network's LoRA matrices, added to the adapter that it was loaded with."""
    adapter = dict(earlier)
    for module, layer in network.named_modules():
        if isinstance(layer, LoraLayer):
            up, down = (half.state_dict()["default.weight"].cpu().numpy() for half in (layer.lora_B, layer.lora_A))
            up = up * np.float32(layer.scaling["default"])
            if isinstance(layer.get_base_layer(), Conv1D):
                up, down = down.T, up.T
            name = f"{module}.weight"
            if f"{name}.up" in earlier:
                up, down = np.hstack((earlier[f"{name}.up"], up)), np.vstack((earlier[f"{name}.down"], down))
            adapter |= {f"{name}.up": np.ascontiguousarray(up), f"{name}.down": np.ascontiguousarray(down)}
    return adapter


def _targets(network: torch.nn.Module, wanted: tuple[str, ...] | None) -> list[str]:
    """The linear modules of the numbered layers: those whose names end as `wanted`, or else all."""
    linear = [
        name
        for name, module in network.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and any(part.isdigit() for part in name.split("."))
    ]
    for ending in wanted or ():
        if not any(f".{name}".endswith(f".{ending}") for name in linear):
            choices = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in linear))
            raise InputError(f"The encoder has no module '{ending}'. Choose --target-module from: {choices}.")
    endings = tuple(f".{ending}" for ending in wanted or ())
    return [name for name in linear if not endings or f".{name}".endswith(endings)]
