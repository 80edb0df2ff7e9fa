"""The linear one-class SVM as an objective of stochastic descent.

    F(w, b) = sum_i s_i max(1 - <x_i, w> - b, 0) / m + cost b + nu |w|^2 / 2

The cost is nu times the mean weight, so that the share nu of the weight ends outside. Any
multipliers 0 <= a_i <= s_i / m, which must sum to the cost if b is free, give the lower bound

    (1 - b) sum_i a_i + cost b - |X' a|^2 / (2 nu).
"""

from math import isfinite

import numpy as np

from fastsearch.problems.risk import Bounds, Diverged, Risk
from fastsearch.runtime.arrays import Array


class OneClassRisk(Risk):
    """`l2` is nu."""

    def bounds(self, coef: Array, intercept: float) -> Bounds:
        X = self.rows.X
        shares = self.weights / len(self.y)
        with np.errstate(all="ignore"):
            excess = 1 - intercept - X.matvec(coef)
            if not np.isfinite(excess).all():
                X.check_finite()
            primal = float(np.einsum("i,i", shares, np.maximum(excess, 0)))
            primal += self.intercept_cost * intercept + self.penalty(coef)
            if not isfinite(primal):
                raise Diverged("the objective is not finite")
            multipliers = outside = shares * (excess >= 0)
            if self.fit_intercept:  # Those of the best b for this w: the lowest scores, in full.
                order = np.argsort(-excess)
                ranked = shares[order]
                multipliers = np.empty(len(order))
                multipliers[order] = (self.intercept_cost - ranked.cumsum() + ranked).clip(
                    0, ranked
                )
            v = X.rmatvec(multipliers)
            dual = (1 - intercept) * multipliers.sum() + self.intercept_cost * intercept
            dual -= np.einsum("j,j", v, v) / (2 * self.l2)
            slope = (self.intercept_cost - outside.sum()) * self.fit_intercept
            violation = max(np.abs(self.l2 * coef - v).max(), abs(slope))
        dual = min(float(dual), primal)
        return Bounds(primal, dual, float(violation))
