"""h(w) = sum_j l1_j |w_j| + l2_j w_j^2 / 2, with each w_j confined to an interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsearch.kernels import Kernels, select
from fastsearch.penalties.base import Penalty, checked_weights
from fastsearch.runtime.arrays import Array

REFERENCE = select("numpy")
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
    kernels: Kernels = REFERENCE

    @classmethod
    def of(
        cls, l1: Array, l2: Array, lower: Any = -np.inf, upper: Any = np.inf
    ) -> "ElasticNetPenalty":
        terms = np.empty((4, *np.shape(l1)))
        terms[0], terms[1], terms[2], terms[3] = l1, l2, lower, upper
        return cls(terms, bool(np.count_nonzero(terms[2:] != FREE[2:])))

    def on(self, kernels: Kernels) -> "ElasticNetPenalty":
        return ElasticNetPenalty(self.terms, self.bounded, kernels)

    def _with(self, terms: Array) -> "ElasticNetPenalty":
        return ElasticNetPenalty(terms, self.bounded, self.kernels)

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
        return self._with(self.terms.take(coordinates, axis=-1))

    def times(self, alpha: float | Array) -> "ElasticNetPenalty":
        if isinstance(alpha, float) and alpha > 0:
            terms = self.terms.copy()
            terms[:2] *= alpha
            return self._with(terms)
        terms = np.empty((4, *np.shape(alpha)[:1], self.terms.shape[-1]))
        terms[:] = self.terms[:, None] if np.ndim(alpha) else self.terms
        np.multiply(terms[:2], alpha, out=terms[:2], where=terms[:2] < np.inf)
        return self._with(terms)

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
        return self._with(terms)

    def with_intercept(self) -> "ElasticNetPenalty":
        return self._with(np.concatenate([self.terms, FREE], axis=1))

    def value(self, w: Array) -> Any:
        return self.kernels.elastic_net.value(self.terms, w)

    def prox(self, x: Array, step: float | Array) -> Array:
        return self._clipped(soft_threshold(x, step * self.l1) / (1 + step * self.l2))

    def project(self, w: Array) -> Array:
        return self._clipped(np.where(self.terms[0] < np.inf, w, 0))

    def onto_bounds(self, w: Array) -> Array:
        for bound in self.terms[2:] if self.bounded else ():
            w = np.where(np.abs(w - bound) <= 4 * np.finfo(float).eps * np.abs(w), bound, w)
        return self._clipped(w)

    def pull(self, corr: Array) -> Array:
        if not self.bounded:
            return np.abs(corr)
        return np.maximum(corr * (self.upper > 0), -corr * (self.lower < 0))

    def excess(self, C: Array, alphas: Array) -> Array:
        return self.kernels.elastic_net.excess(np.ascontiguousarray(C), alphas, self.terms)

    def violation(self, w: Array, corr: Array) -> Array:
        return self.kernels.elastic_net.violations(self.terms, w, corr)

    def is_blocked(self, w: Array, direction: Array) -> Array:
        return ((w <= self.lower) & (direction <= 0)) | ((w >= self.upper) & (direction >= 0))

    def is_open(self, direction: Array) -> Array:
        return np.isinf(np.where(direction > 0, self.upper, self.lower))

    def feasible_scale(self, corr: Array, radius: float | Array = 0.0) -> Any:
        return self.kernels.elastic_net.feasible_scale(self.terms, corr, radius)

    def gap(self, w: Array, corr: Array, radius: float | Array = 0.0) -> Any:
        return self.kernels.elastic_net.gap(self.terms, w, corr, radius)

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
