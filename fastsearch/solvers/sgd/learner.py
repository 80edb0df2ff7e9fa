"""One linear model on its way down: its steps, its average and its rule for stopping."""

from math import inf, isfinite
from typing import Any

import numpy as np

from fastsearch.data.rows import Reader
from fastsearch.kernels.reference.stochastic import rate_at
from fastsearch.problems.risk import Diverged, Risk
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.sgd.rates import ADAPTIVE_FACTOR, ADAPTIVE_FLOOR, Rate
from fastsearch.solvers.sgd.scaling import Scaling
from fastsearch.solvers.sgd.state import Settings

# The share of its unspent L1 penalty that a coefficient at 0 takes into the next epoch. With none,
# one epoch's noise can lift it off 0; with all, one that should leave 0 late cannot.
L1_CARRY = 0.5
RATES_PER_CALL = 64  # The automatic rate is computed at least this often in a call,
MAX_HOLD = 16  # and serves at most this many steps.


class Learner:
    """Models go in and out in raw coordinates. `wait` updates go unaveraged.

    With two `replicas`, each takes half of a stretch of rows, on a thread of its own if there is
    one, and then both move to their mean.
    """

    def __init__(
        self,
        risk: Risk,
        scaling: Scaling,
        settings: Settings,
        rate: Rate,
        coef: Array,
        intercept: float,
        wait: float,
    ) -> None:
        self.risk = risk
        self.scaling = scaling
        self.settings = settings
        self.rate = rate
        if scaling.center is not None:
            intercept += np.einsum("j,j", coef, scaling.center)
        if len(scaling.constant):
            coef = coef.copy()
            coef[scaling.constant] = 0
        # Heavy rows add visits to an epoch, but no penalty.
        self._share = len(settings.training) / len(scaling.visits)
        self.replicas = [
            risk.rows.context.kernels.stochastic.Iterate(
                *(coef, float(intercept), scaling.h, scaling.center, risk.rows.sparse),
                *(self._share * risk.l1, self._share * risk.l2),
                *(scaling.intercept_rate, risk.intercept_cost, wait, settings.batch, scaling.limit),
            )
            for _ in range(scaling.replicas)
        ]
        self.iterate = self.replicas[0]
        self.running = 0.0  # The sum of this epoch's losses, as they were met.
        self.objective = inf
        self.done = False
        self._best = inf
        self._stalls = 0

    def visit(self, examples: Any, order: Array, t: float, tick: float) -> None:
        """Step through those rows. The first update is t, and the others are a `tick` apart."""
        if len(self.replicas) == 1:
            self.running += self._descend(self.iterate, examples, order, t, tick)
            return
        halves = order[: len(order) // 2], order[len(order) // 2 :]
        losses = self.risk.rows.context.team.map(
            lambda k: self._descend(self.replicas[k], examples, halves[k], t, 2 * tick), range(2)
        )
        self.running += sum(losses)
        self.iterate.average_with(self.replicas[1])

    def _descend(self, iterate: Any, examples: Any, order: Array, t: float, tick: float) -> float:
        schedule, kind = self.rate
        hold = 1
        if kind == "auto":
            hold += min(len(order) // (RATES_PER_CALL * self.settings.batch), MAX_HOLD - 1)
        running, row, p = iterate.descend(examples, order, self.risk.loss, schedule, t, tick, hold)
        if row >= 0:
            self.risk.fail(examples.y[row], p)
        return running

    def step_on_long_batch(self, read: Reader, order: Array, t: float) -> None:
        """One step on a batch that is too long for one call, summed on the team's threads."""
        rate = rate_at(self.rate.schedule, t)
        if self.rate.schedule.per_row:
            rate *= len(order) / self.settings.batch
        gradients, sums = self.risk.sum_gradients(self.iterate, read, np.sort(order))
        with np.errstate(all="ignore"):
            slope, running, _ = sums.sum(axis=1)
            self.iterate.step(gradients.sum(axis=0) / len(order), slope / len(order), rate)
        self.running += running

    def end_epoch(self, ceiling: float) -> None:
        m = len(self.settings.training)
        if self.settings.batch >= m:
            # A single batch met all its losses at the epoch's start, so its penalty is from there.
            with np.errstate(all="ignore"):
                penalty = self.risk.penalty(self.iterate.coef)
            self.iterate.settle()
        else:
            for iterate in self.replicas:
                penalty = iterate.settle(L1_CARRY) / self._share
        self.objective = self.running / m + penalty
        self.running = 0.0
        if not (isfinite(self.objective) and self.objective <= ceiling):
            raise Diverged(f"the running objective reached {self.objective:.3g}")
        if self.settings.tol is not None:
            score = self.settings.score
            measure = self.objective if score is None else -score(self.risk.loss, *self.last())
            self._apply_stopping_rule(measure, self.settings.tol)

    def _apply_stopping_rule(self, measure: float, tol: float) -> None:
        """scikit-learn's: stop after `patience` epochs that fail to beat the best by tol."""
        gain = self._best - measure
        self._best = min(self._best, measure)
        self._stalls = 0 if gain >= tol else self._stalls + 1
        self.done = self._stalls >= self.settings.patience
        schedule, kind = self.rate
        if kind == "auto" and gain < tol * max(abs(measure), 1.0):
            self.rate = self.rate.divided(2)
        elif kind == "adaptive" and self.done and schedule.eta0 > ADAPTIVE_FLOOR:
            self.rate = self.rate.divided(ADAPTIVE_FACTOR)
            self._stalls = 0
            self.done = False

    def last(self) -> tuple[Array, float]:
        return self._raw(self.iterate.coef.copy(), self.iterate.intercept)

    def total(self) -> Array:
        """The sum of the iterates that are averaged, with the intercept last."""
        total = self.iterate.total.copy()
        total[-1] = self._raw(total[:-1], total[-1])[1]
        return total

    def _raw(self, coef: Array, intercept: float) -> tuple[Array, float]:
        if len(self.scaling.constant):
            coef[self.scaling.constant] = 0
        if self.scaling.center is not None:
            intercept -= np.einsum("j,j", coef, self.scaling.center)
        return coef, intercept
