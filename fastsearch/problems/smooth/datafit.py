"""Any `Loss` as a `Datafit`. Its coordinates are those of theta * norms, the intercepts' last."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isclose, isfinite, prod
from typing import Any, TypeVar

import numpy as np

from fastsearch.data.matrix import FAR
from fastsearch.data.samples import Parts, Samples
from fastsearch.losses.base import DERIVATIVE_COST, Expansion, Loss
from fastsearch.losses.deviance import per_weight
from fastsearch.penalties.base import Penalty
from fastsearch.problems.datafit import Datafit, Evaluation
from fastsearch.problems.gap import ROUNDING, DualPoint
from fastsearch.problems.smooth.dual_point import BalancedDual, SlopeDual, stepped_dual
from fastsearch.problems.smooth.objective import (
    Evaluated,
    Objective,
    Point,
    require_finite_start,
    with_offset,
)
from fastsearch.runtime.arrays import EPS, Array
from fastsearch.runtime.threads import MIN_SHARED_WORK

T = TypeVar("T")

FEW_ENTRIES = 1 << 17  # A pass over these takes no longer than the calls that would spare it.
LONG_ROW = 100  # Nanoseconds for its products, beside which a row's loss costs little.


class SmoothFit(Datafit):
    """`objective` has no penalty. Its norms may exceed those of the columns."""

    def __init__(self, objective: Objective, spread: Array, null: Point | None = None) -> None:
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
        self._null = null

    @classmethod
    def of(cls, samples: Parts, loss: Loss, fit_intercept: bool, **details: Any) -> "SmoothFit":
        """This checks X's values. The `details` are fields of the `Objective`."""
        start = _null_rows(samples, loss, fit_intercept)
        moments = null = None
        if start is not None:  # The pass for the moments then gives the first gradient too.
            b, at = start
            moments = at.X.moments(at.weights, per_weight(at.slope, at.weights))
        objective, spread = Objective.of(samples, loss, fit_intercept, moments)
        if moments is not None:
            own = moments.cross + (objective.center is None) * moments.target * moments.mean
            theta, gradient = objective.zeros(), np.append(own, moments.target)
            theta[-1] = b
            gradient[objective.norms == 0] = 0
            null = Point(theta, Evaluated.of(at, gradient, at.scores), at.value, at.value, gradient)
        objective = replace(objective, **details) if details else objective
        return cls(objective, spread + (spread == 0), null)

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
        return SmoothFit(replace(self.objective, norms=norms), self.spread, self._null)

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
        return self.objective.split(values)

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
        """One pass over X, unless the point is known. Rescaling may have rounded an intercept."""
        null = None if self._null is None or theta[:-1].any() else self._null
        if null is not None and isclose(theta[-1], null.theta[-1], rel_tol=4 * EPS):
            return null
        if self._latest is None or not np.array_equal(self._latest.theta, theta):
            self._latest = None  # Its vectors of rows are freed first.
            self._latest = self.objective.at(theta)
        return self._latest

    def for_points(self, task: Callable[[int], T], count: int) -> list[T]:
        """task(b) for so many points, each a pass over vectors of the rows."""
        local = isinstance(self.samples, Samples)
        rows = self.objective.samples.shape[0] * self.width * local
        if count == 1 or DERIVATIVE_COST * rows * count < 2 * MIN_SHARED_WORK:
            return list(map(task, range(count)))
        # Other threads do not inherit the handling of floating-point errors.
        return self.context.team.map(np.errstate(**np.geterr())(task), range(count))

    def _in_one_scan(self, samples: Samples, coordinates: Array, Z: Array) -> "_Points":
        objective, K = self.objective, self.width
        (m, n), outputs = samples.shape, objective.loss.outputs
        used = Z.any(axis=0)
        rows, places = np.unique(np.append(coordinates[used] // K, n), return_inverse=True)
        W = np.zeros((len(rows), len(Z), K))
        W[places[:-1], :, coordinates[used] % K] = (Z * self.scale[coordinates]).T[used]
        center = np.zeros(n) if objective.center is None else objective.center
        flat = W.reshape(len(rows), -1)
        scores = samples.X.product_on(rows[:-1], flat[:-1], center)
        scores += flat[-1]
        scores = with_offset(samples, scores).reshape(m, len(Z), *outputs).swapaxes(0, 1)
        expansions = self.for_points(
            lambda b: objective.loss.expand(samples, scores[b].copy()), len(Z)
        )
        slopes = np.concatenate([at.slope.reshape(m, K).T for at in expansions]).T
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

    def _dual(self, b: int, free: Array, aim: Any) -> SlopeDual | BalancedDual:
        """It needs the rows and the free variables' gradient, and never theta."""
        fit, K, at = self.fit, self.fit.width, self.rows[b]
        usual = fit.has_conjugate and len(free) == len(fit.intercepts) == 1
        if usual and isinstance(at, Expansion) and at.slope.ndim == 1:
            return BalancedDual(fit.objective, at)
        loss = float(self.losses[b])
        rows = free if K == 1 else np.unique(free // K)
        own = free if K == 1 else (K * rows[:, None] + np.arange(K)).ravel()
        gradient = fit.objective.zeros()
        gradient.ravel()[own] = self.corr[own, b] * -fit.norms[own]
        point = Point(gradient, at, loss, loss, gradient)
        return SlopeDual(fit.objective, point, rows, tilt=self._tilt(free, aim))

    def stepped_dual(self, b: int, pinned: Array, aim: Array) -> DualPoint | None:
        fit, K = self.fit, self.fit.width
        excess, others = np.zeros(fit.size), np.ones(fit.size)
        excess[pinned], others[pinned] = self.corr[pinned, b] - aim, 0
        if K > 1:  # A column's correlations sum to 0, so those of its other scores give way.
            total, count = (a.reshape(-1, K).sum(axis=1) for a in (excess, others))
            excess -= others * (total / np.maximum(count, 1)).repeat(K)
        gradient = (excess * -fit.norms).reshape(fit.objective.zeros().shape)
        point = Point(gradient, self.rows[b], self.losses[b], self.losses[b], gradient)
        dual = stepped_dual(fit.objective, point, np.unique(pinned // K))
        return dual and dual._replace(corr=dual.corr.ravel() * fit.scale)

    def dual_points(self, free: Sequence[Array], aims: Sequence[Any]) -> DualPoint:
        for_points = self.fit.for_points
        duals = for_points(lambda b: self._dual(b, free[b], aims[b]), len(free))

        def loss_gap(t: Array) -> Array:
            return np.array(for_points(lambda b: duals[b].loss_gap(float(t[b])), len(duals)))

        radii = np.array([dual.radius for dual in duals])
        return DualPoint(self.corr.T, radii.max(axis=1, keepdims=True), loss_gap)


@np.errstate(all="ignore")
def _null_rows(samples: Parts, loss: Loss, fit_intercept: bool) -> tuple[float, Expansion] | None:
    """The null model's intercept and rows, if they cost much less than a pass over X."""
    m = samples.shape[0]
    if loss.outputs or not isinstance(samples, Samples) or samples.X.size < FEW_ENTRIES:
        return None
    if samples.X.product_cost() < LONG_ROW * m:
        return None
    b = float(loss.best_constant(samples)) if fit_intercept else 0.0
    at = loss.expand(samples, with_offset(samples, np.full(m, b)))
    return (b, at) if isfinite(at.value + np.square(at.slope).sum()) else None


def _null_sums(part: Samples, loss: Loss, intercept: Array) -> tuple[float, float]:
    z = np.full((part.shape[0], *loss.outputs), intercept)
    at = loss.expand(part, with_offset(part, z))
    squares = part.context.kernels.slack.dual_squares(at.slope.reshape(len(z), -1), part.weights)
    return at.value, float(squares.sum())
