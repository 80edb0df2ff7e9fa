"""F(theta) = loss(z) + sum_j l2_j w_j^2 / 2, for the scores z = (X - center) w + b + offset.

theta is w with the intercept b as its last row; it has a column for each score of a row. The rows
are reached only through `Parts.total` and `Parts.transform`, so they may be on other machines.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fastsearch.data.matrix import Moments
from fastsearch.data.samples import Parts, Samples
from fastsearch.losses.base import Expansion, Loss
from fastsearch.penalties.base import Penalty
from fastsearch.problems.smooth.passes import correlations, scores
from fastsearch.runtime.arrays import Array


@dataclass(frozen=True)
class Evaluated(Expansion):
    """Rows with their share of the loss's gradient."""

    gradient: Array
    earlier: Array  # The scores before the step that led here.

    @classmethod
    def of(cls, at: Expansion, gradient: Array, earlier: Array) -> "Evaluated":
        terms = at.scores, at.slope, at.curvature, at.value, gradient, earlier
        return cls(at.X, at.y, at.weights, *terms, offset=at.offset)


class Point(NamedTuple):
    theta: Array
    rows: Parts  # Each part is an `Evaluated`.
    loss: float
    value: float  # F
    gradient: Array  # Of the loss alone.


@dataclass(frozen=True)
class Objective:
    """`norms` and `l2` have an entry for each row of theta. A row of norm 0 stays at 0."""

    samples: Parts
    loss: Loss
    center: Array | None
    norms: Array  # Of the centred columns under the rows' weights.
    l2: Array
    factor: float = 1.0  # Certificates and histories report this multiple of F.
    noise: float = 0.0  # A value of F that cannot be told from 0, where a fit may be perfect.
    names: Sequence[Any] | Array | None = None  # Of the columns, for messages.

    @classmethod
    def of(
        cls, samples: Parts, loss: Loss, fit_intercept: bool, moments: Moments | None = None
    ) -> tuple["Objective", Array]:
        """The objective with no penalty, and the columns' deviations. This checks X's values."""
        moments = moments or samples.total(_moments)
        weight, mean, squares = moments.weight, moments.mean, moments.squares
        centred = fit_intercept or loss.ignores_constants
        own = squares if centred else squares + weight * mean**2
        norms = np.append(own, fit_intercept * weight) ** 0.5
        objective = cls(samples, loss, mean if centred else None, norms, np.zeros(len(norms)))
        return objective, np.sqrt(squares / weight)

    def penalised(self, penalty: Penalty, alpha: float, factor: float = 1.0) -> "Objective":
        """With alpha times a smooth penalty on w."""
        with np.errstate(over="ignore"):
            l2 = np.append(alpha * penalty.l2, 0)
        kept = np.append(np.isfinite(penalty.l1), True) & np.isfinite(l2) & (self.norms > 0)
        return replace(self, norms=self.norms * kept, l2=np.where(kept, l2, 0), factor=factor)

    def restricted(self, columns: Array) -> "Objective":
        """The objective on a copy of those columns."""
        rows = np.append(columns, -1)
        return replace(
            self,
            samples=self.samples.on_columns(columns),
            center=None if self.center is None else self.center[columns],
            norms=self.norms[rows],
            l2=self.l2[rows],
        )

    @cached_property
    def free(self) -> Array:
        """The rows of theta that move and pay no penalty."""
        return np.flatnonzero((self.norms > 0) & (self.l2 == 0))

    @cached_property
    def is_penalised(self) -> bool:
        return bool(self.l2.any())

    def zeros(self) -> Array:
        return np.zeros((len(self.norms), *self.loss.outputs))

    def null_model(self) -> Array:
        """theta for the model that uses no column."""
        theta = self.zeros()
        if self.norms[-1]:
            theta[-1] = self.loss.best_constant(self.samples)
        return self.without_drift(theta)

    def join(self, w: Array, intercept: Array | float) -> Array:
        """theta for the model X w + intercept, less any rows that must be 0."""
        theta = self.zeros()
        theta[:-1] = w
        theta[-1] = intercept + (0 if self.center is None else self.center @ w)
        theta[self.norms == 0] = 0
        return theta

    def split(self, values: Array) -> tuple[Array, Any]:
        """The inverse of `join`, from theta.ravel(). Any axes before the last run over models."""
        theta = values.reshape(*values.shape[:-1], len(self.norms), -1)
        w, b = theta[..., :-1, :], theta[..., -1, :]
        if self.center is not None and self.norms[-1] > 0:
            b = b - np.einsum("j,...jk", self.center, w)  # BLAS would wake its threads.
        return (w, b) if self.loss.outputs else (w[..., 0], b[..., 0][()])

    def by_row(self, factors: Array) -> Array:
        """One number for each row, shaped to multiply theta."""
        return factors[:, None] if self.loss.outputs else factors

    def without_drift(self, theta: Array) -> Array:
        """Remove, in place, the part that changes no loss. An optimum has none."""
        v = self.loss.invariant()
        if v is not None:
            theta -= np.outer(theta @ v, v)
        return theta

    def penalty(self, theta: Array) -> float:
        return float(np.vdot(self.by_row(self.l2) * theta, theta)) / 2 if self.is_penalised else 0.0

    def full_gradient(self, point: Point) -> Array:
        """That of F."""
        return point.gradient + self.by_row(self.l2) * point.theta

    def at(self, theta: Array, origin: Point | None = None) -> Point:
        """One pass over X. Given an `origin`, points on the line from it then come cheaply."""
        rows = self.samples if origin is None else origin.rows
        return self._point(theta, rows.transform(_evaluate, self.loss, theta, self.center))

    def loss_at(self, theta: Array) -> float:
        return self.samples.total(_loss_at, self.loss, theta, self.center)

    def loss_along(self, end: Point, t: float) -> float:
        """The loss at t times the step that led to `end`. It does not read X."""
        return end.rows.total(_loss_along, self.loss, t)

    def along(self, end: Point, t: float, theta: Array) -> Point:
        """The point theta, which lies at t times the step that led to `end`."""
        return self._point(theta, end.rows.transform(_evaluate_along, self.loss, t, self.center))

    def _point(self, theta: Array, rows: Parts) -> Point:
        with np.errstate(over="ignore", invalid="ignore"):
            loss, gradient = rows.total(_sums)
        gradient[self.norms == 0] = 0
        return Point(theta, rows, loss, loss + self.penalty(theta), gradient)


def require_finite_start(value: float) -> None:
    if not np.isfinite(value):
        raise ValueError(
            "The loss is infinite at the model with no columns. Check the offset, which is on the "
            "scale of the link; with an identity link, the mean of y plus the offset's "
            "deviation from its own mean must be positive on every row, and "
            "there must be an intercept."
        )


def with_offset(part: Samples, z: Array) -> Array:
    return z if part.offset is None else (z.T + part.offset).T


def _moments(part: Samples) -> Moments:
    return part.X.moments(part.weights)


def _sums(part: Evaluated) -> tuple[float, Array]:
    return part.value, part.gradient


@np.errstate(over="ignore", invalid="ignore")  # A step that is too long is then shortened.
def _evaluate(part: Samples, loss: Loss, theta: Array, center: Array | None) -> Evaluated:
    fused = loss.fused_pass(part.context.kernels) if part.offset is None else None
    if fused is not None and (blocks := part.X.row_blocks(prod(loss.outputs))):
        at, gradient = _in_one_pass(part, fused, blocks, theta, center)
    else:
        at = loss.expand(part, with_offset(part, scores(part.X, theta, center)))
        gradient = correlations(part.X, at.slope, center)
    return Evaluated.of(at, gradient, part.scores if isinstance(part, Expansion) else at.scores)


def _in_one_pass(
    part: Samples, kernel: Any, blocks: list[slice], theta: Array, center: Array | None
) -> tuple[Expansion, Array]:
    m, n = part.shape
    origin = np.zeros(n) if center is None else center
    z, slope, curvature = (np.empty((m, *theta.shape[1:])) for _ in range(3))

    def block(at: slice) -> tuple[float, Array]:
        gradient = np.zeros(theta.shape)
        given = part.X.dense_rows(at), origin, theta, part.y[at], part.weights[at]
        return kernel(*given, z[at], slope[at], curvature[at], gradient), gradient

    value, gradient = part.context.team.total(block, blocks)
    return Expansion(part.X, part.y, part.weights, z, slope, curvature, value), gradient


def _loss_at(part: Samples, loss: Loss, theta: Array, center: Array | None) -> float:
    return loss.expand(part, with_offset(part, scores(part.X, theta, center))).value


def _expand_along(part: Evaluated, loss: Loss, t: float) -> Expansion:
    return loss.expand(part, part.earlier + t * (part.scores - part.earlier))


def _loss_along(part: Evaluated, loss: Loss, t: float) -> float:
    return _expand_along(part, loss, t).value


def _evaluate_along(part: Evaluated, loss: Loss, t: float, center: Array | None) -> Evaluated:
    at = _expand_along(part, loss, t)
    return Evaluated.of(at, correlations(part.X, at.slope, center), at.scores)
