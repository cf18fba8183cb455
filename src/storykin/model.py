"""A model: a recipe and its fitted arrays. It embeds stories and compares them."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from storykin import space
from storykin.arrays import Arrays, Vectors, digest, under, unit
from storykin.encoders import Encoder, Hardware, Tuning, open_encoder
from storykin.encoders.hub import pinned
from storykin.errors import ModelError
from storykin.language import plainly_not_english
from storykin.model_choice import chosen_model
from storykin.model_folder import write_model
from storykin.presets import DEFAULT_PRESET
from storykin.progress import log, tracked
from storykin.reading import as_stories, as_triplets
from storykin.recipe import Recipe, View
from storykin.stories import Story, Triplet
from storykin.views import check_aspects, view_text

T = TypeVar("T")

# Work is done in chunks of this much text, which bounds memory. A GPU needs more to be kept busy.
_CHUNK_CHARACTERS = {"cpu": 120_000, "cuda": 8_000_000}
_CHARACTERS_PER_ROW = 200
# Margins this small are rounding error in float32 vectors.
_TIE_MARGIN = 1e-7


@dataclass(frozen=True)
class Comparison:
    """Which of two stories is closer to an anchor, and on what evidence."""

    text_a_is_closer: bool
    # The anchor's cosine with A, less its cosine with B.
    margin: float
    decided_by: Literal["embedding", "tie", "judge", "fallback"]
    score_a: float
    score_b: float
    # For each block, the anchor's cosines with A and with B. Empty for a model without blocks.
    aspects: Mapping[str, tuple[float, float]]


class Model:
    """Make one with `storykin.load`. It is safe to share among threads."""

    def __init__(
        self,
        recipe: Recipe,
        arrays: Arrays | None = None,
        *,
        hardware: Hardware | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.recipe = recipe
        self.arrays: Arrays = arrays or {}
        self.hardware = hardware or Hardware()
        self._encoder = encoder
        self.encoder_was_given = encoder is not None
        self._opening = threading.Lock()
        self._watch_language = recipe.english_only

    def __repr__(self) -> str:
        return f"<storykin model {self.name} on {self.recipe.encoder.id}>"

    @property
    def name(self) -> str:
        return self.recipe.name

    @cached_property
    def blocks(self) -> dict[str, slice]:
        """Each block's name and its part of the vector. Empty for a recipe that sums its views."""
        if self.recipe.head is None:
            return {}
        width = self.arrays["head.bias"].shape[1]
        return {name: slice(at * width, (at + 1) * width) for at, name in enumerate(self.recipe.head.blocks)}

    @property
    def block_weights(self) -> dict[str, float]:
        """Each block's share of a cosine. The shares add up to one."""
        weights = self.recipe.head.blocks if self.recipe.head else {}
        return {name: weight / sum(weights.values()) for name, weight in weights.items()}

    @property
    def spans(self) -> list[slice]:
        """The parts of the vector that the space keeps apart: the blocks, or else the whole."""
        return list(self.blocks.values()) or [slice(None)]

    @cached_property
    def pinned_recipe(self) -> Recipe:
        """The recipe, with its encoder fixed to the weights that its name means today."""
        return self.recipe if self.encoder_was_given else self.recipe.but(encoder=pinned(self.recipe.encoder))

    @cached_property
    def fingerprint(self) -> str:
        """Two models have the same fingerprint when they give the same vectors."""
        recipe = self.pinned_recipe
        # Weights with a hash are the same wherever they lie.
        unimportant = {"id", "revision"} if recipe.encoder.sha256 else set()
        encoder = recipe.encoder.model_dump_json(exclude=unimportant, exclude_defaults=True)
        rest = recipe.model_dump_json(include={"views", "head", "space"}, exclude_defaults=True)
        return digest(encoder + rest, self.arrays)

    @property
    def tuning(self) -> Tuning:
        return Tuning(under(self.arrays, "adapter"), self.recipe.head, under(self.arrays, "head"))

    @property
    def encoder(self) -> Encoder:
        """Opened on first use, which may download and prepare it."""
        with self._opening:
            if self._encoder is None:
                self._encoder = open_encoder(self.pinned_recipe.encoder, self.tuning, self.hardware)
            return self._encoder

    def refitted(self, recipe: Recipe, arrays: Arrays) -> "Model":
        """A model with other views, space or routing, which shares this one's encoder."""
        model = Model(recipe.but(encoder=self.pinned_recipe.encoder), arrays, hardware=self.hardware)
        model._encoder, model.encoder_was_given = self._encoder, self.encoder_was_given
        return model

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a new folder that `storykin.load` and `--model` open."""
        write_model(Path(folder), self.pinned_recipe, self.arrays)

    def embed(self, stories: Iterable[Any]) -> Vectors:
        """One float32 unit row for each story, in input order. A story is a text, a `Story` or a mapping."""
        rows = [vector for _, vector in self.embed_each(as_stories(stories))]
        if rows:
            return np.stack(rows)
        return np.empty((0, self.spans[-1].stop or 0), dtype=np.float32)

    def embed_each(self, stories: Iterable[Story]) -> Iterator[tuple[Story, Vectors]]:
        """Each story with its vector, in order, in memory that does not grow with their number."""
        if isinstance(stories, Sized):
            check_aspects(self.recipe.views, stories)
        pairs = (
            pair
            for chunk in self._chunks(stories, lambda story: (story,))
            for pair in zip(chunk, self._vectors(chunk), strict=True)
        )
        return tracked(pairs, "Embedding", len(stories) if isinstance(stories, Sized) else None)

    def compare(self, anchor: str | Story, a: str | Story, b: str | Story) -> Comparison:
        """Whether A or B is closer to the anchor as a story."""
        return self.compare_all([(anchor, a, b)])[0]

    def compare_all(self, triplets: Iterable[Any]) -> list[Comparison]:
        """One comparison for each triplet, in input order. A triplet is a tuple, a `Triplet` or a mapping."""
        return [comparison for _, comparison in self.compare_each(as_triplets(triplets))]

    def compare_each(self, triplets: Iterable[Triplet]) -> Iterator[tuple[Triplet, Comparison]]:
        """Each triplet with its comparison, in order, in memory that does not grow with their number."""
        if isinstance(triplets, Sized):
            check_aspects(self.recipe.views, (story for triplet in triplets for story in triplet.stories))

        def pairs() -> Iterator[tuple[Triplet, Comparison]]:
            for chunk in self._chunks(triplets, lambda triplet: triplet.stories):
                vectors = self._vectors([story for triplet in chunk for story in triplet.stories])
                for triplet, (anchor, a, b) in zip(chunk, vectors.reshape(len(chunk), 3, -1), strict=True):
                    yield triplet, compare_vectors(anchor, a, b, self.blocks)

        return tracked(pairs(), "Comparing", len(triplets) if isinstance(triplets, Sized) else None)

    def encode_view(self, view: View, stories: Sequence[Story]) -> Vectors:
        """One view of some stories, before the sum and the space. Each block has unit length."""
        rows: dict[str, int] = {}
        order = [rows.setdefault(view_text(view, story), len(rows)) for story in stories]
        vectors = self.encoder.encode(list(rows), view.instruction)
        if not np.isfinite(vectors).all():
            raise ModelError(f"The model {self.name} gave vectors that are not finite. Its weights are damaged.")
        return space.unit_blocks(vectors, self.spans)[order]

    def finish(self, views: Sequence[Vectors]) -> Vectors:
        """Story vectors from the vectors of the recipe's views: their sum, the space, the blocks' weights."""
        parts = [view.weight * vectors for view, vectors in zip(self.recipe.views, views, strict=True)]
        vectors = space.unit_blocks(np.add.reduce(parts), self.spans)
        for number, step in enumerate(self.recipe.space):
            vectors = space.apply_step(step, self.arrays[f"space.{number}"], vectors, self.spans)
        return space.weighted(vectors, self.blocks, self.block_weights) if self.blocks else vectors

    def check_fitted(self) -> None:
        steps = [step.kind for at, step in enumerate(self.recipe.space) if f"space.{at}" not in self.arrays]
        if steps:
            raise ModelError(
                f"The model {self.name} has steps that are not fitted yet ({', '.join(steps)}). Fit them with "
                f"`storykin calibrate FILE --model {self.name} -o DIR`, then use --model DIR."
            )

    def _vectors(self, stories: Sequence[Story]) -> Vectors:
        self.check_fitted()
        if self._watch_language and (odd := next((s for s in stories if plainly_not_english(s.text)), None)):
            self._watch_language = False
            log.warning(
                "Some text does not look like English (%r), and the model %s reads only English well.",
                odd.text[:40],
                self.name,
            )
        return self.finish([self.encode_view(view, stories) for view in self.recipe.views])

    @cached_property
    def _chunk_characters(self) -> int:
        device = "cpu" if self.recipe.encoder.hosted else self.hardware.chosen_device()
        return _CHUNK_CHARACTERS[device.partition(":")[0]]

    def _chunks(self, items: Iterable[T], stories_of: Callable[[T], Sequence[Story]]) -> Iterator[list[T]]:
        chunk: list[T] = []
        size = 0
        for item in items:
            chunk.append(item)
            size += sum(len(story.text) + _CHARACTERS_PER_ROW for story in stories_of(item))
            if size >= self._chunk_characters:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk


def compare_vectors(anchor: Vectors, a: Vectors, b: Vectors, blocks: Mapping[str, slice]) -> Comparison:
    """The comparison of three vectors, of any length."""

    def cosines(part: slice) -> tuple[float, float]:
        first, second = (unit(np.stack((a[part], b[part]))) * unit(anchor[part])).sum(axis=1, dtype=np.float64)
        return float(first), float(second)

    score_a, score_b = cosines(slice(None))
    tie = abs(score_a - score_b) < _TIE_MARGIN
    return Comparison(
        text_a_is_closer=not tie and score_a > score_b,
        margin=0.0 if tie else score_a - score_b,
        decided_by="tie" if tie else "embedding",
        score_a=score_a,
        score_b=score_b,
        aspects={name: cosines(block) for name, block in blocks.items()},
    )


def load(
    model: str | os.PathLike[str] = DEFAULT_PRESET,
    *,
    encoder: str | None = None,
    base_url: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    trust_remote_code: bool = False,
) -> Model:
    """Open a preset, a model folder, or a model on the hub.

    `encoder` swaps the recipe's encoder for a hub id, a folder, `openai:MODEL` or `gemini:MODEL`, and `base_url`
    names the server of a hosted one. `device` is `cpu` or `cuda`: by default, a GPU if torch sees one.
    `trust_remote_code` lets an encoder that brings its own Python code run it.
    """
    recipe, arrays = chosen_model(os.fspath(model), encoder, base_url)
    return Model(recipe, arrays, hardware=Hardware(device, threads, trust_remote_code))
