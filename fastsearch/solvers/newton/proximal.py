"""Proximal Newton: each direction minimises the loss's quadratic model plus the true penalty.

That is the Lasso's subproblem, in the variables theta * norms, and its solvers do the work.
"""

from math import prod
from typing import Any

import numpy as np

from fastsearch.problems.penalty import Penalty
from fastsearch.problems.smooth.hessian import hessian_product
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.lasso.accelerated import MatrixFreeQuadratic
from fastsearch.solvers.lasso.gram import GramQuadratic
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
        (quadratic, curvature), penalty = (
            self._model(point, progress),
            scaled_penalty(objective, rows),
        )
        forcing = min(max(progress.decrease**0.5 / 4, progress.wanted / 4, 1e-3), 0.1)
        tol = max(forcing * pending_move(z, g, curvature, penalty), 1e-15 * np.abs(g).max())
        quadratic.minimize(z, g, penalty, tol)
        step = objective.zeros()
        step[rows] = z.reshape(start.shape) / norms - point.theta[rows]
        return without_drift(objective, step)

    def _model(self, point: Point, progress: Progress) -> tuple[Any, Array | float]:
        """The quadratic's solver, and its diagonal or a stand-in."""
        size = point.theta[self.rows].size
        if size > LARGEST_GRAM:
            products: Any = _Products(self.objective, point, self.rows)
            return MatrixFreeQuadratic(products, np.arange(size)), 1.0
        H = self.hessian(point, progress)
        H.flat[:: len(H) + 1] += 1e-14 * H.diagonal().max() + 1e-290  # No curvature may be 0.
        return GramQuadratic(H, self.objective.samples.context), H.diagonal()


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


def scaled_penalty(objective: Objective, rows: Array) -> Penalty:
    norms, K = objective.norms[rows], prod(objective.loss.outputs)
    return Penalty(
        (objective.l1[rows] / norms).repeat(K), (objective.l2[rows] / norms**2).repeat(K)
    )


def pending_move(z: Array, g: Array, curvature: Array | float, penalty: Penalty) -> float:
    """The KKT violation as sweeps measure it: the longest coordinate step, times its curvature."""
    step = penalty.prox(z + g / curvature, 1 / curvature) - z
    return float((np.abs(step) * (curvature + penalty.l2)).max())
