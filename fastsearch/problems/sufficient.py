"""Least squares from its sufficient statistics, for tall data that is fitted many times over."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.matrix import Moments
from fastsearch.data.samples import Parts, Samples
from fastsearch.problems.least_squares import LeastSquares, SquaredLoss, normalised, target_moments
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

MAX_COLUMNS = 1024  # From memory: each fold of a search holds a summary, of 8 MiB.


@dataclass(frozen=True)
class Statistics:
    """Weighted moments of X and y, each about its own mean. `a + b` describes both sets of rows."""

    x: Moments
    y: Moments
    scatter: Array  # sum s (x - mean) (x - mean)'

    def __add__(self, other: "Statistics") -> "Statistics":
        x, step = self.x + other.x, other.x.mean - self.x.mean
        between = self.x.weight / (x.weight or 1) * other.x.weight * np.outer(step, step)
        return Statistics(x, self.y + other.y, self.scatter + other.scatter + between)

    def statistics(self) -> tuple[Moments, float, float]:
        """What a `SquaredLoss` starts from."""
        x, y = self.x, self.y
        moments = Moments(1.0, x.mean, x.squares / x.weight, x.cross / x.weight, 0.0)
        return moments, y.mean[0], y.squares[0] / y.weight

    def gram(self, center: Array, scale: Array) -> Array:
        """Of the columns (X - center) * scale, under weights that sum to 1."""
        offset = (self.x.mean - center) * scale
        return self.scatter / self.x.weight * scale * scale[:, None] + np.outer(offset, offset)

    def squared_errors(self, W: Array, b: Array) -> tuple[Array, float]:
        """Each model's weighted sum of squared errors, and the sum of the weights."""
        spread = self.y.squares + ((self.scatter @ W - 2 * self.x.cross[:, None]) * W).sum(axis=0)
        bias = self.y.mean - self.x.mean @ W - b
        return np.maximum(spread, 0) + self.x.weight * bias**2, self.x.weight


def summarise(part: Samples) -> Statistics:
    y, n = target_moments(part), part.shape[1]
    x = part.X.moments(part.weights, part.y - y.mean)
    X = part.X.compressed(shift=True)
    scatter = X.gram(part.weights, np.arange(n), x.mean, (x.squares > 0) * 1.0)
    return Statistics(replace(x, target=y.weight * y.mean[0]), y, scatter)


class SummarisedLoss(SquaredLoss):
    """The loss in float64 without the rows: corr = corr(0) - H z."""

    def __init__(self, summary: Statistics, intercept: bool, context: Context) -> None:
        self._summary = summary
        super().__init__(*summary.statistics(), intercept, context)

    def _set_norms(self, norms: Array) -> None:
        super()._set_norms(norms)
        self._H = self._summary.gram(self.center, self.scale)

    def _correlate(self, columns: Array, Z: Array) -> tuple[Array, Array]:
        C = self.null_corr - Z @ self._H[columns]
        explained = (Z * (self.null_corr[columns] + C[:, columns])).sum(axis=1) / 2
        return np.maximum(self.null_loss - explained, 0), C.T

    def gram(self, columns: Array, dtype: DTypeLike = float) -> Array:
        return self._H[columns].take(columns, axis=1).astype(dtype, copy=False)


class SummarisedRows(LeastSquares):
    """For rows on other machines: one round brings the moments and every Gram matrix."""

    def __init__(self, samples: Parts, intercept: bool) -> None:
        summary = samples.total(summarise)
        SquaredLoss.__init__(self, *summary.statistics(), intercept, samples.context)
        self.weight = summary.x.weight
        self._summary = summary
        self.samples = samples.transform(normalised, self.weight, self.y_center)

    def gram(self, columns: Array, dtype: DTypeLike = float) -> Array:
        H = self._summary.gram(self.center, self.scale)
        return H[columns].take(columns, axis=1).astype(dtype, copy=False)


def is_tall(samples: Parts) -> bool:
    """Whether one Gram matrix costs less than the passes over X that a path would make."""
    m, n = samples.shape
    return n <= min(m, MAX_COLUMNS)


def path_loss(samples: Parts, intercept: bool) -> SquaredLoss:
    """The quicker form of the loss for a path."""
    if is_tall(samples):
        return SummarisedLoss(samples.total(summarise), intercept, samples.context)
    if isinstance(samples, Samples):
        samples = replace(samples, X=samples.X.compressed(shift=intercept))
    return LeastSquares(samples, intercept)


def loss_from_rows(samples: Parts, intercept: bool) -> LeastSquares:
    """The quicker form of the loss whose values and gradients come from the rows themselves."""
    kind = SummarisedRows if samples.is_remote and is_tall(samples) else LeastSquares
    return kind(samples, intercept)
