"""The loss's Hessian at a point: its products with a vector, or the matrix itself."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.matrix import Matrix
from fastsearch.kernels import Kernels
from fastsearch.linalg import solve_semidefinite
from fastsearch.losses.base import Expansion, Loss
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.problems.smooth.passes import correlations, scores
from fastsearch.runtime.arrays import Array

FLOAT32_JITTER = 1e-5  # On the diagonal, it outweighs the rounding, so a Hessian stays definite.
FEW_SCORES = 4  # With more, a Gram matrix for each pair costs more in packing than it saves.
PRODUCT_ENTRIES = 1 << 20  # Of the columns that are multiplied by a Hessian at a time.


def hessian_product(objective: Objective, point: Point, d: Array) -> Array:
    return point.rows.total(part_product, objective.loss, d, objective.center)


def part_product(part: Expansion, loss: Loss, d: Array, center: Array | None) -> Array:
    X, curvature = part.X, part.curvature
    if d.ndim > 1 or not loss.is_separable:
        return correlations(X, loss.hessian_product(part, scores(X, d, center)), center)
    dz, product = X.residual(-d[:-1], np.full(len(curvature), d[-1]), curvature, center)
    return np.concatenate([product, [curvature @ dz]])


def coupled_gram(
    at: Expansion, loss: Loss, X: Matrix, columns: Array, center: Array, scale: Array
) -> Array:
    """`Matrix.gram` under the Hessian of a loss that is no sum over rows."""
    m, k = X.shape[0], len(columns)
    H = np.empty((k, k))
    count = max(PRODUCT_ENTRIES // m, 1)
    if 2 * k <= X.shape[1]:
        X, center, scale = X.take_columns(columns), center[columns], scale[columns]
        columns = np.arange(k)
    for start in range(0, k, count):
        Z = np.empty((min(count, k - start), m))
        X.gather(columns[start : start + count], center, scale, Z)
        H[start : start + count] = X.rmatvec(loss.hessian_product(at, Z.T), center)[columns].T
    H *= scale[columns]
    return (H + H.T) / 2


def hessian(
    objective: Objective, point: Point, rows: Array, share: float = np.inf, dtype: DTypeLike = float
) -> Array:
    """The Hessian in the variables (theta * norms)[rows].ravel(), for sorted `rows`.

    With a finite `share` it is estimated from at most that share of the samples.
    """
    arguments = objective.loss, rows, objective.center, 1 / objective.norms[rows], share, dtype
    return point.rows.total(_hessian, *arguments)


def with_mean_curvature(objective: Objective, point: Point) -> Point:
    """The point as `hessian` needs it to give one matrix that stands for every class's block."""
    return point._replace(rows=point.rows.transform(_with_mean_curvature, objective.loss))


def _with_mean_curvature(part: Expansion, loss: Loss) -> Expansion:
    return replace(part, curvature=loss.mean_curvature(part))


def _hessian(
    part: Expansion,
    loss: Loss,
    rows: Array,
    center: Array | None,
    scale: Array,
    share: float,
    dtype: DTypeLike,
) -> Array:
    if rows[0] == part.shape[1]:  # The intercept alone.
        return loss.summed_curvature(part) * scale * scale
    if not loss.is_separable:
        return coupled_gram(part, loss, part.X, *_own_terms(part.shape[1], rows, center, scale))
    if part.curvature.ndim == 1:
        return _bordered_gram(part, share, part.curvature, rows, center, scale, dtype)
    every = np.ones((len(rows), *loss.outputs), bool)
    return _between_entries(part, loss, rows, every, center, scale, share, dtype)


def hessian_of_entries(
    objective: Objective, point: Point, chosen: Array, share: float, dtype: DTypeLike
) -> Array:
    """With several scores: the Hessian in the variables (theta * norms)[chosen], for a mask."""
    rows = np.flatnonzero(chosen.any(axis=1))
    terms = rows, chosen[rows], objective.center, 1 / objective.norms[rows], share, dtype
    return point.rows.total(_between_entries, objective.loss, *terms)


def _between_entries(
    part: Expansion,
    loss: Loss,
    rows: Array,
    chosen: Array,
    center: Array | None,
    scale: Array,
    share: float,
    dtype: DTypeLike,
) -> Array:
    """Each of the loss's blocks adds one Gram matrix, on the rows of theta that it touches."""
    few_pairs = chosen.shape[1] <= FEW_SCORES and chosen.all()
    if not (few_pairs or (part.X.is_sparse and chosen.sum() * part.shape[0] > PRODUCT_ENTRIES)):
        return _by_outer_products(part, loss, rows, chosen, center, scale, share, dtype)
    place, whole = np.cumsum(chosen).reshape(chosen.shape) - 1, chosen.all()
    H = np.zeros((np.count_nonzero(chosen),) * 2)
    for v, weights in loss.blocks(part):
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


def _by_outer_products(
    part: Expansion,
    loss: Loss,
    rows: Array,
    chosen: Array,
    center: Array | None,
    scale: Array,
    share: float,
    dtype: DTypeLike,
) -> Array:
    """One Gram matrix of all the entries gives the Hessian between different scores, and a small
    one for each score gives its own block."""
    n, typical = part.shape[1], loss.mean_curvature(part)
    kept = thinned(part.context.kernels, typical, share)
    taken = np.flatnonzero(kept)
    score, row = chosen.T.nonzero()  # Sorted by score.
    own = list(map(slice, (ends := chosen.sum(axis=0).cumsum()) - chosen.sum(axis=0), ends))
    columns, origin, _ = _own_terms(n, rows, center, scale)
    unit = kept.sum() / part.weights.sum() or 1.0  # It keeps float32 in range.
    diagonal, factor = loss.diagonal_and_factor(part)

    def tile(some: Array) -> Array:
        Z = np.ones((len(rows), len(some)))
        Z[: len(columns)] = (part.X.dense_rows(some)[:, columns] - origin[columns]).T
        Z *= np.multiply.outer(scale, np.sqrt(kept[some] / typical[some] / unit))
        M = Z.astype(dtype, copy=False)[row]
        blocks = []
        for k, at in enumerate(own):
            weighted = M[at] * np.sqrt(diagonal[some, k]).astype(dtype)
            blocks.append(weighted @ weighted.T)
            M[at] *= factor[some, k].astype(dtype)
        H = -(M @ M.T)
        for at, block in zip(own, blocks, strict=True):
            H[at, at] = block
        return H

    step = max(PRODUCT_ENTRIES // max(len(row), n), 64)
    H = part.context.team.total(tile, np.array_split(taken, len(taken) // step + 1))
    order = np.lexsort((score, row))
    return np.multiply(H[order].take(order, axis=1), unit, dtype=np.float64)


def thinned(kernels: Kernels, weights: Array, share: float) -> Array:
    """Systematic sampling in proportion to the weights: rows of little curvature are seldom read.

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
    weights = thinned(part.context.kernels, weights, share)
    terms = weights, *_own_terms(part.shape[1], rows, center, scale)
    bordered = rows[-1] == part.shape[1]
    G = part.X.bordered_gram(*terms, scale[-1], dtype) if bordered else part.X.gram(*terms, dtype)
    return np.array(G, np.float64, order="C")


def _own_terms(
    n: int, rows: Array, center: Array | None, scale: Array
) -> tuple[Array, Array, Array]:
    """The columns, centre and scale that a `Matrix` takes for those rows of theta."""
    columns, scales = rows[rows < n], np.zeros(n)
    scales[columns] = scale[: len(columns)]
    return columns, np.zeros(n) if center is None else center, scales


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
    step, context = objective.zeros(), objective.samples.context
    scaled = g[rows] / norms
    step[rows] = -solve_semidefinite(H, scaled.ravel(), context).reshape(scaled.shape) / norms
    return step
