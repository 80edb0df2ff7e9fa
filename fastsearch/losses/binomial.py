"""The binomial family for proportions, and the negative binomial, which is one in disguise."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.losses.base import Expansion
from fastsearch.losses.deviance import ZERO_COUNTS, Deviance, per_weight
from fastsearch.losses.logistic import SEPARABLE
from fastsearch.losses.tweedie import LARGEST_SCORE
from fastsearch.runtime.arrays import Array


class _Binomial(Deviance):
    name = "binomial"
    requirement = "between 0 and 1"
    no_optimum = SEPARABLE

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def allows(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def monotone_rows(self, y: Array) -> Array:
        return (y == 0) | (y == 1)

    def count_unfitted(self, at: Expansion) -> int:
        right = np.where(at.scores > 0, at.y == 1, (at.y == 0) & (at.scores < 0))
        return 1 if at.offset is not None else int(np.count_nonzero(~right & (at.weights > 0)))


class Logit(_Binomial):
    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        return rows.context.kernels.glm.logit(z, rows.y, rows.weights, slope, curvature)

    def mean(self, z: Array) -> Array:
        return np.exp(-np.logaddexp(0, -z))

    def link(self, mean: Any) -> Any:
        return np.log(mean) - np.log1p(-mean)

    @property
    def has_conjugate(self) -> bool:
        return True

    def fenchel_gap(self, at: Expansion, u: Array) -> float:
        # Counted from the nearer end, a probability close to 1 keeps its digits.
        sign = np.where(at.y > 0.5, -1.0, 1.0)
        share = np.minimum(at.y, 1 - at.y) + sign * per_weight(u, at.weights)
        if not (share.min() >= 0 and share.max() <= 1):
            return np.inf
        return self._deviance_of(at, share, sign * at.scores)


class Probit(_Binomial):
    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        kernel = rows.context.kernels.glm.binomial_link
        return kernel(z, rows.y, rows.weights, True, slope, curvature)

    def mean(self, z: Array) -> Array:
        from scipy.special import ndtr

        return ndtr(z)

    def link(self, mean: Any) -> Any:
        from scipy.special import ndtri

        return ndtri(mean)


class ComplementaryLogLog(_Binomial):
    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        kernel = rows.context.kernels.glm.binomial_link
        return kernel(z, rows.y, rows.weights, False, slope, curvature)

    def mean(self, z: Array) -> Array:
        return -np.expm1(-np.exp(np.minimum(z, LARGEST_SCORE)))

    def link(self, mean: Any) -> Any:
        return np.log(-np.log1p(-mean))


class NegativeBinomial(Deviance):
    """With the log link, it is the logit loss of y successes in y + theta trials, at the score
    z - log theta."""

    name = "negative_binomial"
    requirement = ">= 0"
    no_optimum = ZERO_COUNTS

    def __init__(self, theta: float) -> None:
        self.theta = float(theta)

    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        trials = rows.y + self.theta
        terms = z - np.log(self.theta), rows.y / trials, rows.weights * trials
        return rows.context.kernels.glm.logit(*terms, slope, curvature)

    def mean(self, z: Array) -> Array:
        return np.exp(np.minimum(z, LARGEST_SCORE))

    def link(self, mean: Any) -> Any:
        return np.log(mean)

    def variance(self, mean: Array) -> Array:
        return mean + mean**2 / self.theta

    def allows(self, y: Array) -> Array:
        return y >= 0

    def monotone_rows(self, y: Array) -> Array:
        return y == 0

    @property
    def has_conjugate(self) -> bool:
        return True

    def fenchel_gap(self, at: Expansion, u: Array) -> float:
        trials = at.y + self.theta
        scores = at.scores - np.log(self.theta)
        binomial = replace(at, y=at.y / trials, weights=at.weights * trials, scores=scores)
        return Logit().fenchel_gap(binomial, u)
