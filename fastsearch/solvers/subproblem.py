"""What the working-set loop asks of the solver of its inner problem."""

from abc import ABC, abstractmethod

import numpy as np

from fastsearch.penalties.base import Penalty
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.plan import AT_ONCE
from fastsearch.solvers.trail import Trail


class Subproblem(ABC):
    """A datafit on a growing list of coordinates, with all the others at 0.

    It may work in float32: every round starts from a float64 gradient, so its error only slows
    the rounds, as in iterative refinement. When that shows, `refine` goes to float64.
    """

    records_start = True  # Whether a history has a row for the start, beside one for each round.
    gains_by_continuation = True
    wants_a_verdict = False  # Whether the last solve left a model too dear to form again for it.

    def __init__(self, precise: bool) -> None:
        self.coordinates = np.zeros(0, np.int64)
        self.precise = precise
        self.plan = AT_ONCE

    def add(self, coordinates: Array) -> None:
        self.coordinates = np.concatenate([self.coordinates, coordinates])

    def keep(self, kept: Array) -> None:
        self.coordinates = self.coordinates[kept]
        self.forget()

    def refine(self) -> None:
        if not self.precise:
            self.precise = True
            self.forget()

    @abstractmethod
    def forget(self) -> None:
        """Drop all that was built for the coordinates."""

    @abstractmethod
    def quota(self, penalty: Penalty, used: Array, alpha: float) -> int:
        """How many coordinates to admit in a round, beside those of the list that are `used`."""

    @abstractmethod
    def is_too_large(self, k: int, used: int) -> bool:
        """Whether k coordinates would be so slow that the idle ones should first be dropped."""

    def has_cheap_digits(self) -> bool:
        """Whether a close solve costs little more than a rough one."""
        return self.precise

    def has_dear_solves(self) -> bool:
        """Whether a solve that must be repeated wastes more than another pass over X would."""
        return False

    def accuracy(self, support: int, violators: int) -> float | None:
        """For a lone alpha: None if a rough solve serves best, and else the most of the KKT
        violation that a solve should leave."""
        return None if violators else 1.0

    def follow(
        self, Z: Array, corr: Array, penalty: Penalty, alphas: Array, tol: float, trail: Trail
    ) -> int:
        """If one call can, minimise from Z[0] at one alpha after another, into the rows of Z.
        Returns how many were finished; the next row is the point that corr then belongs to."""
        return 0

    @abstractmethod
    def minimize(
        self, z: Array, corr: Array, penalty: Penalty, tol: float, guess: Array | None
    ) -> bool:
        """As `Quadratic.minimize`. With a `guess`, which may be a better start, corr need not
        come from the whole of X."""
