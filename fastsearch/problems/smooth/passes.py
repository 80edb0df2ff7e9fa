"""Products with Z = [X - center, 1]."""

import numpy as np

from fastsearch.data.matrix import Matrix
from fastsearch.runtime.arrays import Array


def scores(X: Matrix, theta: Array, center: Array | None) -> Array:
    """(X - center) w + b, where theta is w with b below it."""
    w, b = theta[:-1], theta[-1]
    if not w.any():
        return theta[-1:].repeat(X.shape[0], axis=0)
    return X.matvec(w, center) + b


def correlations(X: Matrix, u: Array, center: Array | None) -> Array:
    """The adjoint of `scores`."""
    g = np.empty((X.shape[1] + 1, *u.shape[1:]))
    g[:-1] = X.rmatvec(u, center)
    g[-1] = np.einsum("i...->...", u)
    return g
