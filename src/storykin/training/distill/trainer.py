"""One training run: targets, the ridge head, then gradient steps."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from storykin.arrays import digest
from storykin.encoders import Hardware, Tuning
from storykin.encoders.checkpoint import BertCheckpoint
from storykin.encoders.hub import encoder_folder, pinned
from storykin.encoders.network import Packed, StoryNetwork
from storykin.encoders.torch_encoder import pooled
from storykin.encoders.windows import Windower
from storykin.errors import InputError, StorykinError
from storykin.model import Model
from storykin.progress import log, tracked
from storykin.recipe import Recipe
from storykin.training.distill.augment import variations
from storykin.training.distill.batches import Examples, Sampler
from storykin.training.distill.corpus import Corpus
from storykin.training.distill.endings import with_endings_stretched
from storykin.training.distill.losses import total_loss, whole_vectors
from storykin.training.distill.plan import Plan
from storykin.training.distill.pruning import prune, sensitivities
from storykin.training.distill.ridge import blank_head, fit_ridge, plain_pools
from storykin.training.distill.student import saved_arrays, unfreeze
from storykin.training.distill.targets import aspect_targets, check_targets, tale_targets, teacher_targets
from storykin.training.distill.words import personal_names, token_depths
from storykin.training.workspace import Workspace

_WARM_UP_SHARE = 0.08
_CENTRING_RATE = 0.25
_CHECKPOINT_SECONDS = 120.0
# Pruning judges the units by the batches of this many steps.
_PRUNING_STEPS = 15
_POOLED_AT_ONCE = {"cpu": 32, "cuda": 4096}


def train(plan: Plan, corpus: Corpus, teacher: Model | None, hardware: Hardware, output: Path) -> Model:
    check_targets(plan, corpus.stories, teacher)
    device = torch.device(hardware.chosen_device())
    spec = pinned(plan.encoder)
    checkpoint = BertCheckpoint.open(encoder_folder(spec), spec.id, {})
    if checkpoint is None or checkpoint.layers < plan.head.layers:
        raise InputError(f"The recipe needs a BERT encoder of {plan.head.layers} layers or more: {spec.id} is not.")
    names = personal_names(story.text for story in corpus.stories)
    if teacher and plan.keep:
        start, depths = teacher.tuning, teacher.tuning.head_arrays["depths"]
    else:
        start = Tuning(head_arrays=blank_head(plan, checkpoint.width))
        depths = token_depths(checkpoint.windower(None).vocabulary, names, skip_fillers=plan.skip_fillers)
    windower = checkpoint.windower(depths)
    torch.manual_seed(plan.seed)
    network = StoryNetwork(replace(checkpoint, adapter=start.adapter), plan.head, start.head_arrays).to(device)
    assert network.head is not None

    key = digest(repr((plan, spec, corpus, teacher and teacher.fingerprint)), {})
    workspace = Workspace(output.with_name(f"{output.name}.training"), key, device)
    given = [story.text for story in corpus.stories]
    if teacher:
        corpus.stories += variations(corpus.stories, plan.variations, plan.seed)
    sampler = Sampler(plan, corpus, names, windower)

    def prepare() -> dict[str, Tensor]:
        log.info("Reading %s stories for their targets.", f"{len(corpus.stories):,}")
        if plan.keep:
            found = sensitivities(network, _sample_vectors(plan, network, sampler))
        else:
            found = {"pools": _pools(network, windower, given)}
        if teacher:
            targets = teacher_targets(teacher, corpus.stories)
        else:
            targets = aspect_targets(plan, corpus.stories, found["pools"][:, 0].cpu().numpy(), hardware)
        wanted = {"targets": targets, "tale_targets": tale_targets(teacher, corpus.tales, targets.shape[1:])}
        return found | {name: torch.from_numpy(array).to(device) for name, array in wanted.items()}

    prepared = workspace.once("targets", prepare)
    if plan.keep:
        checkpoint = replace(checkpoint, adapter=prune(network, prepared, plan.keep, start.adapter))
    else:
        fit_ridge(network.head, prepared["pools"], prepared["targets"][: len(given)], plan.ridge)
    if plan.steps:
        _descend(plan, network, sampler, prepared, workspace)
    recipe = Recipe(name=plan.name, encoder=spec, head=plan.saved_head)
    model = Model(recipe, saved_arrays(network, checkpoint, plan, depths), hardware=hardware)
    if plan.stretch_endings:
        model = with_endings_stretched(model, corpus, plan.stretch_endings)
    model.save(output)
    workspace.clear()
    return model


def _sample_vectors(plan: Plan, network: StoryNetwork, sampler: Sampler) -> Iterator[Tensor]:
    steps = range(min(plan.steps, _PRUNING_STEPS))
    return (whole_vectors(plan, _vectors(network, sampler.examples(step))) for step in steps)


def _half_precision(device: torch.device) -> torch.autocast:
    # A CPU that has to emulate bfloat16 is many times slower in it.
    native = device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


@torch.no_grad()
def _pools(network: StoryNetwork, windower: Windower, texts: list[str]) -> Tensor:
    device = network.words.device
    size = _POOLED_AT_ONCE[device.type]
    starts = range(0, len(texts), size)
    with _half_precision(device):
        parts = [
            pooled(partial(plain_pools, network), windower, texts[at : at + size], device)
            for at in tracked(starts, "Reading", len(starts))
        ]
    return torch.cat([sums / mass for sums, mass in parts])


def _descend(
    plan: Plan, network: StoryNetwork, sampler: Sampler, prepared: dict[str, Tensor], workspace: Workspace
) -> None:
    assert network.head is not None
    groups = unfreeze(network, plan)
    peak_rates = [group["lr"] for group in groups]
    parameters = [parameter for group in groups for parameter in group["params"]]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.0, fused=True)
    first = workspace.restore_progress(optimiser)
    saved_at = time.monotonic()
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(sampler.examples, first)
        for step in tracked(range(first, plan.steps), "Training", plan.steps - first):
            examples, upcoming = upcoming.result(), reader.submit(sampler.examples, step + 1)
            share = min((step + 1) / (_WARM_UP_SHARE * plan.steps), 1 - step / plan.steps)
            for group, peak in zip(optimiser.param_groups, peak_rates, strict=True):
                group["lr"] = peak * share
            torch.manual_seed(plan.seed * plan.steps + step)
            vectors = _vectors(network, examples)
            centre = vectors[: len(examples.rows)].mean(dim=0)
            # No gradient moves all stories at once: an encoder's states share so much that it would swamp the rest.
            loss = total_loss(plan, vectors - centre + centre.detach(), prepared, examples)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
            network.head.bias.data -= _CENTRING_RATE * max(share, 0.15) * centre.detach()
            if (step + 1) % max(1, plan.steps // 5) == 0 or step + 1 == plan.steps:
                if not loss.isfinite():
                    raise StorykinError("Training diverged. Lower the recipe's learning rates.")
                log.info("Step %d of %d: loss %.3f.", step + 1, plan.steps, loss.item())
            if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                workspace.save_progress(optimiser)
                saved_at = time.monotonic()


def _vectors(network: StoryNetwork, examples: Examples) -> Tensor:
    device = network.words.device
    windows = [window for story in examples.windows for window in story]
    owners = [owner for owner, story in enumerate(examples.windows) for _ in story]
    with _half_precision(device):
        return network.vectors(*network(Packed.of(windows, owners, device), len(examples.windows)))
