"""The linear SVM with an L2 penalty and a free intercept, and its dual.

With slacks u = 1 - y (Xw + b), and sum a y = 0 if there is an intercept:

    hinge     P = |w|^2 / 2 + sum c max(u, 0)      D = sum a - |X'(a y)|^2 / 2,  0 <= a <= c
    squared   P = |w|^2 / 2 + sum c max(u, 0)^2    D = the same - sum a^2 / 4c,  0 <= a

P - D is a sum of nonnegative terms, one for each row and |w - X'(a y)|^2 / 2, so nothing cancels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastsearch.data.matrix import Matrix
from fastsearch.problems.certificate import Certificate, from_gap
from fastsearch.runtime.arrays import Array

EPSILON = float(np.finfo(float).eps)


class Pair(NamedTuple):
    """A primal point and multipliers, each with its product with the centred X."""

    w: Array
    b: float  # The score at the problem's centre.
    slack: Array
    a: Array
    pull: Array  # X'(a y), which is w at the optimum.


class Judged(NamedTuple):
    pair: Pair
    certificate: Certificate


@dataclass(frozen=True)
class Hinge:
    X: Matrix
    signs: Array
    costs: Array  # C times each row's weight.
    squared: bool
    fit_intercept: bool
    center: Array | None  # Any row near the data: a free intercept absorbs it.

    @cached_property
    def top(self) -> Array:
        """The multipliers' upper bounds."""
        return np.where(self.costs > 0, np.inf, 0) if self.squared else self.costs

    @cached_property
    def damping(self) -> Array:
        """The dual's curvature along each multiplier, beyond that of |X'(a y)|^2 / 2."""
        return self.squared / np.where(self.costs > 0, 2 * self.costs, 1)

    def margins(self, w: Array, b: float) -> Array:
        if not w.any():
            return self.signs * b
        return self.signs * (self.X.matvec(w, self.center) + b)

    def pull(self, a: Array) -> Array:
        if not a.any():
            return np.zeros(self.X.shape[1])
        return self.X.rmatvec(a * self.signs, self.center)

    def pair(self, w: Array, b: float, a: Array) -> Pair:
        """Afresh from the data, with the multipliers made feasible."""
        a = self.balanced(a)
        return Pair(w, b, 1 - self.margins(w, b), a, self.pull(a))

    def feasible(self, pair: Pair) -> Pair:
        a = self.balanced(pair.a)
        return pair if a is pair.a else pair._replace(a=a, pull=pair.pull + self.pull(a - pair.a))

    def balanced(self, a: Array) -> Array:
        """Multipliers near a with sum a y = 0.

        Those inside their bounds give way if they can, which costs the dual only to second order.
        """
        excess = a @ self.signs if self.fit_intercept else 0
        if excess == 0:
            return a
        room = np.minimum(a, self.top - a)
        if room.sum() < abs(excess):
            room = a * (self.signs * excess > 0)
        return np.clip(a - excess / room.sum() * room * self.signs, 0, self.top)

    def judged(self, pair: Pair, tol: float) -> Judged:
        """The certificate is a proof if the pair is feasible and fresh, and else an estimate."""
        w, b, slack, a, pull = pair
        totals = self.X.context.kernels.hinge.totals
        loss, gap, violation, exposed = totals(slack, a, self.costs, self.squared)
        error, rounding = w - pull, 8 * EPSILON * (1 + abs(b)) * exposed
        violation = max(violation, error.max(), -error.min())
        primal, gap = w @ w / 2 + loss, error @ error / 2 + gap
        return Judged(pair, from_gap(primal, gap, violation, tol, min(rounding, 1e-6 * primal)))

    def confirmed(self, pair: Pair, tol: float) -> Judged:
        """Running sums drift, so a pair that they call converged is computed afresh."""
        estimate = self.judged(self.feasible(pair), tol)
        if not estimate.certificate.converged:
            return estimate
        return self.judged(self.pair(pair.w, pair.b, pair.a), tol)

    def clearance(self, pair: Pair) -> float:
        """The least multiple of (w, b) that leaves no slack, if it separates the classes well."""
        worst = max(float((pair.slack * (self.costs > 0)).max()), 0)
        return 1 / (1 - worst) if worst < 0.5 else np.inf

    def cleared(self, step: Judged, tol: float) -> Judged:
        """That pair or, if it is better, the multiple of it that leaves no slack.

        At a large C, mere rounding error in the slacks would cost more than |w|^2 / 2.
        """
        w, b, slack, a, pull = step.pair
        factor = (1 + min(tol / 8, 1e-9)) * self.clearance(step.pair)
        if not factor**2 * float(w @ w) / 2 < step.certificate.primal:
            return step
        return self.confirmed(Pair(factor * w, factor * b, 1 - factor * (1 - slack), a, pull), tol)

    def urgency(self, pair: Pair) -> Array:
        """The size of the dual's slope along each multiplier, negated where a bound stops it."""
        ascent = pair.slack - pair.a * self.damping if self.squared else pair.slack
        stopped = np.where(ascent > 0, pair.a == self.top, pair.a == 0)
        return np.copysign(ascent, 0.5 - stopped)
