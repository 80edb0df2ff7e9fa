"""Gram matrices from panels: P[p, i, c] is row i of the packed column 32 p + c."""

import numpy as np

from fastsearch.kernels import Array


def pack(
    X: Array,
    rows: Array,
    columns: Array,
    roots: Array,
    center: Array,
    scale: Array,
    P: Array,
    first: int,
) -> None:
    """Write the centred, scaled and weighted columns as packed columns first, first + 1, ..."""
    panel, place = np.divmod(first + np.arange(len(columns)), P.shape[2])
    P[panel, :, place] = ((X[np.ix_(rows, columns)] - center) * scale * roots[:, None]).T


def multiply(P: Array, start: int, stop: int, H: Array) -> None:
    """Add rows start:stop of the Gram matrix's lower triangle; start is a multiple of 8.

    What lies above the diagonal, or past `stop` within the last panel, is left undefined.
    """
    A = np.hstack(list(P))[:, :stop]
    H[start:stop, :stop] += A[:, start:].T @ A


def stream(
    X: Array,
    weights: Array,
    shifts: Array,
    columns: Array,
    center: Array,
    scale: Array,
    Y: Array,
    y_center: Array,
    constant: float,
    P: Array,
    H: Array,
) -> None:
    """As `multiply`, for Z' diag(weights) Z. Rows of weight 0 are not read.

    Z has (X[:, columns] - center - shifts[:, None]) * scale, where `shifts` may be empty; then any
    nonzero `constant`; then Y - y_center. P is scratch that starts as zeros, and its type is
    that of the products.
    """
    rows = np.flatnonzero(weights)
    A = X[np.ix_(rows, columns)] - center - (shifts[rows, None] if len(shifts) else 0)
    Z = np.hstack([A * scale, np.full((len(A), int(constant != 0)), constant), Y[rows] - y_center])
    Z = (Z * np.sqrt(weights[rows, None])).astype(P.dtype, copy=False)
    H[: Z.shape[1], : Z.shape[1]] += Z.T @ Z


def mirror(H: Array, start: int, stop: int) -> None:
    """Copy rows start:stop of the lower triangle to the upper."""
    lower = np.tri(stop - start, stop, start - 1, dtype=bool)
    H[:stop, start:stop][lower.T] = H[start:stop, :stop].T[lower.T]
