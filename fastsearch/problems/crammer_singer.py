"""Crammer and Singer's SVM, which fits all K classes at once, with free intercepts.

With the margins M = X W + b - Y, for the classes' indicators Y:

    P = |W|^2 / 2 + sum_i c_i (max_k M_ik - M_iy)      D = sum_i a_iy - |X'a|^2 / 2

The multipliers are a = c Y - s, where a row's shares s are >= 0 and sum to its cost c. Intercepts
ask that each column of a sums to 0. P - D is |W - X'a|^2 / 2 + sum s (max M - M).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from fastsearch.data.matrix import Matrix
from fastsearch.linalg import solve_semidefinite
from fastsearch.problems.certificate import from_gap
from fastsearch.problems.hinge import MOST_ROUNDING, SLACK_ERROR, Judged
from fastsearch.runtime.arrays import Array

BALANCED = 1e-12  # Columns of a that sum to this share of their size sum to rounding error.


class Joint(NamedTuple):
    """A primal point and multipliers, with a column for each class."""

    W: Array
    b: Array  # The scores at the problem's centre.
    margins: Array
    shares: Array
    dual_W: Array  # X'a, which is W at the optimum.


@dataclass(frozen=True)
class CrammerSinger:
    X: Matrix
    Y: Array
    costs: Array
    fit_intercept: bool
    center: Array | None

    @cached_property
    def upper(self) -> Array:
        """The multipliers' upper bounds, which are also the shares of a = 0."""
        return self.Y * self.costs[:, None]

    def scores(self, W: Array, b: Array) -> Array:
        return self.X.matvec(W, self.center) + b if W.any() else b + 0 * self.Y

    def dual_W(self, shares: Array) -> Array:
        return self.X.rmatvec(self.upper - shares, self.center)

    def joint(self, W: Array, b: Array, shares: Array) -> Joint:
        """Afresh from the data, with the multipliers made feasible."""
        shares = self.balanced(shares)
        return Joint(W, b, self.scores(W, b) - self.Y, shares, self.dual_W(shares))

    def judged(self, joint: Joint, tol: float) -> Judged:
        W, b, margins, shares, dual_W = joint
        shortfalls = margins.max(axis=1, keepdims=True) - margins
        error = W - dual_W
        primal = np.vdot(W, W) / 2 + np.vdot(self.upper, shortfalls)
        gap = np.vdot(error, error) / 2 + np.vdot(shares, shortfalls)
        violation = max((shortfalls * (shares > 0)).max(), np.abs(error).max())
        rounding = SLACK_ERROR * (1 + np.abs(b).max()) * self.costs.sum()
        rounding = min(rounding, MOST_ROUNDING * primal)
        return Judged(joint, from_gap(primal, gap, violation, tol, rounding))

    def balanced(self, shares: Array) -> Array:
        """Shares near these, for which each column of a sums to 0.

        Rows that are split between classes give way if they can, which costs the dual only to
        second order. Otherwise each class's multipliers shrink until their flows balance.
        """
        if not self.fit_intercept or self._is_balanced(shares):
            return shares
        split = np.flatnonzero(np.count_nonzero(shares, axis=1) > 1)
        own = shares[split]
        fractions = own / self.costs[split, None]
        laplacian = np.diag(own.sum(axis=0)) - own.T @ fractions
        prices = solve_semidefinite(laplacian, (self.upper - shares).sum(axis=0))
        moved = shares.copy()
        moved[split] *= 1 + prices - (fractions @ prices)[:, None]
        if moved.min() >= 0 and self._is_balanced(moved):
            return moved
        flows = self.Y.T @ (self.upper - shares)
        factors = np.abs(null_space(flows.T, BALANCED).sum(axis=1))
        moved = self.upper + (self.Y @ factors / (factors.max() or 1))[:, None] * (
            shares - self.upper
        )
        return moved if self._is_balanced(moved) else self.upper

    def _is_balanced(self, shares: Array) -> bool:
        a = self.upper - shares
        rounding = BALANCED * np.vdot(a, self.Y) + SLACK_ERROR * self.costs.max()
        return bool(np.abs(np.ones(len(a)) @ a).max() <= rounding)
