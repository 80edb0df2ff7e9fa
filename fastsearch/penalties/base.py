"""What the engine asks of a convex penalty h with h(0) = 0.

The correlations `corr` are minus the gradient of the loss, so w is optimal where they are a
subgradient of h. The last axis of an array runs over the coordinates; one before it runs over
separate problems, such as the alphas of a path.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from fastsearch.kernels import Kernels
from fastsearch.runtime.arrays import Array


class Penalty(ABC):
    """`l1` is each coordinate's threshold at 0, which inf makes final, and `l2` its curvature."""

    bounded = False  # Whether it confines coordinates to intervals.

    @property
    @abstractmethod
    def l1(self) -> Array: ...

    @property
    @abstractmethod
    def l2(self) -> Array: ...

    @abstractmethod
    def take(self, coordinates: Array) -> Self:
        """The penalty on those coordinates, which may repeat."""

    @abstractmethod
    def times(self, alpha: float | Array) -> Self:
        """alpha h, for a number or a column of them. What is held at 0 stays so at alpha = 0."""

    @abstractmethod
    def rescaled(self, scale: Array) -> Self:
        """The penalty on z, where w = scale * z. A scale of 0 holds that coordinate at 0."""

    @abstractmethod
    def with_intercept(self) -> Self:
        """With one more coordinate, which is free."""

    @abstractmethod
    def value(self, w: Array) -> Any: ...

    @abstractmethod
    def prox(self, x: Array, step: float) -> Array:
        """The minimiser of |w - x|^2 / 2 + step h(w)."""

    @abstractmethod
    def gap(self, w: Array, corr: Array, radius: float | Array = 0.0) -> Any:
        """h(w) + h*(c) - <c, w>, the penalty's share of a duality gap, which is never negative:
        at its worst over all c whose entries are within `radius` of those of `corr`."""

    @property
    def is_smooth(self) -> bool:
        """Whether h is the sum of l2 w^2 / 2 alone, but for coordinates that are held at 0."""
        return False

    @property
    def largest_group(self) -> int:
        """The most coordinates that share one threshold."""
        return 1

    @property
    def free(self) -> Array:
        """The coordinates that pay nothing."""
        return (self.l1 == 0) & (self.l2 == 0)

    def pull(self, corr: Array) -> Array:
        """How hard each coordinate is drawn away from 0, to be compared with `l1`."""
        return np.abs(corr)

    def excess(self, C: Array, alphas: Array) -> Array:
        """By how much each coordinate's pull passes alpha l1 at worst. C has a column for each."""
        return (self.pull(C.T) - self.times(alphas[:, None]).l1).max(axis=0)

    def violation(self, w: Array, corr: Array) -> Array:
        """The KKT conditions' residual: the distance of corr from the subdifferential at w."""
        return np.abs(self.prox(w + corr, 1.0) - w)

    def slope(self, w: Array) -> Array:
        """The subgradient of h that takes sign(0) = 0. A guess only loosens a gap."""
        return np.sign(w) * np.where(w == 0, 0, self.l1) + self.l2 * w

    def on(self, kernels: Kernels) -> Self:
        """The same penalty, evaluated by those kernels if it has any. Its arrays are float64."""
        return self

    def feasible_scale(self, corr: Array, radius: float | Array = 0.0) -> Any:
        """The largest t <= 1 for which t corr lies within every nonzero threshold.

        The conjugate is finite there, once corr is 0 on the free coordinates. Where every l2 > 0
        it is finite at corr itself too, and either may give the smaller gap.
        """
        return scale_within(self.pull(corr) + radius, self.l1)

    def is_blocked(self, w: Array, direction: Array) -> Array:
        """Where w rests on a bound that the direction would take it through."""
        return np.zeros(w.shape, bool)

    def is_open(self, direction: Array) -> Array:
        """Where no bound lies in that direction."""
        return np.ones(direction.shape, bool)

    def project(self, w: Array) -> Array:
        """The nearest point at which h is finite."""
        return np.where(np.isinf(self.l1), 0, w)

    def onto_bounds(self, w: Array) -> Array:
        """Within the bounds, and exactly on those that it is within rounding error of."""
        return w

    def stopped_at_kinks(self, w: Array, end: Array) -> Array:
        """`end`, but 0 where the way there from w starts at, or passes, the kink at 0."""
        return np.where((w * end > 0) | (self.l1 == 0), end, 0)

    def with_companions(self, coordinates: Array) -> Array:
        """Those coordinates and any that must move with them, in the order that solvers want."""
        return np.sort(coordinates)

    def pooled(self, norms: Array) -> Array:
        """The columns' norms, changed as little as `rescaled` needs of their inverses."""
        return norms


def scale_within(pull: Array, threshold: Array) -> Any:
    outside = (pull > threshold) & (threshold > 0)
    ratio = np.divide(threshold, pull, out=np.ones(outside.shape), where=outside)
    return ratio.min(axis=-1, initial=1.0) * (1 - 2**-52)  # Rounding must not undo it.


def scaled_threshold(l1: Array, alpha: float | Array) -> Array:
    """alpha l1, where an infinite l1 stays so."""
    held = np.isinf(l1)
    return np.where(held, np.inf, alpha * np.where(held, 0, l1))


def checked_weights(penalty_weights: Any, n: int) -> Array:
    if penalty_weights is None:
        return np.ones(n)
    p = np.array(penalty_weights, np.float64)
    if p.shape != (n,):
        raise ValueError(f"penalty_weights has shape {p.shape}, but X has {n} columns.")
    if not (p >= 0).all():
        j = np.argmin(p >= 0)
        raise ValueError(f"penalty_weights must be >= 0 (inf is allowed); entry {j} is {p[j]}.")
    return p
