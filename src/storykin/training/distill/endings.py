"""The last step of training: give more say to whether a story ends well."""

from collections.abc import Mapping

import numpy as np

from storykin.model import Model
from storykin.progress import log
from storykin.training.distill.corpus import Corpus
from storykin.training.distill.targets import teacher_targets

# With fewer, the leading direction is that of some story's words.
FEWEST_PAIRS = 50


def with_endings_stretched(model: Model, corpus: Corpus, factors: Mapping[str, float]) -> Model:
    """Scale each named block along the direction in which a telling and its flipped ending differ most.

    Gradient steps learn their families by heart, and stop widening this gap before it is enough for new stories.
    """
    rows = _opposite_endings(corpus)
    if len(rows) < FEWEST_PAIRS:
        log.info("Endings keep their weight: stretching them takes %d tellings with a flipped ending.", FEWEST_PAIRS)
        return model
    bases, flipped = (teacher_targets(model, [corpus.stories[row] for row in side]) for side in zip(*rows, strict=True))
    gaps = bases - flipped
    leading = np.linalg.eigh(np.einsum("nbi,nbj->bij", gaps, gaps)).eigenvectors[..., -1]
    gains = np.array([factors.get(block, 1) - 1 for block in model.blocks])
    stretch = np.eye(gaps.shape[-1]) + np.einsum("b,bi,bj->bij", gains, leading, leading)
    arrays = dict(model.arrays)
    for name in ("head.project", "head.bias"):
        by_block = arrays[name].reshape(len(stretch), -1, gaps.shape[-1])
        arrays[name] = (by_block @ stretch).reshape(arrays[name].shape).astype(arrays[name].dtype)
    return Model(model.recipe, arrays, hardware=model.hardware)


def _opposite_endings(corpus: Corpus) -> list[tuple[int, int]]:
    """The rows of each base telling and of the flipped one in its setting."""
    pairs: list[tuple[int, int]] = []
    for family in corpus.families:
        sides = ([telling.row for telling in family if telling.role == role] for role in ("base", "flipped"))
        pairs += zip(*sides, strict=False)
    return pairs
