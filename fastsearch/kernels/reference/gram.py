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


def mirror(H: Array, start: int, stop: int) -> None:
    """Copy rows start:stop of the lower triangle to the upper."""
    lower = np.tri(stop - start, stop, start - 1, dtype=bool)
    H[:stop, start:stop][lower.T] = H[start:stop, :stop].T[lower.T]
