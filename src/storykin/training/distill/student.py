"""The network being trained: which of its weights move, and the arrays that they are saved as."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from storykin.arrays import Arrays, prefixed
from storykin.encoders.adapter import packed
from storykin.encoders.checkpoint import BertCheckpoint, layer_modules
from storykin.encoders.network import Layer, Linear, StoryNetwork
from storykin.training.distill.plan import Plan


def unfreeze(network: StoryNetwork, plan: Plan) -> list[dict[str, Any]]:
    """Let the head and the top layers learn. Returns the optimiser's groups of parameters."""
    assert network.head is not None
    for _, layer in _tuned_layers(network, plan):
        layer.dropout.p = plan.dropout
        layer.requires_grad_(plan.rank is None)
        for part in layer.children():
            if isinstance(part, Linear) and plan.rank:
                part.add_low_rank_change(plan.rank)
    network.to(network.words.device)
    # The head's rate is a share of each part's usual size. The bias is not learnt, but kept at the centre.
    sizes = {"waves": 0.5, "gates": 0.05, "project": float(network.head.project.std()), "bias": 0.0}
    groups: list[dict[str, Any]] = [
        {"params": [parameter.requires_grad_()], "lr": plan.head_learning_rate * sizes[name]}
        for name, parameter in network.head.named_parameters()
    ]
    if tuned := [parameter for parameter in network.layers.parameters() if parameter.requires_grad]:
        groups.append({"params": tuned, "lr": plan.learning_rate})
    return groups


def saved_arrays(network: StoryNetwork, checkpoint: BertCheckpoint, plan: Plan, depths: NDArray[np.uint8]) -> Arrays:
    """The head, and the changes from `checkpoint`: the stock encoder, less what was pruned."""
    assert network.head is not None
    head: dict[str, NDArray[Any]] = {name: _array(parameter) for name, parameter in network.head.named_parameters()}
    project = head["project"].astype(np.float16)
    head |= {"project": project, "floor": np.array([network.head.floor], dtype=np.float32), "depths": depths}
    changes = {
        name: change
        for number, layer in _tuned_layers(network, plan)
        for part, modules in layer_modules(number).items()
        for name, change in _changes(layer.get_submodule(part), modules, checkpoint)
    }
    return prefixed(head, "head") | prefixed({**checkpoint.adapter, **packed(changes)}, "adapter")


def _tuned_layers(network: StoryNetwork, plan: Plan) -> list[tuple[int, Layer]]:
    first = len(network.layers) - (plan.tuned_layers if plan.steps else 0)
    return [(at, layer) for at, layer in enumerate(network.layers) if at >= first and isinstance(layer, Layer)]


def _changes(
    part: nn.Module, modules: tuple[str, ...], checkpoint: BertCheckpoint
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """What training did to a part, under the names of the checkpoint's modules that were stacked in it."""
    for kind, parameter in part.named_parameters():
        if not parameter.requires_grad:
            continue
        whole = _array(parameter)
        pieces = [whole] * len(modules) if kind == "down" else np.split(whole, len(modules))
        for module, piece in zip(modules, pieces, strict=True):
            if kind in ("up", "down"):
                yield f"{module}.weight.{kind}", piece
            else:
                yield f"{module}.{kind}.delta", piece - checkpoint.weight(f"{module}.{kind}")


def _array(tensor: Tensor) -> NDArray[np.float32]:
    return tensor.detach().float().cpu().numpy()
