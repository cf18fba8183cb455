"""The head that training starts from: fixed pools, and a ridge regression from them to the targets."""

import numpy as np
import torch
from torch import Tensor

from storykin.arrays import Arrays
from storykin.encoders.network import Packed, PoolingHead, StoryNetwork, weighted_sums
from storykin.training.distill.plan import Plan

# Each block's pools, as cosine series of the log weight over a story: all of it, the opening, the middle, the close.
_POOL_CURVES = [
    [0, 0, 0, 0, 0, 0],
    [0, 2, 0, 0, 0, 0],
    [0, 0, -1.5, 0, 0, 0],
    [0, -2, 0.5, 0, 0, 0],
]
_POOLS = len(_POOL_CURVES)


def blank_head(plan: Plan, encoder_width: int) -> Arrays:
    blocks = len(plan.head.blocks)
    return {
        "gates": np.zeros((encoder_width, blocks * _POOLS)),
        "waves": np.tile(np.array(_POOL_CURVES).T, blocks),
        "project": np.zeros((blocks * _POOLS, encoder_width, plan.width)),
        "bias": np.zeros((blocks, plan.width)),
        "floor": np.array([1e-3], dtype=np.float32),
    }


def plain_pools(network: StoryNetwork, batch: Packed, stories: int) -> tuple[Tensor, Tensor]:
    """One block's pools, not projected. Before training, every block has the same."""
    assert network.head is not None
    tokens = network.tokens(batch)
    weights = network.head.weights(tokens, batch.places)[:, :_POOLS]
    return weighted_sums(tokens[:, None], weights, batch.owners, stories)


@torch.no_grad()
def fit_ridge(head: PoolingHead, pools: Tensor, targets: Tensor, strength: float) -> None:
    """Set the head's projections. The penalty is `strength` times the features' total variance."""
    known = targets.flatten(1).any(dim=1)
    features, wanted = pools[known].flatten(1).double(), targets[known].flatten(1).double()
    centred = features - features.mean(0)
    gram = centred.T @ centred
    gram.diagonal().add_(strength * gram.trace() / len(features) + 1e-9)
    solution = torch.linalg.solve(gram, centred.T @ wanted)
    head.bias.copy_((wanted.mean(0) - features.mean(0) @ solution).view_as(head.bias))
    blocks, width = head.bias.shape
    head.project.copy_(solution.view(_POOLS, -1, blocks, width).permute(2, 0, 1, 3).flatten(0, 1))
