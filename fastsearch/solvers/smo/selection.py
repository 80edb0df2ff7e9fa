"""Which variables to work on. `slopes` holds each one's gain from rising and cost of falling."""

import numpy as np

from fastsearch.problems.kernel.dual import Dual, Norm, Survey
from fastsearch.problems.kernel.matrices import (
    KernelMatrix,
    LinearMatrix,
    StoredMatrix,
    WholeMatrix,
)
from fastsearch.runtime.arrays import Array

BLOCK = 512  # Variables whose kernel values fit in a core's own cache.
LAZY_BLOCK = 2048  # Beyond this, a step's time grows faster than the rounds become fewer.
LARGEST_BLOCK = 4096
CHEAP = 40  # Up to this cost of a value, lazy blocks beat kept columns.
# A larger block needs fewer columns in all. Its values may be this share of the update's.
BLOCK_SHARE = 0.13
STRIDE = 13  # Of the sample that sets a block's least violation.
SLOW = 5  # Passes over the variables, within which the violation should halve.
OVERSHOOT = 0.45  # Of a block's step, when the other variables will undo it most.
# The worst violators are often so alike that few can move together. A block is then spread over
# more of them, until this share of it moves.
MOVING = 0.5
MOST_SPREAD = 30
KEPT = 0.4  # The share of a block that may come from the one before.
# Symmetry halves the cost of a whole matrix, and up to this order one round can solve it.
LARGEST_WHOLE = 5000
WHOLE_SHARE = 0.5  # The support vectors' share of a sample, from which that pays.
# A larger one pays if its values are costly, and nearly all of the sample are support vectors.
LARGEST_COSTLY_WHOLE = 15_000
COSTLY = 150
COSTLY_SHARE = 0.95
SAMPLE = 256
SAMPLE_WORK = 6e7  # Multiply-adds of a matrix that is computed about as soon as its sample solved.
SAMPLE_TOL = 0.05  # Of the first violation.


def pays_whole(K: KernelMatrix, dual: Dual, start: Array | None, memory: float) -> bool:
    """Whether so many columns will be needed that all of them cost less."""
    m = len(dual)
    if isinstance(K, StoredMatrix) or m <= BLOCK:
        return m <= BLOCK and not isinstance(K, StoredMatrix | LinearMatrix)
    largest = LARGEST_COSTLY_WHOLE if K.cost > COSTLY else LARGEST_WHOLE
    if isinstance(K, LinearMatrix) or m > largest or m * m * K.dtype.itemsize > memory:
        return False
    if K.cost <= CHEAP and K.is_lazy(min(m, LAZY_BLOCK)):
        return False
    if m * m * K.cost < SAMPLE_WORK:
        return True
    share = _support_share(K, dual) if start is None else np.count_nonzero(start) / m
    return share >= (WHOLE_SHARE if m <= LARGEST_WHOLE else COSTLY_SHARE)


def _support_share(K: KernelMatrix, dual: Dual) -> float:
    """In the solution for a sample of the rows. All of them have a smaller share."""
    if dual.hard or dual.norm != Norm.PENALISED or dual.homogeneous:
        return WHOLE_SHARE
    sample = dual.take(np.arange(SAMPLE) * len(dual) // SAMPLE, 0.0)
    survey = sample.survey()
    sample.descend(K.block(sample.ids), survey, SAMPLE_TOL * survey.violation, 4 * SAMPLE)
    return np.count_nonzero(sample.beta) / SAMPLE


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
        plain = BLOCK if K.cost > COSTLY else 2 * BLOCK  # Threads can share the larger one.
        self.size = self._least_size = LAZY_BLOCK if self.lazy else plain
        if isinstance(K, WholeMatrix) and (m <= LARGEST_WHOLE or m == len(K.values)):
            self.size = m
        self._update_cost = m * K.product_cost(m) / K.cost  # For each variable moved, in values.
        self.relaxation = 1.0
        self._spread = 1.0
        self._kept = np.empty(0, np.intp)
        self._goal = np.inf
        self._spent = 0

    def choose(self, slopes: Array) -> Array:
        """The kept variables, and as many that most want to rise as that most want to fall."""
        up, down = slopes
        half = (self.size - len(self._kept)) // 2
        chosen = self._kept
        for cost in (np.negative(up, out=up), down):
            cost[chosen] = np.inf
            chosen = np.concatenate([chosen, _among_least(cost, half, self._spread)])
        return np.sort(chosen)

    def learn(self, part: Dual, places: Array, coupling: float) -> None:
        """Note how the block at those places ended."""
        self.relaxation = 1 + OVERSHOOT * coupling
        moved = np.count_nonzero(part.beta != part.first_beta) / len(part)
        self._spread = min(max(self._spread * (MOVING / max(moved, 0.01)) ** 0.5, 1), MOST_SPREAD)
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


def _among_least(cost: Array, count: int, spread: float) -> Array:
    """The least finite entry, and `count` in all from about `spread` times as many of the least."""
    wanted = int(count * spread)
    sample = cost[::STRIDE]
    rank = int(1.25 * wanted / STRIDE) + 8  # Partitioning all would take ten times as long.
    limit = np.partition(sample, rank)[rank] if rank < len(sample) else np.inf
    pool = np.flatnonzero(cost <= min(limit, np.finfo(float).max))
    if len(pool) > wanted:
        pool = pool[cost[pool] <= np.partition(cost[pool], wanted - 1)[wanted - 1]]
    if len(pool) <= count:
        return pool
    first = cost[pool].argmin()
    return pool[(first + np.arange(count) * len(pool) // count) % len(pool)]
