"""Probabilities from scores: Platt's sigmoid for each pair of classes, and their coupling."""

import numpy as np
from scipy.special import expit

from fastsearch.runtime.arrays import Array

MOST_STEPS = 100
SMALLEST_DECREMENT = 1e-10  # Newton's, for the mean log loss.
SHORTEST_STEP = 1e-10
LEAST_PROBABILITY = 1e-7  # For a pair. LIBSVM's, which keeps the coupling well posed.
COUPLED_ENTRIES = 1 << 20  # Of the linear systems that are solved in one call.
LEAD = 1e-6  # How far a predicted class is put ahead of those that it was pooled with.


def fit_sigmoid(scores: Array, positive: Array, weights: Array) -> tuple[float, float]:
    """A and B in P(positive) = 1 / (1 + exp(A score + B)), with A <= 0.

    The targets are Platt's, moved in from 0 and 1 by Laplace's rule, so an optimum always exists.
    """
    plus = np.count_nonzero(positive)
    minus = len(scores) - plus
    targets = np.where(positive, (plus + 1) / (plus + 2), 1 / (minus + 2))
    weights = weights / weights.sum()
    share = float(weights @ targets)
    constant = np.array([0.0, np.log(share / (1 - share))])
    centre = float(weights @ scores)
    spread = float(weights @ np.square(scores - centre)) ** 0.5
    if not weights @ ((scores - centre) * (targets - share)) > 0:  # The scores say nothing.
        return 0.0, -float(constant[1])
    design = np.array([(scores - centre) / spread, np.ones(len(scores))])
    slope, offset = _logistic_fit(design, targets, weights, constant)
    return -slope / spread, slope * centre / spread - offset


def _logistic_fit(design: Array, targets: Array, weights: Array, x: Array) -> Array:
    """Newton's method. The loss is convex, so a step is safe while its end still slopes down."""
    p = expit(x @ design)
    for _ in range(MOST_STEPS):
        gradient = design @ (weights * (p - targets))
        (a, b), (_, c) = (design * (weights * p * (1 - p))) @ design.T + SHORTEST_STEP * np.eye(2)
        direction = np.array([[-c, b], [b, -a]]) @ gradient / (a * c - b * b)
        decrement = -gradient @ direction
        if not decrement > SMALLEST_DECREMENT:
            break
        change = weights * (direction @ design)
        step = 1.0
        p = expit((x + direction) @ design)
        while change @ (p - targets) > decrement / 4 and step > SHORTEST_STEP:
            step /= 2
            p = expit((x + step * direction) @ design)
        x = x + step * direction
    return x


def couple(wins: Array, k: int) -> Array:
    """Each class's probability, from P(i | i or j) for each pair i < j.

    It is Wu, Lin and Weng's second method: minimise sum (r_ji p_i - r_ij p_j)^2 with sum(p) = 1.
    """
    wins = wins.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    if k == 2:
        return np.hstack([wins, 1 - wins])
    first, second = np.triu_indices(k, 1)
    parts = []
    for r in np.array_split(wins, 1 + len(wins) * k * k // COUPLED_ENTRIES):
        R = np.zeros((len(r), k, k))
        R[:, first, second] = r
        R[:, second, first] = 1 - r
        Q = 1 - R * R.swapaxes(1, 2)  # Adding 1 everywhere makes Q definite, and keeps its p.
        Q[:, range(k), range(k)] += np.square(R).sum(axis=1)
        parts.append(np.linalg.solve(Q, np.ones(k)))
    p = np.vstack(parts).clip(LEAST_PROBABILITY**2)
    return p / p.sum(axis=1, keepdims=True)


def led_by(p: Array, winners: Array) -> Array:
    """The nearest probabilities in which each row's winner has the largest."""
    rows = np.flatnonzero(p.argmax(axis=1) != winners)
    own = np.arange(len(rows)), winners[rows]
    others = p[rows]
    first = others[own][:, None]
    others[own] = 0
    pooled = (first + np.cumsum(-np.sort(-others), axis=1)) / np.arange(2, p.shape[1] + 2)
    level = pooled.max(axis=1, keepdims=True)
    lead = LEAD * first  # In proportion, so that two classes keep their rows in order.
    others = np.minimum(others, level) * (1 - lead)
    others[own] = (level * (1 - lead) + lead)[:, 0]
    p = p.copy()
    p[rows] = others
    return p
