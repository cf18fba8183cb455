"""One tuning run: AdamW on LoRA matrices, with whole batches scored through a gradient cache."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from sentence_transformers.sentence_transformer.losses import CachedMultipleNegativesRankingLoss
from torch import Tensor

from storykin.arrays import Arrays, digest
from storykin.encoders.checkpoint import BertCheckpoint
from storykin.encoders.hub import encoder_folder
from storykin.encoders.prefixes import Convention
from storykin.encoders.transformer import TransformerEncoder, Windows
from storykin.errors import StorykinError
from storykin.model import Model
from storykin.progress import log, tracked
from storykin.recipe import Lora
from storykin.training.finetune.batches import Examples, Row, batches_of
from storykin.training.finetune.lora import adapter_of, add_lora, default_learning_rate
from storykin.training.workspace import Workspace

_WARM_UP_SHARE = 0.1
_CHECKPOINT_SECONDS = 60.0
# A GPU holds fewer tokens at once when it keeps their activations.
_GPU_BATCH_DIVISOR = 4


class Reader(torch.nn.Module):
    """The training texts by number, read as they are when the model is used: whole, and with no dropout."""

    def __init__(self, model: Model, texts: Sequence[str], instruction: str | None) -> None:
        super().__init__()
        spec, device = model.pinned_recipe.encoder, model.hardware.chosen_device()
        folder = encoder_folder(spec)
        # A BERT will run on our own engines, so it is trained with their pooling and windows.
        bert = BertCheckpoint.open(folder, spec.id, {})
        self.encoder = TransformerEncoder(
            folder,
            spec,
            model.tuning.adapter,
            device,
            trust_remote_code=model.hardware.trust_remote_code,
            convention=Convention(pooling=bert.pooling) if bert else None,
            # Gradients vanish in float16.
            dtype=torch.bfloat16 if device != "cpu" and torch.cuda.is_bf16_supported() else torch.float32,
        )
        self.stories: list[Windows] = (
            [[window.ids.tolist() for window in story] for story in bert.windower(None).windows(texts)]
            if bert
            else self.encoder.windows(texts, instruction)
        )
        self._instruction = instruction

    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        stories = [self.stories[number] for number in features["numbers"].tolist()]
        return {"sentence_embedding": self.encoder.read(stories, self._instruction)}


class Trainer:
    def __init__(self, model: Model, examples: Examples, instruction: str | None, lora: Lora, seed: int) -> None:
        if model.hardware.threads:
            torch.set_num_threads(model.hardware.threads)
        self.reader = Reader(model, examples.texts, instruction)
        self._encoder, self._earlier = self.reader.encoder, model.tuning.adapter
        self._peak_rate = lora.learning_rate or default_learning_rate(self._encoder.width)
        self.settings = lora.but(learning_rate=self._peak_rate)
        self._key = digest(repr((model.fingerprint, examples, self.settings, seed)), {})
        self._batches = batches_of(examples.rows, lora.batch_size, lora.epochs, seed)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.parameters = add_lora(self._encoder.network, lora)

    def workspace(self, folder: Path) -> Workspace:
        return Workspace(folder, self._key, self._encoder.device)

    def train(self, workspace: Workspace) -> Arrays:
        """The adapter, after the steps that the workspace's checkpoint has not yet taken."""
        optimiser = torch.optim.AdamW(self.parameters, weight_decay=0.0, fused=True)
        steps = len(self._batches)
        mean_size = sum(map(len, self._batches)) / steps
        log.info("Tuning for %d steps, of %.0f triplets on average.", steps, mean_size)
        first, saved_at = workspace.restore_progress(optimiser), -math.inf
        for step in tracked(range(first, steps), "Training", steps - first):
            try:
                loss = self.find_gradients(self._batches[step])
            except KeyboardInterrupt:
                # Only gradients were being changed, so the parameters are still those of the last step.
                if step:
                    workspace.save_progress(optimiser)
                    log.info("Stopped after step %d. Run the same command to go on.", step)
                raise
            if not torch.nn.utils.clip_grad_norm_(self.parameters, 1.0).isfinite():
                raise StorykinError("Training diverged. Lower --learning-rate.")
            optimiser.param_groups[0]["lr"] = self._peak_rate * rate_share(step, steps)
            optimiser.step()
            if (step + 1) % math.ceil(steps / 10) == 0 or step + 1 == steps:
                log.info("Step %d of %d: loss %.3f.", step + 1, steps, loss)
            if time.monotonic() - saved_at >= _CHECKPOINT_SECONDS:
                workspace.save_progress(optimiser)
                saved_at = time.monotonic()
        return adapter_of(self._encoder.network, self._earlier)

    def find_gradients(self, batch: Sequence[Row]) -> float:
        """Set the parameters' gradients to those of the whole batch's loss, and return that loss."""
        device, tokens = self._encoder.device, self._encoder.batch_tokens
        longest = max(sum(map(len, self.reader.stories[number])) for row in batch for number in row)
        at_once = max(1, tokens // (1 if device.type == "cpu" else _GPU_BATCH_DIVISOR) // longest)
        # Of a SentenceTransformer, the loss needs only a sequence of modules.
        modules: Any = torch.nn.Sequential(self.reader)
        ranking = CachedMultipleNegativesRankingLoss(modules, mini_batch_size=at_once)
        # A module that this batch does not reach still takes a step, so every checkpoint is complete.
        for parameter in self.parameters:
            parameter.grad = torch.zeros_like(parameter)
        loss = ranking([{"numbers": column} for column in torch.tensor(batch, device=device).T], None)
        loss.backward()
        return float(loss.detach())


def rate_share(step: int, steps: int) -> float:
    """The learning rate as a share of its peak: a linear warm-up, then a linear fall. It is never zero."""
    warm = math.ceil(_WARM_UP_SHARE * steps)
    return min((step + 1) / warm, (steps - step) / (steps - warm + 1))
