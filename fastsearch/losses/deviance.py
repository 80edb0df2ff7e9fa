"""What the families of generalised linear models share: half the deviance of a mean."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.losses.base import Expansion, Loss
from fastsearch.runtime.arrays import Array

ZERO_COUNTS = "some columns single out rows whose targets are all zero"


class Deviance(Loss):
    """`requirement` says in words which targets `allows`."""

    name: str
    requirement = "finite"

    @abstractmethod
    def mean(self, z: Array) -> Array:
        """The inverse of the link."""

    @abstractmethod
    def link(self, mean: Any) -> Any: ...

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """For a dispersion of 1."""

    def allows(self, y: Array) -> Array:
        return np.ones(len(y), bool)

    def check_targets(self, part: Samples) -> int:
        for row in np.flatnonzero(~self.allows(part.y)):
            raise ValueError(
                f"The {self.name} family needs targets that are {self.requirement}; "
                f"y is {part.y[row]:g} at row {row}."
            )
        return 0

    def best_constant(self, samples: Parts) -> float:
        weight, target, offset = samples.total(_weighted_sums)
        with np.errstate(divide="ignore", invalid="ignore"):
            constant = float(self.link(target / weight))
        if not np.isfinite(constant):
            raise ValueError(
                f"The weighted mean of y is {target / weight:g}, which the {self.name} family's "
                "link cannot reach, so the intercept has no optimum."
            )
        return constant - offset / weight

    def _deviance_of(self, at: Expansion, y: Array, z: Array) -> float:
        """For a canonical link, the Fenchel gap is the loss at the dual point's own targets."""
        return self.expand(replace(at, y=y), z).value


def per_weight(u: Array, weights: Array) -> Array:
    return np.divide(u, weights, out=np.zeros(len(u)), where=weights > 0)


def _weighted_sums(part: Samples) -> tuple[float, float, float]:
    s = part.weights
    return s.sum(), (s * part.y).sum(), 0.0 if part.offset is None else (s * part.offset).sum()
