"""Encoders of any architecture, through sentence-transformers, on a CPU or a GPU."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from storykin.arrays import Arrays, Vectors, unit
from storykin.encoders.hub import encoder_folder
from storykin.encoders.prefixes import Convention, convention_of, settings_in
from storykin.encoders.pretrained import brings_code, explained, load_pretrained, merge_adapter
from storykin.encoders.text_windows import TextWindower
from storykin.errors import ModelError
from storykin.recipe import EncoderSpec

# A batch's padded tokens, times the encoder's width.
_BATCH_NUMBERS = {"cpu": 2**20, "cuda": 2**25}
_TEXTS_AT_ONCE = 4096
# Attention's memory may grow with the square of a window.
_LONGEST_WINDOW = 8192
_OVERFLOW_IN_FLOAT16 = ("t5", "mt5", "umt5", "gemma")

# A story, as the token ids of each of its windows.
Windows = list[list[int]]


class TransformerEncoder:
    def __init__(
        self,
        folder: Path,
        spec: EncoderSpec,
        adapter: Arrays,
        device: str,
        *,
        trust_remote_code: bool = False,
        convention: Convention | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.device = torch.device(device)
        with explained(spec.id):
            if brings_code(folder):
                if not trust_remote_code:
                    raise ModelError(
                        f"The encoder {spec.id} needs to run its own Python code. "
                        "If you have read that code and trust it, add --trust-remote-code."
                    )
                folder = encoder_folder(spec, with_code=True)
            self._convention = convention or convention_of(folder, spec.id)
            dtype = dtype or _precision(folder, self.device)
            model = load_pretrained(folder, spec.id, dtype, device, trusted=trust_remote_code)
            # The transformers model, whose parameters an adapter names.
            self.network: torch.nn.Module = model.transformers_model
            merge_adapter(self.network, adapter, spec.id)
            window = min(self._convention.window or model.max_seq_length, _positions(model), _LONGEST_WINDOW)
            self._windower = TextWindower(model.tokenizer.backend_tokenizer, window, self._convention.frame)
        self.takes_instructions = self._convention.template is not None
        self.width: int = model[0].get_embedding_dimension()
        self.batch_tokens = _BATCH_NUMBERS[self.device.type] // self.width
        self._padding = model.tokenizer.pad_token_id or 0
        self._dimensions = model.get_embedding_dimension()
        self._steps = [self._with_own_pooling(step) for step in model if not isinstance(step, Normalize)]

    @torch.inference_mode()
    def encode(self, texts: Sequence[str], instruction: str | None = None) -> Vectors:
        vectors = np.empty((len(texts), self._dimensions), dtype=np.float32)
        for at in range(0, len(texts), _TEXTS_AT_ONCE):
            stories = self.windows(texts[at : at + _TEXTS_AT_ONCE], instruction)
            vectors[at : at + _TEXTS_AT_ONCE] = unit(self.read(stories, instruction).cpu().numpy())
        return vectors

    def windows(self, texts: Sequence[str], instruction: str | None) -> list[Windows]:
        return self._windower.windows(texts, self._convention.prefix_for(instruction))

    def read(self, stories: Sequence[Windows], instruction: str | None) -> Tensor:
        """Each story's vector: the mean of its windows' vectors, weighted by their lengths."""
        windows = [window for story in stories for window in story]
        skipped = self._windower.prefix_length(self._convention.prefix_for(instruction))
        batches = list(_batches([len(window) for window in windows], self.batch_tokens))
        parts = []
        for batch in batches:
            arguments = [windows[at] for at in batch], skipped
            if torch.is_grad_enabled() and len(batches) > 1:
                # Activations are worked out again, so that a long story trains in one batch's memory.
                parts.append(checkpoint(self._pooled, *arguments, use_reentrant=False))
            else:
                parts.append(self._pooled(*arguments))
        pools = torch.cat(parts)[torch.tensor([at for batch in batches for at in batch]).argsort()]
        shares = [len(window) / total for story in stories for total in [sum(map(len, story))] for window in story]
        weighted = pools * torch.tensor(shares, device=self.device)[:, None]
        return torch.stack([story.sum(dim=0) for story in weighted.split([len(story) for story in stories])])

    def _pooled(self, windows: Windows, prefix_length: int) -> Tensor:
        lengths = np.array([len(window) for window in windows])
        mask = np.arange(max(1, lengths.max())) < lengths[:, None]
        mask = mask[:, ::-1].copy() if self._convention.pads_left else mask
        ids = np.full(mask.shape, self._padding)
        ids[mask] = np.concatenate(windows)
        inputs = {"input_ids": ids, "attention_mask": mask}
        if self._convention.pads_left:
            # Padding must not move a text's positions.
            inputs["position_ids"] = (mask.cumsum(axis=1) - 1).clip(min=0)
        features: dict[str, Any] = {
            name: torch.from_numpy(array).to(self.device, torch.long) for name, array in inputs.items()
        }
        features = self._steps[0](features) | {"prompt_length": prefix_length}
        for step in self._steps[1:]:
            features = step(features)
        pools: Tensor = features["sentence_embedding"].float()
        return pools

    def _with_own_pooling(self, step: Any) -> Any:
        if isinstance(step, Pooling) and self._convention.pooling:
            return Pooling(self.width, self._convention.pooling, include_prompt=step.include_prompt)
        return step


def _precision(folder: Path, device: torch.device) -> torch.dtype:
    if device.type == "cpu":
        return torch.float32
    config = settings_in(folder / "config.json")
    stored = config.get("dtype") or config.get("torch_dtype")
    wide = stored == "bfloat16" or config.get("model_type", "").startswith(_OVERFLOW_IN_FLOAT16)
    return torch.bfloat16 if wide else torch.float16


def _positions(model: Any) -> int:
    """How many tokens the network can place. RoBERTa and its kin keep their first positions for padding."""
    network = model.transformers_model
    table = getattr(getattr(network, "embeddings", None), "position_embeddings", None)
    reserved = getattr(table, "padding_idx", None)
    positions = getattr(network.config, "max_position_embeddings", -1)
    return _LONGEST_WINDOW if positions < 0 else positions - (0 if reserved is None else reserved + 1)


def _batches(lengths: list[int], budget: int) -> Iterator[list[int]]:
    """Indexes, longest first, in groups that hold at most `budget` tokens once padded."""
    order = sorted(range(len(lengths)), key=lambda at: -lengths[at])
    start = 0
    while start < len(order):
        size = max(1, budget // max(1, lengths[order[start]]))
        yield order[start : start + size]
        start += size
