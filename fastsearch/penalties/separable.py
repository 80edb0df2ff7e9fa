"""Any even convex function of one number, summed over the coordinates.

A new penalty of this kind is a subclass with three short methods. It is solved by proximal
gradient steps, where the built-in penalties have compiled sweeps.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastsearch.penalties.base import Penalty, scaled_threshold
from fastsearch.runtime.arrays import Array


@dataclass(frozen=True)
class SeparablePenalty(Penalty):
    """h(w) = sum_j strength_j f(scale_j w_j). A strength of inf holds a coordinate at 0."""

    kink: ClassVar[float] = 1.0  # The slope of f just above 0, which must be positive.

    strength: Array
    scale: Array

    @abstractmethod
    def f(self, x: Array) -> Array: ...

    @abstractmethod
    def f_prox(self, x: Array, step: Array) -> Array:
        """The minimiser of (v - x)^2 / 2 + step f(v), entry by entry."""

    @abstractmethod
    def f_conjugate(self, c: Array) -> Array:
        """sup_v c v - f(v), entry by entry."""

    @property
    def l1(self) -> Array:
        return self.kink * self.strength * self.scale

    @property
    def l2(self) -> Array:
        return np.zeros(self.strength.shape)

    def take(self, coordinates: Array) -> Self:
        return type(self)(self.strength[..., coordinates], self.scale[coordinates])

    def times(self, alpha: float | Array) -> Self:
        return replace(self, strength=scaled_threshold(self.strength, alpha))

    def rescaled(self, scale: Array) -> Self:
        held = scale == 0
        return type(self)(np.where(held, np.inf, self.strength), self.scale * (scale + held))

    def with_intercept(self) -> Self:
        return type(self)(np.append(self.strength, 0), np.append(self.scale, 1))

    def value(self, w: Array) -> Any:
        return self._values(w).sum(axis=-1)

    def prox(self, x: Array, step: float) -> Array:
        step_in_f = step * np.where(self._pays, self.strength, 1) * self.scale**2
        moved = self.f_prox(x * self.scale, step_in_f) / self.scale
        return np.where(self._pays, moved, self.project(x))

    def feasible_scale(self, corr: Array, radius: float | Array = 0.0) -> Any:
        finite = np.isfinite(self._conjugates(np.abs(corr) + radius))
        return super().feasible_scale(corr * ~finite, radius * ~finite)

    def gap(self, w: Array, corr: Array, radius: float | Array = 0.0) -> Any:
        ends = [self._conjugates(c) - c * w for c in (corr - radius, corr + radius)]
        return (self._values(w) + np.maximum(*ends)).sum(axis=-1)

    @property
    def _pays(self) -> Array:
        return (self.strength > 0) & (self.strength < np.inf)

    def _values(self, w: Array) -> Array:
        return np.where(w == 0, 0, self.strength) * self.f(w * self.scale)

    def _conjugates(self, corr: Array) -> Array:
        strength = np.where(self._pays, self.strength, 1)
        unopposed = np.where((self.strength == 0) & (corr != 0), np.inf, 0)
        paid = strength * self.f_conjugate(corr / (strength * self.scale))
        return np.where(self._pays, paid, unopposed)
