"""The penalised quadratic by accelerated proximal gradient steps (FISTA with restarts).

It needs only products with the Hessian and the penalty's proximal map, so it serves where a Gram
matrix would not fit and the columns cannot be swept, and for a penalty that has no compiled sweep.
"""

from collections.abc import Callable

from fastsearch.penalties.base import Penalty
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

MAX_STEPS = 500
MARGIN = 1.5  # On a curvature that proved too low, so that it is seldom raised twice.


class MatrixFreeQuadratic:
    def __init__(self, product: Callable[[Array], Array], context: Context) -> None:
        self._product = product
        self._context = context
        self._lipschitz = 0.0

    def product(self, d: Array) -> Array:
        return self._product(d)

    def minimize(self, z: Array, corr: Array, penalty: Penalty, tol: float) -> bool:
        ahead, corr_ahead = z.copy(), corr.copy()
        run = 0
        for _ in range(MAX_STEPS):
            if self._context.expired or penalty.violation(z, corr).max() <= tol:
                return not self._context.expired
            new, new_corr = self._step(ahead, corr_ahead, penalty)
            run = 0 if (ahead - new) @ (new - z) > 0 else run + 1
            momentum = run / (run + 3)
            ahead = new + momentum * (new - z)
            corr_ahead = new_corr + momentum * (new_corr - corr)
            z[:], corr[:] = new, new_corr
        return False

    def _step(self, z: Array, corr: Array, penalty: Penalty) -> tuple[Array, Array]:
        """A proximal step, shortened until the curvature along it is within the estimate."""
        if not self._lipschitz:
            self._lipschitz = max(corr @ self._product(corr) / (corr @ corr or 1), 0) or 1.0
        while True:
            new = penalty.prox(z + corr / self._lipschitz, 1 / self._lipschitz)
            d = new - z
            Hd = self._product(d)
            if not d @ Hd > self._lipschitz * (d @ d):
                return new, corr - Hd
            self._lipschitz = MARGIN * (d @ Hd) / (d @ d)
