"""A path's last two solutions, from which the next ones are guessed."""

from itertools import pairwise
from math import inf, log

import numpy as np

from fastsearch.penalties.base import Penalty
from fastsearch.runtime.arrays import Array

LONGEST_GUESS = 2.0  # In multiples of the last move along the path.


class Trail:
    """The points are on a working set's coordinates, and lack any that came later."""

    def __init__(self) -> None:
        self._points: list[tuple[float, Array]] = []
        self.crowded = inf  # A support that leaves the working set too few spare coordinates.

    def add(self, alpha: float, z: Array) -> None:
        self._points = [*self._points[-1:], (alpha, z.copy())]

    def revise(self, alpha: float, z: Array) -> None:
        self._points = [(a, z.copy() if a == alpha else old) for a, old in self._points]

    def keep(self, kept: Array) -> None:
        self._points = [(alpha, _padded(z, len(kept))[kept]) for alpha, z in self._points]

    def earlier(self, z: Array) -> Array:
        """The point before z, which is the last."""
        return _padded(self._points[0][1], len(z)) if len(self._points) == 2 else z

    def ratios(self, alphas: list[float]) -> list[float]:
        """The move to each of those alphas as a multiple of the move before it, in log alpha."""
        known = [0.0, 0.0, *(alpha for alpha, _ in self._points)][-2:]
        return [
            min(log(second / alpha) / log(first / second), LONGEST_GUESS)
            if first > second > alpha > 0
            else 0.0
            for (first, second), alpha in zip(pairwise(known + alphas), alphas, strict=False)
        ]

    def guess(self, z: Array, alpha: float, penalty: Penalty) -> Array:
        """Onward from z by the last move, without crossing a kink at 0."""
        (ratio,) = self.ratios([alpha])
        onward = penalty.stopped_at_kinks(z, z + ratio * (z - self.earlier(z))) if ratio else z
        return penalty.project(onward)


def _padded(z: Array, length: int) -> Array:
    return z if len(z) == length else np.concatenate([z, np.zeros(length - len(z))])
