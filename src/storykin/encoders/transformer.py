"""Encoders of other architectures, through sentence-transformers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from storykin.arrays import Arrays, Vectors
from storykin.recipe import EncoderSpec


class TransformerEncoder:
    def __init__(self, folder: Path, spec: EncoderSpec, adapter: Arrays, device: str) -> None:
        from sentence_transformers import SentenceTransformer

        self._model = SentenceTransformer(str(folder), device=device)

    def encode(self, texts: Sequence[str], instruction: str | None = None) -> Vectors:
        return np.asarray(self._model.encode(list(texts), batch_size=256), dtype=np.float32)
