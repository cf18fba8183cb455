"""Some stories, with each of their views encoded once."""

from collections.abc import Sequence

import numpy as np

from storykin import space
from storykin.arrays import Vectors
from storykin.model import Model
from storykin.progress import tracked
from storykin.recipe import View
from storykin.stories import Story
from storykin.training.calibrate.formulas import Margins, Positions, signed_margins

_STORIES_AT_ONCE = 64


class Encoded:
    """Any model that shares the encoder can be tried on the stories at no further cost in encoding."""

    def __init__(self, model: Model, stories: Sequence[Story]) -> None:
        self._model, self._stories = model, stories
        self._views: dict[tuple[str, str | None], Vectors] = {}

    def view(self, view: View) -> Vectors:
        key = (view.select, view.instruction)
        if key not in self._views:
            rows = (
                row
                for start in range(0, len(self._stories), _STORIES_AT_ONCE)
                for row in self._model.encode_view(view, self._stories[start : start + _STORIES_AT_ONCE])
            )
            self._views[key] = np.stack(list(tracked(rows, f"Encoding {view.select}", len(self._stories))))
        return self._views[key]

    def blocks(self, model: Model, positions: Positions) -> Vectors:
        """What a further step of the model's space would be given: vectors whose blocks have unit length."""
        return space.unit_blocks(self._vectors(model, positions), model.spans)

    def margins(self, model: Model, triplets: Positions) -> Margins:
        positions, places = among(triplets)
        return signed_margins(self._vectors(model, positions), places)

    def _vectors(self, model: Model, positions: Positions) -> Vectors:
        return model.finish([self.view(view)[positions] for view in model.recipe.views])


def among(triplets: Positions) -> tuple[Positions, Positions]:
    """The stories that some triplets hold, and the triplets as positions among those."""
    positions, places = np.unique(triplets, return_inverse=True)
    return positions, places.reshape(triplets.shape)
