"""Direction rules: where to head from a point. A variable that a bound holds stays out of it."""

from collections import deque

import numpy as np
from scipy.linalg.lapack import dposv

from fastsearch.optimize.box import EPS
from fastsearch.optimize.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import solve_cg


class Steepest:
    """d = -g."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.box = objective, objective.box

    def __call__(self, point: Point) -> Array:
        return self.downhill(point)

    def downhill(self, point: Point) -> Array:
        return self.box.inward(point.x, -self.objective.gradient(point))


class Coordinate(Steepest):
    """d = -g_i e_i, for each axis i in turn."""

    axis = -1

    def __call__(self, point: Point) -> Array:
        self.axis = (self.axis + 1) % len(point.x)
        d = np.zeros_like(point.x)
        d[self.axis] = 1.0
        d[self.axis] = -self.objective.slope(point, d)
        return self.box.inward(point.x, d)


class Conjugate(Steepest):
    """d = -g + beta d_last, with Polak and Ribiere's beta; -g wherever that is not downhill."""

    last: tuple[Array, Array] | None = None

    def __call__(self, point: Point) -> Array:
        d = r = self.downhill(point)
        if self.last is not None:
            last_r, last_d = self.last
            beta = r.dot(r - last_r) / last_r.dot(last_r)
            if 0 < beta < np.inf:
                d = r + beta * last_d
                if self.box.bounded:
                    d = self.box.inward(point.x, d * self.box.free(point.x, point.g))
                d = d if d.dot(r) > 0 else r
        self.last = r, d
        return d


class QuasiNewton(Steepest):
    """d = -B g, where B is the BFGS estimate of the inverse Hessian from the last few steps."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self.last: tuple[Array, Array] | None = None
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=8)

    def __call__(self, point: Point) -> Array:
        r = self.downhill(point)
        free = self.box.free(point.x, point.g)
        if self.last is not None:
            s, y = point.x - self.last[0], (point.g - self.last[1]) * free
            if (sy := s.dot(y)) > 0:
                self.pairs.append((s, y, sy))
        self.last = point.x, point.g
        if not self.pairs:
            return 0.1 * r / max(self.box.length(point.x, r), 1e-300)
        return self.box.inward(point.x, self._two_loops(r) * free)

    def _two_loops(self, d: Array) -> Array:
        weights = []
        for s, y, sy in reversed(self.pairs):
            weights.append(s.dot(d) / sy)
            d -= weights[-1] * y
        _, y, sy = self.pairs[-1]
        d *= sy / y.dot(y)
        for s, y, sy in self.pairs:
            d += (weights.pop() - y.dot(d) / sy) * s
        return d


class Newton(Steepest):
    """H d = -g. Unless it is `pure`, the rule changes an H that would not lead downhill."""

    def __init__(self, objective: Objective, pure: bool = False) -> None:
        super().__init__(objective)
        self.pure, self.first_norm = pure, 0.0

    def __call__(self, point: Point) -> Array:
        d = self.downhill(point)
        if not 0 < d.dot(d) < np.inf:
            return d
        rule = self._factorised if self.objective.prefers_matrix(point) else self._truncated
        return self.box.inward(point.x, rule(point, d))

    def _factorised(self, point: Point, r: Array) -> Array:
        H = self.objective.hessian(point)
        if self.box.bounded:  # A held variable keeps only a positive diagonal entry, and stays put.
            free = self.box.free(point.x, point.g)
            H = np.where(np.outer(free, free), H, np.diag(~free * np.abs(H).max()))
        _, d, failed = dposv(H, r)
        if not failed and 0 < d.dot(r) < np.inf:
            return d
        size = self.box.size(point.x)
        if not np.isfinite(H).all():
            return size * _unit(size * r)
        H, r = H * np.outer(size, size), r * size
        return size * (np.linalg.lstsq(H, r)[0] if self.pure else _shifted(H, r))

    def _truncated(self, point: Point, r: Array) -> Array:
        """Conjugate gradient, loosely at first and more closely as the gradient falls."""
        free = self.box.free(point.x, point.g)
        product, norm = self.objective.hessian_product(point), np.linalg.norm(r)
        self.first_norm = self.first_norm or float(norm)
        rtol = 1e-12 if self.pure else min(0.1, (norm / self.first_norm) ** 0.5)
        solution = solve_cg(
            (lambda v: product(v) * free) if self.box.bounded else product, r, rtol, 10 * len(r)
        )
        return solution.x if solution.iterations else r / self.box.length(point.x, r)


def _shifted(H: Array, r: Array) -> Array:
    """Solve (H + shift I) d = r, raising the shift until that is definite and all |d_i| <= 1."""
    shift = max(1e-3 * np.abs(r).max(), -1.1 * H.diagonal().min(), EPS * np.abs(H).max(), 1e-300)
    while shift < np.inf:
        _, d, failed = dposv(H + shift * np.eye(len(r)), r)
        if not failed and np.abs(d).max() <= 1:
            return d
        shift *= 4
    return _unit(r)


def _unit(v: Array) -> Array:
    return v / np.abs(v).max()
