"""The elastic net's value, KKT conditions and share of a duality gap.

The rows of `terms` are l1, l2 and the lower and upper bounds. The last axis of an array runs over
the coordinates, and one before it over separate points.
"""

from typing import Any

import numpy as np

from fastsearch.kernels import Array


def _values(terms: Array, w: Array) -> Array:
    size = np.abs(w)
    return size * (np.where(w == 0, 0, terms[0]) + terms[1] / 2 * size)


def value(terms: Array, w: Array) -> Any:
    return _values(terms, w).sum(axis=-1)


def violations(terms: Array, w: Array, corr: Array) -> Array:
    """Each correlation's distance from the penalty's subdifferential at w."""
    l1, l2, lower, upper = terms
    rest = corr - l2 * w
    beyond = np.copysign(np.maximum(np.abs(rest) - l1, 0), rest)
    downhill = np.where(w == 0, beyond, rest - np.copysign(l1, w))
    blocked = ((w <= lower) & (downhill <= 0)) | ((w >= upper) & (downhill >= 0))
    return np.where(blocked, 0, np.abs(downhill))


def feasible_scale(terms: Array, corr: Array, radius: float | Array) -> Any:
    """The largest t <= 1 for which t corr is within each nonzero l1 that no bound backs up."""
    l1, _, lower, upper = terms
    pull = np.maximum(
        np.where(np.isinf(upper), corr + radius, 0), np.where(np.isinf(lower), radius - corr, 0)
    )
    outside = (pull > l1) & (l1 > 0)
    ratio = np.divide(l1, pull, out=np.ones(outside.shape), where=outside)
    return ratio.min(axis=-1, initial=1.0) * (1 - 2**-52)  # Rounding must not undo it.


@np.errstate(all="ignore")
def _conjugates(terms: Array, corr: Array) -> Array:
    l1, l2, lower, upper = terms
    beyond = np.maximum(np.abs(corr) - l1, 0)
    size = np.divide(beyond, l2, out=np.zeros(beyond.shape), where=beyond > 0)
    free = np.copysign(size, corr)
    best = free.clip(lower, upper)
    return np.where(best == free, beyond * size / 2, corr * best - _values(terms, best))


@np.errstate(all="ignore")
def gap(terms: Array, w: Array, corr: Array, radius: float | Array) -> Any:
    """h(w) + h*(c) - <c, w> at its worst over the c within `radius` of corr."""
    l1, l2, lower, upper = terms
    distance = np.abs(corr - l2 * w) + radius  # Under a ridge, the three terms make one square.
    ridge = (l1 == 0) & (l2 > 0) & np.isinf(lower) & np.isinf(upper)
    if ridge.all():
        return np.einsum("...j,...j", distance / l2, distance) / 2
    # A convex function is largest at one end of an interval.
    ends = (corr - radius, corr + radius) if np.any(radius) else (corr,)
    worst = np.maximum.reduce([_conjugates(terms, c) - c * w for c in ends])
    return np.where(ridge, distance / l2 * distance / 2, _values(terms, w) + worst).sum(axis=-1)


def judge_squares(
    l1: float, l2: float, w: Array, corr: Array, loss: float
) -> tuple[float, float, float]:
    """For least squares under one l1 and l2: the objective, the gap and the KKT violation, in one
    call. The dual point is the residual, whole or shrunk until it is within l1."""
    terms = np.array([[l1], [l2], [-np.inf], [np.inf]])
    t = feasible_scale(terms, corr, 0.0) * (l1 > 0)
    gaps = (1 - t) ** 2 * loss + gap(terms, w, t * corr, 0.0), gap(terms, w, corr, 0.0)
    return loss + value(terms, w), min(gaps), violations(terms, w, corr).max()


def excess(C: Array, alphas: Array, terms: Array) -> Array:
    """By how much each row of C exceeds alpha l1 at worst; column b of C goes with alphas[b]."""
    l1, _, lower, upper = terms[..., None]
    pull = np.maximum(C * (upper > 0), -C * (lower < 0))
    return np.where(np.isinf(l1), -np.inf, pull - np.where(np.isinf(l1), 0, l1) * alphas).max(
        axis=1
    )
