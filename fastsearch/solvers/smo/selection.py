"""Which variables to work on. `slopes` holds each one's gain from rising and cost of falling."""

import numpy as np

from fastsearch.problems.svm.dual import Dual, Survey
from fastsearch.runtime.arrays import Array

BLOCK = 512  # Variables whose kernel values fit in a core's own cache.
KEPT = 0.4  # The share of a block that may come from the one before.


def movable(slopes: Array, survey: Survey) -> Array:
    """Whether each variable is in some violating pair."""
    up, down = slopes
    return (up >= survey.bottom) | (down <= survey.top)


def worst(slopes: Array, kept: Array) -> Array:
    """The kept variables, and as many that most want to rise as that most want to fall."""
    up, down = slopes
    half, chosen = (BLOCK - len(kept)) // 2, kept
    for cost in (-up, down):
        cost[chosen] = np.inf
        least = np.argpartition(cost, half)[:half]
        chosen = np.concatenate([chosen, least[cost[least] < np.inf]])
    return np.sort(chosen)


def carried(part: Dual, places: Array, kept: Array) -> Array:
    """The block's free newcomers, to keep for one more round.

    Without them each block undoes much of the one before, and the rounds grow tenfold.
    """
    up, down = part.slopes()
    free = up == down
    free[np.searchsorted(places, kept)] = False
    fresh = places[free]
    count = min(len(fresh), int(KEPT * BLOCK))
    return fresh[np.arange(count) * len(fresh) // max(count, 1)]
