"""F(theta) = sum_i s_i loss(z_i) + sum_j (l1_j |w_j| + l2_j w_j^2 / 2),  z = (X - center) w + b.

theta is w with the intercept b as its last row; it has a column for each score of a row. The rows
are reached only through `Parts.total` and `Parts.transform`, so they may be on other machines.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from fastsearch.data.matrix import Moments
from fastsearch.data.samples import Parts, Samples
from fastsearch.problems.penalty import Penalty
from fastsearch.problems.smooth.loss import SmoothLoss
from fastsearch.problems.smooth.passes import correlations, reads_by_rows, row_blocks, scores
from fastsearch.runtime.arrays import Array


@dataclass(frozen=True)
class Expansion(Samples):
    """Rows with the loss's derivatives at one point, and their share of its value and gradient."""

    scores: Array
    slope: Array
    curvature: Array
    value: float
    gradient: Array
    earlier: Array  # The scores before the step that led here.


class Point(NamedTuple):
    theta: Array
    rows: Parts  # Each part is an Expansion.
    loss: float
    value: float  # F
    gradient: Array  # Of the loss alone.


@dataclass(frozen=True)
class Objective:
    """`norms`, `l1` and `l2` have an entry for each row of theta. A row of norm 0 stays at 0.

    Certificates and histories report `factor` times F.
    """

    samples: Parts
    loss: SmoothLoss
    center: Array | None
    norms: Array  # Of the centred columns under the weights s.
    l1: Array
    l2: Array
    factor: float = 1.0

    @classmethod
    def of(cls, samples: Parts, loss: SmoothLoss, fit_intercept: bool) -> tuple["Objective", Array]:
        """The objective with no penalty, and the columns' deviations. This checks X's values."""
        moments = samples.total(_moments)
        weight, mean, squares = moments.weight, moments.mean, moments.squares
        norms = np.append(squares if fit_intercept else squares + weight * mean**2, 0) ** 0.5
        norms[-1] = fit_intercept * weight**0.5
        center, none = mean if fit_intercept else None, np.zeros(len(norms))
        return cls(samples, loss, center, norms, none, none), np.sqrt(squares / weight)

    def penalised(self, penalty: Penalty, C: float) -> "Objective":
        """C times the loss plus the penalty on w; for an infinite C, the loss alone."""
        held = np.isinf(penalty.l1)
        with np.errstate(over="ignore"):
            both = np.zeros((2, len(self.norms)))
            both[:, :-1] = np.where(held, 0, penalty.l1) / C, penalty.l2 / C
        kept = np.append(~held, True) & np.isfinite(both).all(axis=0) & (self.norms > 0)
        l1, l2 = np.where(kept, both, 0)
        return replace(self, norms=self.norms * kept, l1=l1, l2=l2, factor=C if inf > C else 1.0)

    def restricted(self, columns: Array) -> "Objective":
        """The objective on a copy of those columns."""
        rows = np.append(columns, -1)
        return replace(
            self,
            samples=self.samples.on_columns(columns),
            center=None if self.center is None else self.center[columns],
            norms=self.norms[rows],
            l1=self.l1[rows],
            l2=self.l2[rows],
        )

    @cached_property
    def free(self) -> Array:
        """The rows of theta that move and pay no penalty."""
        return np.flatnonzero((self.norms > 0) & (self.l1 == 0) & (self.l2 == 0))

    @cached_property
    def has_l1(self) -> bool:
        return bool(self.l1.any())

    @cached_property
    def has_l2(self) -> bool:
        return bool(self.l2.any())

    @property
    def is_penalised(self) -> bool:
        return self.has_l1 or self.has_l2

    def zeros(self) -> Array:
        return np.zeros((len(self.norms), *self.loss.outputs))

    def join(self, w: Array, intercept: Array | float) -> Array:
        """theta for the model X w + intercept, less any rows that must be 0."""
        theta = self.zeros()
        theta[:-1], theta[-1] = w, intercept + (0 if self.center is None else self.center @ w)
        theta[self.norms == 0] = 0
        return theta

    def split(self, theta: Array) -> tuple[Array, Array]:
        """The inverse of `join`."""
        w = theta[:-1]
        return w, theta[-1] - (0 if self.center is None else self.center @ w)

    def by_row(self, factors: Array) -> Array:
        """One number for each row, shaped to multiply theta."""
        return factors[:, None] if self.loss.outputs else factors

    def penalty(self, theta: Array) -> float:
        ridge = np.vdot(self.by_row(self.l2) * theta, theta) / 2 if self.has_l2 else 0
        return float(ridge + ((self.l1 @ np.abs(theta)).sum() if self.has_l1 else 0))

    def smooth_gradient(self, point: Point) -> Array:
        """The gradient of all but the L1 term."""
        return point.gradient + self.by_row(self.l2) * point.theta

    def at(self, theta: Array, origin: Point | None = None) -> Point:
        """One pass over X. Given an `origin`, points on the line from it then come cheaply."""
        rows = self.samples if origin is None else origin.rows
        return self._point(theta, rows.transform(_expand, self.loss, theta, self.center))

    def loss_at_zero(self) -> float:
        return self.samples.total(_loss_at_zero, self.loss)

    def loss_along(self, end: Point, t: float) -> float:
        """The loss at t times the step that led to `end`. It does not read X."""
        return end.rows.total(_loss_along, self.loss, t)

    def along(self, end: Point, t: float, theta: Array) -> Point:
        """The point theta, which lies at t times the step that led to `end`."""
        return self._point(theta, end.rows.transform(_expand_along, self.loss, t, self.center))

    def _point(self, theta: Array, rows: Parts) -> Point:
        loss, gradient = rows.total(_sums)
        gradient[self.norms == 0] = 0
        return Point(theta, rows, loss, loss + self.penalty(theta), gradient)


def _moments(part: Samples) -> Moments:
    return part.X.moments(part.weights)


def _sums(part: Expansion) -> tuple[float, Array]:
    return part.value, part.gradient


def _expand(part: Samples, loss: SmoothLoss, theta: Array, center: Array | None) -> Expansion:
    fused = loss.fused_pass(part.context.kernels)
    if fused is not None and reads_by_rows(part.X, prod(loss.outputs)):
        z, slope, curvature, value, gradient = _in_one_pass(part, fused, theta, center)
    else:
        z = scores(part.X, theta, center)
        slope, curvature, value = derivatives(part, loss, z)
        gradient = correlations(part.X, slope, center)
    earlier = part.scores if isinstance(part, Expansion) else z
    return Expansion(part.X, part.y, part.weights, z, slope, curvature, value, gradient, earlier)


def _in_one_pass(part: Samples, kernel: Any, theta: Array, center: Array | None) -> tuple[Any, ...]:
    X: Any = part.X
    (m, n), outputs = X.shape, theta.shape[1:]
    origin = np.zeros(n) if center is None else center
    z, slope, curvature = (np.empty((m, *outputs)) for _ in range(3))

    def block(at: slice) -> tuple[float, Array]:
        A = X.array[at] if X.native else np.array(X.array[at], np.float64, order="C")
        results = z[at], slope[at], curvature[at], np.zeros(theta.shape)
        return kernel(A, origin, theta, part.y[at], part.weights[at], *results), results[-1]

    return z, slope, curvature, *X.context.team.total(block, row_blocks(X, m, prod(outputs)))


def derivatives(part: Samples, loss: SmoothLoss, z: Array) -> tuple[Array, Array, float]:
    """The slope, curvature and value of the loss at the scores z."""
    slope, curvature = np.empty_like(z), np.empty_like(z)
    value = loss.derivatives(part.context.kernels, z, part.y, part.weights, slope, curvature)
    return slope, curvature, value


def _loss_at_zero(part: Samples, loss: SmoothLoss) -> float:
    return loss.at_zero(part.context.kernels, part.y, part.weights)


def _scores_along(part: Expansion, t: float) -> Array:
    return part.earlier + t * (part.scores - part.earlier)


def _loss_along(part: Expansion, loss: SmoothLoss, t: float) -> float:
    return derivatives(part, loss, _scores_along(part, t))[-1]


def _expand_along(part: Expansion, loss: SmoothLoss, t: float, center: Array | None) -> Expansion:
    z = _scores_along(part, t)
    slope, curvature, value = derivatives(part, loss, z)
    gradient = correlations(part.X, slope, center)
    return Expansion(part.X, part.y, part.weights, z, slope, curvature, value, gradient, z)
