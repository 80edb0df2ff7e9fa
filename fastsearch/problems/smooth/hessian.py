"""The loss's Hessian at a point: its products with a vector, or the matrix itself."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.panels import streamed_gram
from fastsearch.kernels import Kernels
from fastsearch.problems.smooth.loss import SmoothLoss
from fastsearch.problems.smooth.objective import Expansion, Objective, Point
from fastsearch.problems.smooth.passes import correlations, scores
from fastsearch.runtime.arrays import Array

LARGEST_SPECTRUM = 500


def hessian_product(objective: Objective, point: Point, d: Array) -> Array:
    return point.rows.total(part_product, objective.loss, d, objective.center)


def part_product(part: Expansion, loss: SmoothLoss, d: Array, center: Array | None) -> Array:
    X, curvature = part.X, part.curvature
    if d.ndim > 1:
        bent = loss.bend(part.context.kernels, curvature, scores(X, d, center))
        return correlations(X, bent, center)
    dz, product = X.residual(-d[:-1], np.full(len(curvature), d[-1]), curvature, center)
    return np.concatenate([product, [curvature @ dz]])


def hessian(
    objective: Objective, point: Point, rows: Array, share: float = np.inf, dtype: DTypeLike = float
) -> Array:
    """The Hessian in the variables (theta * norms)[rows].ravel(), for sorted `rows`.

    With a finite `share` it is estimated from at most that share of the samples.
    """
    arguments = objective.loss, rows, objective.center, 1 / objective.norms[rows], share, dtype
    return point.rows.total(_hessian, *arguments)


def with_typical_curvature(objective: Objective, point: Point) -> Point:
    """The point as `hessian` needs it to give one matrix that stands for every class's block."""
    return point._replace(rows=point.rows.transform(_typical, objective.loss))


def _typical(part: Expansion, loss: SmoothLoss) -> Expansion:
    return replace(part, curvature=loss.typical(part.context.kernels, part.curvature))


def _hessian(
    part: Expansion,
    loss: SmoothLoss,
    rows: Array,
    center: Array | None,
    scale: Array,
    share: float,
    dtype: DTypeLike,
) -> Array:
    if rows[0] == part.shape[1]:  # The intercept alone.
        return loss.summed(part.context.kernels, part.curvature) * scale * scale
    if part.curvature.ndim == 1:
        return _bordered_gram(part, share, part.curvature, rows, center, scale, dtype)
    every = np.ones((len(rows), *loss.outputs), bool)
    return _between_entries(part, loss, rows, every, center, scale, share, dtype)


def hessian_of_entries(objective: Objective, point: Point, chosen: Array) -> Array:
    """With several scores: the Hessian in the variables (theta * norms)[chosen], for a mask."""
    rows = np.flatnonzero(chosen.any(axis=1))
    terms = rows, chosen[rows], objective.center, 1 / objective.norms[rows], np.inf, float
    return point.rows.total(_between_entries, objective.loss, *terms)


def _between_entries(
    part: Expansion,
    loss: SmoothLoss,
    rows: Array,
    chosen: Array,
    center: Array | None,
    scale: Array,
    share: float,
    dtype: DTypeLike,
) -> Array:
    """Each of the loss's blocks adds one Gram matrix, on the rows of theta that it touches."""
    place, whole = np.cumsum(chosen).reshape(chosen.shape) - 1, chosen.all()
    H = np.zeros((np.count_nonzero(chosen),) * 2)
    for v, weights in loss.blocks(part.context.kernels, part.curvature):
        touched = v.nonzero()[0]
        used = chosen[:, touched].any(axis=1)
        if used.any():
            G = _bordered_gram(part, share, weights, rows[used], center, scale[used], dtype)
            for a, b in product(touched, repeat=2):
                if whole:  # Slices are much the quicker.
                    H[a :: len(v), b :: len(v)] += v[a] * v[b] * G
                else:
                    block = G[np.ix_(chosen[used, a], chosen[used, b])]
                    H[np.ix_(place[chosen[:, a], a], place[chosen[:, b], b])] += v[a] * v[b] * block
    return H


def thinned(kernels: Kernels, weights: Array, share: float) -> Array:
    """Systematic sampling in proportion to the weights: rows that hardly bend are seldom read.

    Those above the mean weight over `share` all stay, so a share above 1 still saves some."""
    unit = weights.mean() / share
    if not 0 < unit < np.inf:
        return weights
    result = np.empty(len(weights))
    kernels.curvature.thin(weights, unit, result)
    return result


def _bordered_gram(
    part: Expansion,
    share: float,
    weights: Array,
    rows: Array,
    center: Array | None,
    scale: Array,
    dtype: DTypeLike,
) -> Array:
    """Z' diag(weights) Z for those scaled columns of Z = [X - center, 1]."""
    X, n, weights = part.X, part.shape[1], thinned(part.context.kernels, weights, share)
    columns, constant = rows[rows < n], scale[-1] if rows[-1] == n else 0.0
    k, scales, origin = len(columns), np.zeros(n), np.zeros(n) if center is None else center
    scales[columns] = scale[:k]
    if isinstance(X, DenseMatrix):
        G = streamed_gram(X, weights, columns, origin, scales, dtype, constant)
        return np.array(G, np.float64, order="C")
    G = np.empty((len(rows), len(rows)))
    if k:
        G[:k, :k] = X.gram(weights, columns, origin, scales, dtype)
    if constant:
        G[k] = G[:, k] = correlations(X, weights, center)[rows] * scale * constant
    return G


def solve_semidefinite(H: Array, b: Array) -> Array:
    """The solution of H x = b that is shortest after scaling H's diagonal to 1. Overwrites H."""
    scale = np.where(H.diagonal() > 1e-280, H.diagonal(), np.inf) ** -0.5
    H *= scale
    H *= scale[:, None]
    factor, failed = lapack.dpotrf(H.T, clean=False)
    if not failed and factor.diagonal().min() ** 2 > 1e-13:
        return scale * lapack.dpotrs(factor, scale * b)[0]
    if len(H) > LARGEST_SPECTRUM:  # A slight ridge gives nearly the same, many times as fast.
        H.flat[:: len(H) + 1] += 1e-14 * len(H)
        return scale * lapack.dposv(H.T, scale * b)[1]
    values, vectors = np.linalg.eigh(H)
    kept = values > 2e-15 * values[-1]
    return scale * (vectors[:, kept] @ ((scale * b) @ vectors[:, kept] / values[kept]))


def newton_step(objective: Objective, H: Array, rows: Array, g: Array) -> Array:
    """The minimiser of g'd + d'(H + l2)d / 2 over those rows of d, given H from `hessian`."""
    norms, invariant = objective.by_row(objective.norms[rows]), objective.loss.invariant()
    ridge = objective.l2[rows] / objective.norms[rows] ** 2
    H.flat[:: len(H) + 1] += np.repeat(ridge, len(H) // len(rows))
    if invariant is not None:
        # Neither the gradient nor the step has a part along it, so any curvature there will do.
        blocks, j = H.reshape(len(rows), len(invariant), len(rows), -1), np.arange(len(rows))
        size = H.diagonal().reshape(len(rows), -1).mean(axis=1)
        blocks[j, :, j] += size[:, None, None] * np.outer(invariant, invariant)
    step, scaled = objective.zeros(), g[rows] / norms
    step[rows] = -solve_semidefinite(H, scaled.ravel()).reshape(scaled.shape) / norms
    return step
