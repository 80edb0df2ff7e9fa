"""The penalised quadratic on a Gram matrix: sweeps that keep X'r current, and a Newton finish."""

import numpy as np

from fastsearch.problems.penalty import Penalty
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

MAX_SWEEPS = 500


class GramQuadratic:
    """H has contiguous rows and a diagonal near 1. It may be replaced by one that extends it."""

    def __init__(self, H: Array, context: Context) -> None:
        self.H, self._context = H, context
        self._factor = context.kernels.coordinate.Factor(16 * float(np.finfo(H.dtype).eps))

    def minimize(self, z: Array, g: Array, penalty: Penalty, tol: float) -> bool:
        descend, left = self._context.kernels.coordinate.descend, MAX_SWEEPS
        while left > 0 and not self._context.expired:
            violation, sweeps = descend(
                self.H, z, g, penalty.l1, penalty.l2, penalty.positive, tol, left, self._factor
            )
            if violation <= tol:
                return True
            left -= sweeps
        return False
