"""The objective of stochastic descent, and a lower bound on it from one pass over the rows.

    F(w, b) = sum_i s_i loss(y_i, <x_i, w> + b) / m + l1 |w|_1 + l2 |w|^2 / 2

The dual point is the slopes g_i of the losses, each times a factor t_i in [0, 1]. One factor is for
the positive slopes and one for the negative, which makes them sum to 0, as a free b demands. No
loss needs its conjugate written out: Fenchel's equality gives it at g, and for a nonnegative loss
of bounded curvature, conj(t g) <= t conj(g) - t (1 - t) g^2 / (2 curvature).
"""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite, nan
from typing import Any, NoReturn

import numpy as np

from fastsearch.data.rows import Reader, Rows
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.row_loss import RowLoss
from fastsearch.problems.user_loss import Loss
from fastsearch.runtime.arrays import Array


class Diverged(ValueError):
    """The objective overflowed, or grew far beyond where it began."""


@dataclass(frozen=True)
class Bounds:
    """dual <= the optimum <= primal, where the dual is NaN if no bound exists.

    `gradient` is the loss's, with the intercept's part last; `noise` is the mean square slope.
    """

    primal: float
    dual: float
    kkt_violation: float
    gradient: Array
    noise: float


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
            slopes, losses, squares = sums / m
            primal = float(losses.sum()) + self.penalty(coef)
            if not isfinite(primal):
                raise Diverged("the objective is not finite")
            pull = np.append(gradients[0] + gradients[1], slopes.sum() if self.fit_intercept else 0)
            violation = max(self.regulariser.violation(coef, -pull[:-1]).max(), abs(pull[-1]))
            dual = self._dual(coef, intercept, gradients, sums / m) if self._has_dual else nan
        return Bounds(primal, min(dual, primal), float(violation), pull, float(squares.sum()))

    @property
    def _has_dual(self) -> bool:
        return self.source is None and self.l1 + self.l2 > 0

    @cached_property
    def regulariser(self) -> ElasticNetPenalty:
        return ElasticNetPenalty.of(np.array([self.l1]), np.array([self.l2]))

    def _dual(self, coef: Array, intercept: float, gradients: Array, sums: Array) -> float:
        slopes, losses, squares = sums
        tangents = losses - np.einsum("kj,j", gradients, coef)  # Each side's sum of -conj(g).
        t = np.ones(2)
        if self.fit_intercept:
            np.divide(np.abs(slopes).min(), np.abs(slopes), out=t, where=slopes != 0)
        else:
            tangents -= intercept * slopes
        v = t[0] * gradients[0] + t[1] * gradients[1]
        bend = squares / (2 * self.loss.curvature)
        linear, quadratic = t @ (tangents + bend), t**2 @ bend

        def best(ceiling: float, conjugate: float) -> float:
            """The bound's maximum over a further common factor u, as h*(u v) <= u^2 h*(v)."""
            total = quadratic + conjugate
            u = min(linear / (2 * total), ceiling) if total > 0 else ceiling
            return float(u * (linear - u * total)) if u > 0 < linear else 0.0

        within_l1 = best(self.regulariser.feasible_scale(v), 0.0) if self.l1 else 0.0
        return max(within_l1, best(1.0, self.regulariser.conjugate(v)) if self.l2 else 0.0)
