"""Which variables to work on. `slopes` holds each one's gain from rising and cost of falling."""

import numpy as np

from fastsearch.problems.kernel.dual import Dual, Survey
from fastsearch.problems.kernel.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array

BLOCK = 512  # Variables whose kernel values fit in a core's own cache.
LAZY_BLOCK = 2048  # Beyond this, a step's time grows faster than the rounds become fewer.
LARGEST_BLOCK = 4096
CHEAP = 40  # Up to this cost of a value, lazy blocks beat kept columns.
# A larger block needs fewer columns in all. Its values may be this share of the update's.
BLOCK_SHARE = 0.13
SLOW = 5  # Passes over the variables, within which the violation should halve.
OVERSHOOT = 0.45  # Of a block's step, when the other variables will undo it most.
KEPT = 0.4  # The share of a block that may come from the one before.


def movable(slopes: Array, survey: Survey) -> Array:
    """Whether each variable is in some violating pair."""
    up, down = slopes
    return (up >= survey.bottom) | (down <= survey.top)


class Blocks:
    """The sequence of blocks for one problem.

    Each keeps the last one's free newcomers. Without them a block undoes much of the one before,
    and the rounds grow tenfold.
    """

    def __init__(self, K: KernelMatrix, m: int) -> None:
        self.lazy = K.is_lazy(min(m, LAZY_BLOCK)) and (m <= LAZY_BLOCK or K.cost <= CHEAP)
        self.size = self._least_size = LAZY_BLOCK if self.lazy else BLOCK
        self._update_cost = m * K.product_cost(m) / K.cost  # For each variable moved, in values.
        self.relaxation = 1.0
        self._kept = np.empty(0, np.intp)
        self._goal = np.inf
        self._spent = 0

    def choose(self, slopes: Array) -> Array:
        """The kept variables, and as many that most want to rise as that most want to fall."""
        up, down = slopes
        half = (self.size - len(self._kept)) // 2
        chosen = self._kept
        for cost in (-up, down):
            cost[chosen] = np.inf
            least = np.argpartition(cost, half)[:half]
            chosen = np.concatenate([chosen, least[cost[least] < np.inf]])
        return np.sort(chosen)

    def learn(self, part: Dual, places: Array, coupling: float) -> None:
        """Note how the block at those places ended."""
        self.relaxation = 1 + OVERSHOOT * coupling
        moved = np.count_nonzero(part.beta != part.first_beta) / len(part)
        affordable = int(min(BLOCK_SHARE * moved * self._update_cost, LARGEST_BLOCK, 2 * self.size))
        self.size = max(affordable, self._least_size)
        free = part.free
        free[np.searchsorted(places, self._kept)] = False
        fresh = places[free]
        count = min(len(fresh), int(KEPT * self.size))
        self._kept = fresh[np.arange(count) * len(fresh) // max(count, 1)]

    def grow_if_slow(self, violation: float, m: int) -> None:
        """Progress is slow when a block cannot span the kernel's strong directions."""
        self._spent += self.size
        if violation < self._goal:
            self._goal = violation / 2
            self._spent = 0
        elif self._spent > SLOW * m:
            self._least_size = min(2 * self._least_size, LAZY_BLOCK)
            self._spent = 0
