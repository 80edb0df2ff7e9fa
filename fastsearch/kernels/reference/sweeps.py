"""Coordinate descent on weighted columns A, with Anderson extrapolation between sweeps.

The problem is that of `coordinate`, with H = A'A - center center', whose diagonal is `curvature`.
corr stays that of the starting point. With d the move from there, u caches A d, which is the
residual's change, and then <center, d>.
"""

import numpy as np

from fastsearch.kernels import Array
from fastsearch.kernels.reference.coordinate import minimiser
from fastsearch.kernels.reference.elastic_net import value

MEMORY = 8  # Sweeps between extrapolations.
RIDGE = 1e-12  # On the steps' Gram matrix, which is singular once they repeat.
VISIT_COST = 10  # Entries that take as long as starting on a column does.


def extrapolated(points: Array, caches: Array) -> tuple[Array, Array]:
    """The mix of the points after the first whose steps cancel best, and that of their caches."""
    steps = np.diff(points, axis=0)
    steps /= np.abs(steps).max() or 1
    shares = np.linalg.solve(steps @ steps.T + RIDGE * np.eye(len(steps)), np.ones(len(steps)))
    shares /= shares.sum()
    # What has not moved, as on a bound, stays exactly.
    return points[-1] + shares @ (points[1:] - points[-1]), shares @ caches


def descend_sparse(
    data: Array,
    indices: Array,
    indptr: Array,
    center: Array,
    curvature: Array,
    corr: Array,
    terms: Array,
    tol: float,
    w: Array,
    u: Array,
    most: float,
) -> tuple[float, float]:
    """For CSC, until the largest violation is within tol or about `most` entries have been read.
    Returns both. Moves well within tol may be left out."""

    def sweep(chosen: Array) -> float:
        worst = 0.0
        for j in chosen:
            rows, a = indices[indptr[j] : indptr[j + 1]], data[indptr[j] : indptr[j + 1]]
            x = curvature[j] * w[j] + corr[j] - a @ u[rows] + center[j] * u[-1]
            new = minimiser(x, curvature[j], terms[:, j])
            if new != w[j]:
                worst = max(worst, abs(new - w[j]) * (curvature[j] + terms[1, j]))
                u[rows] += (new - w[j]) * a
                u[-1] += (new - w[j]) * center[j]
                w[j] = new
        return worst

    def objective(z: Array, cache: Array) -> float:
        return (cache[:-1] @ cache[:-1] - cache[-1] ** 2) / 2 - corr @ (z - w) + value(terms, z)

    costs = np.diff(indptr) + VISIT_COST
    violation, work = sweep(np.arange(len(w))), float(costs.sum())
    if violation > tol:  # One cycle is enough for a call, so that the caller sees the clock.
        support = np.flatnonzero(w)
        points, caches = np.tile(w, (MEMORY + 1, 1)), np.empty((MEMORY, len(u)))
        for k in range(MEMORY):
            work += costs[support].sum()
            if sweep(support) <= tol:
                return violation, work
            points[k + 1], caches[k] = w, u
        z, cache = extrapolated(points, caches)
        feasible = ((terms[2] <= z) & (z <= terms[3])).all()
        if feasible and objective(z, cache) < objective(w, caches[-1]):
            w[:], u[:] = z, cache
    return violation, work


def descend_dense(
    a: Array,
    roots: Array,
    center: Array,
    curvature: Array,
    corr: Array,
    terms: Array,
    tol: float,
    w: Array,
    u: Array,
    most: float,
) -> tuple[float, float]:
    """The same, where column j of A is roots * a[j]. Its entries count as fewer stored ones."""
    k, m = a.shape
    A = (a * roots).ravel(), np.tile(np.arange(m), k), m * np.arange(k + 1)
    violation, work = descend_sparse(*A, center, curvature, corr, terms, tol, w, u, most)
    return violation, work / 6
