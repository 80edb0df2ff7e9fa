"""The penalised quadratic by Newton's method on its dual, for a support that outnumbers the rows.

With A for the weighted columns and u for A (z - start), the best z for a given u is a proximal
step, and the equation that is left, u = A (z(u) - start), has one unknown for each row. Its
Jacobian is I + A J A', where J is that of the proximal map. An L1 term makes z(u) jump, so each
solve also pays rho |z - center|^2 / 2, and the centre follows z: the semismooth Newton augmented
Lagrangian method of Li, Sun and Toh (2018).
"""

import numpy as np

from fastsearch.data.blocks import ColumnBlock
from fastsearch.linalg import Cholesky, jittered_cholesky
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.runtime.arrays import Array

MAX_STEPS = 60
PROXIMITY = 0.03  # rho + l2, relative to l1 / |z|. With less, the dual's kinks are too sharp.
SPREAD = 0.3  # A column's correlation with the dual's gradient is seldom a larger share of it.
STALE = 0.3  # A column's share of the Jacobian is renewed once it is off by this much.
SLOW = 0.3  # A step that leaves more of the dual's gradient than this calls for a closer Jacobian.
FLAT = 0.3  # The line search ends where the slope is this share of the first.
TRIALS = 12


class DualNewtonQuadratic:
    """For least squares on the block's columns, under an elastic net."""

    def __init__(self, block: ColumnBlock, weights: Array) -> None:
        self._block = block
        self._roots = np.sqrt(weights)
        self._J = np.zeros(len(block))
        self._factor: Cholesky | None = None

    def refresh(self) -> None:
        """Take in the columns that the block has gained."""
        self._J = np.append(self._J, np.zeros(len(self._block) - len(self._J)))

    def product(self, d: Array) -> Array:
        return self._correlate(self._combine(d))

    def minimize(self, z: Array, corr: Array, penalty: Penalty, tol: float) -> bool:
        context, start = self._block.X.context, z.copy()
        context.team.limit_blas()
        assert isinstance(penalty, ElasticNetPenalty)
        rho = _proximity(penalty, z)
        u, center = np.zeros(len(self._roots)), start
        c = corr.copy()  # The correlations that u stands for.
        w = penalty.prox(center + c / rho, 1 / rho)
        previous = np.inf
        for _ in range(MAX_STEPS):
            gradient = u - self._combine(w - start)
            size, bias = float(np.linalg.norm(gradient)), rho * np.abs(w - center).max()
            if SPREAD * size <= max(tol, bias) or context.expired:
                exact = c + self._correlate(gradient)
                if (solved := penalty.violation(w, exact).max() <= tol) or context.expired:
                    z[:], corr[:] = w, exact
                    return bool(solved)
                if bias > tol / 2:
                    center, previous = w, np.inf
                    w = penalty.prox(center + c / rho, 1 / rho)
                    gradient = u - self._combine(w - start)
                    size = float(np.linalg.norm(gradient))
            factor = self._factored(penalty, w, rho, size > SLOW * previous)
            if factor is None:
                break
            step, previous = -factor.solve(gradient), size
            change = self._correlate(step)
            t, w = self._search(
                penalty, center + c / rho, rho, w, step, change, float(step @ gradient)
            )
            u += t * step
            c -= t * change
        exact = corr - self.product(w - start)
        if penalty.value(w) - (corr + exact) @ (w - start) / 2 < penalty.value(start):
            z[:], corr[:] = w, exact
        return False

    def _combine(self, d: Array) -> Array:
        return self._roots * self._block.matvec(d)

    def _correlate(self, u: Array) -> Array:
        return self._block.rmatvec(self._roots * u)

    def _search(
        self,
        penalty: Penalty,
        x: Array,
        rho: float,
        w: Array,
        step: Array,
        change: Array,
        first: float,
    ) -> tuple[float, Array]:
        """A length at which the dual's slope is nearly 0, by false position, and z there."""
        low, high, t = (0.0, first), None, 1.0
        for trial in range(TRIALS):
            moved = penalty.prox(x - t / rho * change, 1 / rho)
            slope = first + t * (step @ step) - change @ (moved - w)
            if abs(slope) <= FLAT * -first or (high is None and slope < 0) or trial == TRIALS - 1:
                break
            low, high = ((t, slope), high) if slope < 0 else (low, (t, slope))
            assert high is not None
            t = low[0] + (high[0] - low[0]) * min(max(low[1] / (low[1] - high[1]), 0.2), 0.8)
        return t, moved

    def _factored(
        self, penalty: ElasticNetPenalty, w: Array, rho: float, slow: bool
    ) -> Cholesky | None:
        """Of I + A J A', in which only the columns whose entries of J have changed are renewed."""
        J = ((w != 0) & (penalty.lower < w) & (w < penalty.upper)) / (rho + penalty.l2)
        stale = np.flatnonzero(np.abs(J - self._J) > (STALE / 10 if slow else STALE) * J)
        if self._factor is None or 2 * len(stale) > np.count_nonzero(J):
            self._system = np.eye(len(self._roots))  # This also sheds rounding error.
            self._J = 0 * J
            stale = np.flatnonzero(J)
        elif not len(stale):
            return self._factor
        change = np.bincount(stale, (J - self._J)[stale], len(J))
        if change.max() > 0:
            self._system += self._block.outer(self._roots, change.clip(0))
        if change.min() < 0:
            self._system -= self._block.outer(self._roots, -change.clip(None, 0))
        self._J[stale] = J[stale]
        self._factor = jittered_cholesky(self._system, self._block.X.context)
        return self._factor


def _proximity(penalty: ElasticNetPenalty, z: Array) -> float:
    used = z != 0
    if not used.any():
        return PROXIMITY
    l2 = float(np.median(penalty.l2[used]))
    wanted = PROXIMITY * float(np.median(penalty.l1[used] / np.abs(z[used])))
    return max(wanted - l2, l2 / 1000) or PROXIMITY
