"""The linear SVM with an L2 penalty and a free intercept, and its dual.

With slacks u = t - y (Xw + b) for signs y, and sum a y = 0 if there is an intercept:

    hinge     P = |w|^2 / 2 + sum c max(u, 0)      D = sum a t - |X'(a y)|^2 / 2,  0 <= a <= c
    squared   P = |w|^2 / 2 + sum c max(u, 0)^2    D = the same - sum a^2 / 4c,    0 <= a

A classifier's goals t are 1. Regression has each row twice, once for each wall of its tube.
P - D is a sum of nonnegative terms, one for each row and |w - X'(a y)|^2 / 2, so nothing cancels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastsearch.data.matrix import Matrix
from fastsearch.problems.certificate import Certificate, from_gap
from fastsearch.runtime.arrays import Array

SLACK_ERROR = 8 * float(np.finfo(float).eps)  # A slack's rounding error, for each unit of score.
MOST_ROUNDING = 1e-6  # The share of the objective that rounding error may ever excuse.
SEPARATED_SLACK = 0.5  # With no slack above this, twice (w, b) leaves none.
MARGIN_RESERVE = 1e-9  # A hard margin is widened by this share, so that rounding leaves no slack.


class Pair(NamedTuple):
    """A primal point and multipliers, each with its product with the centred X."""

    w: Array
    b: float  # The score at the problem's centre.
    slack: Array
    a: Array
    dual_w: Array  # X'(a y), which is w at the optimum.


class Judged(NamedTuple):
    pair: Any  # A `Pair`, or its like for several classes.
    certificate: Certificate
    trail: Sequence[Sequence[float]] = ()  # Objectives and gaps, if it took several steps at once.


@dataclass(frozen=True)
class Hinge:
    X: Matrix
    signs: Array
    costs: Array  # C times each row's weight.
    squared: bool
    fit_intercept: bool
    center: Array | None  # Any row near the data: a free intercept absorbs it.
    goals: Array | float = 1.0

    @property
    def is_classifier(self) -> bool:
        return isinstance(self.goals, float)

    @cached_property
    def upper(self) -> Array:
        """The multipliers' upper bounds."""
        return np.where(self.costs > 0, np.inf, 0) if self.squared else self.costs

    def goals_of(self, rows: Array | slice) -> Array:
        return np.ascontiguousarray(np.full(len(self.costs), self.goals)[rows])

    def margins(self, w: Array, b: float) -> Array:
        if not w.any():
            return self.signs * b
        margins = self.X.matvec(w, self.center)
        margins += b
        margins *= self.signs
        return margins

    def dual_w(self, a: Array) -> Array:
        if not a.any():
            return np.zeros(self.X.shape[1])
        return self.X.rmatvec(a * self.signs, self.center)

    def pair(self, w: Array, b: float, a: Array) -> Pair:
        """Afresh from the data, with the multipliers made feasible."""
        a = self.balanced(a)
        return Pair(w, b, self.goals - self.margins(w, b), a, self.dual_w(a))

    def feasible(self, pair: Pair) -> Pair:
        a = self.balanced(pair.a)
        if a is pair.a:
            return pair
        return pair._replace(a=a, dual_w=pair.dual_w + self.dual_w(a - pair.a))

    def balanced(self, a: Array) -> Array:
        """Multipliers near a with sum a y = 0.

        Those inside their bounds give way if they can, which costs the dual only to second order.
        """
        if not self.fit_intercept:
            return a
        return self.X.context.kernels.hinge.balanced(a, self.signs, self.costs, self.squared)

    def judged(self, pair: Pair, tol: float) -> Judged:
        """The certificate is a proof if the pair is feasible and fresh, and else an estimate."""
        w, b, slack, a, dual_w = pair
        totals = self.X.context.kernels.hinge.totals
        loss, rows_gap, violation, exposed = totals(slack, a, self.costs, self.squared)
        # This is `duality_gap` for |w|^2 / 2, whose general form takes long on very wide X.
        error = w - dual_w
        gap = rows_gap + error @ error / 2
        violation = max(violation, error.max(), -error.min())
        primal = w @ w / 2 + loss
        rounding = min(SLACK_ERROR * (1 + abs(b)) * exposed, MOST_ROUNDING * primal)
        return Judged(pair, from_gap(primal, gap, violation, tol, rounding))

    def confirmed(self, pair: Pair, tol: float) -> Judged:
        """Running sums drift, so a pair that they call converged is computed afresh."""
        estimate = self.judged(self.feasible(pair), tol)
        if not estimate.certificate.converged:
            return estimate
        return self.judged(self.pair(pair.w, pair.b, pair.a), tol)

    def mended(self, step: Judged, tol: float) -> Judged:
        """That pair, or a better one that takes no more sweeps over X."""
        if not self.squared:
            return self.without_slack(step, tol)
        if step.certificate.converged or not self.fit_intercept:
            return step
        # Sweeps find the intercept last, so take a Newton step on it.
        pair = step.pair
        inside = self.costs * (pair.slack > 0)
        move = (inside * pair.slack) @ self.signs / (inside.sum() or 1)
        moved = self.judged(
            pair._replace(b=pair.b + move, slack=pair.slack - move * self.signs), tol
        )
        return moved if moved.certificate.primal < step.certificate.primal else step

    def separating_scale(self, pair: Pair) -> float:
        """The least multiple of (w, b) that leaves no slack, if it separates the classes well."""
        if not self.is_classifier:
            return np.inf
        worst = max(float((pair.slack * (self.costs > 0)).max()), 0)
        return 1 / (1 - worst) if worst < SEPARATED_SLACK else np.inf

    def without_slack(self, step: Judged, tol: float) -> Judged:
        """That pair or, if it is better, the multiple of it that leaves no slack.

        At a large C, mere rounding error in the slacks would cost more than |w|^2 / 2.
        """
        if step.certificate.converged:
            return step
        w, b, slack, a, dual_w = step.pair
        factor = (1 + min(tol / 8, MARGIN_RESERVE)) * self.separating_scale(step.pair)
        if not factor**2 * float(w @ w) / 2 < step.certificate.primal:
            return step
        return self.confirmed(
            Pair(factor * w, factor * b, 1 - factor * (1 - slack), a, dual_w), tol
        )


def fresh_pairs(problems: Sequence[Hinge], W: Array, b: Array, A: Array | None) -> list[Pair]:
    """`Hinge.pair` for machines that share their passes over X, with a row of W and of A for each.

    Without A, the multipliers are those that the squared hinge's slacks call for.
    """
    first, lone = problems[0], 0 if len(problems) == 1 else slice(None)
    signs = np.array([p.signs for p in problems])
    scores = first.X.matvec(W[lone].T, first.center).T + b[:, None]
    slacks = first.goals - np.multiply(signs, scores, order="C")
    if A is None:
        A = np.maximum(slacks, 0) * [2 * p.costs for p in problems]
    balanced = [p.balanced(a) for p, a in zip(problems, A, strict=True)]
    dual_W = first.X.rmatvec((signs * balanced)[lone].T, first.center).T.reshape(W.shape)
    return list(map(Pair, W.copy(), b.tolist(), slacks, balanced, dual_W.copy()))
