"""Any `Loss` as a `Datafit`. Its coordinates are those of theta * norms, the intercepts' last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from fastsearch.data.matrix import FAR
from fastsearch.data.samples import Parts, Samples
from fastsearch.losses.base import Loss
from fastsearch.penalties.base import Penalty
from fastsearch.problems.datafit import Datafit, Evaluation
from fastsearch.problems.gap import DualPoint
from fastsearch.problems.smooth.dual_point import SlopeDual
from fastsearch.problems.smooth.objective import (
    ROUNDING,
    Objective,
    Point,
    require_finite_start,
    with_offset,
)
from fastsearch.runtime.arrays import Array


class SmoothFit(Datafit):
    """`objective` has no penalty. Its norms may exceed those of the columns."""

    def __init__(self, objective: Objective, spread: Array) -> None:
        self.objective = objective
        self.spread = spread
        self.samples = objective.samples
        self.context = objective.samples.context
        self.width = prod(objective.loss.outputs)
        self.vectors = 8 * self.width
        self.is_convex = objective.loss.is_convex
        self.has_conjugate = objective.loss.has_conjugate
        last = len(spread) * self.width
        self.intercepts = last + np.arange(self.width if objective.norms[-1] else 0)
        self._latest: Point | None = None

    @classmethod
    def of(cls, samples: Parts, loss: Loss, fit_intercept: bool, **details: Any) -> "SmoothFit":
        """This checks X's values. The `details` are fields of the `Objective`."""
        objective, spread = Objective.of(samples, loss, fit_intercept)
        return cls(replace(objective, **details) if details else objective, spread + (spread == 0))

    @property
    def size(self) -> int:
        return super().size + self.width

    # Newton's method under a smooth penalty needs none of these.
    @cached_property
    def norms(self) -> Array:  # type: ignore[override]
        return self.objective.norms.repeat(self.width)

    @cached_property
    def scale(self) -> Array:  # type: ignore[override]
        return np.divide(1, self.norms, out=np.zeros(len(self.norms)), where=self.norms > 0)

    @cached_property
    def null_point(self) -> Array:  # type: ignore[override]
        return self.objective.null_model().ravel() * self.norms

    @cached_property
    def null_loss(self) -> float:  # type: ignore[override]
        return self._null_sums[0]

    @cached_property
    def slope_norm(self) -> float:  # type: ignore[override]
        return self._null_sums[1] ** 0.5

    @cached_property
    def _null_sums(self) -> tuple[float, float]:
        intercept = (self.null_point * self.scale)[-self.width :]
        sums = self.objective.samples.total(_null_sums, self.objective.loss, intercept)
        require_finite_start(sums[0])
        return sums

    def with_norms_for(self, penalty: Penalty) -> "SmoothFit":
        own = self.objective.norms[:-1]
        if (pooled := penalty.pooled(own)) is own:
            return self
        norms = np.append(pooled, self.objective.norms[-1])
        return SmoothFit(replace(self.objective, norms=norms), self.spread)

    def compress(self) -> None:
        """Before many passes over X, store it in the quickest way."""
        rows, objective = self.samples, self.objective
        if isinstance(rows, Samples):
            X = rows.X.compressed(shift=objective.center is not None)
            center = 0 * self.spread if objective.center is None else objective.center
            if (far := (np.abs(center) > FAR * self.spread) & (objective.norms[:-1] > 0)).any():
                X = X.with_base(center * far)
            if X is not rows.X:
                self.samples = replace(rows, X=X)
                self.objective = replace(objective, samples=self.samples)

    def lift(self, penalty: Penalty) -> Penalty:
        return super().lift(penalty.with_intercept())

    def join(self, w: Array, intercept: Any) -> Array:
        theta, center = self.objective.zeros(), self.objective.center
        theta[:-1] = w
        if len(self.intercepts):
            theta[-1] = intercept + (0 if center is None else center @ w)
        return theta.ravel()

    def split(self, values: Array) -> tuple[Array, Any]:
        return self.objective.split(values.reshape(-1, *self.objective.loss.outputs))

    def theta(self, coordinates: Array, z: Array) -> Array:
        theta = self.objective.zeros()
        theta.ravel()[coordinates] = z * self.scale[coordinates]
        return theta

    def rounding(self, primal: float) -> float:
        return ROUNDING * primal + self.objective.noise

    def evaluate(self, coordinates: Array, Z: Array) -> "_Points":
        if len(Z) > 1 and isinstance(self.samples, Samples):
            return self._in_one_scan(self.samples, coordinates, Z)
        points = [self.at(self.theta(coordinates, z)) for z in Z]
        corr = np.array([point.gradient.ravel() * -self.scale for point in points]).T
        losses = np.array([point.loss for point in points])
        return _Points(self, [point.rows for point in points], losses, corr)

    def at(self, theta: Array) -> Point:
        """One pass over X, unless the last was at the same point."""
        if self._latest is None or not np.array_equal(self._latest.theta, theta):
            self._latest = None  # Its vectors of rows are freed first.
            self._latest = self.objective.at(theta)
        return self._latest

    def _in_one_scan(self, samples: Samples, coordinates: Array, Z: Array) -> "_Points":
        objective, K = self.objective, self.width
        (m, n), outputs = samples.shape, objective.loss.outputs
        used = Z.any(axis=0)
        rows, places = np.unique(np.append(coordinates[used] // K, n), return_inverse=True)
        W = np.zeros((len(rows), len(Z), K))
        W[places[:-1], :, coordinates[used] % K] = (Z * self.scale[coordinates]).T[used]
        center = np.zeros(n) if objective.center is None else objective.center
        flat = W.reshape(len(rows), -1)
        scores = samples.X.product_on(rows[:-1], flat[:-1], center) + flat[-1]
        scores = with_offset(samples, scores).reshape(m, len(Z), *outputs).swapaxes(0, 1)
        expansions = [objective.loss.expand(samples, z) for z in np.ascontiguousarray(scores)]
        slopes = np.stack([at.slope for at in expansions], axis=1).reshape(m, -1)
        G = samples.X.rmatvec(slopes, objective.center).reshape(n, len(Z), K).swapaxes(1, 2)
        corr, scale = np.empty((n + 1, K, len(Z))), -self.scale.reshape(-1, K, 1)
        np.multiply(G, scale[:-1], out=corr[:-1])
        corr[-1] = slopes.sum(axis=0).reshape(-1, K).T * scale[-1]
        losses = np.array([at.value for at in expansions])
        return _Points(self, expansions, losses, corr.reshape(-1, len(Z)))


@dataclass
class _Points(Evaluation):
    fit: SmoothFit
    rows: Sequence[Parts]
    losses: Array
    corr: Array

    def _tilt(self, free: Array, aim: Any) -> Array | float:
        if self.fit.has_conjugate:
            return 0.0
        tilt = self.fit.objective.zeros()
        tilt.ravel()[free] = aim * self.fit.norms[free]
        return tilt

    def _dual(self, b: int, free: Array, aim: Any) -> SlopeDual:
        """It needs the rows and the free variables' gradient, and never theta."""
        fit, K, loss = self.fit, self.fit.width, float(self.losses[b])
        rows = free if K == 1 else np.unique(free // K)
        own = free if K == 1 else (K * rows[:, None] + np.arange(K)).ravel()
        gradient = fit.objective.zeros()
        gradient.ravel()[own] = self.corr[own, b] * -fit.norms[own]
        point = Point(gradient, self.rows[b], loss, loss, gradient)
        return SlopeDual(fit.objective, point, rows, tilt=self._tilt(free, aim))

    def dual_points(self, free: Sequence[Array], aims: Sequence[Any]) -> DualPoint:
        duals = [self._dual(b, own, aims[b]) for b, own in enumerate(free)]

        def loss_gap(t: Array) -> Array:
            return np.array(
                [dual.loss_gap(one) for dual, one in zip(duals, t.tolist(), strict=True)]
            )

        return DualPoint(self.corr.T, np.array([[dual.radius.max()] for dual in duals]), loss_gap)


def _null_sums(part: Samples, loss: Loss, intercept: Array) -> tuple[float, float]:
    z = np.full((part.shape[0], *loss.outputs), intercept)
    at = loss.expand(part, with_offset(part, z))
    squares = part.context.kernels.slack.dual_squares(at.slope.reshape(len(z), -1), part.weights)
    return at.value, float(squares.sum())
