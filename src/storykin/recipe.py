"""A model's recipe: everything about it that is not an array. Saved as `recipe.json`."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

FORMAT_VERSION = 2

HOSTED_PREFIXES = ("openai:", "gemini:")


class Settings(BaseModel):
    """Frozen settings in which a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def but(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        return self.model_validate({**dict(self), **changes})


class EncoderSpec(Settings):
    """A hub id, a local folder, `openai:MODEL` or `gemini:MODEL`, and what pins its vectors."""

    id: str
    revision: str | None = None
    sha256: str | None = None
    precision: Literal["int8", "fp32"] = "int8"
    dimensions: int | None = None
    task_type: str | None = None
    base_url: str | None = None

    @property
    def hosted(self) -> bool:
        return self.id.startswith(HOSTED_PREFIXES)


class View(Settings):
    """One text drawn from a story, the instruction it is encoded with, and its share of the sum."""

    select: Literal["story", "theme", "action", "outcome", "verbs", "ending", "head-body-tail"] = "story"
    instruction: str | None = None
    weight: float = 1.0


class Head(Settings):
    """A trained head: the blocks it predicts with their weights, and how much of the encoder it reads."""

    blocks: dict[str, float]
    layers: int = Field(gt=0)
    # Tokens that the head's table marks as light leave the sequence after this many layers.
    light_layers: int = Field(ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.blocks or min(self.blocks.values()) <= 0:
            raise ValueError("every block needs a weight above zero")
        if self.light_layers > self.layers:
            raise ValueError("light_layers cannot exceed layers")
        return self


class Step(Settings):
    """One step of the space. Its arrays are fitted once, by `storykin calibrate`."""

    kind: Literal["centre", "mean-direction", "top-components", "diagonal"]
    # Left out, these are chosen when the step is fitted.
    k: int | None = Field(default=None, gt=0)
    alpha: float | None = Field(default=None, gt=0)


class Routing(Settings):
    """Comparisons whose absolute margin is under the threshold go to the judge."""

    threshold: float | None = Field(default=None, ge=0)
    votes: int = Field(default=3, gt=0)


class Lora(Settings):
    """Settings for `storykin finetune`. Those left out are chosen to suit the encoder."""

    rank: int = Field(default=32, gt=0)
    alpha: int = Field(default=64, gt=0)
    target_modules: tuple[str, ...] | None = None
    learning_rate: float | None = Field(default=None, gt=0)
    epochs: int = Field(default=2, gt=0)
    batch_size: int = Field(default=48, gt=1)


class Recipe(Settings):
    format: int = FORMAT_VERSION
    name: str
    encoder: EncoderSpec
    views: tuple[View, ...] = Field(default=(View(),), min_length=1)
    # How `calibrate` may set the views' weights: not at all, or from their mean signed margins.
    view_weights: Literal["fixed", "margin"] = "fixed"
    head: Head | None = None
    space: tuple[Step, ...] = ()
    routing: Routing = Routing()
    lora: Lora = Lora()
    english_only: bool = True
