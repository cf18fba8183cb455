"""A training recipe, as a TOML file gives it."""

import tomllib
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, ValidationError, model_validator

from storykin.errors import InputError, first_fault
from storykin.recipe import EncoderSpec, Head, Settings

_SHIPPED = Path(__file__).parent / "recipes"


class Losses(Settings):
    """The weight of each loss. `losses.py` defines them."""

    targets: float = 1.0
    look_alikes: float = 0.3
    retellings: float = 0.1
    rankings: float = 0.3
    tales: float = 0.3
    tale_targets: float = 1.0


class Batch(Settings):
    """What one step reads."""

    stories: int = Field(default=16, gt=0)
    families: int = Field(default=2, ge=0)
    rankings: int = Field(default=1, ge=0)
    # Above zero, families of tale variants are dealt apart from the rest: this many, with two tellings of each.
    tales: int = Field(default=0, ge=0)


class Plan(Settings):
    name: str
    encoder: EncoderSpec
    head: Head
    width: int = Field(default=128, gt=1)
    # Leave articles and most punctuation unread.
    skip_fillers: bool = False

    # Without a teacher, these encode the written aspects.
    target_encoders: tuple[str, ...] = ()
    # With a teacher, this many excerpts and abridgements of the stories are added for it to label.
    variations: int = Field(default=0, ge=0)

    # Start as a copy of the teacher, pruned to this share of its matrix work, and not from the stock encoder.
    keep: float | None = Field(default=None, gt=0, le=1)

    ridge: float = Field(default=1.0, gt=0)
    steps: int = Field(default=0, ge=0)
    batch: Batch = Batch()
    losses: Losses = Losses()
    # How many of the top layers are tuned, and the rank of their change. No rank tunes every weight.
    tuned_layers: int = Field(default=0, ge=0)
    rank: int | None = Field(default=None, gt=0)
    learning_rate: float = Field(default=1e-4, gt=0)
    head_learning_rate: float = Field(default=0.01, gt=0)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    name_swaps: float = Field(default=0.5, ge=0, le=1)
    seed: int = Field(default=0, ge=0)
    # The blocks' weights in the saved model, where they differ from those that it trains with.
    saved_blocks: dict[str, float] | None = None
    # How many times each of these blocks is stretched, at the end, along the line from a good ending to a bad one.
    stretch_endings: dict[str, PositiveFloat] = Field(default_factory=dict)

    @property
    def saved_head(self) -> Head:
        return self.head.but(blocks=self.saved_blocks or self.head.blocks)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if list(self.saved_head.blocks) != list(self.head.blocks):
            raise ValueError("saved_blocks must name the head's blocks, in the same order")
        if not self.stretch_endings.keys() <= self.head.blocks.keys():
            raise ValueError("stretch_endings names a block that the head does not have")
        if self.keep and (self.rank or not self.steps or self.tuned_layers < self.head.layers):
            raise ValueError("keep needs steps that tune every layer, with no rank")
        return self


def read_plan(name: str) -> Plan:
    """A shipped recipe by its name, or a TOML file."""
    shipped = {path.stem: path for path in _SHIPPED.glob("*.toml")}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"'{name}' is not a file or a training recipe ({', '.join(sorted(shipped))}).")
    try:
        return Plan.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise InputError(f"{path} is not valid ({first_fault(error)}).") from error
    except ValueError as error:
        raise InputError(f"{path} is not TOML: {error}.") from error
