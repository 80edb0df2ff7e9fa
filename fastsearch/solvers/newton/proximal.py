"""Proximal Newton: each direction minimises the loss's quadratic model plus the true penalty.

That is the Lasso's subproblem, in the variables theta * norms, and its solvers do the work.
"""

from typing import Any

import numpy as np

from fastsearch.problems.penalty import Penalty
from fastsearch.problems.smooth.hessian import hessian_of_entries, hessian_product
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.lasso.accelerated import MatrixFreeQuadratic
from fastsearch.solvers.lasso.gram import GramQuadratic
from fastsearch.solvers.newton.directions import Economy, without_drift
from fastsearch.solvers.newton.iteration import Progress

LARGEST_GRAM = 3000
FIRST_ENTRIES = 60


class Proximal(Economy):
    """On the Gram matrix of the model or, where that would be too large, on products with it."""

    def __call__(self, point: Point, progress: Progress) -> Array:
        objective, step = self.objective, self.objective.zeros()
        chosen = self._entries(point)
        rows = chosen.nonzero()[0]
        norms, penalty = objective.norms[rows], scaled_penalty(objective, rows)
        z, g = point.theta[chosen] * norms, -point.gradient[chosen] / norms
        if len(z):
            quadratic, curvature = self._model(point, progress, chosen)
            forcing = min(max(progress.decrease**0.5 / 4, progress.wanted / 4, 1e-3), 0.1)
            tol = max(forcing * pending_move(z, g, curvature, penalty), 1e-15 * np.abs(g).max())
            quadratic.minimize(z, g, penalty, tol)
        step[chosen] = z / norms - point.theta[chosen]
        return without_drift(objective, step)

    def _entries(self, point: Point) -> Array:
        """Which entries of theta may move. A column that matters to one class seldom matters to
        all, so with several these are only the support and the worst violators."""
        objective, norms = self.objective, self.objective.norms
        if not objective.loss.outputs:
            return norms > 0
        kept = (point.theta != 0) | ((objective.l1 == 0) & (norms > 0))[:, None]
        excess = (np.abs(point.gradient.T) - objective.l1) / np.where(norms > 0, norms, np.inf)
        excess = np.where(kept, 0, excess.T)
        quota = min(max(int(kept.sum()), FIRST_ENTRIES), excess.size)
        return kept | ((excess > 0) & (excess >= np.partition(excess, -quota, axis=None)[-quota]))

    def _model(self, point: Point, progress: Progress, chosen: Array) -> tuple[Any, Array | float]:
        """The quadratic's solver, and its diagonal or a stand-in."""
        objective, size = self.objective, np.count_nonzero(chosen)
        if size > LARGEST_GRAM:
            products: Any = _Products(objective, point, chosen)
            return MatrixFreeQuadratic(products, np.arange(size)), 1.0
        several = objective.loss.outputs
        H = (
            hessian_of_entries(objective, point, chosen)
            if several
            else self.hessian(point, progress)
        )
        H.flat[:: len(H) + 1] += 1e-14 * H.diagonal().max() + 1e-290  # No curvature may be 0.
        return GramQuadratic(H, objective.samples.context), H.diagonal()


class _Products:
    """The model's Hessian, as `MatrixFreeQuadratic` asks for it."""

    def __init__(self, objective: Objective, point: Point, chosen: Array) -> None:
        self.objective, self.point, self.chosen = objective, point, chosen
        self.context, self.scale = (
            objective.samples.context,
            1 / objective.norms[chosen.nonzero()[0]],
        )

    def hessian_product(self, z: Array) -> Array:
        d = self.objective.zeros()
        d[self.chosen] = z * self.scale
        return hessian_product(self.objective, self.point, d)[self.chosen] * self.scale


def scaled_penalty(objective: Objective, rows: Array) -> Penalty:
    norms = objective.norms[rows]
    return Penalty(objective.l1[rows] / norms, objective.l2[rows] / norms**2)


def pending_move(z: Array, g: Array, curvature: Array | float, penalty: Penalty) -> float:
    """The KKT violation as sweeps measure it: the longest coordinate step, times its curvature."""
    step = penalty.prox(z + g / curvature, 1 / curvature) - z
    return float((np.abs(step) * (curvature + penalty.l2)).max())
