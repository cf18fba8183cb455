"""A model with four blocks whose vectors a test can foresee, and which counts what it embeds."""

import hashlib

import numpy as np

from storykin.model import Model
from storykin.recipe import EncoderSpec, Head, Recipe

BLOCKS = {"theme": 0.1, "action": 0.4, "outcome": 0.3, "story": 0.2}
WIDTH = 32


def word_vector(word):
    return np.random.default_rng(list(hashlib.sha256(word.encode()).digest())).standard_normal(WIDTH)


class WordEncoder:
    """The blocks are the first word, the second, the last and the sum of all."""

    def __init__(self):
        self.seen = []

    def encode(self, texts, instruction=None):
        self.seen += texts
        words = [[word_vector(word) for word in text.split()] for text in texts]
        return np.float32([np.hstack([one[0], one[1 % len(one)], one[-1], sum(one)]) for one in words])


def fake_model(name="fake", *, blocks=True):
    head = Head(blocks=BLOCKS, layers=1, light_layers=0) if blocks else None
    arrays = {"head.bias": np.zeros((len(BLOCKS), WIDTH), np.float32)} if blocks else {}
    recipe = Recipe(name=name, encoder=EncoderSpec(id=name, revision="1"), head=head, english_only=False)
    return Model(recipe, arrays, encoder=WordEncoder())


def tale(number):
    """Twelve words that no other tale has."""
    return " ".join(f"w{number}x{place}" for place in range(12))


def contents(library):
    return {story.id: (story.text, dict(story.fields)) for story in library}
