"""Least squares whose unknowns must not be negative, by an active-set method."""

import numpy as np

from fastsearch.optimize.box import EPS
from fastsearch.runtime.arrays import Array


def nonnegative_least_squares(A: Array, b: Array) -> Array:
    """Minimise |Aw - b| with w >= 0."""
    norms = np.linalg.norm(A, axis=0)
    norms[norms == 0] = 1.0
    A = A / norms
    support = np.ones(A.shape[1], bool)
    while (negative := (w := _fit(A, b, support)) < 0).any():  # A cheap, good start.
        support &= ~negative
    for _ in range(3 * len(w)):
        support = w > 0
        gain = np.where(support, 0.0, A.T @ (b - A @ w))
        if gain.max(initial=0) <= 10 * EPS * np.linalg.norm(b):
            break
        support[gain.argmax()] = True
        w = _refit(A, b, w, support)
    return w / norms


def _refit(A: Array, b: Array, w: Array, support: Array) -> Array:
    """Move from w towards the fit on `support`, dropping each entry that reaches zero."""
    while True:
        target = _fit(A, b, support)
        crossing = np.flatnonzero(target < 0)
        if not crossing.size:
            return target
        shares = w[crossing] / (w[crossing] - target[crossing])
        w = w + shares.min() * (target - w)
        support[crossing[shares.argmin()]] = False


def _fit(A: Array, b: Array, support: Array) -> Array:
    w = np.zeros(len(support))
    w[support] = np.linalg.lstsq(A[:, support], b)[0]
    return w
