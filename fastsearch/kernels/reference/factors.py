"""Passes over factors' codes, for the rows from `first` to `last`.

`codes` has a line for each factor. Row i's level of factor f is the *slot* starts[f] + codes[f, i].
"""

import numpy as np

from fastsearch.kernels import Array


def _slots(codes: Array, starts: Array, first: int, last: int) -> Array:
    return codes[:, first:last] + starts[: len(codes), None]


def add_effects(
    codes: Array, starts: Array, first: int, last: int, table: Array, out: Array
) -> None:
    """Add to each row of `out` its slots' rows of `table`."""
    for line in _slots(codes, starts, first, last):
        out[first:last] += table[line]


def add_totals(codes: Array, starts: Array, first: int, last: int, u: Array, sums: Array) -> None:
    """Add each row of u to its slots' rows of `sums`."""
    for line in _slots(codes, starts, first, last):
        np.add.at(sums, line, u[first:last])


def scores(
    codes: Array, starts: Array, first: int, last: int, table: Array,
    lines: Array, center: Array, w: Array, out: Array,
) -> None:  # fmt: skip
    """Write each row's slots' entries of `table`, plus Z w for Z = lines.T - center."""
    effects = table[_slots(codes, starts, first, last)].sum(axis=0)
    out[first:last] = effects + (lines[:, first:last].T - center) @ w


def correlate(
    codes: Array, starts: Array, first: int, last: int, lines: Array, center: Array,
    u: Array, sums: Array, line_sums: Array,
) -> None:  # fmt: skip
    """The adjoint of `scores`: add u's totals by slot to `sums`, and Z'u to `line_sums`."""
    line_sums += u[first:last] @ (lines[:, first:last].T - center)
    for line in _slots(codes, starts, first, last):
        sums += np.bincount(line, u[first:last], len(sums))


def residual(
    codes: Array, starts: Array, first: int, last: int, lines: Array, center: Array,
    table: Array, w: Array, y: Array, weights: Array, r: Array, sums: Array, line_sums: Array,
) -> None:  # fmt: skip
    """Write r = y - `scores`, and `correlate` u = weights r."""
    at, u = slice(first, last), np.empty(last)
    scores(codes, starts, first, last, table, lines, center, w, r)
    r[at] = y[at] - r[at]
    u[at] = weights[at] * r[at]
    correlate(codes, starts, first, last, lines, center, u, sums, line_sums)


def add_pairs(
    codes: Array, starts: Array, first: int, last: int, weights: Array,
    factors: Array, depths: Array, partners: Array, row_of: Array, column_of: Array, H: Array,
) -> None:  # fmt: skip
    """Cross-tabulate factors[k] with each of partners[:depths[k]]: a row whose slots of the two
    are s and t adds its weight to H[row_of[s], column_of[t]], unless row_of[s] is -1."""
    slots = _slots(codes, starts, first, last)
    for f, depth in zip(factors, depths, strict=True):
        kept = np.flatnonzero((row_of[slots[f]] >= 0) & (weights[first:last] != 0))
        for g in partners[:depth]:
            cells = row_of[slots[f, kept]], column_of[slots[g, kept]]
            np.add.at(H, cells, weights[first:last][kept])


def finish_gram(H: Array, center: Array, sums: Array, scale: Array, out: Array) -> None:
    """out = (S - center sums' - sums center') * scale scale', for the symmetric S that has H's
    diagonal, and elsewhere H + H'. H may have more columns than rows, which are ignored."""
    S = H[:, : len(H)] + H[:, : len(H)].T - np.diag(H.diagonal())
    out[:] = (S - (np.outer(center, sums) + np.outer(sums, center))) * np.outer(scale, scale)


def list_rows(codes: Array, starts: Array, ends: Array, rows: Array) -> None:
    """Write each slot's rows, in order, to `rows` from ends[slot] on, and move that end past them.
    A slot whose end is -1 is left out."""
    for line in _slots(codes, starts, 0, codes.shape[1]):
        for slot in np.unique(line[ends[line] >= 0]):
            own = np.flatnonzero(line == slot)
            rows[ends[slot] : ends[slot] + len(own)] = own
            ends[slot] += len(own)


def write_rows(
    codes: Array, starts: Array, slot_columns: Array, numbers: Array, number_columns: Array,
    rows: Array, data: Array, indices: Array, indptr: Array,
) -> None:  # fmt: skip
    """Write those rows as CSR: the nonzero entries of a row of `numbers`, which has one for each,
    and then a 1 for each slot that has a column."""
    levels = slot_columns[codes[:, rows].T + starts[:-1]]
    columns = np.hstack([np.broadcast_to(number_columns, numbers.shape), levels])
    values = np.hstack([numbers, levels >= 0])
    indptr[:] = np.append(0, np.count_nonzero(values, axis=1).cumsum())
    data[: indptr[-1]] = values[values != 0]
    indices[: indptr[-1]] = columns[values != 0]


def survey(data: Array, indices: Array, indptr: Array, previous: Array, others: Array) -> None:
    """For rows of CSR: count in `others` each column's entries that are neither 0 nor 1. Raise
    previous[j] to every earlier column that has a 1 in the same row as j has one."""
    at = slice(indptr[0], indptr[-1])
    values, columns = data[at], indices[at]
    others += np.bincount(columns[(values != 1) & (values != 0)], minlength=len(others))
    rows = np.arange(len(indptr) - 1).repeat(np.diff(indptr))[values == 1]
    ones, same = columns[values == 1], rows[1:] == rows[:-1]
    np.maximum.at(previous, ones[1:][same], ones[:-1][same])


def split_rows(
    data: Array, indices: Array, indptr: Array, first: int,
    line_of: Array, code_of: Array, codes: Array, lines: Array,
) -> None:  # fmt: skip
    """For rows of CSR, from row `first` on: a nonzero entry in column j writes code_of[j] to line
    line_of[j] of `codes` or, if that code is -1, its value to that line of `lines`."""
    at = slice(indptr[0], indptr[-1])
    values, columns = data[at], indices[at]
    rows = first + np.arange(len(indptr) - 1).repeat(np.diff(indptr))
    level, number = (code_of[columns] >= 0) & (values != 0), code_of[columns] < 0
    codes[line_of[columns[level]], rows[level]] = code_of[columns[level]]
    lines[line_of[columns[number]], rows[number]] = values[number]
