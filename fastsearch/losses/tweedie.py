"""The families whose variance is mean^power: gaussian (0), Poisson (1), gamma (2) and the rest."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.losses.base import Expansion
from fastsearch.losses.deviance import ZERO_COUNTS, Deviance, per_weight
from fastsearch.runtime.arrays import Array

NAMES = {0: "gaussian", 1: "poisson", 2: "gamma"}
LARGEST_SCORE = 709  # Its exponential is finite.


class _Tweedie(Deviance):
    def __init__(self, power: float) -> None:
        self.power = float(power)
        self.name = NAMES.get(power, "tweedie")  # type: ignore[call-overload]
        self.requirement = "> 0" if power >= 2 else ">= 0"

    def variance(self, mean: Array) -> Array:
        return mean**self.power

    def allows(self, y: Array) -> Array:
        return y > 0 if self.power >= 2 else (y >= 0) | (self.power <= 0)


class TweedieIdentity(_Tweedie):
    """Unless the power is 0, it is infinite where a mean is not positive."""

    def __init__(self, power: float) -> None:
        super().__init__(power)
        self.is_convex = power in (0, 1)
        if 0 < power < 2:
            self.no_optimum = "the best means reach 0 where y is 0, and the family has no such mean"
            self.remedy = "The columns [{}] lead there; use the log link."

    def count_receding(self, at: Expansion, dz: Array) -> int:
        """Near a mean of 0, Fisher's curvature is huge and hides what is left to gain."""
        near_edge = (np.abs(dz) > at.scores / 10) & (at.weights > 0)
        return int(np.count_nonzero(near_edge)) if self.power else 0

    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        kernel = rows.context.kernels.glm.tweedie_mean
        return kernel(z, rows.y, rows.weights, self.power, slope, curvature)

    def mean(self, z: Array) -> Array:
        return z

    def link(self, mean: Any) -> Any:
        return mean


class TweedieLog(_Tweedie):
    no_optimum: str | None = ZERO_COUNTS

    def __init__(self, power: float) -> None:
        super().__init__(power)
        self.is_convex = 1 <= power <= 2

    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        kernels, terms = rows.context.kernels.glm, (rows.y, rows.weights, self.power)
        if self.power >= 1:
            return kernels.tweedie_log(z, *terms, slope, curvature)
        with np.errstate(over="ignore", invalid="ignore"):  # These targets have no logarithms.
            mean = self.mean(np.maximum(z, -LARGEST_SCORE))
            value = kernels.tweedie_mean(mean, *terms, slope, curvature)
            slope *= mean
            curvature *= mean
            curvature *= mean
        return value

    def mean(self, z: Array) -> Array:
        return np.exp(np.minimum(z, LARGEST_SCORE))

    def link(self, mean: Any) -> Any:
        return np.log(mean)

    def best_constant(self, samples: Parts) -> float:
        """It is exact: the mean of y / exposure, weighted by exposure^(2 - power)."""
        constant = super().best_constant(samples)
        if samples.has_offset:
            with np.errstate(all="ignore"):
                change = np.log(np.divide(*samples.total(self._balance, constant)))
            constant += change if np.isfinite(change) else 0
        return constant

    def _balance(self, part: Samples, constant: float) -> tuple[float, float]:
        assert part.offset is not None
        mean = self.mean(part.offset + constant)
        weights = part.weights * mean ** (1 - self.power)
        return (weights * part.y).sum(), (weights * mean).sum()

    def monotone_rows(self, y: Array) -> Array:
        return y <= 0


class Poisson(TweedieLog):
    def __init__(self) -> None:
        super().__init__(1)

    @property
    def has_conjugate(self) -> bool:
        return True

    def fenchel_gap(self, at: Expansion, u: Array) -> float:
        counts = at.y + per_weight(u, at.weights)
        return self._deviance_of(at, counts, at.scores) if counts.min() >= 0 else np.inf


class Gamma(TweedieLog):
    no_optimum = None

    def __init__(self) -> None:
        super().__init__(2)

    @property
    def has_conjugate(self) -> bool:
        return True

    def fenchel_gap(self, at: Expansion, u: Array) -> float:
        """y exp(-z) + z is Poisson's loss of a count of 1, at the score log y - z."""
        ones = replace(at, y=np.ones(len(u)), scores=np.log(at.y) - at.scores)
        return Poisson().fenchel_gap(ones, -u)
