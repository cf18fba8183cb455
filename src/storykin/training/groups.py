"""Groups of stories that are alike enough to be worth ranking against one another."""

import numpy as np

from storykin.arrays import Vectors

# Members are drawn from this many times as many near stories, so that a group holds both close and loose matches.
_SPREAD = 6


def neighbour_groups(vectors: Vectors, size: int, seed: int) -> list[list[int]]:
    """Share the rows out among groups of `size`. The last group takes any that are left over."""
    random = np.random.default_rng(seed)
    free = random.permutation(len(vectors))
    groups = []
    while len(free) >= 2 * size:
        nearest = np.argsort(-(vectors[free] @ vectors[free[0]]), kind="stable")[: _SPREAD * size]
        chosen = random.choice(nearest, size, replace=False)
        groups.append(free[chosen].tolist())
        free = np.delete(free, chosen)
    return [*groups, free.tolist()]
