"""Nested cross-validation: whatever is chosen for a fold is chosen without that fold."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from storykin.model import Model
from storykin.training.calibrate.encoded import Encoded
from storykin.training.calibrate.examples import Examples
from storykin.training.calibrate.formulas import Margins
from storykin.training.calibrate.stages import Stage, merit

Folds = frozenset[int]
Stages = tuple[Stage, ...]


def beats(margins: Margins, before: Margins) -> bool:
    """Whether accuracy rises, and d by more than its standard error. Accuracy alone often rises by luck."""
    gains = margins / (margins.std() or 1) - before / (before.std() or 1)
    return merit(margins)[0] > merit(before)[0] and bool(gains.mean() > gains.std() / len(gains) ** 0.5)


class Validation:
    def __init__(self, base: Model, examples: Examples, encoded: Encoded) -> None:
        self._base, self._examples, self._encoded = base, examples, encoded
        self._options: dict[tuple[Stages, Folds], list[Model]] = {}
        self._models: dict[tuple[Stages, Folds], Model] = {}

    def fit(self, stages: Stages, folds: Folds) -> Model:
        """The base with these stages fitted on these folds. k and alpha are cross-validated within them."""
        if not stages:
            return self._base
        if (stages, folds) not in self._models:
            options = self._options_of(stages, folds)
            best = 0
            if len(options) > 1 and len(folds) > 1:
                merits = [merit(self.held_out(partial(self._option, stages, at), folds)) for at in range(len(options))]
                best = merits.index(max(merits))
            self._models[stages, folds] = options[best]
        return self._models[stages, folds]

    def winners(self, stages: Sequence[Stage], folds: Folds) -> Stages:
        """In turn, each stage that beats those kept before it on held-out triplets."""
        kept: Stages = ()
        best = self.held_out(partial(self.fit, kept), folds)
        for stage in stages:
            margins = self.held_out(partial(self.fit, (*kept, stage)), folds)
            if beats(margins, best):
                kept, best = (*kept, stage), margins
        return kept

    def held_out(self, fit: Callable[[Folds], Model], folds: Folds) -> Margins:
        """The signed margin of each triplet of these folds, in order, from a model fitted on the others."""
        margins = np.zeros(len(self._examples.triplets))
        for fold in folds:
            rows = self._examples.held_out(fold)
            margins[rows] = self._encoded.margins(fit(folds - {fold}), self._examples.triplets[rows])
        return margins[np.isin(self._examples.folds, list(folds))]

    def _option(self, stages: Stages, at: int, folds: Folds) -> Model:
        # Fewer stories can bear fewer components.
        return self._options_of(stages, folds)[: at + 1][-1]

    def _options_of(self, stages: Stages, folds: Folds) -> list[Model]:
        if (stages, folds) not in self._options:
            before = self.fit(stages[:-1], folds)
            triplets = self._examples.triplets[self._examples.within(folds)]
            options = stages[-1].options(before, self._encoded, triplets) if len(triplets) else [before]
            self._options[stages, folds] = options
        return self._options[stages, folds]
