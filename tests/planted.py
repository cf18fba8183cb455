"""Models whose vectors a test chooses."""

import numpy as np

from storykin.model import Model
from storykin.recipe import EncoderSpec, Head, Recipe
from storykin.stories import Story, Triplet


class TableEncoder:
    """Looks a text up, with its instruction if the table has that pair. Records what it was asked."""

    def __init__(self, table):
        self.table, self.seen = table, []

    def encode(self, texts, instruction=None):
        self.seen += texts
        rows = [self.table.get((text, instruction), self.table[text]) for text in texts]
        return np.array(rows, dtype=np.float32)


def planted_model(table, blocks=None, **recipe):
    arrays = {}
    if blocks:
        width = len(next(iter(table.values()))) // len(blocks)
        recipe["head"] = Head(blocks=blocks, layers=1, light_layers=0)
        arrays["head.bias"] = np.zeros((len(blocks), width), dtype=np.float32)
    recipe = Recipe(name="planted", encoder=EncoderSpec(id="planted"), english_only=False, **recipe)
    return Model(recipe, arrays, encoder=TableEncoder(table))


def planted_margins(margins, **recipe):
    """A model, and a triplet with each margin. A is labelled closer, and shares a word with the anchor."""
    table, triplets = {}, []
    for row, margin in enumerate(margins):
        texts = [f"anchor fox{row}", f"first fox{row}", f"second{row}"]
        table |= zip(texts, ([1, 0], [margin, (1 - margin**2) ** 0.5], [0, 1]), strict=True)
        triplets.append(Triplet(*map(Story, texts), True))
    return planted_model(table, **recipe), triplets


def unit_rows(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
