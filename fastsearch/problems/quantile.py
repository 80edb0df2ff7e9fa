"""Quantile regression: the weighted mean of the pinball loss, plus alpha |w|_1.

With weights s that sum to 1, its dual maximises y'u over s (quantile - 1) <= u <= s quantile, with
sum u = 0 if there is an intercept, and |X'u| <= alpha.
"""

from dataclasses import dataclass

import numpy as np

from fastsearch.data.matrix import Moments
from fastsearch.data.samples import Parts, Samples
from fastsearch.runtime.arrays import Array

ROUNDING = 64 * float(np.finfo(float).eps)  # Of a residual, as a share of the terms that form it.


@dataclass(frozen=True)
class QuantileProblem:
    """What every subset of the rows shares. The solver's variables, `theta`, are the coefficients
    of (X - center) * scale and then the intercept of that matrix."""

    quantile: float
    alpha: float
    fit_intercept: bool
    center: Array
    scale: Array  # 0 for a column whose coefficient is sure to be 0.
    weight: float  # Of all the rows.
    rows: int  # How many have weight.
    y_mean: float
    y_size: float  # The mean of |y|.

    @classmethod
    def of(cls, parts: Parts, quantile: float, alpha: float, intercept: bool) -> "QuantileProblem":
        moments, rows, y_size = parts.total(_statistics)
        center = moments.mean * intercept
        spread = np.sqrt(moments.squares / moments.weight + (moments.mean - center) ** 2)
        # No dual point has |x'u| above the column's spread times the steeper slope of the loss.
        useful = spread * max(quantile, 1 - quantile) > alpha
        scale = np.divide(1, spread, out=np.zeros(len(spread)), where=useful)
        means = moments.target / moments.weight, y_size / moments.weight
        return cls(quantile, alpha, intercept, center, scale, moments.weight, rows, *means)

    def start(self) -> Array:
        return np.append(np.zeros(len(self.scale)), self.y_mean * self.fit_intercept)

    def coefficients(self, theta: Array) -> tuple[Array, float]:
        w = theta[:-1] * self.scale
        return w, float(theta[-1] - self.center @ w)

    def residuals(self, part: Samples, theta: Array) -> Array:
        return part.y - theta[-1] - part.X.matvec(theta[:-1] * self.scale, self.center)

    def mean_loss(self, residuals: Array, weights: Array) -> float:
        """These rows' share of the mean loss."""
        losses = (self.quantile - (residuals < 0)) * residuals
        return float((weights * losses).sum() / self.weight)

    def penalty(self, w: Array) -> float:
        return self.alpha * float(np.abs(w).sum())

    def rounding(self, theta: Array) -> float:
        """The least gap that float64 can resolve at that point."""
        terms = np.abs(theta[:-1]) @ (1 + np.abs(self.center * self.scale))
        return ROUNDING * float(self.y_size + terms)


def _statistics(part: Samples) -> tuple[Moments, int, float]:
    y_size = float((part.weights * np.abs(part.y)).sum())
    return part.X.moments(part.weights, part.y), int(np.count_nonzero(part.weights)), y_size
