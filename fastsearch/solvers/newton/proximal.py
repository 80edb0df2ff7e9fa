"""Proximal Newton: each direction minimises the loss's quadratic model plus the true penalty.

That is the Lasso's subproblem, in the variables theta * norms, and its solvers do the work.
"""

from typing import Any

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.problems.penalty import Penalty
from fastsearch.problems.smooth.hessian import hessian_product
from fastsearch.problems.smooth.objective import Expansion, Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.lasso.accelerated import MatrixFreeQuadratic
from fastsearch.solvers.lasso.gram import GramQuadratic
from fastsearch.solvers.lasso.sweeps import SparseQuadratic
from fastsearch.solvers.newton.directions import Economy, without_drift
from fastsearch.solvers.newton.iteration import Progress

LARGEST_GRAM = 3000


class Proximal(Economy):
    """On the Gram matrix of the model or, where that would be too large, on products with it."""

    def __call__(self, point: Point, progress: Progress) -> Array:
        objective, rows = self.objective, self.rows
        norms = objective.by_row(objective.norms[rows])
        start = point.theta[rows] * norms
        z, g = start.flatten(), (-point.gradient[rows] / norms).ravel()
        _minimise(self._quadratic(point, progress), z, g, _penalty(objective, rows), progress)
        return without_drift(objective, _step_to(z.reshape(start.shape) / norms, point, rows))

    def _quadratic(self, point: Point, progress: Progress) -> Any:
        size = point.theta[self.rows].size
        if size > LARGEST_GRAM:
            return MatrixFreeQuadratic(_Products(self.objective, point, self.rows), np.arange(size))
        H = self.hessian(point, progress)
        H.flat[:: len(H) + 1] += 1e-14 * H.diagonal().max() + 1e-290  # No curvature may be 0.
        return GramQuadratic(H, self.objective.samples.context)


class _Products:
    """The model's Hessian, as `MatrixFreeQuadratic` asks for it."""

    def __init__(self, objective: Objective, point: Point, rows: Array) -> None:
        self.objective, self.point, self.rows = objective, point, rows
        self.context, self.norms = (
            objective.samples.context,
            objective.by_row(objective.norms[rows]),
        )
        self.scale = np.ones(point.theta[rows].size)

    def hessian_product(self, z: Array) -> Array:
        d = self.objective.zeros()
        d[self.rows] = z.reshape(len(self.rows), *d.shape[1:]) / self.norms
        return (hessian_product(self.objective, self.point, d)[self.rows] / self.norms).ravel()


class Sweeping:
    """Sweeps over sparse columns in memory. Centring them by the curvature removes the intercept."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.columns = objective, np.flatnonzero(objective.norms[:-1])

    def __call__(self, point: Point, progress: Progress) -> Array:
        objective, j, part = self.objective, self.columns, point.rows
        assert isinstance(part, Expansion)
        norms, weights = objective.norms[j], part.curvature + 1e-12 * np.abs(part.slope) + 1e-290
        scale, total = np.zeros(part.shape[1]), weights.sum()
        center = shift = np.zeros(part.shape[1])
        scale[j] = 1 / norms
        if objective.center is not None:
            center = part.X.rmatvec(weights) / total
            shift = center - objective.center
        quadratic = SparseQuadratic(part.X, weights, center, scale, np.float64)
        quadratic.extend(j)
        z, g = point.theta[j] * norms, (shift[j] * point.gradient[-1] - point.gradient[j]) / norms
        _minimise(quadratic, z, g, _penalty(objective, j), progress)
        step = _step_to(z / norms, point, j)
        step[-1] = -point.gradient[-1] / total - shift @ step[:-1]
        return step


def _penalty(objective: Objective, rows: Array) -> Penalty:
    norms, K = objective.norms[rows], int(np.prod(objective.loss.outputs))
    return Penalty(
        (objective.l1[rows] / norms).repeat(K), (objective.l2[rows] / norms**2).repeat(K)
    )


def _minimise(quadratic: Any, z: Array, g: Array, penalty: Penalty, progress: Progress) -> None:
    forcing = min(max(progress.decrease**0.5 / 4, progress.wanted / 4, 1e-3), 0.1)
    tol = max(forcing * penalty.violation(z, g).max(), 1e-15 * np.abs(g).max())
    quadratic.minimize(z, g, penalty, tol)


def _step_to(target: Array, point: Point, rows: Array) -> Array:
    step = np.zeros_like(point.theta)
    step[rows] = target - point.theta[rows]
    return step


def choose_proximal(objective: Objective) -> Proximal | Sweeping:
    X = getattr(objective.samples, "X", None)  # Rows on other machines cannot be swept.
    sparse = X is not None and not isinstance(X, DenseMatrix)
    sweeps = sparse and not objective.loss.outputs and np.count_nonzero(objective.norms) > 100
    return Sweeping(objective) if sweeps else Proximal(objective)
