"""Newton's method for a small linear SVM with the squared hinge, whole in one call."""

import numpy as np

from fastsearch.kernels import Array


def newton(
    X: Array,
    center: Array,
    signs: Array,
    goals: Array,
    costs: Array,
    fit_intercept: bool,
    tol: float,
    w: Array,
    log: Array,
) -> int:
    """Improve w, whose last entry is the score at `center`, and return the number of steps.

    Each step fills a row of `log` with the objective and a bound on its gap. The steps end once
    that is within tol of the objective, `log` is full, or rounding error takes over.
    """
    Z = signs[:, None] * np.column_stack([X - center, np.full(len(X), float(fit_intercept))])
    penalised = np.append(np.ones(len(center)), 1e-300)
    for steps in range(len(log) + 1):
        u = goals - Z @ w
        a = 2 * costs * np.maximum(u, 0)
        g, loss = penalised * w - a @ Z, a @ u / 2
        # Making sum a y zero moves the multipliers by |g[-1]| in all.
        error = np.linalg.norm(g[:-1]) + abs(g[-1]) * np.linalg.norm(Z[:, :-1], axis=1).max()
        primal, gap = (
            w[:-1] @ w[:-1] / 2 + loss,
            error**2 / 2 + loss * (g[-1] / (a.sum() or 1)) ** 2,
        )
        if steps:
            log[steps - 1] = primal, gap
        if steps == len(log) or not gap > tol * primal:
            break
        H = Z.T * (2 * costs * (u > 0)) @ Z
        try:
            d = -np.linalg.solve(H + np.diag(1e-13 * H.diagonal() + penalised), g)
        except np.linalg.LinAlgError:
            break
        if not 1e-15 * primal < -g @ d < np.inf:
            break
        w += d * _line_search(-g @ d, float(d[:-1] @ d[:-1]), u, Z @ d, 2 * costs)
    return steps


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
