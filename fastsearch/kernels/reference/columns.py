"""A working set's columns a_j under row weights that change: A = diag(roots) [a_1 ... a_k].

Dense columns are the rows of an array. `sums` receives each column's <A_j, roots> and <A_j, A_j>.
"""

import numpy as np

from fastsearch.kernels import Array
from fastsearch.kernels.reference.sparse import copy_lines


def gather(X: Array, columns: Array, center: Array, scale: Array, out: Array) -> None:
    out[:] = ((X[:, columns] - center) * scale).T


def combine(a: Array, w: Array, out: Array) -> None:
    out += w @ a


def correlate(a: Array, u: Array, out: Array) -> None:
    out[:] = a @ u


def cross(a: Array, places: Array, V: Array, out: Array) -> None:
    out += a[places] @ V.T


def gather_sparse(
    data: Array,
    indices: Array,
    indptr: Array,
    lines: Array,
    scale: Array,
    out: Array,
    out_indices: Array,
) -> None:
    """Copy and scale those columns of CSC, to the start of `out`. Values are held within float32's
    range, which only a row of weight 0 can pass."""
    factors = np.repeat(scale, indptr[lines + 1] - indptr[lines])
    values = np.empty(len(factors))
    copy_lines(data, indices, indptr, lines, values, out_indices[: len(values)])
    out[: len(values)] = (factors * values).clip(-1e30, 1e30)


def weigh_dense(a: Array, roots: Array, sums: Array) -> None:
    sums[:] = a @ roots**2, a**2 @ roots**2


def weigh_sparse(
    data: Array, indices: Array, indptr: Array, roots: Array, out: Array, sums: Array
) -> None:
    """Here the columns are CSC, and `out` receives the values of A."""
    k, at = len(indptr) - 1, slice(indptr[0], indptr[-1])
    column, factors = np.repeat(np.arange(k), np.diff(indptr)), roots[indices[at]].astype(float)
    out[at] = data[at] * factors
    sums[:] = [np.bincount(column, v, k) for v in (out[at] * factors, out[at].astype(float) ** 2)]
