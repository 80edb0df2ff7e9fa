"""h(w) = sum_j l1_j |w_j| + l2_j w_j^2 / 2, with each w_j confined to an interval."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastsearch.kernels import Kernels
from fastsearch.kernels.reference import coordinate
from fastsearch.penalties.base import Penalty, checked_weights, scale_within, scaled_threshold
from fastsearch.runtime.arrays import Array

FREE = np.array([[0], [0], [-np.inf], [np.inf]])


def soft_threshold(x: Any, t: Any) -> Any:
    """Move x towards 0 by t, stopping at 0: the minimiser of (w - x)^2 / 2 + t |w|.

    Parameters
    ----------
    x, t : numbers or arrays that broadcast together
        t must be >= 0.

    Examples
    --------
    >>> from fastsearch import soft_threshold
    >>> soft_threshold([-3.0, 0.5, 2.0], 1.0)
    array([-2.,  0.,  1.])
    """
    x, t = np.asarray(x), np.asarray(t)
    if not np.all(t >= 0):
        raise ValueError(f"The threshold t must be a number >= 0; got {t}.")
    if x.dtype.kind in "biu":  # Integers would wrap around.
        x = x.astype(np.float64)
    return np.sign(x) * np.maximum(np.abs(x) - t, 0) + 0.0  # Adding 0 turns -0 into 0.


@dataclass(frozen=True)
class ElasticNetPenalty(Penalty):
    """The rows of `terms` are l1, l2 and the lower and upper bounds, as the kernels take them."""

    terms: Array
    bounded: bool = False

    @classmethod
    def of(
        cls, l1: Array, l2: Array, lower: Any = -np.inf, upper: Any = np.inf
    ) -> "ElasticNetPenalty":
        terms = np.empty((4, *np.shape(l1)))
        terms[0], terms[1], terms[2], terms[3] = l1, l2, lower, upper
        return cls(terms, bool(np.any(lower != -np.inf) or np.any(upper != np.inf)))

    @property
    def l1(self) -> Array:
        return self.terms[0]

    @property
    def l2(self) -> Array:
        return self.terms[1]

    @property
    def lower(self) -> Array:
        return self.terms[2]

    @property
    def upper(self) -> Array:
        return self.terms[3]

    @property
    def is_smooth(self) -> bool:
        return not (self.bounded or ((self.l1 > 0) & (self.l1 < np.inf)).any())

    def take(self, coordinates: Array) -> "ElasticNetPenalty":
        return ElasticNetPenalty(self.terms.take(coordinates, axis=-1), self.bounded)

    def times(self, alpha: float | Array) -> "ElasticNetPenalty":
        if isinstance(alpha, float) and alpha > 0:
            terms = self.terms.copy()
            terms[:2] *= alpha
        else:
            terms = np.empty((4, *np.shape(alpha)[:1], self.terms.shape[-1]))
            terms[0] = scaled_threshold(self.l1, alpha)
            terms[1] = alpha * self.l2
            terms[2], terms[3] = self.lower, self.upper
        return ElasticNetPenalty(terms, self.bounded)

    def rescaled(self, scale: Array) -> "ElasticNetPenalty":
        held = scale == 0
        terms = self.terms.copy()
        factor = scale + held
        terms[0] *= factor
        terms[0, held] = np.inf
        terms[1] *= scale
        terms[1] *= scale
        if self.bounded:
            terms[2:] /= factor
            terms[2:, held] = FREE[2:]
        return ElasticNetPenalty(terms, self.bounded)

    def with_intercept(self) -> "ElasticNetPenalty":
        return ElasticNetPenalty(np.hstack([self.terms, FREE]), self.bounded)

    def value(self, w: Array) -> Any:
        return coordinate.penalty_value(self.terms, w)

    def slope(self, w: Array) -> Array:
        """The subgradient of h that takes sign(0) = 0."""
        return np.sign(w) * np.where(w == 0, 0, self.l1) + self.l2 * w

    def prox(self, x: Array, step: float | Array) -> Array:
        return self._clipped(soft_threshold(x, step * self.l1) / (1 + step * self.l2))

    def project(self, w: Array) -> Array:
        return self._clipped(super().project(w))

    def onto_bounds(self, w: Array) -> Array:
        for bound in self.terms[2:] if self.bounded else ():
            w = np.where(np.abs(w - bound) <= 4 * np.finfo(float).eps * np.abs(w), bound, w)
        return self._clipped(w)

    def pull(self, corr: Array) -> Array:
        if not self.bounded:
            return np.abs(corr)
        return np.maximum(corr * (self.upper > 0), -corr * (self.lower < 0))

    def excess(self, kernels: Kernels, C: Array, alphas: Array) -> Array:
        return kernels.coordinate.excess(np.ascontiguousarray(C), alphas, self.terms)

    def violation(self, w: Array, corr: Array) -> Array:
        return coordinate.violations(self.terms, w, corr)

    def compiled(self, kernels: Kernels) -> tuple[Callable[..., float], Callable[..., Array]]:
        own = kernels.coordinate
        return partial(own.penalty_value, self.terms), partial(own.violations, self.terms)

    def is_blocked(self, w: Array, direction: Array) -> Array:
        return ((w <= self.lower) & (direction <= 0)) | ((w >= self.upper) & (direction >= 0))

    def is_open(self, direction: Array) -> Array:
        return np.isinf(np.where(direction > 0, self.upper, self.lower))

    def feasible_scale(self, corr: Array, radius: float | Array = 0.0) -> Any:
        if not self.bounded:
            return super().feasible_scale(corr, radius)
        rising = np.where(np.isinf(self.upper), corr + radius, 0)
        falling = np.where(np.isinf(self.lower), radius - corr, 0)
        return scale_within(np.maximum(rising, falling), self.l1)

    @np.errstate(over="ignore")
    def conjugate(self, corr: Array) -> Any:
        """h*(corr) = sup_w <corr, w> - h(w), which is inf where nothing opposes the pull."""
        if self._is_ridge:
            return np.einsum("...j,...j", corr / self.l2, corr) / 2
        return self._conjugates(corr).sum(axis=-1)

    @np.errstate(over="ignore")
    def gap(self, w: Array, corr: Array, radius: float | Array = 0.0) -> Any:
        if self._is_ridge:  # The three terms make one square.
            distance = np.abs(corr - self.l2 * w) + radius
            return np.einsum("...j,...j", distance / self.l2, distance) / 2

        def dual(c: Array) -> Array:
            return self._conjugates(c) - c * w

        # A convex function is largest at one end of an interval.
        worst = (
            np.maximum(dual(corr - radius), dual(corr + radius)) if np.any(radius) else dual(corr)
        )
        return (self._values(w) + worst).sum(axis=-1)

    @property
    def _is_ridge(self) -> bool:
        return not (self.bounded or self.l1.any()) and bool(self.l2.all())

    def _values(self, w: Array) -> Array:
        size = np.abs(w)
        return size * (np.where(w == 0, 0, self.l1) + self.l2 / 2 * size)

    @np.errstate(all="ignore")
    def _conjugates(self, corr: Array) -> Array:
        beyond = np.maximum(np.abs(corr) - self.l1, 0)
        size = np.divide(beyond, self.l2, out=np.zeros(beyond.shape), where=beyond > 0)
        if not self.bounded:
            return beyond * size / 2
        best = self._clipped(np.copysign(size, corr))
        return np.where(np.isinf(best), np.inf, corr * best - self._values(best))

    def _clipped(self, w: Array) -> Array:
        return np.minimum(np.maximum(w, self.lower), self.upper) if self.bounded else w


def elastic_net(
    n: int,
    l1_ratio: float,
    penalty_weights: Any = None,
    spread: Array | None = None,
    lower: Any = -np.inf,
    upper: Any = np.inf,
) -> ElasticNetPenalty:
    """sum_j p_j (l1_ratio |v_j| + (1 - l1_ratio) v_j^2 / 2), with v = spread * w.

    p is the user's `penalty_weights`. Giving the columns' `spread` standardises them.
    """
    p = checked_weights(penalty_weights, n)
    held = np.isinf(p)
    p[held] = 0
    l1 = l1_ratio * p
    l2 = (1 - l1_ratio) * p
    if spread is not None:
        l1 *= spread
        l2 *= spread**2
    l1[held] = np.inf
    penalty = ElasticNetPenalty.of(l1, l2, lower, upper)
    if penalty.bounded:
        _check_bounds(penalty)
    return penalty


def _check_bounds(penalty: ElasticNetPenalty) -> None:
    lower, upper = penalty.lower, penalty.upper
    for j in np.flatnonzero(~((lower <= upper) & (lower < np.inf) & (upper > -np.inf))):
        raise ValueError(
            f"Coefficient {j} has the lower bound {lower[j]} and the upper bound {upper[j]}, "
            "and no number lies between them."
        )
    for j in np.flatnonzero(np.isinf(penalty.l1) & ((lower > 0) | (upper < 0))):
        raise ValueError(f"Column {j} has an infinite penalty weight, but its bounds exclude 0.")
