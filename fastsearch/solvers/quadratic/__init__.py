"""A quadratic plus a penalty, on columns of norm about 1: every working set's inner problem.

`gram`, `sweeps`, `dual_newton`, `dual_groups` and `accelerated` each hold the Hessian in their own
way, and are a `Quadratic`.
"""

from typing import Protocol

from fastsearch.penalties.base import Penalty
from fastsearch.runtime.arrays import Array


class Quadratic(Protocol):
    def product(self, d: Array) -> Array:
        """The Hessian times d."""

    def minimize(self, z: Array, corr: Array, penalty: Penalty, tol: float) -> bool:
        """Start from z, where minus the quadratic's gradient is corr, and update both in place
        until no coordinate violates its KKT condition by more than tol. Returns whether it got
        there within its allowance of work and the fit's time."""
