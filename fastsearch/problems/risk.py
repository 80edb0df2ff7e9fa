"""The objective of stochastic descent, and a lower bound on it from one pass over the rows.

    F(w, b) = sum_i s_i loss(y_i, <x_i, w> + b) / m + l1 |w|_1 + l2 |w|^2 / 2

The bound is Fenchel's. The dual point is the slopes g_i of the losses, each times a
factor t_i in [0, 1]. One factor is for the positive slopes and one for the negative, which makes
them sum to 0, as a free b demands. No loss needs its conjugate written out: Fenchel's equality
gives it at g, and for a nonnegative loss of bounded curvature,

    conj(t g) <= t conj(g) - t (1 - t) g^2 / (2 curvature)
"""

from dataclasses import dataclass
from math import isfinite, nan
from typing import Any, NoReturn

import numpy as np

from fastsearch.data.rows import Reader, Rows
from fastsearch.problems.row_loss import RowLoss
from fastsearch.problems.user_loss import Loss
from fastsearch.runtime.arrays import EPS, Array

_UNIT = np.ones(1)


class Diverged(ValueError):
    """The objective overflowed, or grew far beyond where it began."""


@dataclass(frozen=True)
class Bounds:
    """dual <= the optimum <= primal, where the dual is NaN if no bound exists."""

    primal: float
    dual: float
    kkt_violation: float


@dataclass(frozen=True)
class Risk:
    """`source` is the user's `Loss`, if `loss` came from one."""

    rows: Rows
    y: Array
    weights: Array
    loss: RowLoss
    l1: float
    l2: float
    fit_intercept: bool
    source: Loss | None
    intercept_cost: float = 0.0  # The objective's term in b is this times b.

    def penalty(self, coef: Array) -> float:
        squares = np.einsum("j,j", coef, coef) if self.l2 else 0.0
        return float(self.l2 / 2 * squares + (self.l1 * np.abs(coef).sum() if self.l1 else 0.0))

    def sum_gradients(self, iterate: Any, read: Reader, order: Array) -> Array:
        """Over those rows, a line for each sign of the slope g. It starts with sum s g x, and ends
        with the three sums of s g, s loss and s g^2."""
        n = self.rows.shape[1]

        def partial(at: slice) -> Array:
            out = np.zeros((2, n + 11))
            examples, places = read(order[at])
            row, p = iterate.sum_gradients(examples, places, self.loss, out)
            if row >= 0:
                self.fail(examples.y[row], p)
            return out

        return self.rows.context.team.total(partial, self.rows.split(len(order)))

    def fail(self, y: float, p: float) -> NoReturn:
        """Raise the reason why this prediction's loss is not finite."""
        self.rows.X.check_finite()
        y = self.loss.target(y)
        if self.source is not None and abs(p) < 1e100:
            with np.errstate(all="ignore"):
                self.source._explain(y, p)
        raise Diverged(f"the loss is not finite at y={y:g} and prediction={p:g}")

    def bounds(self, coef: Array, intercept: float) -> Bounds:
        """At t times the dual point, the loss's share of the bound is t (linear - t quadratic)."""
        m = self.rows.shape[0]
        kernels = self.rows.context.kernels.stochastic
        iterate = kernels.Iterate(coef, intercept, _UNIT, None, self.rows.sparse)
        sums = self.sum_gradients(iterate, self.rows.reader(self.y, self.weights), np.arange(m))
        slopes, losses, squares = ((a / m, b / m) for a, b in sums[:, -3:].T.tolist())
        least = min(map(abs, slopes))
        factors = [least / abs(slope) if self.fit_intercept and slope else 1.0 for slope in slopes]

        def penalty_terms(t: float) -> tuple[float, ...]:
            shares = t * factors[0], t * factors[1]
            return kernels.penalty_terms(coef, sums, 1 / m, *shares, self.l1, self.l2)

        penalty, violation, product, pull, conjugate = penalty_terms(1.0)
        primal = sum(losses) + penalty
        if not isfinite(primal):
            raise Diverged("the objective is not finite")
        if self.fit_intercept:
            violation = max(violation, abs(sum(slopes)))
        if self.source is not None or not self.l1 + self.l2 > 0:
            return Bounds(primal, nan, violation)
        linear, quadratic = -product, 0.0
        for factor, slope, loss, square in zip(factors, slopes, losses, squares, strict=True):
            bulge = square / (2 * self.loss.curvature)
            linear += factor * (loss + bulge - (0.0 if self.fit_intercept else intercept * slope))
            quadratic += factor * factor * bulge

        def best(curvature: float, longest: float) -> float:
            """Far from the optimum a shorter point proves more."""
            return min(max(linear / (2 * curvature), 0.0), longest) if curvature > 0 else longest

        dual = 0.0  # No objective is negative.
        if self.l2:  # Here h*(t corr) <= t^2 h*(corr), with equality if there is no L1 penalty.
            t = best(quadratic + conjugate, 1.0)
            conjugate = penalty_terms(t)[-1] if self.l1 else t * t * conjugate
            dual = max(dual, t * (linear - t * quadratic) - conjugate)
        if self.l1:  # Within l1 of zero, h* vanishes.
            t = best(quadratic, self.l1 / pull * (1 - EPS) if pull > self.l1 else 1.0)
            dual = max(dual, t * (linear - t * quadratic))
        return Bounds(primal, min(dual, primal), violation)
