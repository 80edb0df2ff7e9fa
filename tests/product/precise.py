"""The optimum of a small linear model in 80-digit arithmetic, by Newton's method.

A corner |t| is rounded to sqrt(t^2 + mu^2), and mu falls in stages. Each loss maps the scores, the
targets and mu to its values, slopes and curvatures; at mu = 0 only the values count.
"""

from dataclasses import dataclass
from decimal import Decimal, localcontext

import numpy as np

DIGITS = 80
decimals = np.frompyfunc(lambda x: Decimal(float(x)), 1, 1)
ln = np.frompyfunc(Decimal.ln, 1, 1)


def corner(t, mu):
    if not mu:
        return abs(t), 0 * t, 0 * t
    root = np.sqrt(t * t + mu * mu)
    return root, t / root, mu * mu / root**3


def ramp(u, mu):
    value, slope, curvature = corner(u, mu)
    return (value + u) / 2, (slope + 1) / 2, curvature / 2


def squared_ramp(u, mu):
    value, slope, curvature = ramp(u, mu)
    return value * value, 2 * value * slope, 2 * (slope * slope + value * curvature)


def squared(z, y, mu):
    return (z - y) ** 2, 2 * (z - y), 0 * z + 2


def logistic(z, y, mu):
    odds = np.exp(np.minimum(-y * z, 10**5))
    return ln(1 + odds), -y * odds / (1 + odds), odds / (1 + odds) ** 2


def poisson(z, y, mu):
    """Half the deviance."""
    mean = np.exp(np.minimum(z, 10**5))
    return mean - y * z + y * ln(np.maximum(y, Decimal(1))) - y, mean - y, mean


def margin(shape):
    def loss(z, y, mu):
        value, slope, curvature = shape(1 - y * z, mu)
        return value, -y * slope, curvature

    return loss


def tube(shape, epsilon):
    def loss(z, y, mu):
        above = shape(z - y - Decimal(epsilon), mu)
        below = shape(y - z - Decimal(epsilon), mu)
        return above[0] + below[0], above[1] - below[1], above[2] + below[2]

    return loss


@dataclass(frozen=True)
class Objective:
    """cost * sum loss + l1 |w|_1 + l2 |w|^2 / 2, with a free intercept."""

    loss: object
    cost: float = 1.0
    l1: float = 0.0
    l2: float = 0.0

    def at(self, X, y, w, b):
        with localcontext(prec=DIGITS):
            return float(self._terms(_with_ones(X), decimals(y), decimals(np.append(w, b)), 0)[0])

    def optimum(self, X, y):
        with localcontext(prec=DIGITS):
            A, y = _with_ones(X), decimals(y)
            theta = 0 * A[0]
            smooth = self.loss in (squared, logistic, poisson) and not self.l1
            for mu in [Decimal("1e-14")] if smooth else [Decimal(30) ** -k for k in range(8)]:
                theta = self._minimise(A, y, theta, mu)
            return float(self._terms(A, y, theta, 0)[0])

    def _terms(self, A, y, theta, mu):
        cost, l1, l2 = decimals([self.cost, self.l1, self.l2])
        w = np.append(theta[:-1], Decimal(0))
        loss, slope, curvature = self.loss(A @ theta, y, mu)
        size, sign, kink = corner(l1 * w, mu * cost)
        value = cost * loss.sum() + size.sum() + l2 * (w @ w) / 2
        diagonal = np.append((l2 + l1 * l1 * kink)[:-1], Decimal(0))
        return value, cost * slope, cost * curvature, l2 * w + l1 * sign, diagonal

    def _minimise(self, A, y, theta, mu):
        terms = self._terms(A, y, theta, mu)
        for _ in range(60):
            value, slope, curvature, shrinkage, diagonal = terms
            g = slope @ A + shrinkage
            step = _solve((A.T * curvature) @ A + np.diag(diagonal), g)
            if g @ step < mu * Decimal(self.cost) / 10:
                break
            while (terms := self._terms(A, y, theta - step, mu))[0] > value - g @ step / 10:
                step = step / 3
            theta = theta - step
        return theta


def _with_ones(X):
    return decimals(np.column_stack([X, np.ones(len(X))]))


def _solve(H, g):
    """By elimination. The jitter is far below any curvature that float64's columns can have."""
    M = np.column_stack([H + np.diag(H.diagonal() * Decimal("1e-50") + Decimal("1e-90")), g])
    for j in range(len(g)):
        row = M[j, j:] / M[j, j]
        M[:, j:] -= np.outer(M[:, j], row)
        M[j, j:] = row
    return M[:, -1]
