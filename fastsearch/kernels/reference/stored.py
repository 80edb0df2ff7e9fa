"""Kernel values that are kept in memory, a line for each column of K."""

import numpy as np

from fastsearch.kernels import Array


def block(M: Array, rows: Array, cols: Array, out: Array) -> None:
    out[:] = M[np.ix_(rows, cols)]


def swap(M: Array, first: Array, second: Array) -> None:
    """Exchange those columns of M, pair by pair. No column is named twice."""
    M[:, first], M[:, second] = M[:, second], M[:, first]


def weighted_sum(M: Array, rows: Array, coef: Array, first: int, out: Array) -> None:
    """Add to `out` a weighted sum of rows of M, from column `first` on."""
    out += coef @ M[rows, first : first + len(out)]
