"""The penalised quadratic by accelerated proximal gradient steps (FISTA with restarts).

Each step is one pass over X and needs only vectors, so this serves where the working set's Gram
matrix would not fit and the columns cannot be swept one by one.
"""

import numpy as np

from fastsearch.problems.least_squares import LeastSquares
from fastsearch.problems.penalty import Penalty
from fastsearch.runtime.arrays import Array

MAX_STEPS = 500


class MatrixFreeQuadratic:
    def __init__(self, loss: LeastSquares, columns: Array) -> None:
        self._loss, self._columns = loss, columns
        self._lipschitz = 1.0

    def minimize(self, z: Array, g: Array, penalty: Penalty, tol: float) -> bool:
        ahead, g_ahead, run = z.copy(), g.copy(), 0
        for _ in range(MAX_STEPS):
            if self._loss.context.expired or penalty.violation(z, g).max() <= tol:
                return not self._loss.context.expired
            new, g_new = self._step(ahead, g_ahead, penalty)
            run = 0 if (ahead - new) @ (new - z) > 0 else run + 1
            momentum = run / (run + 3)
            ahead, g_ahead = new + momentum * (new - z), g_new + momentum * (g_new - g)
            z[:], g[:] = new, g_new
        return False

    def _step(self, z: Array, g: Array, penalty: Penalty) -> tuple[Array, Array]:
        """A proximal step, shortened until the curvature along it is within the estimate."""
        full = np.zeros(len(self._loss.scale))
        while True:
            new = penalty.prox(z + g / self._lipschitz, 1 / self._lipschitz)
            full[self._columns] = d = new - z
            Hd = self._loss.hessian_product(full)[self._columns]
            if not d @ Hd > self._lipschitz * (d @ d):
                return new, g - Hd
            self._lipschitz = 1.5 * (d @ Hd) / (d @ d)
