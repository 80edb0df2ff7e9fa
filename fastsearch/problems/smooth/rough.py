"""Products with the softmax loss's Hessian that are good enough to choose a step.

They run on a float32 copy of a sample of the rows, which favours those with the most curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastsearch.data.blocks import most_gathered
from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import Samples
from fastsearch.losses.base import Expansion, Loss
from fastsearch.problems.smooth.hessian import part_product, thinned
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array, aligned_zeros

LEAST_ROWS = 8  # For each column, in a sample that memory has cut short.
COPY_COST = 32  # It keeps a block of rows that must be copied small enough for the cache.
STRIP = 8  # The kernel takes whole strips of rows,
LINE = 16  # and whole cache lines of each row.


@dataclass(frozen=True)
class _Sample(Samples):
    terms: tuple[Array, ...]  # Z, Q, top and inverse, as the kernel takes them.
    unit: float  # Of the curvature Q.


def rough_product(
    objective: Objective, point: Point, weight: float, share: float
) -> Callable[[Array], Array]:
    """d -> H d, from at most that share of the rows. `weight` is the rows' total."""
    center = np.zeros(len(point.theta) - 1) if objective.center is None else objective.center
    terms = objective.loss, center, objective.norms / weight**0.5
    return partial(point.rows.transform(_sample, *terms, share).total, _product, *terms)


def _sample(part: Expansion, loss: Loss, center: Array, spread: Array, share: float) -> Samples:
    """The part stays as it is, for exact products, if X is sparse or no fair sample would fit."""
    X, kernels, (m, n) = part.X, part.context.kernels, part.shape
    capacity = most_gathered(X) * m // n
    if X.is_sparse or capacity < min(m, LEAST_ROWS * n):
        return part
    means = loss.mean_curvature(part)
    unit = means.mean()
    if not unit > 1e-280:
        return part
    kept = thinned(kernels, means, min(share, capacity / m if capacity < m else 1e6))
    rows = np.flatnonzero(kept)
    height, used = _whole(len(rows), STRIP), slice(len(rows))
    Q = aligned_zeros((height, _whole(loss.outputs[0], LINE)), np.float32)
    top, inverse = np.zeros(height, np.int64), np.zeros(height, np.float32)
    factors = kept[rows] / unit / means[rows]
    kernels.curvature.narrow(part.curvature, rows, factors, Q[used], top[used], inverse[used])
    blocks = X.row_blocks(0) or X.context.team.split(m, COPY_COST * X.size)
    Z = _packed(X, blocks, rows, center, 1 / np.where(spread > 0, spread, np.inf)[:-1])
    return _Sample(X, part.y, part.weights, (Z, Q, top, inverse), unit)


def _packed(X: Matrix, blocks: list[slice], rows: Array, center: Array, scale: Array) -> Array:
    Z = aligned_zeros((_whole(len(rows), STRIP), _whole(X.shape[1] + 1, LINE)), np.float32)
    pack = X.context.kernels.curvature.pack

    def block(at: slice) -> None:
        own = slice(*np.searchsorted(rows, [at.start, at.stop]))
        pack(X.dense_rows(at), rows[own] - at.start, center, scale, Z[own])

    X.context.team.map(block, blocks)
    return Z


def _whole(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _product(
    part: _Sample | Expansion, loss: Loss, center: Array, spread: Array, d: Array
) -> Array:
    if isinstance(part, Expansion):
        return part_product(part, loss, d, center)
    Z, product, team = part.terms[0], part.context.kernels.curvature.product, part.context.team

    def block(at: slice) -> Array:
        out = np.zeros(d.shape)
        product(*[term[at] for term in part.terms], spread, d, out)
        return out

    return part.unit * team.total(block, team.split(len(Z), Z.size * d.shape[1] / 8, STRIP))
