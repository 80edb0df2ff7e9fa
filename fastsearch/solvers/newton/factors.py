"""The matrix's own preconditioner for Newton's equations, kept while the curvature is alike."""

import numpy as np

from fastsearch.losses.base import Expansion
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers import plan
from fastsearch.solvers.krylov import Product

# The share of the rows' curvature that may move before a new preconditioner, at about ten products,
# costs less than the further steps of conjugate gradient.
STALE = 0.4


class FactorPreconditioner:
    """With several scores, one inverse under their mean curvature serves them all."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._inverse: Product | None = None
        self._curvature = np.zeros(0)

    def at(self, point: Point, scale: Array) -> Product | None:
        """In the variables theta / scale; None unless X has factors and is in this process."""
        objective, rows = self._objective, point.rows
        if not (isinstance(rows, Expansion) and plan.takes_preconditioner(rows.X)):
            return None
        curvature = objective.loss.mean_curvature(rows)
        if self._inverse is None or self._is_stale(curvature):
            ridge = np.where(objective.norms > 0, objective.l2, np.inf)
            if objective.center is not None:  # Centring has the effect of an intercept.
                ridge[-1] = 0
            self._inverse = rows.X.preconditioner(np.abs(curvature), ridge, objective.center)
            self._curvature = curvature
        inverse, unscale = (
            self._inverse,
            np.divide(1, scale, np.zeros(scale.shape), where=scale > 0),
        )
        return inverse and (lambda r: inverse((r * unscale).T).T * unscale)

    def _is_stale(self, curvature: Array) -> bool:
        return bool(np.abs(curvature - self._curvature).sum() > STALE * np.abs(curvature).sum())
