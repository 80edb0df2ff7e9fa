"""Products with the softmax loss's Hessian that are good enough to choose a step.

They run on a float32 copy of a sample of the rows, which favours those with the most curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.samples import Samples
from fastsearch.problems.smooth.hessian import part_product, thinned
from fastsearch.problems.smooth.loss import SmoothLoss
from fastsearch.problems.smooth.objective import Expansion, Objective, Point
from fastsearch.problems.smooth.passes import most_copied, row_blocks
from fastsearch.runtime.arrays import Array, aligned_zeros

LEAST_ROWS = 8  # For each column, in a sample that memory has cut short.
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


def _sample(
    part: Expansion, loss: SmoothLoss, center: Array, spread: Array, share: float
) -> Samples:
    """The part stays as it is, for exact products, if X is sparse or no fair sample would fit."""
    X, kernels, (m, n) = part.X, part.context.kernels, part.shape
    room = 2 * most_copied(X) // _whole(n + 1, LINE)
    if not (isinstance(X, DenseMatrix) and room >= min(m, LEAST_ROWS * n)):
        return part
    typical = loss.typical(kernels, part.curvature)
    unit = typical.mean()
    if not unit > 1e-280:
        return part
    kept = thinned(kernels, typical, min(share, room / m if room < m else 1e6))
    rows = np.flatnonzero(kept)
    height, used = _whole(len(rows), STRIP), slice(len(rows))
    Q = aligned_zeros((height, _whole(loss.outputs[0], LINE)), np.float32)
    top, inverse = np.zeros(height, np.int64), np.zeros(height, np.float32)
    factors = kept[rows] / unit / typical[rows]
    kernels.curvature.narrow(part.curvature, rows, factors, Q[used], top[used], inverse[used])
    Z = _packed(X, rows, center, 1 / np.where(spread > 0, spread, np.inf)[:-1])
    return _Sample(X, part.y, part.weights, (Z, Q, top, inverse), unit)


def _packed(X: DenseMatrix, rows: Array, center: Array, scale: Array) -> Array:
    Z = aligned_zeros((_whole(len(rows), STRIP), _whole(X.shape[1] + 1, LINE)), np.float32)
    pack = X.context.kernels.curvature.pack

    def block(at: slice) -> None:
        A, taken = X.array, rows[at]
        if not X.native:
            A, taken = np.array(A[taken], np.float64, order="C"), np.arange(len(taken))
        pack(A, taken, center, scale, Z[at])

    X.context.team.map(block, row_blocks(X, len(rows), 0))
    return Z


def _whole(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _product(
    part: _Sample | Expansion, loss: SmoothLoss, center: Array, spread: Array, d: Array
) -> Array:
    if isinstance(part, Expansion):
        return part_product(part, loss, d, center)
    Z, product, team = part.terms[0], part.context.kernels.curvature.product, part.context.team

    def block(at: slice) -> Array:
        out = np.zeros(d.shape)
        product(*[term[at] for term in part.terms], spread, d, out)
        return out

    return part.unit * team.total(block, team.split(len(Z), Z.size * d.shape[1] / 8, STRIP))
