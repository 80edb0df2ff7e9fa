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


def fit_sigmoids(scores: Array, positive: Array, weights: Array, sizes: Array) -> Array:
    """Two rows: A <= 0 and B in P(positive) = 1 / (1 + exp(A score + B)), for runs of those sizes.

    The targets are Platt's, moved in from 0 and 1 by Laplace's rule, so an optimum always exists.
    """
    starts = np.cumsum(sizes) - sizes

    def means(values: Array) -> Array:
        return np.add.reduceat(weights * values, starts, axis=-1)

    plus = np.add.reduceat(positive, starts, dtype=float)
    ends = np.repeat([(plus + 1) / (plus + 2), 1 / (sizes - plus + 2)], sizes, axis=1)
    targets = np.where(positive, *ends)
    weights = weights / np.add.reduceat(weights, starts).repeat(sizes)
    share, centre = means(targets), means(scores)
    x = scores - centre.repeat(sizes)
    telling = means(x * (targets - share.repeat(sizes))) > 0
    spread = np.where(telling, np.sqrt(means(x * x)), np.inf)
    x /= spread.repeat(sizes)
    # Newton's method. The loss is convex, so a step is safe while its end still slopes down.
    line = np.array([np.zeros(len(sizes)), np.log(share / (1 - share))])
    ridge = SHORTEST_STEP * np.array([[1], [0], [1]])
    powers = np.array([x * x, x, np.ones(len(x))])

    def at(line: Array) -> tuple[Array, Array]:
        p = expit(line[0].repeat(sizes) * x + line[1].repeat(sizes))
        return p, means(powers[1:] * (p - targets))

    p, gradient = at(line)
    for _ in range(MOST_STEPS):
        a, b, c = means(powers * (p * (1 - p))) + ridge
        direction = (b * gradient[::-1] - np.array([c, a]) * gradient) / (a * c - b * b)
        decrement = -(gradient * direction).sum(axis=0)
        step = (decrement > SMALLEST_DECREMENT).astype(float)
        if not step.any():
            break
        while True:
            p, gradient = at(line + step * direction)
            long = ((gradient * direction).sum(axis=0) > decrement / 4) & (step > SHORTEST_STEP)
            if not long.any():
                break
            step[long] /= 2
        line += step * direction
    slope, offset = line
    return np.array([-slope / spread, slope * centre / spread - offset])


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
