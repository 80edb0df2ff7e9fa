"""Passes over the lines of a compressed matrix. `indptr` may be a slice of the matrix's own."""

import numpy as np
from scipy.sparse import csr_array

from fastsearch.kernels import Array


def _lines(data: Array, indices: Array, indptr: Array, n: int, power: int = 1) -> csr_array:
    span = slice(indptr[0], indptr[-1])
    parts = data[span].astype(float) ** power, indices[span], indptr - indptr[0]
    return csr_array(parts, shape=(len(indptr) - 1, n))


def inspect(indices: Array, indptr: Array) -> tuple[int, int, bool]:
    """The least and greatest index, and whether they rise strictly within each line."""
    used = indices[indptr[0] : indptr[-1]]
    line = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    rising = (used[1:] > used[:-1]) | (line[1:] > line[:-1])
    return (used.min(), used.max(), bool(rising.all())) if len(used) else (0, 0, True)


def has_repeats(indices: Array, indptr: Array, length: int) -> bool:
    """Whether a line holds an index twice. All are from 0 to below `length`."""
    line = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    return len(np.unique(line * length + indices[indptr[0] : indptr[-1]])) < len(line)


def line_dots(
    data: Array, indices: Array, indptr: Array, v: Array, out: Array, square: bool
) -> None:
    out[:] = _lines(data, indices, indptr, len(v), 1 + square) @ v


def line_sum(data: Array, indices: Array, indptr: Array, u: Array, out: Array) -> None:
    out += u @ _lines(data, indices, indptr, len(out))


def row_moments(
    data: Array, indices: Array, indptr: Array, weights: Array, y: Array, out: Array
) -> None:
    """Add each column's sums of s x, s x^2 and, if `out` has a third column, s x y."""
    X, squares = (_lines(data, indices, indptr, len(out), power) for power in (1, 2))
    out += np.column_stack([weights @ X, weights @ squares, (weights * y) @ X])[:, : out.shape[1]]


def column_moments(
    data: Array, indices: Array, indptr: Array, weights: Array, y: Array, out: Array
) -> None:
    A, squares = (_lines(data, indices, indptr, len(y), power) for power in (1, 2))
    out[:] = A @ weights, squares @ weights, A @ (weights * y)


def block_dots(data: Array, indices: Array, indptr: Array, V: Array, out: Array) -> None:
    out += _lines(data, indices, indptr, len(V)) @ V


def block_sum(data: Array, indices: Array, indptr: Array, U: Array, out: Array) -> None:
    out += _lines(data, indices, indptr, len(out)).T @ U


def count_columns(indices: Array, indptr: Array, slots: Array, counts: Array) -> None:
    """Add each entry of those rows to the count of its column's slot."""
    counts += np.bincount(slots[indices[indptr[0] : indptr[-1]]], minlength=len(counts))


def fill_columns(
    data: Array,
    indices: Array,
    indptr: Array,
    first: int,
    slots: Array,
    cursors: Array,
    out: Array,
    out_rows: Array,
) -> None:
    """Write each slot but the last to CSC, from its cursor on. Rows count from `first`."""
    places = np.arange(indptr[0], indptr[-1])
    rows = first + np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    own = slots[indices[places]]
    order = np.argsort(own, kind="stable")[: np.count_nonzero(own < len(cursors) - 1)]
    own = own[order]
    targets = cursors[own] + np.arange(len(own)) - np.searchsorted(own, own)
    out[targets], out_rows[targets] = data[places[order]], rows[order]


def copy_lines(
    data: Array, indices: Array, indptr: Array, lines: Array, out: Array, out_indices: Array
) -> None:
    """Write the entries of those lines, one line after another."""
    lengths = indptr[lines + 1] - indptr[lines]
    places = np.arange(len(out)) + np.repeat(indptr[lines + 1] - lengths.cumsum(), lengths)
    out[:], out_indices[:] = data[places], indices[places]


def row_gram(
    data: Array,
    indices: Array,
    indptr: Array,
    weights: Array,
    slots: Array,
    scale: Array,
    H: Array,
    sums: Array,
) -> None:
    """Add the lower triangle of Z' diag(weights) Z, and Z' weights.

    Z has the columns of X * scale whose `slots` are not -1. Those count up from 0.
    """
    Z = (_lines(data, indices, indptr, len(slots)) * scale).tocsr()[:, slots >= 0]
    H += np.tril((Z.T @ (Z * weights[:, None])).toarray())
    sums += weights @ Z


def row_residual(
    data: Array,
    indices: Array,
    indptr: Array,
    w: Array,
    shift: float,
    y: Array,
    weights: Array,
    r: Array,
    out: Array,
) -> float:
    """Write r = y - (X w - shift), add X' (weights r) to `out`, and return sum weights r."""
    X = _lines(data, indices, indptr, len(w))
    r[:] = y - (X @ w - shift)
    out += (weights * r) @ X
    return float((weights * r).sum())


def subtract_outer(H: Array, a: Array, b: Array) -> None:
    """Take a b' + b a' from the lower triangle of H."""
    H -= np.tril(np.outer(a, b) + np.outer(b, a))
