"""Direction rules: where to head from a point. A variable that a bound holds stays out of it."""

import numpy as np

from fastsearch.linalg import cholesky
from fastsearch.optimize.box import EPS
from fastsearch.optimize.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import solve_cg

MEMORY = 10
SMALL_MEMORY = 20  # For up to 1,000 variables, where pairs cost less than the calls that they save.
FIRST_STEP = 0.3  # Relative to the size of x, where no curvature is known yet.


class Steepest:
    """d = -g."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.box = objective, objective.box

    def __call__(self, point: Point) -> Array:
        return self.downhill(point)

    def pairs(self) -> tuple[Array, Array]:
        """The steps and the changes of gradient that the rule remembers, as rows, oldest first."""
        none = np.zeros((0, self.objective.n))
        return none, none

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

    def __init__(self, objective: Objective, memory: int | None = None) -> None:
        super().__init__(objective)
        memory = memory or (SMALL_MEMORY if objective.n <= 1000 else MEMORY)
        self.memory = self.box.kernels.search.Memory(self.box.lower, self.box.upper, memory)

    def __call__(self, point: Point) -> Array:
        d, informed = self.memory.direction(point.x, self.objective.gradient(point))
        return d if informed else d * (FIRST_STEP / max(self.box.length(point.x, d), 1e-300))

    def pairs(self) -> tuple[Array, Array]:
        return self.memory.pairs()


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
        if (factor := cholesky(H)) is not None and 0 < (d := factor.solve(r)).dot(r) < np.inf:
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
        factor = cholesky(H + shift * np.eye(len(r)))
        if factor is not None and np.abs(d := factor.solve(r)).max() <= 1:
            return d
        shift *= 4
    return _unit(r)


def _unit(v: Array) -> Array:
    return v / np.abs(v).max()
