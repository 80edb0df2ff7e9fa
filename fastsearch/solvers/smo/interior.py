"""The linear kernel by an interior point method, which the columns' units cannot slow down.

Each multiplier is split by sign into parts 0 <= a <= u. With x = (w, the equalities' multipliers),
a row of B for each part, and E the projection onto w, the optimum has

    E x - B'a + totals = 0,    B x + cost = z - v,    a z = 0,    (u - a) v = 0.

w is a variable of its own because X'b cancels: on a column of size 1e8, its rounding error alone
would move every score by about 1.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from fastsearch.linalg import Cholesky, jittered_cholesky
from fastsearch.problems.kernel.dual import Dual, Norm
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

MOST_STEPS = 150  # Each divides the gap by up to 1 / (1 - BOUNDARY), across float64's range.
BOUNDARY = 0.995  # The share of the way to the nearest bound that a step goes.
NEAR = 1e-7  # Below this relative gap, the multipliers that end at a bound begin to show.
EXHAUSTED = 1e-17  # And below this one, only rounding error is left.


class Iterate(NamedTuple):
    """A point, or a direction. `a`, `room` = u - a, `z` and `v` stay positive."""

    x: Array
    a: Array
    room: Array
    z: Array
    v: Array

    def moved(self, direction: "Iterate", step: float) -> "Iterate":
        return Iterate(*(now + step * change for now, change in zip(self, direction, strict=True)))

    def longest_step(self, direction: "Iterate") -> float:
        pairs = zip(self[1:], direction[1:], strict=True)
        return 1 / max(1e-3, *(-(change / now).min() for now, change in pairs))

    @property
    def gap(self) -> float:
        return float(self.a @ self.z + self.room @ self.v)


class Estimate(NamedTuple):
    """What a step has reached. The multipliers come only once they are worth judging."""

    weights: Array
    beta: Array | None
    objective: float
    gap: float


class InteriorPoint:
    """Mehrotra's predictor and corrector, for a dual whose kernel matrix is X X'."""

    def __init__(self, X: Any, dual: Dual, context: Context) -> None:
        self.dual = dual
        self.context = context
        self.n = X.shape[1]
        rising = np.flatnonzero(dual.high > 0)
        falling = np.flatnonzero(dual.low < 0)
        self.rows = np.concatenate([rising, falling])
        self.signs = np.repeat([1.0, -1.0], [len(rising), len(falling)])
        self.bounds = np.concatenate([dual.high[rising], -dual.low[falling]])
        centre = np.median(dual.y) if dual.total == 0 else 0.0  # It moves only the intercept.
        self.cost = dual.epsilon - self.signs * (dual.y[self.rows] - centre)
        equalities = [self.signs]
        totals = [dual.total]
        if dual.norm != Norm.PENALISED:
            equalities.append(np.ones(len(self.rows)))
            totals.append(dual.radius)
        self.totals = np.concatenate([np.zeros(self.n), totals])
        self.penalised = (np.arange(len(self.totals)) < self.n) * 1.0
        blocks = [_scaled_rows(X[self.rows], self.signs), np.transpose(equalities)]
        self.B: Any = sparse.hstack(blocks, "csr") if sparse.issparse(X) else np.hstack(blocks)

    def estimates(self) -> Iterator[Estimate]:
        half = self.bounds / 2
        slopes = np.full(len(half), abs(self.cost).mean() or 1.0)
        point = Iterate(np.zeros(len(self.totals)), half, half, slopes, slopes)
        for _ in range(MOST_STEPS):
            with np.errstate(all="ignore"):
                if (step := self._step(point)) is None:
                    return
            last, (predictor, point) = point, step
            w = point.x[: self.n]
            objective = float(-self.cost @ point.a - w @ w / 2)
            near = point.gap <= NEAR * abs(objective)
            beta = self._vertex(last, predictor, point) if near else None
            yield Estimate(w, beta, objective + point.gap, point.gap)
            if point.gap <= EXHAUSTED * abs(objective):
                return

    def _step(self, point: Iterate) -> tuple[Iterate, Iterate] | None:
        """The predictor and the next point, or None once rounding error has taken over."""
        _, a, room, z, v = point
        weights = 1 / (z / a + v / room)
        scaled = _scaled_rows(self.B, np.sqrt(weights))
        H = scaled.T @ scaled + np.diag(self.penalised)
        if not np.isfinite(H).all() or (factor := jittered_cholesky(H, self.context)) is None:
            return None
        predictor = self._direction(point, factor, weights, -z, -v)
        reached = point.moved(predictor, min(point.longest_step(predictor), 1)).gap
        target = (reached / point.gap) ** 3 * point.gap / (2 * len(a))
        lower = (target - predictor.a * predictor.z) / a - z
        upper = (target - predictor.room * predictor.v) / room - v
        direction = self._direction(point, factor, weights, lower, upper)
        after = point.moved(direction, min(BOUNDARY * point.longest_step(direction), 1))
        return (predictor, after) if 0 < after.gap < np.inf else None

    def _direction(
        self, point: Iterate, factor: Cholesky, weights: Array, lower: Array, upper: Array
    ) -> Iterate:
        """Newton's, if z and v would change by `lower` and `upper` where `a` stood still."""
        x, a, room, z, v = point
        slope = z - v + lower - upper - (self.B @ x + self.cost)
        dx = factor.solve((a + weights * slope) @ self.B - self.totals - self.penalised * x)
        da = weights * (slope - self.B @ dx)
        return Iterate(dx, da, -da, lower - z / a * da, upper + v / room * da)

    def _vertex(self, last: Iterate, predictor: Iterate, point: Iterate) -> Array:
        """Put each part on the bound that it heads for, and let the free ones make up for that.

        Of two numbers whose product must vanish, the one that falls faster is the zero (Tapia).
        """
        at_zero = predictor.a / last.a < predictor.z / last.z
        at_bound = predictor.room / last.room < predictor.v / last.v
        a = np.where(at_zero, 0, np.where(at_bound, self.bounds, point.a))
        free = ~(at_zero | at_bound)
        if free.any():
            columns = self.B[free].toarray().T if sparse.issparse(self.B) else self.B[free].T
            priority = np.where(self.penalised, 1, 1e3 * abs(columns).max())  # Equalities first.
            error = priority * (self.penalised * point.x + self.totals - a @ self.B)
            a[free] += linalg.lstsq(priority[:, None] * columns, error, lapack_driver="gelsy")[0]
        beta = np.bincount(self.rows, self.signs * a.clip(0, self.bounds), len(self.dual))
        return self.dual.feasible(beta)


def _scaled_rows(A: Any, factors: Array) -> Any:
    return sparse.diags_array(factors) @ A if sparse.issparse(A) else A * factors[:, None]
