"""What training asks of a batch's vectors."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from storykin.training.distill.batches import ROLES, Examples
from storykin.training.distill.corpus import RankedGroup
from storykin.training.distill.plan import Plan

# The roles that a block must tell from every other role in their family. The whole vector tells all apart.
_DISTINCT_ROLES = {
    "theme": ("decoy",),
    "action": ("decoy", "reordered"),
    "outcome": ("decoy", "flipped", "reordered"),
}
_LOOK_ALIKE_SCALE, _RETELLING_SCALE, _RANKING_SCALE = 10.0, 15.0, 10.0
_LEFT_OUT = -1e4


def whole_vectors(plan: Plan, vectors: Tensor) -> Tensor:
    shares = vectors.new_tensor(list(plan.head.blocks.values()))
    return (functional.normalize(vectors, dim=-1) * (shares / shares.sum()).sqrt()[:, None]).flatten(1)


def total_loss(plan: Plan, vectors: Tensor, prepared: Mapping[str, Tensor], examples: Examples) -> Tensor:
    """`vectors`, and the `targets` and `tale_targets` in `prepared`, are [stories, blocks, width]."""
    rows = len(examples.rows)
    blocks, whole = functional.normalize(vectors, dim=-1), whole_vectors(plan, vectors)
    loss = plan.losses.targets * _distance(blocks[:rows], prepared["targets"][examples.rows])
    if examples.families:
        loss = loss + _family_losses(plan, blocks, whole, examples)
    if examples.tales:
        loss = loss + plan.losses.tales * _tale_loss(whole[rows:], examples.tales)
        loss = loss + plan.losses.tale_targets * _distance(blocks[rows:], prepared["tale_targets"][examples.tales])
    for group in examples.groups:
        loss = loss + plan.losses.rankings * ranking_loss(whole, group) / len(examples.groups)
    return loss


def _distance(blocks: Tensor, targets: Tensor) -> Tensor:
    return _mean_where(1 - (blocks * targets).sum(-1), targets.any(-1))


def _family_losses(plan: Plan, blocks: Tensor, whole: Tensor, examples: Examples) -> Tensor:
    families, roles = (torch.tensor(numbers, device=whole.device) for numbers in (examples.families, examples.roles))
    blocks, whole = blocks[: len(roles)], whole[: len(roles)]
    related, same_role = families[:, None] == families, roles[:, None] == roles
    retold = related & same_role & ~torch.eye(len(roles), dtype=torch.bool, device=whole.device)
    look_alikes = [contrast(whole, retold, related & ~same_role, _LOOK_ALIKE_SCALE)]
    for number, block in enumerate(plan.head.blocks):
        if block in _DISTINCT_ROLES:
            distinct = torch.tensor([role in _DISTINCT_ROLES[block] for role in ROLES], device=roles.device)[roles]
            unlike = related & ~same_role & (distinct[:, None] | distinct)
            look_alikes.append(contrast(blocks[:, number], retold, unlike, _LOOK_ALIKE_SCALE))
    retellings = contrast(whole, retold, ~related, _RETELLING_SCALE)
    return plan.losses.look_alikes * torch.stack(look_alikes).mean() + plan.losses.retellings * retellings


def _tale_loss(whole: Tensor, numbers: list[int]) -> Tensor:
    tales = torch.tensor(numbers, device=whole.device)
    related = tales[:, None] == tales
    return contrast(whole, related.clone().fill_diagonal_(False), ~related, _RETELLING_SCALE)


def contrast(vectors: Tensor, near: Tensor, far: Tensor, scale: float) -> Tensor:
    """Cross-entropy of choosing each `near` story over all of the same anchor's `far` ones."""
    scores = scale * vectors @ vectors.T
    rivals = scores.masked_fill(~far, _LEFT_OUT).logsumexp(dim=1, keepdim=True)
    return _mean_where(functional.softplus(rivals - scores), near & far.any(dim=1, keepdim=True))


def ranking_loss(whole: Tensor, group: RankedGroup) -> Tensor:
    """Plackett-Luce: the cross-entropy of choosing each story's closest others, in turn, from those left."""
    vectors = whole[group.rows[0] : group.rows[-1] + 1]
    scores = (_RANKING_SCALE * vectors @ vectors.T).fill_diagonal_(_LEFT_OUT)
    chosen = functional.one_hot(torch.tensor(group.closest, device=whole.device), len(vectors))
    already_chosen = (chosen.cumsum(1) - chosen).bool()
    choices = scores[:, None].masked_fill(already_chosen, _LEFT_OUT).log_softmax(-1)
    return -(choices * chosen).sum(-1).mean()


def _mean_where(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
