"""A start for L2 logistic regression on sparse rows, by coordinate ascent on the dual.

An epoch costs about one product with the Hessian. Where rows are short beside the penalty, as in
normalised text, it gains several times as much as a step of conjugate gradient.
"""

from typing import Any

import numpy as np

from fastsearch.losses.logistic import Logistic, Softmax
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.problems.smooth.passes import correlations
from fastsearch.runtime.arrays import Array, aligned_zeros
from fastsearch.runtime.threads import MAX_CALL_WORK
from fastsearch.solvers.newton.directions import Directions
from fastsearch.solvers.newton.iteration import Progress
from fastsearch.solvers.plan import Plan, may_start_by_dual

MAX_EPOCHS = 30  # In one step.
STIFFNESS = 50  # The most that mean(s |x|^2) / l2 may be. The epochs needed grow with it.
FLOAT32 = 1e-11  # The least relative gap that float32 coefficients can reach.
RUN = 16  # Rows that stay together in the shuffle, so that memory streams.
TAIL = 4  # One in so many of an epoch's visits is averaged over.
BIAS = 0.02  # The intercept's share of a row's squared length.


def suits(objective: Objective, start: Array) -> bool:
    """Whether the fit is cold and its rows sparse, in memory and short, under an even ridge."""
    samples: Any = objective.samples
    cold = isinstance(objective.loss, Logistic | Softmax) and not start[:-1].any()
    if not (may_start_by_dual(samples) and cold):
        return False
    l2, s = objective.l2[:-1][objective.norms[:-1] > 0], samples.weights
    even = len(l2) >= 1000 and l2.min() == l2.max() > 0
    return even and 1e-2 < _row_length(objective, s) * s.mean() / l2[0] < STIFFNESS


def _row_length(objective: Objective, weights: Array) -> float:
    """The mean of |x|^2."""
    spread, center = objective.norms[:-1], objective.center
    return spread @ spread / weights.sum() + (0 if center is None else center @ center)


class DualFirst:
    """Steps to the dual's point while its epochs pay, and then those of the `later` rule."""

    def __init__(self, objective: Objective, start: Array, later: Directions) -> None:
        samples: Any = objective.samples
        self.objective = objective
        self.later = later
        self.X, self.lines = samples.X, samples.X.unsorted_rows()
        self.plan = Plan(
            "dual coordinate ascent", "the rows are sparse, and short beside the penalty"
        )
        self.l2, self.order = objective.l2.max(), np.random.default_rng(0)
        self.q = np.eye((*objective.loss.outputs, 2)[0])[samples.y]
        width = -(-start.shape[1] // 16) * 16 if objective.loss.outputs else 1
        self.padded = aligned_zeros((len(start), width), np.float32)
        self.W = self.padded[:, : self.q.shape[1]]
        self.W[-1] = start[-1]
        self.y, self.c = samples.y, samples.weights / self.l2
        self.bias = BIAS * _row_length(objective, samples.weights) * (objective.norms[-1] > 0)
        self.gap, self.paying = np.inf, True

    def __call__(self, point: Point, progress: Progress) -> Array:
        if not self.paying or progress.damped:
            self.paying = False
            step = self.later(point, progress)
            self.plan = self.later.plan
            return step
        # The certificate's gap, from the primal's slopes, is much the larger of the two.
        target = progress.wanted * min(self.gap / 3, point.value / 100)
        for _ in range(MAX_EPOCHS):
            before, self.gap = self.gap, self._epoch()
            self.paying = FLOAT32 * point.value < self.gap < 0.85 * before
            if self.gap <= target or not self.paying:
                break
        W = self._tail_average().reshape(point.theta.shape)
        return self.objective.without_drift(self.objective.join(W[:-1], W[-1])) - point.theta

    def _tail_average(self) -> Array:
        """The mean of W over the last visits. Along the directions that all rows share, each visit
        jolts W and the next few mend it, which costs the primal far more than the dual."""
        rows, before = self.tail
        late, K = self.c[rows] * np.linspace(0, 1, len(rows)), self.W.shape[1]
        moves = np.zeros((len(self.q), K))
        moves[rows] = (late[:, None] * (self.q[rows] - before))[:, -K:]
        undone = correlations(self.X, moves if K > 1 else moves[:, 0], None)
        undone[-1] *= self.bias
        return self.W + undone.reshape(-1, K)

    def _epoch(self) -> float:
        """Visit every row, and return an estimate of the gap."""
        y, context = self.y, self.objective.samples.context
        rows = (self.order.permutation(-(-len(y) // RUN))[:, None] * RUN + np.arange(RUN)).ravel()
        rows = rows[rows < len(y)]
        rows, K, total = rows[self.c[rows] > 0], self.W.shape[1], 0.0
        # The method of multipliers frees the intercept from the penalty that `bias` implies. It
        # comes first, so that the rows have answered to it before the point is judged.
        self.W[-1] += self.bias * (np.bincount(y, self.c, self.q.shape[1]) - self.c @ self.q)[-K:]
        last = rows[-len(rows) // TAIL :]
        self.tail = last, self.q[last]
        for part in np.array_split(rows, 1 + len(self.lines[0]) * K // (8 * MAX_CALL_WORK)):
            if not context.expired:
                arrays = *self.lines, part, self.c, self.bias, self.q, self.padded
                total += context.kernels.dual_logistic.ascend(*arrays)
        return total * self.l2 / 2
