"""Newton's method on a hinge whose corner is rounded over a band of slacks that narrows.

Around anchors a0, the multipliers a(u) = clip(a0 + c u / width, 0, c) are the derivative of a
rounded hinge, and only the rows strictly inside the band have curvature. Each stage minimises
that objective, then moves the anchors to a and narrows the band. This is the augmented Lagrangian
method, so it reaches the exact optimum at a finite width.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dposv

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.matrix import Matrix
from fastsearch.problems.hinge import Hinge, Pair
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import solve_cg

NARROWING = 4
NARROWEST = 1e-15
MOST_FACTORED = 1500  # Columns up to which a Cholesky factor beats conjugate gradient.


def newton_steps(problem: Hinge, start: Pair, tol: float) -> Iterator[Pair]:
    """Better and better pairs, until rounding error takes over."""
    pair, anchors = start, start.a if start.a.any() else problem.costs / 2
    width = 1.0 if start.w.any() else 4.0  # At w = 0 the band must hold the slack 1.
    if problem.squared:  # It is round already.
        anchors, width = np.zeros_like(anchors), 0.5
    while width > NARROWEST:
        band = _Band(problem, anchors, problem.costs / width)
        pair, settled = band.at(pair), False
        while not settled:
            pair, decrease = band.step(pair)
            yield problem.feasible(pair)
            settled = band.settled(pair, decrease, tol)
        if problem.squared:
            return
        anchors, width = pair.a, width / NARROWING


class _Band:
    """The objective of one stage."""

    def __init__(self, problem: Hinge, anchors: Array, rates: Array) -> None:
        self.problem, self.anchors, self.rates = problem, anchors, rates
        self.kernels = problem.X.context.kernels.hinge

    def at(self, pair: Pair) -> Pair:
        """The pair with the multipliers that its slacks call for."""
        self.z = self.anchors + self.rates * pair.slack
        a = np.minimum(np.maximum(self.z, 0), self.problem.top)
        return pair._replace(a=a, pull=pair.pull + self.problem.pull(a - pair.a))

    def step(self, pair: Pair) -> tuple[Pair, float]:
        """The next pair, and about twice what the objective fell by."""
        p = self.problem
        gw, gb = pair.w - pair.pull, -(pair.a @ p.signs) * p.fit_intercept
        dw, db = self._direction(gw, gb)
        descent, q = -(gw @ dw + gb * db), p.margins(dw, db)
        if not 0 < descent < np.inf:
            return pair, 0.0
        t = self._line_search(descent, dw @ dw, q)
        moved = pair._replace(w=pair.w + t * dw, b=pair.b + t * db, slack=pair.slack - t * q)
        return self.at(moved), t * descent

    def settled(self, pair: Pair, decrease: float, tol: float) -> bool:
        """Whether the band's width, and not the distance from its minimum, holds the gap up."""
        loss, gap, _ = self.kernels.totals(
            pair.slack, pair.a, self.problem.costs, self.problem.squared
        )
        primal = pair.w @ pair.w / 2 + loss
        return not decrease > (
            gap * 0.3 if gap > 0.7 * tol * primal else 1e-3 * gap + 1e-28 * primal
        )

    def _direction(self, gw: Array, gb: float) -> tuple[Array, float]:
        """Centring the band's rows on their own mean takes b out of Newton's equations."""
        p = self.problem
        curvature = self.rates * ((self.z > 0) & (self.z < p.top))
        total = curvature.sum()
        if total == 0:
            return -gw, -gb / self.rates.max()
        if not p.fit_intercept:
            return -_solve(p.X, curvature, np.zeros(len(gw)), gw), 0.0
        shift = p.X.rmatvec(curvature, p.center) / total
        center = shift if p.center is None else p.center + shift
        dw = -_solve(p.X, curvature, center, gw - shift * gb)
        return dw, -gb / total - shift @ dw

    def _line_search(self, descent: float, dd: float, q: Array) -> float:
        """The root of the objective's slope, which is piecewise linear and rises from -descent."""
        low, high, t = 0.0, np.inf, 1.0
        for _ in range(200):
            rise, curvature = self.kernels.slope(self.z, self.rates, self.problem.top, q, t)
            slope, curvature = t * dd + rise - descent, curvature + dd
            if abs(slope) <= 1e-2 * descent and (curvature > dd or slope <= 0):
                return t
            low, high = (t, high) if slope < 0 else (low, t)
            t = t - slope / curvature if curvature else np.inf
            if not low < t < high:
                t = 2 * low if high == np.inf else (low + high) / 2 if low else high / 8
            if not high - low > 1e-14 * low:
                break
        return low


def _solve(X: Matrix, curvature: Array, center: Array, g: Array) -> Array:
    """(I + Z' diag(curvature) Z)^-1 g for Z = X - center."""
    n = len(g)
    if n <= MOST_FACTORED:
        H = X.gram(curvature, np.arange(n), center, np.ones(n))
        H.flat[:: n + 1] = H.diagonal() * (1 + 1e-13) + 1  # Rounding may dwarf the identity.
        _, d, failed = dposv(H, g)
        if not failed:
            return d
    rows = np.flatnonzero(curvature)
    if not isinstance(X, DenseMatrix) or len(rows) * n <= max(X.size // 16, 1 << 20):
        X, curvature = X.take_rows(rows), curvature[rows]
    diagonal = 1 + X.moments(curvature).squares / 100

    def multiply(v: Array) -> Array:
        return v + X.rmatvec(curvature * X.matvec(v, center), center)

    def stop(x: Array, residual: Array) -> bool:
        return X.context.expired

    return solve_cg(multiply, g, 0.02, 2 * min(n, len(rows)) + 20, lambda r: r / diagonal, stop).x
