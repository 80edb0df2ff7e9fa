"""Kernel values that are kept in memory, a line for each column of K."""

import numpy as np

from fastsearch.kernels import Array

LEVELS = 65535  # A 16-bit entry counts these parts of 1.


def block(M: Array, rows: Array, cols: Array, out: Array) -> None:
    out[:] = M[np.ix_(rows, cols)]


def transpose(values: Array, out: Array) -> None:
    """out = values'. The rows of both are contiguous."""
    out[:] = values.T


def swap(M: Array, first: Array, second: Array) -> None:
    """Exchange those columns of M, pair by pair. No column is named twice."""
    M[:, first], M[:, second] = M[:, second], M[:, first]


def weighted_sum(M: Array, rows: Array, coef: Array, first: int, out: Array) -> None:
    """Add to `out` a weighted sum of rows of M, from column `first` on."""
    out += coef @ M[rows, first : first + len(out)]


def quantise(values: Array, out: Array) -> None:
    """Round values between 0 and 1 to 16 bits. Each row of `out` is contiguous."""
    out[:] = np.minimum(values * LEVELS + 0.5, LEVELS)


def quantised_sum(M: Array, rows: Array, coef: Array, first: int, out: Array) -> None:
    """`weighted_sum` of the values that `quantise` was given."""
    weighted_sum(M, rows, coef / LEVELS, first, out)
