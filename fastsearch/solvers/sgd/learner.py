"""One linear model on its way down: its steps, its average and its rule for stopping."""

from collections.abc import Sequence
from math import ceil, inf, isfinite
from typing import Any

import numpy as np

from fastsearch.data.rows import Reader
from fastsearch.kernels.reference.stochastic import GROUP, rate_at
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
COLUMNS_PER_CLASS = 16  # Up to these, vectors across the classes beat vectors along a dense row.
MOST_CLASSES = 32  # In one kernel object, whose set-up copies their coefficients.
JOINT_SHARED_WORK = 4e6  # Of a call, from which a second thread pays for reading the rows again.


class Learner:
    """Models go in and out in raw coordinates. `wait` updates go unaveraged.

    With two `replicas`, each takes half of a stretch of rows, on a thread of its own if there is
    one, and then both move to their mean.
    """

    def __init__(
        self,
        risks: Sequence[Risk],
        scaling: Scaling,
        settings: Settings,
        rate: Rate,
        coef: Array,
        intercept: Array,
        wait: float,
    ) -> None:
        self.risks = risks
        self.risk = risk = risks[0]
        self.scaling = scaling
        self.settings = settings
        self.rate = rate
        if scaling.center is not None:
            intercept = intercept + np.einsum("kj,j", coef, scaling.center)
        if len(scaling.constant):
            coef = coef.copy()
            coef[:, scaling.constant] = 0
        # Heavy rows add visits to an epoch, but no penalty.
        self._share = len(settings.training) / len(scaling.visits)
        penalties = self._share * risk.l1, self._share * risk.l2
        terms = scaling.h, scaling.center, risk.rows.sparse, *penalties, scaling.intercept_rate
        self.replicas = self._iterates(coef, intercept, terms, wait)
        self.iterate = self.replicas[0]
        self.running: Any = 0.0  # The sum of this epoch's losses, as they were met.
        self.objective = inf
        self.done = False
        self._best: Any = inf
        self._stalls = 0

    def _iterates(self, coef: Array, intercept: Array, terms: Any, wait: float) -> list[Any]:
        Iterate = self.risk.rows.context.kernels.stochastic.Iterate
        rest = self.risk.intercept_cost, wait, self.settings.batch, self.scaling.limit
        start = coef[0], float(intercept[0])
        return [Iterate(*start, *terms, *rest) for _ in range(self.scaling.replicas)]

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

    def _descend(self, iterate: Any, examples: Any, order: Array, t: float, tick: float) -> Any:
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
        sums = self.risk.sum_gradients(self.iterate, read, np.sort(order))
        with np.errstate(all="ignore"):
            total = sums[0] + sums[1]
            slope, running, _ = total[-3:]
            gradient = total[: self.risk.rows.shape[1]]
            self.iterate.step(gradient / len(order), slope / len(order), rate)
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
            gain = self._best - measure
            self._best = min(self._best, measure)
            self._apply_stopping_rule(gain, gain / max(abs(measure), 1.0), self.settings.tol)

    def _apply_stopping_rule(self, gain: float, relative: float, tol: float) -> None:
        """scikit-learn's: stop after `patience` epochs that fail to beat the best by tol."""
        self._stalls = 0 if gain >= tol else self._stalls + 1
        self.done = self._stalls >= self.settings.patience
        schedule, kind = self.rate
        if kind == "auto" and relative < tol:
            self.rate = self.rate.divided(2)
        elif kind == "adaptive" and self.done and schedule.eta0 > ADAPTIVE_FLOOR:
            self.rate = self.rate.divided(ADAPTIVE_FACTOR)
            self._stalls = 0
            self.done = False

    def settle(self) -> None:
        self.iterate.settle()

    def kernel_iterates(self) -> list[Any]:
        return [self.iterate]

    def last(self) -> tuple[Array, Any]:
        return self._raw(self.iterate.coef.copy(), self.iterate.intercept)

    def total(self) -> Array:
        """The sum of the iterates that are averaged, with the intercept last."""
        total = self.iterate.total.copy()
        total[-1] = self._raw(total[:-1], total[-1])[1]
        return total

    def _raw(self, coef: Array, intercept: Any) -> tuple[Array, Any]:
        if len(self.scaling.constant):
            coef[..., self.scaling.constant] = 0
        if self.scaling.center is not None:
            intercept -= np.einsum("...j,j", coef, self.scaling.center)
        return coef, intercept


class JointLearner(Learner):
    """Classes against the rest at one automatic rate, so that they can share each row's work.

    Its `replicas` each hold some of the classes. The model does not depend on how they are dealt.
    """

    @staticmethod
    def suits(risks: Sequence[Risk], settings: Settings, rate: Rate) -> bool:
        rows = risks[0].rows
        plain = settings.batch == 1 and settings.average_from == inf and settings.score is None
        short = rows.sparse or rows.shape[1] <= COLUMNS_PER_CLASS * len(risks)
        return len(risks) > 1 and rate.kind == "auto" and not risks[0].source and plain and short

    def _iterates(self, coef: Array, intercept: Array, terms: Any, wait: float) -> list[Any]:
        rows = self.risk.rows
        work = min(len(self.scaling.visits), rows.span) * rows.cost * len(coef)
        threads = rows.context.team.size if work > JOINT_SHARED_WORK else 1
        size = min(GROUP * ceil(len(coef) / (GROUP * threads)), MOST_CLASSES)
        losses = [risk.loss for risk in self.risks]
        return [
            rows.context.kernels.stochastic.Iterates(coef[at], intercept[at], *terms, losses[at])
            for at in (slice(k, k + size) for k in range(0, len(coef), size))
        ]

    def visit(self, examples: Any, order: Array, t: float, tick: float) -> None:
        team = self.risk.rows.context.team
        losses = team.map(lambda part: self._descend(part, examples, order, t, tick), self.replicas)
        self.running += np.concatenate(losses)

    def end_epoch(self, ceiling: float) -> None:
        """The fit stalls when every class does, and the rate halves when their mean does."""
        penalties = np.concatenate([part.settle(L1_CARRY) for part in self.replicas])
        objectives = self.running / len(self.settings.training) + penalties / self._share
        self.running = 0.0
        self.objective = sum(objectives.tolist())
        if not isfinite(self.objective):
            raise Diverged(f"the running objective reached {self.objective:.3g}")
        if self.settings.tol is not None:
            best = np.minimum(self._best, objectives)
            gains = self._best - best
            self._best = best
            relative = sum((gains / np.maximum(objectives, 1)).tolist()) / len(gains)
            self._apply_stopping_rule(max(gains.tolist()), relative, self.settings.tol)

    def settle(self) -> None:
        for part in self.replicas:
            part.settle()

    def kernel_iterates(self) -> list[Any]:
        return [self.iterate.joined] * len(self.risks)

    def last(self) -> tuple[Array, Any]:
        coef = np.empty((len(self.risks), self.risk.rows.shape[1]))
        np.concatenate([part.coef for part in self.replicas], out=coef)
        intercept = np.concatenate([part.intercept for part in self.replicas])
        return self._raw(coef, intercept)
