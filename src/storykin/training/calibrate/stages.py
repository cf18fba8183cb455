"""The stages of UBSE's ablation. Each adds something to a model, and may offer several ways of doing so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from storykin import space
from storykin.arrays import Vectors
from storykin.errors import InputError
from storykin.evaluation.statistics import effect_size
from storykin.model import Model
from storykin.recipe import Step, View
from storykin.training.calibrate import formulas
from storykin.training.calibrate.encoded import Encoded, among
from storykin.training.calibrate.formulas import Margins, Positions

KS = tuple(range(1, 11))
ALPHAS = (1.0, 0.1, 0.01)

# A block keeps this weight at least, so that its aspect can still be scored and searched.
_LEAST_BLOCK_WEIGHT = 0.01


class Stage(Protocol):
    @property
    def label(self) -> str: ...

    def options(self, model: Model, encoded: Encoded, triplets: Positions) -> list[Model]:
        """The model with this stage fitted on the triplets: once for each setting, the mildest first."""


def merit(margins: Margins) -> tuple[float, float]:
    """Accuracy, and then d, which tells equal accuracies apart."""
    return float((margins > 0).mean()), effect_size(margins) or 0.0


@dataclass(frozen=True)
class WeighViews:
    """Gives each view its best instruction, and its mean signed margin as its weight."""

    candidates: tuple[tuple[View, ...], ...]
    label: str = "A"

    def options(self, model: Model, encoded: Encoded, triplets: Positions) -> list[Model]:
        def margins(view: View) -> Margins:
            return formulas.signed_margins(encoded.view(view), triplets)

        best = [max(views, key=lambda view: merit(margins(view))) for views in self.candidates]
        weights = formulas.margin_weights([margins(view) for view in best])
        views = [view.but(weight=weight) for view, weight in zip(best, weights, strict=True) if weight]
        return [model.refitted(model.recipe.but(views=views), model.arrays)]


@dataclass(frozen=True)
class WeighBlocks:
    """The same weights, for the blocks of a trained head."""

    label: str = "A"

    def options(self, model: Model, encoded: Encoded, triplets: Positions) -> list[Model]:
        assert model.recipe.head is not None
        positions, places = among(triplets)
        vectors = encoded.blocks(model, positions)
        margins = [formulas.signed_margins(vectors[:, span], places) for span in model.spans]
        weights = [max(weight, _LEAST_BLOCK_WEIGHT) for weight in formulas.margin_weights(margins)]
        head = model.recipe.head.but(blocks=dict(zip(model.blocks, weights, strict=True)))
        return [model.refitted(model.recipe.but(head=head), model.arrays)]


@dataclass(frozen=True)
class Debias:
    """Removes the mean or its direction, and then the top k components. It reads no label."""

    mean: Step | None
    top: Step | None
    label: str = "P"

    def options(self, model: Model, encoded: Encoded, triplets: Positions) -> list[Model]:
        return self.fitted(model, encoded.blocks(model, np.unique(triplets))) or [model]

    def fitted(self, model: Model, vectors: Vectors) -> list[Model]:
        """One model for each k that these stories can bear."""
        if self.mean and self.mean.kind == "centre":
            # The vectors go on as they are: the components of centred rows are All-But-The-Top's.
            model = _extended(model, self.mean, vectors.mean(axis=0))
        elif self.mean:
            direction = np.hstack([formulas.mean_direction(vectors[:, span]) for span in model.spans])
            model = _extended(model, self.mean, direction)
            vectors = space.apply_step(self.mean, direction, vectors, model.spans)
        if self.top is None:
            return [model]
        # Components that span the stories would leave nothing of them.
        most = min(vectors[:, model.spans[0]].shape) // 2
        ks = [k for k in ([self.top.k] if self.top.k else KS) if k <= most]
        if not ks:
            return []
        top = np.hstack([formulas.top_components(vectors[:, span], max(ks)) for span in model.spans])
        return [_extended(model, self.top.but(k=k), top[:k]) for k in ks]


@dataclass(frozen=True)
class Scale:
    """Learns a weight for each dimension."""

    step: Step
    label: str = "D"

    def options(self, model: Model, encoded: Encoded, triplets: Positions) -> list[Model]:
        positions, places = among(triplets)
        vectors = encoded.blocks(model, positions)
        return [
            _extended(
                model,
                self.step.but(alpha=alpha),
                np.hstack([formulas.diagonal(vectors[:, span], places, alpha) for span in model.spans]),
            )
            for alpha in ([self.step.alpha] if self.step.alpha else ALPHAS)
        ]


def space_stages(steps: Sequence[Step], k: int | None, alpha: float | None) -> tuple[Debias | None, Scale | None]:
    """The stages that fit these steps, or all of UBSE's if there are none. `k` and `alpha` fix a choice."""
    if (k is not None and k < 1) or (alpha is not None and not 0 < alpha < np.inf):
        raise InputError("k must be 1 or more, and alpha above zero.")
    left = list(steps) or [Step(kind="mean-direction"), Step(kind="top-components"), Step(kind="diagonal")]

    def take(*kinds: str, **fixed: Any) -> Step | None:
        given = {name: value for name, value in fixed.items() if value is not None}
        return left.pop(0).but(**given) if left and left[0].kind in kinds else None

    mean, top, scale = (
        take("centre", "mean-direction"),
        take("top-components", k=k),
        take("diagonal", alpha=alpha),
    )
    if left:
        raise InputError("A recipe's steps go in this order: centre or mean-direction, top-components, diagonal.")
    return Debias(mean, top) if mean or top else None, Scale(scale) if scale else None


def _extended(model: Model, step: Step, fitted: NDArray[Any]) -> Model:
    arrays = {**model.arrays, f"space.{len(model.recipe.space)}": fitted}
    return model.refitted(model.recipe.but(space=(*model.recipe.space, step)), arrays)
