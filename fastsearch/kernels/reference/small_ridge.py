"""A small ridge regression, whole in one call."""

import numpy as np

from fastsearch.kernels import Array
from fastsearch.kernels.reference import triangular

ORDINARY = 1e100


def solve(
    X: Array, y: Array, weights: Array, alpha: float, intercept: bool, least: float
) -> tuple[Array, float, tuple[float, float, float, float], tuple[Array, Array, Array]] | None:
    """Minimise sum weights (y - X w - b)^2 + alpha |w|^2 by two Newton steps.

    Returns w and b; the objective, gap and KKT violation after the first step, and the objective
    at w = 0; and `triangular.factor`'s result for the Hessian. Returns None if a sum of squares is
    not within a factor ORDINARY of 1, or the scaled Hessian has an eigenvalue below `least`.
    """
    A, center = np.column_stack([X, y]), np.zeros(X.shape[1] + 1)
    if intercept:  # About a row of the data, a constant column becomes exactly 0.
        center += A[weights.argmax()]
        center += weights @ (A - center) / weights.sum()
    A = (A - center) * np.sqrt(weights)[:, None]
    Z, y = A[:, :-1], A[:, -1]
    H = Z.T @ Z
    squares = H.diagonal()[Z.any(axis=0) | (alpha == 0)]
    if not ((squares > 1 / ORDINARY).all() and (squares < ORDINARY).all() and y @ y < ORDINARY):
        return None
    factor = triangular.factor(H + alpha * np.eye(len(H)), 1e-290, 0, 0, False)
    if factor is None or not (factor[1].all() and triangular.least_eigenvalue(*factor[:2]) > least):
        return None
    w = triangular.solve(*factor, y @ Z)
    r = y - Z @ w
    G = r @ Z - alpha * w
    step = triangular.solve(*factor, G)
    figures = float(r @ r + alpha * w @ w), float(G @ step), 2 * np.abs(G).max(), float(y @ y)
    return w + step, center[-1] - center[:-1] @ (w + step), figures, factor
