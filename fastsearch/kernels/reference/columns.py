"""A working set's columns a_j under row weights that change: A = diag(roots) [a_1 ... a_k].

Dense columns are the rows of a float32 array. `sums` receives, for each column, <A_j, roots>,
<A_j, A_j> and <a_j, r>.
"""

import numpy as np

from fastsearch.kernels import Array
from fastsearch.kernels.reference.coordinate import sweep_columns


def gather(X: Array, columns: Array, center: Array, scale: Array, out: Array) -> None:
    out[:] = ((X[:, columns] - center) * scale).T


def weigh_dense(a: Array, slots: Array, roots: Array, r: Array, sums: Array) -> None:
    sums[:] = a[slots] @ roots**2, a[slots] ** 2 @ roots**2, a[slots] @ r


def weigh_sparse(
    data: Array,
    indices: Array,
    indptr: Array,
    scale: Array,
    roots: Array,
    r: Array,
    out: Array,
    sums: Array,
) -> None:
    """Here a_j is scale[j] times a column of a CSC matrix. Also write A's entries to `out`."""
    at = slice(indptr[0], indptr[-1])
    rows, k = indices[at], len(scale)
    column = np.repeat(np.arange(k), np.diff(indptr))
    a = data[at] * scale[column]
    out[at] = A = a * roots[rows]
    sums[:] = [np.bincount(column, v, k) for v in (A * roots[rows], A * A, a * r[rows])]


def sweep_dense(
    a: Array,
    slots: Array,
    roots: Array,
    chosen: Array,
    center: Array,
    curvature: Array,
    g: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    tol: float,
    w: Array,
    u: Array,
) -> float:
    """`sweep_columns`, where column j of A is roots * a[slots[j]]."""
    m, k = len(roots), len(slots)
    A = (a[slots] * roots).ravel(), np.tile(np.arange(m), k), m * np.arange(k + 1)
    return sweep_columns(*A, chosen, center, curvature, g, l1, l2, positive, tol, w, u)
