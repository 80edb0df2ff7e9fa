"""Passes over a dense matrix A: X, or X' for Fortran order. Its centre is `along` or `across`."""

import numpy as np

from fastsearch.kernels import Array


def line_dots(A: Array, along: Array, across: Array, v: Array, out: Array) -> None:
    out[:] = (A - along - across[:, None]) @ v


def line_sum(A: Array, along: Array, across: Array, u: Array, out: Array) -> None:
    out += u @ (A - along - across[:, None])


def row_residual(
    X: Array, center: Array, w: Array, y: Array, weights: Array, r: Array, out: Array
) -> None:
    centred = X - center
    r[:] = y - centred @ w
    out += (weights * r) @ centred


def row_moments(X: Array, origin: Array, weights: Array, y: Array, out: Array) -> None:
    d = X - origin
    out += [weights @ d, weights @ (d * d), (weights * y) @ d]


def column_moments(A: Array, origin: Array, weights: Array, y: Array, out: Array) -> None:
    row_moments(A.T, origin, weights, y, out)


def product(A: Array, V: Array, out: Array) -> None:
    """Add A V, for A in either order."""
    out += A @ V


def conjugate_step(step: float, p: Array, Ap: Array, x: Array, r: Array) -> float:
    """Move x along p, keep its residual r current, and return |r|^2."""
    x += step * p
    r -= step * Ap
    return float(np.vdot(r, r))
