"""Block coordinate descent over groups of consecutive columns, with Anderson extrapolation.

`blocks` is (layout, values, vectors). Group g has the columns from layout[g, 0] to
layout[g + 1, 0], and the penalty terms[0, g] |w_g| + terms[1, g] |w_g|^2 / 2. Its own block of the
Hessian has the eigenvalues at its columns in `values`, and the eigenvectors, one after another,
from layout[g, 1] in `vectors`. w has a column's coefficients for all the targets side by side.
"""

from collections.abc import Callable

import numpy as np

from fastsearch.kernels import Array
from fastsearch.kernels.reference.sweeps import MEMORY, extrapolated

SECULAR_STEPS = 50

Blocks = tuple[Array, Array, Array]


def follow(
    H: Array,
    blocks: Blocks,
    W: Array,
    corr: Array,
    terms: Array,
    alphas: Array,
    tol: float,
    max_sweeps: int,
    most: int,
) -> int:
    """From W[0], minimise under alpha times the penalty into one row of W after another, until one
    takes over `max_sweeps` or all take about `most`. Returns how many were finished.

    corr has a row for each target. It is kept current, for the row after the finished ones."""

    def correlations(at: slice) -> Array:
        return corr[:, at].T

    def move(at: slice, d: Array) -> None:
        corr[:] -= d.T @ H[at]

    def change(d: Array, cache: Array) -> float:
        return -np.vdot(d.T, corr + cache) / 2

    for done, alpha in enumerate(alphas[: max(most // max_sweeps, 1)]):
        w = W[done].reshape(len(H), -1)
        steps = correlations, move, change
        if not (alpha > 0 and _descend(blocks, alpha * terms, tol, w, corr, max_sweeps, *steps)):
            return done
        W[done + 1 : done + 2] = W[done]
    return done + 1


def descend_dense(
    a: Array,
    roots: Array,
    center: Array,
    blocks: Blocks,
    corr: Array,
    terms: Array,
    tol: float,
    w: Array,
    u: Array,
    sweeps: int,
) -> bool:
    """With the Hessian of the module `sweeps`, and a row of its cache u for each target. corr is
    laid out like w. Returns whether about so many sweeps brought the violation within tol."""
    start, signs = corr.reshape(len(a), -1), np.append(np.ones(len(roots)), -1)

    def columns(at: slice) -> Array:
        return np.column_stack([a[at] * roots, center[at]])

    def correlations(at: slice) -> Array:
        return start[at] - columns(at) @ (u * signs).T

    def move(at: slice, d: Array) -> None:
        u[:] += d.T @ columns(at)

    def change(d: Array, cache: Array) -> float:
        return np.vdot((cache - u) * signs, cache + u) / 2 - np.vdot(start, d)

    return _descend(
        blocks, terms, tol, w.reshape(start.shape), u, sweeps, correlations, move, change
    )


def _descend(
    blocks: Blocks,
    terms: Array,
    tol: float,
    w: Array,
    cache: Array,
    sweeps: int,
    correlations: Callable[[slice], Array],
    move: Callable[[slice, Array], None],
    change: Callable[[Array, Array], float],
) -> bool:
    """move(columns, step) updates the cache. change(step, new cache) is that of the quadratic."""
    layout, values, vectors = blocks

    def sweep(chosen: Array) -> float:
        worst = 0.0
        for g in chosen:
            (first, start), (stop, end) = layout[g : g + 2]
            at, V = slice(first, stop), vectors[start:end].reshape(stop - first, -1)
            new, violation = _block_step(values[at], V, terms[:, g], w[at], correlations(at))
            if violation:
                move(at, new - w[at])
                w[at] = new
            worst = max(worst, violation)
        return worst

    def norms(z: Array) -> Array:
        return np.sqrt(np.add.reduceat(z * z, layout[:-1, 0]).sum(axis=1))

    def paid(z: Array) -> float:
        size = norms(z)
        return size @ (np.where(size > 0, terms[0], 0) + terms[1] * size / 2)

    points, caches = np.empty((MEMORY + 1, w.size)), np.empty((MEMORY, cache.size))
    for done in range(0, sweeps, MEMORY + 1):
        if sweep(np.arange(terms.shape[1])) <= tol:
            return True
        support, points[0] = np.flatnonzero(norms(w)), w.ravel()
        for k in range(MEMORY):
            if done + k + 2 > sweeps or sweep(support) <= tol:
                break
            points[k + 1], caches[k] = w.ravel(), cache.ravel()
        else:
            z, mixed = extrapolated(points, caches)
            z, mixed = z.reshape(w.shape), mixed.reshape(cache.shape)
            if change(z - w, mixed) + paid(z) < paid(w):
                w[:], cache[:] = z, mixed
    return False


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
