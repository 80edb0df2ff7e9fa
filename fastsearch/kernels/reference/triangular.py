"""Cholesky's factorisation. Each backend lays out its factor U in its own way."""

import numpy as np
from scipy.linalg import lapack

from fastsearch.kernels import Array

ITERATIONS = 3


def factor(
    H: Array, least: float, jitter: float, floor: float, single: bool
) -> tuple[Array, Array, Array] | None:
    """U'U = D H D + jitter I from H's lower triangle, where D H D has a diagonal of ones.

    Returns U, the reciprocals of its diagonal, and D's diagonal; or None unless H's diagonal lies
    between `least` and its reciprocal. A variable whose pivot is not above `floor` is left out, and
    its reciprocal is 0. If `floor` is 0, that ends the work. With `single`, float32 may do.
    """
    diagonal = H.diagonal().astype(np.float64)
    if not least < diagonal.min() <= diagonal.max() < 1 / least:
        return None
    scale, inverse = diagonal**-0.5, np.zeros(len(H))
    A = np.multiply(H, scale, order="C")
    A *= scale[:, None]
    A.flat[:: len(A) + 1] = 1 + jitter
    U, failed = lapack.dpotrf(A.T, clean=False, overwrite_a=not floor)
    if not failed and U.diagonal().min() > floor**0.5:
        inverse = 1 / U.diagonal()
    elif floor:
        for j in range(len(A)):
            row = A[j:, j] - U[:j, j] @ U[:j, j:]
            inverse[j] = row[0] ** -0.5 if row[0] > floor else 0
            U[j, j:] = row * inverse[j]
        U = np.asfortranarray(U[np.ix_(inverse > 0, inverse > 0)])
    return U, inverse, scale


def solve(U: Array, inverse: Array, scale: Array, b: Array) -> Array:
    """H^-1 b on the variables that were kept, and 0 on the others."""
    x, kept = np.zeros(len(b)), inverse > 0
    x[kept] = lapack.dpotrs(U, (scale * b)[kept])[0]
    return scale * x


def least_eigenvalue(U: Array, inverse: Array) -> float:
    """That of U'U, from above, by inverse iteration from an irregular vector."""
    x, shrinkage = np.arange(1, len(inverse) + 1) ** 2 * 7919 % 1009 - 504.5, 1.0
    with np.errstate(all="ignore"):
        for _ in range(ITERATIONS):
            x = solve(U, inverse, np.ones(len(x)), x * shrinkage)
            shrinkage = float(1 / np.linalg.norm(x))
    return shrinkage


def unpack(U: Array, inverse: Array) -> Array:
    """The triangle on the kept variables, in Fortran order. Its lower part means nothing."""
    return U
