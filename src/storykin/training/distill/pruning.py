"""Remove the attention heads and feed-forward units that do least for a story's vector.

This is the optimal brain surgeon (Hassibi and Stork 1993) on each layer's two output matrices: what a removed unit
gave is predicted from those that stay, and its cost is the error that is left, weighed by its effect on the vector.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from storykin.arrays import Arrays
from storykin.encoders.adapter import AXES
from storykin.encoders.checkpoint import layer_modules
from storykin.encoders.network import Layer, Linear, StoryNetwork

# Each matrix that reads prunable units, with the one that makes them.
_MAKERS = {"mix": "qkv", "narrow": "widen"}
# Whole multiples of this suit the CPU's matrix kernels.
_UNITS_AT_ONCE = 16
_DAMPING = 1e-3


class _Site(NamedTuple):
    """The inputs of one output matrix."""

    number: int
    part: str
    layer: Layer

    @property
    def name(self) -> str:
        return f"{self.number}.{self.part}"

    @property
    def reader(self) -> Linear:
        return self.layer.mix if self.part == "mix" else self.layer.narrow

    @property
    def maker(self) -> Linear:
        return self.layer.qkv if self.part == "mix" else self.layer.widen


class _Cut(NamedTuple):
    error_per_work: float
    work: float
    site: str
    units: Tensor


def sensitivities(network: StoryNetwork, batches: Iterator[Tensor]) -> dict[str, Tensor]:
    """Second moments of each site's inputs and of the gradient at its output, over `batches` of vectors."""
    sums: dict[str, Tensor] = {}

    def add(name: str, rows: Tensor) -> None:
        with torch.autocast(rows.device.type, enabled=False):
            sums[name] = sums.get(name, 0) + rows.float().T @ rows.float()

    def watcher(name: str) -> Callable[[Linear, tuple[Tensor], Tensor], None]:
        def watch(_: Linear, inputs: tuple[Tensor], output: Tensor) -> None:
            # The column of ones counts the tokens and sums them.
            add(f"{name}.inputs", functional.pad(inputs[0].detach(), (0, 1), value=1))
            output.requires_grad_().register_hook(partial(add, f"{name}.gradients"))

        return watch

    hooks = [site.reader.register_forward_hook(watcher(site.name)) for site in _sites(network)]
    for vectors in batches:
        torch.autograd.backward(vectors, torch.randn_like(vectors))
    for hook in hooks:
        hook.remove()
    return sums


@torch.no_grad()
def prune(network: StoryNetwork, moments: dict[str, Tensor], keep: float, earlier: Arrays) -> Arrays:
    """Cut the network down to the share `keep` of its matrix work. Returns the adapter's rows and columns.

    `earlier` is the adapter that the network was built with, which may have cut it once already.
    """
    sites = list(_sites(network))
    cuts = sorted((cut for site in sites for cut in _cuts(site, moments)), key=lambda cut: cut.error_per_work)
    excess = (1 - keep) * sum(_work(site, moments) for site in sites)
    staying = {site.name: torch.ones(site.reader.weight.shape[1], dtype=torch.bool) for site in sites}
    for cut in cuts:
        if excess > 0:
            staying[cut.site][cut.units] = False
            excess -= cut.work
    adapter = {}
    for site in sites:
        _remove(site, staying[site.name], moments)
        for name in _selections(site):
            units = staying[site.name].nonzero()[:, 0].numpy().astype(np.int32)
            adapter[name] = earlier[name][units] if name in earlier else units
    return adapter


def _sites(network: StoryNetwork) -> Iterator[_Site]:
    for number, layer in enumerate(network.layers):
        assert isinstance(layer, Layer)
        yield from (_Site(number, part, layer) for part in _MAKERS)


def _selections(site: _Site) -> list[str]:
    modules = layer_modules(site.number)
    makers = [f"{module}.{kind}.{AXES[0]}" for module in modules[_MAKERS[site.part]] for kind in ("weight", "bias")]
    return [*makers, f"{modules[site.part][0]}.weight.{AXES[1]}"]


def _work(site: _Site, moments: dict[str, Tensor]) -> float:
    return float(moments[f"{site.name}.inputs"][-1, -1]) * (site.maker.weight.numel() + site.reader.weight.numel())


def _mean_and_covariance(site: _Site, moments: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    products = moments[f"{site.name}.inputs"].cpu().double()
    products = products / products[-1, -1]
    mean = products[-1, :-1]
    covariance = products[:-1, :-1] - mean[:, None] * mean
    covariance.diagonal().add_(_DAMPING * covariance.diagonal().mean())
    return mean, covariance


def _cuts(site: _Site, moments: dict[str, Tensor]) -> Iterator[_Cut]:
    """The site's units in the order in which they are best lost, all but the last group."""
    inverse = torch.linalg.inv(_mean_and_covariance(site, moments)[1]).contiguous()
    spreads, directions = torch.linalg.eigh(moments[f"{site.name}.gradients"].cpu().double())
    effects = site.reader.weight.cpu().double().T @ (directions * spreads.clamp(min=0).sqrt())
    size, together = (site.layer.head_width, 1) if site.part == "mix" else (1, _UNITS_AT_ONCE)
    groups = torch.arange(len(inverse)).view(-1, size)
    work, worst = _work(site, moments) * size * together / len(inverse), 0.0
    while len(groups) > together:
        lost, error = [], 0.0
        # One at a time: of two units that can stand in for each other, only one is cheap to lose.
        for _ in range(together):
            own = torch.linalg.inv(inverse[groups[:, :, None], groups[:, None]])
            errors = (own @ effects[groups] * effects[groups]).sum((1, 2))
            at = int(errors.argmin())
            units, groups = groups[at], groups[torch.arange(len(groups)) != at]
            shares = inverse[:, units] @ own[at]
            effects.addmm_(shares, effects[units], alpha=-1)
            inverse.addmm_(shares, inverse[units], alpha=-1)
            lost.append(units)
            error += float(errors[at])
        # Never less than the last, so that a site's cuts are taken in their order.
        worst = max(worst, error / work)
        yield _Cut(worst, work, site.name, torch.cat(lost))


def _remove(site: _Site, staying: Tensor, moments: dict[str, Tensor]) -> None:
    mean, covariance = _mean_and_covariance(site, moments)
    reader, maker = site.reader, site.maker
    old = reader.weight.cpu().double()
    predicted = torch.linalg.solve(covariance[staying][:, staying], covariance[staying][:, ~staying]).T
    new = old[:, staying] + old[:, ~staying] @ predicted
    reader.bias.data += (old @ mean - new @ mean[staying]).to(reader.bias)
    reader.weight.data = new.to(reader.weight)
    rows = staying.repeat(len(maker.bias) // len(staying))
    maker.weight.data, maker.bias.data = maker.weight[rows], maker.bias[rows]
