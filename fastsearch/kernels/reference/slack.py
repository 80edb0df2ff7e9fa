"""The penalty's share of a duality gap, when the dual point's correlations are known roughly.

Row j of w pays l1[j] |w| + l2[j] w^2 / 2. The correlation of entry (j, k) lies within
norms[j] * error[k] of -g[j, k]; a negative error is an allowance for rounding.
"""

import numpy as np

from fastsearch.kernels import Array


def dual_squares(u: Array, s: Array) -> Array:
    """The sum of u^2 / s down each column. By Cauchy and Schwarz its root, times a column's norm
    under the weights s, bounds that column's correlation with u."""
    return (u * (u / np.maximum(s, 1e-300)[:, None])).sum(axis=0)


def feasible_scale(g: Array, l1: Array, l2: Array, norms: Array, error: Array) -> float:
    """The largest t <= 1 for which t times the correlations is within every pure L1 bound."""
    bounded = (l1 > 0) & (l2 == 0)
    reach = np.abs(g[bounded]) + np.outer(norms[bounded], error)
    return 1 / float((reach / l1[bounded, None]).max(initial=1))


def penalty_gap(
    w: Array, g: Array, l1: Array, l2: Array, norms: Array, error: Array, t: float
) -> tuple[float, float]:
    """The worst sum of penalty(w) + conjugate(v) - v w for v = t times the correlations, and the
    largest distance from -g to the penalty's subdifferential."""
    l1, l2, radius = l1[:, None], l2[:, None], t * np.outer(norms, error)

    def ideal(v: Array) -> Array:
        return np.where(w == 0, np.clip(v, -l1, l1), l1 * np.sign(w) + l2 * w)

    def gap(v: Array) -> Array:
        inside = np.clip(v, -l1, l1)
        excess = np.where(l2 > 0, v - inside - l2 * w, 0)
        return l1 * np.abs(w) - inside * w + excess**2 / np.where(l2 > 0, 2 * l2, 1)

    v, spread = -t * g, np.maximum(radius, 0)
    v = v + np.clip(ideal(v) - v, radius - spread, spread - radius)
    with np.errstate(over="ignore"):
        worst = np.maximum(gap(v - spread), gap(v + spread))
    return float(worst.sum()), float(np.abs(g + ideal(-g)).max())
