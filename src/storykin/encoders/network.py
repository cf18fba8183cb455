"""BERT and our pooling head in torch, for GPUs and for training. Windows are packed end to end, with no padding."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention.varlen import varlen_attn

from storykin.arrays import Arrays, Vectors
from storykin.encoders.checkpoint import BertCheckpoint, layer_modules
from storykin.encoders.windows import Window
from storykin.recipe import Head


class Extents(NamedTuple):
    """Where each window starts in a packed sequence, with the sequence's length last."""

    bounds: Tensor
    longest: int


class Packed(NamedTuple):
    ids: Tensor
    positions: Tensor
    extents: Extents
    kept: Tensor
    kept_extents: Extents
    places: Tensor
    # The story that each kept token belongs to.
    owners: Tensor

    @classmethod
    def of(cls, windows: Sequence[Window], owners: Sequence[int], device: torch.device) -> Self:
        def tensor(array: np.ndarray) -> Tensor:
            host = torch.from_numpy(array)
            return host.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else host

        def extents(lengths: np.ndarray) -> Extents:
            return Extents(tensor(np.append(0, lengths.cumsum()).astype(np.int32)), int(lengths.max()))

        ids, kept, places = zip(*windows, strict=True)
        lengths, kept_lengths = (np.array([len(part) for part in parts]) for parts in (ids, kept))
        starts = lengths.cumsum() - lengths
        return cls(
            ids=tensor(np.concatenate(ids)),
            positions=tensor(np.arange(lengths.sum()) - starts.repeat(lengths)),
            extents=extents(lengths),
            kept=tensor(np.concatenate(kept) + starts.repeat(kept_lengths)),
            kept_extents=extents(kept_lengths),
            places=tensor(np.concatenate(places)),
            owners=tensor(np.repeat(owners, kept_lengths)),
        )


def _frozen(array: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(array, dtype=torch.float32), requires_grad=False)


class Linear(nn.Module):
    def __init__(self, weight: Vectors, bias: Vectors) -> None:
        super().__init__()
        self.weight, self.bias = _frozen(weight), _frozen(bias)
        self.up: nn.Parameter | None = None
        self.down: nn.Parameter | None = None

    def add_low_rank_change(self, rank: int) -> None:
        outputs, inputs = self.weight.shape
        self.up = nn.Parameter(torch.zeros(outputs, rank))
        self.down = nn.Parameter(torch.randn(rank, inputs) / inputs**0.5)

    def forward(self, states: Tensor) -> Tensor:
        weight = self.weight if self.up is None or self.down is None else self.weight + self.up @ self.down
        return functional.linear(states, weight, self.bias)


class Norm(nn.Module):
    def __init__(self, weight: Vectors, bias: Vectors, epsilon: float) -> None:
        super().__init__()
        self.weight, self.bias, self.epsilon = _frozen(weight), _frozen(bias), epsilon

    def forward(self, states: Tensor) -> Tensor:
        return functional.layer_norm(states, self.weight.shape, self.weight, self.bias, self.epsilon)


class Layer(nn.Module):
    def __init__(self, checkpoint: BertCheckpoint, number: int) -> None:
        super().__init__()
        pairs = {part: checkpoint.pair(*modules) for part, modules in layer_modules(number).items()}
        self.qkv, self.mix, self.widen, self.narrow = (Linear(*pairs[p]) for p in ("qkv", "mix", "widen", "narrow"))
        self.mix_norm = Norm(*pairs["mix_norm"], checkpoint.epsilon)
        self.narrow_norm = Norm(*pairs["narrow_norm"], checkpoint.epsilon)
        self.head_width = checkpoint.head_width
        self.dropout = nn.Dropout(0.0)

    def forward(self, states: Tensor, extents: Extents, kept: Tensor | None = None) -> Tensor:
        """The new states of the `kept` tokens, or of all."""
        attended = _attention(self.qkv(states).view(len(states), 3, -1, self.head_width), extents).flatten(1)
        if kept is not None:
            states, attended = states[kept], attended[kept]
        states = self.mix_norm(states + self.dropout(self.mix(attended)))
        change = self.narrow(functional.gelu(self.widen(states)))
        normed: Tensor = self.narrow_norm(states + self.dropout(change))
        return normed


def _attention(qkv: Tensor, extents: Extents) -> Tensor:
    bounds, longest = extents
    if qkv.is_cuda and qkv.dtype != torch.float32 and torch.cuda.get_device_capability(qkv.device) >= (8, 0):
        queries, keys, values = qkv.unbind(1)
        attended = varlen_attn(queries, keys, values, bounds, bounds, longest, longest)
        assert isinstance(attended, Tensor)
        return attended
    windows = qkv.float().permute(1, 2, 0, 3).unsqueeze(1).split(bounds.diff().tolist(), dim=3)
    # On a CPU, attention's gradient takes several times as long in half precision.
    with torch.autocast(qkv.device.type, enabled=False):
        parts = [functional.scaled_dot_product_attention(*window)[0] for window in windows]
    return torch.cat(parts, 1).transpose(0, 1).to(qkv.dtype)


class PoolingHead(nn.Module):
    """Each block is a sum of pools, and each pool a projected, weighted mean of a story's tokens.

    A token's weight is a gate on its content times a smooth curve over its place in the whole story. Weighted sums
    add up over windows, so a long story is pooled as one text.
    """

    def __init__(self, arrays: Arrays) -> None:
        super().__init__()
        self.gates, self.waves = _frozen(arrays["gates"]), _frozen(arrays["waves"])
        self.project, self.bias = _frozen(arrays["project"]), _frozen(arrays["bias"])
        # Keeps a story whose every gate is shut from having no weight at all.
        self.floor = float(arrays["floor"][0])

    def weights(self, tokens: Tensor, places: Tensor) -> Tensor:
        frequencies = torch.pi * torch.arange(len(self.waves), device=places.device)
        by_place = (torch.cos(places[:, None] * frequencies) @ self.waves).exp()
        by_content: Tensor = (tokens @ self.gates).sigmoid() + self.floor
        return by_place * by_content

    def forward(self, tokens: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        return torch.einsum("td,pdw->tpw", tokens, self.project), self.weights(tokens, places)

    def blocks(self, pools: Tensor) -> Tensor:
        return pools.view(len(pools), len(self.bias), -1, pools.shape[-1]).sum(2) + self.bias


class StoryNetwork(nn.Module):
    def __init__(self, checkpoint: BertCheckpoint, head: Head | None, head_arrays: Arrays) -> None:
        super().__init__()
        self.words = _frozen(checkpoint.weight("embeddings.word_embeddings.weight"))
        self.positions = _frozen(checkpoint.positions())
        self.norm = Norm(*checkpoint.pair("embeddings.LayerNorm"), checkpoint.epsilon)
        self.layers = nn.ModuleList(Layer(checkpoint, at) for at in range((head or checkpoint).layers))
        self.light_layers = head.light_layers if head else checkpoint.layers
        self.head = PoolingHead(head_arrays) if head else None
        self.first_token_only = head is None and checkpoint.pooling == "cls"

    def tokens(self, batch: Packed) -> Tensor:
        """The last layer's state of each kept token, in float32."""
        states: Tensor = self.norm(self.words[batch.ids] + self.positions[batch.positions])
        if self.light_layers == 0:
            states = states[batch.kept]
        for number, layer in enumerate(self.layers[: self.light_layers], start=1):
            states = layer(states, batch.extents, batch.kept if number == self.light_layers else None)
        for layer in self.layers[self.light_layers :]:
            states = layer(states, batch.kept_extents)
        return states.float()

    def forward(self, batch: Packed, stories: int) -> tuple[Tensor, Tensor]:
        """Each story's weighted sums [pools, width] and their total weights [pools, 1]."""
        tokens = self.tokens(batch)
        with torch.autocast(tokens.device.type, enabled=False):
            if self.head is not None:
                values, weights = self.head(tokens, batch.places)
            else:
                if self.first_token_only:
                    tokens = tokens[batch.kept - batch.positions]
                values, weights = tokens[:, None], tokens.new_ones(len(tokens), 1)
            return weighted_sums(values, weights, batch.owners, stories)

    def vectors(self, sums: Tensor, mass: Tensor) -> Tensor:
        """[stories, blocks, width], not yet of unit length. A stock encoder has one block."""
        return sums / mass if self.head is None else self.head.blocks(sums / mass)


def weighted_sums(values: Tensor, weights: Tensor, owners: Tensor, stories: int) -> tuple[Tensor, Tensor]:
    def by_story(rows: Tensor) -> Tensor:
        return rows.new_zeros(stories, *rows.shape[1:]).index_add_(0, owners, rows)

    return by_story(values * weights[..., None]), by_story(weights[..., None])
