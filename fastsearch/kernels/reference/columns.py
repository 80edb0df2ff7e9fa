"""A working set's columns a_j under row weights that change: A = diag(roots) [a_1 ... a_k].

Dense columns are the rows of an array. `sums` receives each column's <A_j, roots> and <A_j, A_j>.

Group g of a sweep has the columns from layout[g, 0] to layout[g + 1, 0], and the penalty
terms[0, g] |w_g| + terms[1, g] |w_g|^2 / 2. Its own block of the Hessian has the eigenvalues at its
columns in `values`, and the eigenvectors, one after another, from layout[g, 1] in `vectors`.
"""

import numpy as np

from fastsearch.kernels import Array
from fastsearch.kernels.reference.sparse import copy_lines

SECULAR_STEPS = 50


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


def sweep_gram_groups(
    H: Array,
    layout: Array,
    values: Array,
    vectors: Array,
    chosen: Array,
    terms: Array,
    tol: float,
    w: Array,
    corr: Array,
) -> float:
    """Minimise over each chosen group in turn, and return the largest violation met.

    w has a column for each target, and corr, which is kept current, a row.
    """
    worst = 0.0
    for g in chosen:
        at, V = _block(layout, vectors, g)
        new, violation = _block_step(values[at], V, terms[:, g], w[at], corr[:, at].T)
        corr -= (new - w[at]).T @ H[at]
        w[at] = new
        worst = max(worst, violation)
    return worst


def sweep_dense_groups(
    a: Array,
    roots: Array,
    center: Array,
    layout: Array,
    values: Array,
    vectors: Array,
    chosen: Array,
    corr: Array,
    terms: Array,
    tol: float,
    w: Array,
    u: Array,
) -> float:
    """As `sweep_gram_groups`, with the Hessian of `sweeps`, and a row of its cache u for each
    target. corr has a column for each."""
    worst = 0.0
    for g in chosen:
        at, V = _block(layout, vectors, g)
        A = np.column_stack([a[at] * roots, center[at]])
        x = corr[at] + A[:, -1:] * u[:, -1] - A[:, :-1] @ u[:, :-1].T
        new, violation = _block_step(values[at], V, terms[:, g], w[at], x)
        u += (new - w[at]).T @ A
        w[at] = new
        worst = max(worst, violation)
    return worst


def _block(layout: Array, vectors: Array, g: int) -> tuple[slice, Array]:
    (first, start), (stop, end) = layout[g : g + 2]
    return slice(first, stop), vectors[start:end].reshape(stop - first, -1)


def _block_step(
    values: Array, V: Array, terms: Array, w: Array, corr: Array
) -> tuple[Array, float]:
    """The block's minimiser, and the KKT violation that it mends."""
    l1, l2 = terms
    old = V @ w
    pull = V @ corr + values[:, None] * old
    squares, curvature = (pull**2).sum(axis=1), values + l2
    if not squares.sum() > l1**2:
        return 0 * w, float(np.linalg.norm(curvature[:, None] * old))
    if l1 > 0:
        curvature = curvature + l1 / _secular_root(squares, curvature, l1)
    violation = np.linalg.norm(pull - curvature[:, None] * old) - (0 if w.any() else l1)
    return V.T @ (pull / curvature[:, None]), float(violation)


def _secular_root(squares: Array, curvature: Array, l1: float) -> float:
    """The minimiser's norm t, at which sum squares / (curvature t + l1)^2 = 1."""
    t = max(float((squares.sum() ** 0.5 - l1) / curvature.max()), 0.0)
    for _ in range(SECULAR_STEPS):
        inverse = 1 / (curvature * t + l1)
        total = squares @ inverse**2
        step = float(total * (total**0.5 - 1) / (squares @ (inverse**3 * curvature)))
        t += step
        if not step > 1e-9 * t:
            break
    return t or np.finfo(float).tiny ** 0.5
