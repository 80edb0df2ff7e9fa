"""Newton's method for linear SVMs with the squared hinge, many steps to a call."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from fastsearch.kernels import Array
from fastsearch.kernels.reference.crew import Loop

ROW_BYTES = 8  # A dense row's length is a multiple of this.
FORCING = 0.1


def pad(X: Array, center: Array, fit_intercept: bool, Z: Array) -> None:
    """Write the rows (x - center, fit_intercept, 0, ...)."""
    Z[:] = 0
    Z[:, : len(center)] = X - center
    Z[:, len(center)] = fit_intercept


class Newton(Loop):
    """For machines on the same `rows`: the three arrays of CSR, or `pad`'s and None twice.

    `radius` is a typical row's length. If `most_products` is not 0, the rows are sparse, and a step
    takes up to that many products of conjugate gradient instead of a factorisation.
    A pass over sparse rows has so many `parts`.
    """

    def __init__(
        self,
        rows: tuple[Array, Any, Any],
        n: int,
        fit_intercept: bool,
        radius: float,
        goals: Array,
        most_products: int,
        parts: int,
    ) -> None:
        data, indices, indptr = rows
        self.Z: Any = data.astype(float)
        if indptr is None:
            self.Z = self.Z[:, : n + 1]
        else:
            X = sparse.csr_array((self.Z, indices, indptr), (len(goals), n))
            self.Z = sparse.hstack([X, np.full((len(goals), 1), float(fit_intercept))], "csr")
        self.penalised = np.append(np.ones(n), 1e-30)
        self.radius = radius
        self.goals = goals
        self.most_products = most_products

    def begin(self, signs: Array, costs: Array, w: Array) -> None:
        """Take up a machine. The last entry of w is the score at the centre."""
        self.signs = signs
        self.rates = 2 * costs
        self.w = w.copy()

    def run(self, tol: float, log: Array) -> int:
        """Improve w, and return the number of steps.

        Each step fills a row of `log` with the objective and an estimate of its gap. They end once
        that is within tol of the objective, `log` is full, or rounding error takes over.
        """
        w, Z, signs, rates = self.w, self.Z, self.signs, self.rates
        for steps in range(len(log) + 1):
            u = self.goals - signs * (Z @ w)
            a = rates * np.maximum(u, 0)
            g, loss = (a * signs) @ Z - self.penalised * w, a @ u / 2
            # Making sum a y zero moves the multipliers by |g[-1]| in all.
            error = np.linalg.norm(g[:-1]) + abs(g[-1]) * self.radius
            primal = w[:-1] @ w[:-1] / 2 + loss
            gap = error**2 / 2 + loss * (g[-1] / (a.sum() or 1)) ** 2
            if steps:
                log[steps - 1] = primal, gap
            if steps == len(log) or not gap > tol * primal:
                break
            d = self._direction(rates * (u > 0), g)
            if not 1e-15 * primal < g @ d < np.inf:
                break
            w += d * _line_search(g @ d, float(d[:-1] @ d[:-1]), u, signs * (Z @ d), rates)
        return steps

    def _direction(self, curvature: Array, g: Array) -> Array:
        H = self.Z.T @ (self.Z * curvature[:, None])
        if self.most_products:
            jacobi = sparse.diags_array(1 / (1 + H.diagonal()))
            H = H + sparse.diags_array(self.penalised)
            return cg(H, g, rtol=FORCING, maxiter=self.most_products, M=jacobi)[0]
        try:
            return np.linalg.solve(H + np.diag(1e-13 * H.diagonal() + self.penalised), g)
        except np.linalg.LinAlgError:
            return 0 * g


def _line_search(descent: float, dd: float, u: Array, q: Array, rates: Array) -> float:
    """The root of the objective's slope, by bisection."""
    low, high, t = 0.0, np.inf, 1.0
    for _ in range(50):
        slope = t * dd - descent + (rates * q) @ (np.maximum(u, 0) - np.maximum(u - t * q, 0))
        if abs(slope) <= 1e-2 * descent:
            return t
        low, high = (t, high) if slope < 0 else (low, t)
        t = min(2 * low, (low + high) / 2) if low else high / 8
    return low
