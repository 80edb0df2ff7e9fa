"""X' f(X w), the pass behind both a gradient and a product with the Hessian."""

from collections.abc import Callable

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.matrix import Matrix
from fastsearch.runtime.arrays import Array

TILE = 1 << 17  # Entries of X that stay in cache between the two products.

# f(z, at) takes the scores of the rows `at`, which it may overwrite.
RowFunction = Callable[[Array, slice], Array]


def scores(X: Matrix, theta: Array, center: Array | None) -> Array:
    """(X - center) w + b, where theta is w with b below it."""
    w, b = theta[:-1], theta[-1]
    if not w.any():
        return theta[-1:].repeat(X.shape[0], axis=0)
    if w.ndim > 1 and center is not None:
        return X.matvec(w) + (b - center @ w)
    return X.matvec(w, center) + b


def correlations(X: Matrix, u: Array, center: Array | None) -> Array:
    """The adjoint of `scores`."""
    g = np.empty((X.shape[1] + 1, *u.shape[1:]))
    g[:-1], g[-1] = X.rmatvec(u, center if u.ndim == 1 else None), np.einsum("i...->...", u)
    return _centred(g, center)


def _centred(g: Array, center: Array | None) -> Array:
    """Products with several scores leave the centring until now."""
    if g.ndim > 1 and center is not None:
        g[:-1] -= np.outer(center, g[-1])
    return g


def round_trip(X: Matrix, theta: Array, center: Array | None, f: RowFunction) -> Array:
    """correlations(f(scores(theta))), reading a large dense X only once if it lies by rows."""
    if not (isinstance(X, DenseMatrix) and X.by_rows and X.size > 2 * TILE):
        return correlations(X, f(scores(X, theta, center), slice(None)), center)
    n, kernels = X.shape[1], X.context.kernels.dense
    w, b, height = theta[:-1], theta[-1], max(TILE // n, 8)
    origin, zeros = np.zeros(n) if center is None else center, np.zeros(height)

    def one_score(A: Array, at: slice, out: Array) -> None:
        z = np.empty(len(A))
        kernels.line_dots(A, origin, zeros[: len(A)], w, z)
        u = f(z + b, at)
        kernels.line_sum(A, origin, zeros[: len(A)], u, out[:-1])
        out[-1] += u.sum()

    def several_scores(A: Array, at: slice, out: Array) -> None:
        z = np.tile(b - origin @ w, (len(A), 1))
        kernels.product(A, w, z)
        u = f(z, at)
        kernels.product(A.T, u, out[:-1])
        out[-1] += np.einsum("i...->...", u)

    def add(A: Array, at: slice, out: Array) -> None:
        for start in range(0, len(A), height):
            tile = A[start : start + height]
            rows = slice(at.start + start, at.start + start + len(tile))
            (one_score if theta.ndim == 1 else several_scores)(tile, rows, out)

    return _centred(X.accumulate(add, theta.shape, np.size(b)), center)
