"""The objective of stochastic descent, and a lower bound on it from one pass over the rows.

    F(w, b) = sum_i s_i loss(y_i, <x_i, w> + b) / m + l1 |w|_1 + l2 |w|^2 / 2

The bound is that of `problems.gap`. The dual point is the slopes g_i of the losses, each times a
factor t_i in [0, 1]. One factor is for the positive slopes and one for the negative, which makes
them sum to 0, as a free b demands. No loss needs its conjugate written out: Fenchel's equality
gives it at g, and for a nonnegative loss of bounded curvature,

    conj(t g) <= t conj(g) - t (1 - t) g^2 / (2 curvature)
"""

from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite, nan
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastsearch.data.rows import Reader, Rows
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.gap import DualPoint, duality_gap
from fastsearch.problems.row_loss import RowLoss
from fastsearch.problems.user_loss import Loss
from fastsearch.runtime.arrays import Array


class Diverged(ValueError):
    """The objective overflowed, or grew far beyond where it began."""


@dataclass(frozen=True)
class Bounds:
    """dual <= the optimum <= primal, where the dual is NaN if no bound exists."""

    primal: float
    dual: float
    kkt_violation: float


class _Side(NamedTuple):
    """Means over all the rows, of what those with one sign of the slope g contribute."""

    slope: float  # s g
    loss: float  # s loss
    square: float  # s g^2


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

    def sum_gradients(self, iterate: Any, read: Reader, order: Array) -> tuple[Array, Array]:
        """Over those rows, and for each sign of the slope g: sum s g x, and the three sums of
        s g, s loss and s g^2."""
        n = self.rows.shape[1]

        def partial(at: slice) -> Array:
            out = np.zeros((2, n + 11))
            examples, places = read(order[at])
            row, p = iterate.sum_gradients(examples, places, self.loss, out)
            if row >= 0:
                self.fail(examples.y[row], p)
            return out

        sums = self.rows.context.team.total(partial, self.rows.split(len(order)))
        return sums[:, :n], sums[:, -3:].T

    def fail(self, y: float, p: float) -> NoReturn:
        """Raise the reason why this prediction's loss is not finite."""
        self.rows.X.check_finite()
        y = self.loss.target(y)
        if self.source is not None and abs(p) < 1e100:
            with np.errstate(all="ignore"):
                self.source._explain(y, p)
        raise Diverged(f"the loss is not finite at y={y:g} and prediction={p:g}")

    def bounds(self, coef: Array, intercept: float) -> Bounds:
        m = self.rows.shape[0]
        kernels = self.rows.context.kernels.stochastic
        iterate = kernels.Iterate(coef, intercept, np.ones(1), None, self.rows.sparse)
        read = self.rows.reader(self.y, self.weights)
        gradients, sums = self.sum_gradients(iterate, read, np.arange(m))
        with np.errstate(all="ignore"):
            gradients /= m
            sides = [_Side(*side) for side in (sums.T / m).tolist()]
            primal = sides[0].loss + sides[1].loss + self.penalty(coef)
            if not isfinite(primal):
                raise Diverged("the objective is not finite")
            violation = self.regulariser.violation(coef, -gradients[0] - gradients[1]).max()
            if self.fit_intercept:
                violation = max(violation, abs(sides[0].slope + sides[1].slope))
            if not self._has_dual:
                return Bounds(primal, nan, float(violation))
            point = self._dual_point(coef, intercept, gradients, sides)
            gap = float(duality_gap(self.regulariser, coef, point))
        # No objective is negative, so 0 is a bound too.
        return Bounds(primal, primal - max(gap, 0.0) if gap < primal else 0.0, float(violation))

    @property
    def _has_dual(self) -> bool:
        return self.source is None and self.l1 + self.l2 > 0

    @cached_property
    def regulariser(self) -> ElasticNetPenalty:
        return ElasticNetPenalty(np.array([[self.l1], [self.l2], [-inf], [inf]]))

    def _dual_point(
        self, coef: Array, intercept: float, gradients: Array, sides: list[_Side]
    ) -> DualPoint:
        """At t times the point, minus the loss's conjugate is at least t (linear - t quadratic)."""
        least = min(abs(side.slope) for side in sides)
        factors = []
        linear = quadratic = product = 0.0
        for side, own in zip(sides, np.einsum("kj,j", gradients, coef).tolist(), strict=True):
            factor = least / abs(side.slope) if self.fit_intercept and side.slope else 1.0
            tangent = side.loss - own - (0.0 if self.fit_intercept else intercept * side.slope)
            bulge = side.square / (2 * self.loss.curvature)
            linear += factor * (tangent + bulge)
            quadratic += factor * factor * bulge
            product += factor * own
            factors.append(-factor)
        corr = np.einsum("k,kj", factors, gradients)
        # Far from the optimum a shorter point proves more. Here h*(t corr) <= t^2 h*(corr).
        total = quadratic + (float(self.regulariser.conjugate(corr)) if self.l2 else 0.0)
        length = min(max(linear / (2 * total), 0.0), 1.0) if total > 0 else 1.0
        if self.l1:
            within = float(self.regulariser.feasible_scale(corr))
            length = max(length, min(within, linear / (2 * quadratic)) if quadratic else within)
        loss = sides[0].loss + sides[1].loss

        def loss_gap(t: Any) -> float:
            t = length * float(t)
            return loss - t * (linear - t * quadratic + product)

        corr *= length
        return DualPoint(corr, 0.0, loss_gap)
