"""The elastic-net penalty h(w) = sum_j l1_j |w_j| + l2_j w_j^2 / 2, and its part of a duality gap.

Throughout, g is minus the gradient of the loss, so w is optimal where g is a subgradient of h.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsearch.runtime.arrays import Array


def soft_threshold(x: Any, t: Any) -> Any:
    """Move x towards 0 by t, stopping at 0: the minimiser of (w - x)^2 / 2 + t |w|.

    x and t >= 0 are numbers or arrays that broadcast together.
    """
    x, t = np.asarray(x), np.asarray(t)
    if not np.all(t >= 0):
        raise ValueError(f"The threshold t must be a number >= 0; got {t}.")
    if x.dtype.kind in "biu":  # Integers would wrap around.
        x = x.astype(np.float64)
    return np.sign(x) * np.maximum(np.abs(x) - t, 0) + 0.0  # Adding 0 turns -0 into 0.


@dataclass(frozen=True)
class Penalty:
    """l1_j = inf holds w_j at 0, and `positive` holds all of w at 0 or above.

    The last axis runs over the coordinates; any before it run over separate problems.
    """

    l1: Array
    l2: Array
    positive: bool = False

    @property
    def free(self) -> Array:
        """The unpenalised coordinates. A dual point must have g_j = 0 there."""
        return (self.l1 == 0) & (self.l2 == 0)

    def take(self, columns: Array) -> "Penalty":
        return Penalty(self.l1[..., columns], self.l2[..., columns], self.positive)

    def times(self, alpha: float | Array) -> "Penalty":
        """alpha h. What is held at 0 stays so at alpha = 0."""
        held = np.isinf(self.l1)
        l1 = np.where(held, np.inf, alpha * np.where(held, 0, self.l1))
        return Penalty(l1, alpha * self.l2, self.positive)

    def rescaled(self, scale: Array) -> "Penalty":
        """The penalty on z, where w = scale * z. A scale of 0 holds that coordinate at 0."""
        l1 = np.where(scale > 0, self.l1, np.inf) * np.where(scale > 0, scale, 1)
        return Penalty(l1, self.l2 * scale * scale, self.positive)

    def value(self, w: Array) -> Any:
        size = np.abs(w)
        return (size * (np.where(w == 0, 0, self.l1) + self.l2 / 2 * size)).sum(axis=-1)

    def slope(self, w: Array) -> Array:
        """The subgradient of h that takes sign(0) = 0."""
        return np.sign(w) * np.where(w == 0, 0, self.l1) + self.l2 * w

    def prox(self, x: Array, step: float | Array) -> Array:
        """The minimiser of |w - x|^2 / 2 + step h(w)."""
        x = np.maximum(x, 0) if self.positive else x
        return soft_threshold(x, step * self.l1) / (1 + step * self.l2)

    def pull(self, g: Array) -> Array:
        """How hard g draws each coordinate away from 0."""
        return np.maximum(g, 0) if self.positive else np.abs(g)

    def violation(self, w: Array, g: Array) -> Array:
        """Each g_j's distance from the subdifferential of h at w: the KKT conditions' residual."""
        r = g - self.l2 * w
        if not (self.positive or self.l1.any()):
            return np.abs(r)
        at_kink = np.maximum(self.pull(r) - self.l1, 0)
        return np.where(w == 0, at_kink, np.abs(r - np.copysign(self.l1, w)))

    def feasible_scale(self, g: Array) -> Any:
        """The largest s <= 1 for which s g lies within every nonzero l1 bound.

        The conjugate is finite at s g once g is 0 on the free coordinates. Where every l2_j > 0
        it is finite at g itself too, and either may give the smaller gap.
        """
        pull = self.pull(g)
        outside = (pull > self.l1) & (self.l1 > 0)
        ratio = np.divide(self.l1, pull, out=np.ones(outside.shape), where=outside)
        return ratio.min(axis=-1, initial=1.0) * (1 - 2**-52)  # Rounding must not undo it.

    def conjugate(self, g: Array) -> Any:
        """h*(g) = sup_w <g, w> - h(w), which is inf where g exceeds a bound that has no l2."""
        excess = np.maximum(self.pull(g) - self.l1, 0)
        with np.errstate(divide="ignore", over="ignore"):
            w = np.divide(excess, self.l2, out=np.zeros(excess.shape), where=excess > 0)
            return (excess * w).sum(axis=-1) / 2

    def gap(self, w: Array, g: Array) -> Any:
        """h(w) + h*(g) - <g, w>, which is never negative: the penalty's share of the gap."""
        return self.value(w) + self.conjugate(g) - (g * w).sum(axis=-1)


def elastic_net(
    n: int,
    l1_ratio: float,
    penalty_weights: Any = None,
    spread: Array | None = None,
    positive: bool = False,
) -> Penalty:
    """sum_j p_j (l1_ratio |v_j| + (1 - l1_ratio) v_j^2 / 2), with v = spread * w.

    p is the user's `penalty_weights`. Giving the columns' `spread` standardises them.
    """
    p = np.ones(n) if penalty_weights is None else _checked_weights(penalty_weights, n)
    spread = np.ones(n) if spread is None else spread
    held = np.isinf(p)
    p[held] = 0
    l1 = np.where(held, np.inf, l1_ratio * p * spread)
    return Penalty(l1, (1 - l1_ratio) * p * spread**2, positive)


def _checked_weights(penalty_weights: Any, n: int) -> Array:
    p = np.array(penalty_weights, np.float64)
    if p.shape != (n,):
        raise ValueError(f"penalty_weights has shape {p.shape}, but X has {n} columns.")
    if not (p >= 0).all():
        j = np.argmin(p >= 0)
        raise ValueError(f"penalty_weights must be >= 0 (inf is allowed); entry {j} is {p[j]}.")
    return p
