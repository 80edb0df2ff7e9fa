"""One linear model on its way down: its steps, its average and its rule for stopping."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np

from fastsearch.problems.risk import Diverged, Risk
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.sgd.plan import Plan
from fastsearch.solvers.sgd.rates import AutomaticRate, GivenRate


@dataclass(frozen=True)
class Steps:
    """`inertia` and `limit` make the steps passive-aggressive. `wait` updates go unaveraged.

    With `twins`, two copies of the model each take half of a stretch of rows, on a thread of
    its own if there is one, and then meet at their mean.
    """

    batch: int
    wait: float
    inertia: Array
    limit: float
    twins: bool


@dataclass
class Patience:
    """scikit-learn's rule: stop after `epochs` in a row that fail to beat the best by `tol`."""

    tol: float | None
    epochs: int
    best: float = inf
    stalls: int = 0

    def hear(self, measure: float, rate: GivenRate | AutomaticRate) -> bool:
        """Take an epoch's measure, where lower is better. Is it time to stop?"""
        if self.tol is None:
            return False
        gain, self.best = self.best - measure, min(self.best, measure)
        self.stalls = 0 if gain >= self.tol else self.stalls + 1
        slow = gain < self.tol * max(abs(measure), 1.0)
        if rate.review(slow, self.stalls >= self.epochs):
            self.stalls = 0
        return self.stalls >= self.epochs


class Learner:
    """Models go in and out as vectors in raw coordinates, with the intercept last.

    `share` is the number of training rows over the number of visits in an epoch.
    """

    def __init__(
        self,
        risk: Risk,
        plan: Plan,
        steps: Steps,
        start: Array,
        share: float,
        rate: GivenRate | AutomaticRate,
        patience: Patience,
    ) -> None:
        self.risk, self.plan, self.steps, self.rate = risk, plan, steps, rate
        self._patience = patience
        coef = start[:-1].copy()
        intercept = start[-1] + np.einsum("j,j", coef, plan.center)
        coef[plan.constant] = 0
        self.iterates = [
            risk.rows.context.kernels.stochastic.Iterate(
                *(coef, float(intercept), plan.h, plan.center, risk.rows.sparse),
                *(share * risk.l1, share * risk.l2, plan.intercept_rate, steps.wait),
            )
            for _ in range(1 + steps.twins)
        ]
        self.iterate = self.iterates[0]
        self.running, self.objective, self.done = 0.0, inf, False

    def visit(self, arguments: tuple[Array, ...], rates: Array, hold: int) -> None:
        """Step through rows given by `Rows.read`, with their targets, weights and inertia."""
        *matrix, order, y, weights, inertia = arguments
        rule = self.risk.loss, rates, hold, self.steps.batch, inertia, self.steps.limit

        def descend(iterate: Any, part: Array) -> float:
            with np.errstate(all="ignore"):
                running, row, p = iterate.descend(*matrix, part, y, weights, *rule)
            if row >= 0:
                self.risk.fail(y[row], p)
            return running

        if not self.steps.twins:
            self.running += descend(self.iterate, order)
            return
        halves = zip(
            self.iterates, (order[: len(order) // 2], order[len(order) // 2 :]), strict=True
        )
        self.running += sum(self.risk.rows.context.team.map(lambda job: descend(*job), halves))
        self.iterate.blend(self.iterates[1])

    def leap(self, order: Array, rate: float) -> None:
        """One step on a batch that is too long for one call, summed on the team's threads."""
        gradients, sums = self.risk.survey(self.iterate, np.sort(order), self.plan.weights)
        with np.errstate(all="ignore"):
            slope, running, _ = sums.sum(axis=1)
            self.iterate.step(gradients.sum(axis=0) / len(order), slope / len(order), rate)
        self.running += running

    def end_epoch(self, m: int, ceiling: float, score: Callable[..., float] | None) -> None:
        with np.errstate(all="ignore"):
            # A single batch met all its losses at the epoch's start, so its penalty is from there.
            met = self.iterate.coef.copy() if self.steps.batch >= m else None
            for iterate in self.iterates:
                iterate.settle()
            coef = self.iterate.coef if met is None else met
            self.objective = self.running / m + self.risk.penalty(coef)
        if not (isfinite(self.objective) and self.objective <= ceiling):
            raise Diverged(f"the running objective reached {self.objective:.3g}")
        measure = self.objective if score is None else -score(self.risk.loss, self.last())
        self.running, self.done = 0.0, self._patience.hear(measure, self.rate)

    def last(self) -> Array:
        return self._raw(np.append(self.iterate.coef, self.iterate.intercept))

    def total(self) -> Array:
        """The sum of the iterates that are averaged."""
        return self._raw(self.iterate.total.copy())

    def _raw(self, model: Array) -> Array:
        model[self.plan.constant] = 0
        model[-1] -= np.einsum("j,j", model[:-1], self.plan.center)
        return model
