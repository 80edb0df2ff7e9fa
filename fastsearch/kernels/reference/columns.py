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
    starts: Array,
    scale: Array,
    rows: Array,
    out: Array,
    out_indices: Array,
    out_indptr: Array,
    sums: Array,
) -> None:
    """Here a_j is scale[j] times the CSC column that begins at starts[j], and `rows` has the
    columns roots and r. A is written as CSC, in the places that `out_indptr` gives."""
    column = np.repeat(np.arange(len(starts)), np.diff(out_indptr))
    place = np.arange(out_indptr[0], out_indptr[-1])
    source = place + (starts - out_indptr[:-1])[column]
    a, (roots, r) = data[source] * scale[column], rows[indices[source]].T
    out[place], out_indices[place] = a * roots, indices[source]
    sums[:] = [np.bincount(column, v, len(starts)) for v in (a * roots**2, (a * roots) ** 2, a * r)]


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
