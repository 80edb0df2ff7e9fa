"""The loss sum_i s_i (y_i - <x_i, w> - b)^2 / 2, with weights s that sum to 1.

The best intercept is b = y_center - <center, w>, so centring X and y removes it. The solvers work
on z = w / scale, for which every column has norm 1 and the units of X drop out.
"""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.matrix import Moments
from fastsearch.data.samples import Parts, Samples, as_matrix
from fastsearch.penalties.base import Penalty
from fastsearch.problems.datafit import Datafit, Evaluation
from fastsearch.problems.gap import MOST_PINNED, ROUNDING, DualPoint
from fastsearch.runtime.arrays import EPS, Array
from fastsearch.runtime.context import Context

FLAT = 1e-12  # A smaller share of the slope, along dependent columns, is rounding error.


class SquaredFit(Datafit):
    """Least squares for one target or several. `columns` speaks for X."""

    columns: "SquaredLoss"

    @abstractmethod
    def intercept(self, w: Array) -> Array:
        """The best for those coefficients."""

    @abstractmethod
    def correlate(self, coordinates: Array, Z: Array) -> tuple[Array, Array]:
        """The losses and the correlations of an `Evaluation`."""

    def evaluate(self, coordinates: Array, Z: Array) -> "Residuals":
        return Residuals(self, *self.correlate(coordinates, Z))

    def curved(self, coordinates: Array, step: Array) -> Array:
        """The Hessian times a step, which is stretched so that y's rounding error spares it."""
        stretch = self.slope_norm / (np.abs(step).max(initial=0) + 1e-150) or 1.0
        ends = self.correlate(coordinates, np.array([0 * step, stretch * step]))[1]
        return (ends[:, 0] - ends[:, 1]) / stretch

    def join(self, w: Array, intercept: Any) -> Array:
        return w.ravel()

    def rounding(self, primal: float) -> float:
        return 64 * EPS * self.null_loss


@dataclass
class Residuals(Evaluation):
    """Any multiple t r of a residual is a dual point, and the loss's gap is (1 - t)^2 |r|^2 / 2."""

    fit: SquaredFit
    losses: Array
    corr: Array

    def dual_points(self, free: Sequence[Array], aims: Sequence[Any]) -> DualPoint:
        C, losses, gains = self.corr.T, self.losses, np.zeros(len(free))
        if any(map(len, free)):
            C, losses = C.copy(), losses.copy()
            for b in np.flatnonzero(list(map(len, free))).tolist():
                gains[b], losses[b], C[b] = self._refitted(b, free[b])
        return DualPoint(C, 0.0, lambda t: gains + (1 - t) ** 2 * losses)

    def stepped_dual(self, b: int, pinned: Array, aim: Array) -> DualPoint:
        gain, loss, corr, overlap = self._stepped(b, pinned, aim)
        error = ROUNDING * (2 * self.losses[b]) ** 0.5
        return DualPoint(corr, error, lambda t: gain + (1 - t) * overlap + (1 - t) ** 2 * loss)

    def _refitted(self, b: int, free: Array) -> tuple[float, float, Array]:
        """The residual once the free columns are refitted, which is orthogonal to them."""
        corr, noise = self.corr[:, b], 16 * EPS * self.fit.slope_norm
        if len(free) > MOST_PINNED * self.fit.width:
            return 0.0 if np.abs(corr[free]).max() <= noise else np.inf, self.losses[b], corr
        gain, loss, corr, _ = self._stepped(b, free, 0.0)
        return gain, loss, np.where(np.abs(corr) > noise, corr, 0)

    def _stepped(self, b: int, pinned: Array, aim: Any) -> tuple[float, float, Array, float]:
        """For the u = r - d whose correlations there are `aim`: |d|^2 / 2, |u|^2 / 2, all its
        correlations, and <u, d>."""
        fit, K, corr = self.fit, self.fit.width, self.corr[:, b]
        excess = (corr[pinned] - aim).reshape(-1, K)
        step, gain = fit.columns.newton_step(pinned[::K] // K, excess, fit.slope_norm)
        step = step.ravel()
        loss = max(self.losses[b] - (corr[pinned] + aim) @ step / 2, 0)
        return gain, loss, corr - fit.curved(pinned, step), np.sum(aim * step)


class SquaredLoss(SquaredFit):
    """For one target. The correlations are Z' (s r), for the residual r."""

    _spectrum: tuple[Array, Array, Array] | None

    def __init__(
        self, moments: Moments, y_mean: float, y_variance: float, intercept: bool, context: Context
    ) -> None:
        """`moments` are those of X with y - y_mean, under weights that sum to 1."""
        self.context = context
        self.center = moments.mean if intercept else np.zeros(len(moments.mean))
        self.y_center = y_mean if intercept else 0.0
        offset, y_offset = moments.mean - self.center, y_mean - self.y_center
        with np.errstate(over="ignore"):
            self.spread = np.sqrt(moments.squares + offset**2)
        if not np.isfinite(self.spread).all():
            raise ValueError("X is too large to square in float64; rescale it.")
        self.null_point = np.zeros(len(offset))
        self.null_loss = float(y_variance + y_offset**2) / 2
        self.slope_norm = (2 * self.null_loss) ** 0.5
        self._cross = moments.cross + offset * y_offset
        self._set_norms(self.spread)

    @property
    def columns(self) -> "SquaredLoss":  # type: ignore[override]
        return self

    def with_norms_for(self, penalty: Penalty) -> Self:
        if (norms := penalty.pooled(self.norms)) is self.norms:
            return self
        pooled = copy(self)
        pooled._set_norms(norms)
        return pooled

    def intercept(self, w: Array) -> Array:
        return self.y_center - np.einsum("j,j...", self.center, w)  # BLAS would wake its threads.

    def split(self, values: Array) -> tuple[Array, Any]:
        return values, self.intercept(values.T)

    def correlate(self, coordinates: Array, Z: Array) -> tuple[Array, Array]:
        used = Z.any(axis=0)
        if used.any():
            return self._correlate(coordinates[used], Z[:, used])
        return np.full(len(Z), self.null_loss), np.tile(self.null_corr[:, None], len(Z))

    def newton_step(self, columns: Array, C: Array, slope_norm: float) -> tuple[Array, float]:
        """The Hessian's inverse on those columns times C, and the most that this step may gain."""
        if self._spectrum is None or not np.array_equal(self._spectrum[0], columns):
            self._spectrum = columns, *np.linalg.eigh(self.gram(columns))
        _, values, vectors = self._spectrum
        error = 4 * len(values) ** 0.5 * EPS * values.max(initial=1)
        along, known = vectors.T @ C, values > 2 * error
        step = vectors[:, known] @ (along[known] / values[known, None])
        # Where the curvature is lost in rounding, a slope may hide any gain at all.
        if np.abs(along[~known]).max(initial=0) > FLAT * slope_norm:
            return step, np.inf
        return step, float((along[known] ** 2).sum(axis=1) @ (0.5 / (values[known] - error)))

    def _set_norms(self, norms: Array) -> None:
        self.norms = norms
        self.scale = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
        self.null_corr = self._cross * self.scale
        self._spectrum = None

    @abstractmethod
    def _correlate(self, columns: Array, Z: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def gram(self, columns: Array, dtype: DTypeLike = float) -> Array:
        """The Hessian on those columns."""


class LeastSquares(SquaredLoss):
    """The loss from the rows themselves: each evaluation is a pass over X in float64.

    `samples` has the normalised weights and the centred y; `weight` is the weights' first sum.
    """

    samples: Parts

    def __init__(self, samples: Parts, intercept: bool) -> None:
        target = samples.total(target_moments)
        self.weight, y_mean = target.weight, float(target.mean[0])
        samples = samples.transform(normalised, self.weight, y_mean)
        self.moments, y_variance = samples.total(_moments)
        super().__init__(self.moments, y_mean, y_variance, intercept, samples.context)
        self.samples = samples if intercept else samples.transform(normalised, 1.0, -y_mean)

    def _correlate(self, columns: Array, Z: Array) -> tuple[Array, Array]:
        squares, G = self.samples.total(
            _residuals, columns, (Z * self.scale[columns]).T, self.center
        )
        G *= self.scale[:, None]
        return squares / 2, G

    def gram(self, columns: Array, dtype: DTypeLike = float) -> Array:
        return self.samples.total(_gram, columns, self.center, self.scale, dtype)

    def hessian_product(self, z: Array) -> Array:
        return self.samples.total(_hessian_product, z * self.scale, self.center) * self.scale


def target_moments(part: Samples) -> Moments:
    """The moments of y, with a column for each target."""
    return as_matrix(part.y.reshape(len(part.y), -1), part.context).moments(part.weights)


def centred_targets(samples: Parts, intercept: bool) -> tuple[Parts, Array, Array]:
    """The `normalised` rows, and each target's centre and null loss."""
    y = samples.total(target_moments)
    center = y.mean * intercept
    null = (y.squares / y.weight + (y.mean - center) ** 2) / 2
    return samples.transform(normalised, y.weight, center), center, null


def normalised(part: Samples, weight: float, y_center: float | Array) -> Samples:
    return replace(part, y=part.y - y_center, weights=part.weights / weight)


def _moments(part: Samples) -> tuple[Moments, float]:
    return part.X.moments(part.weights, part.y), float(_squares(part.weights, part.y))


def _squares(weights: Array, R: Array) -> Array:
    return np.einsum("i,i...,i...->...", weights, R, R)  # Not BLAS, which would wake its threads.


def _residuals(part: Samples, columns: Array, W: Array, center: Array) -> tuple[Array, Array]:
    """The residuals' weighted squares and X' (s r), for each column of W."""
    X, (n, count) = part.X, (part.shape[1], W.shape[1])
    if count == 1:
        w = np.zeros(n)
        w[columns] = W[:, 0]
        r, g = X.residual(w, part.y, part.weights, center)
        return _squares(part.weights, r)[None], g[:, None]
    R = part.y[:, None] - X.product_on(columns, W, center)
    return _squares(part.weights, R), X.rmatvec(R * part.weights[:, None], center)


def squared_errors(part: Samples, columns: Array, W: Array, b: Array) -> tuple[Array, float]:
    """Each model's weighted sum of squared errors, as a mean over any targets, and the sum of the
    weights. The axes of W are column, model and target."""
    m, n = part.shape
    fitted = part.X.product_on(columns, W.reshape(len(W), b.size), np.zeros(n))
    R = part.y[:, None] - b - fitted.reshape(m, *b.shape)
    return _squares(part.weights, R).reshape(len(b), -1).mean(axis=1), part.weights.sum()


def _gram(part: Samples, columns: Array, center: Array, scale: Array, dtype: DTypeLike) -> Array:
    return part.X.gram(part.weights, columns, center, scale, dtype)


def _hessian_product(part: Samples, w: Array, center: Array) -> Array:
    return -part.X.residual(w, np.zeros(part.shape[0]), part.weights, center)[1]
