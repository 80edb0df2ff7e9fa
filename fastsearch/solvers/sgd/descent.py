"""Epochs of stochastic descent, for one problem or for several that share their rows.

The problems of a multiclass fit advance together, so they share each shuffle and each read of X,
and a time limit finds them equally far.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, inf, nan
from typing import Any

import numpy as np

from fastsearch.problems.risk import Bounds, Risk
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.threads import MIN_SHARED_WORK
from fastsearch.solvers.sgd.learner import Learner, Patience, Steps
from fastsearch.solvers.sgd.plan import Plan
from fastsearch.solvers.sgd.rates import AutomaticRate, GivenRate

MEETINGS = 2  # The fewest times in an epoch that twins meet.


@dataclass(frozen=True)
class Settings:
    """`training` lists the rows to learn from, and `score` rates a model on the others."""

    training: Array
    batch: int
    epochs: int
    tol: float | None
    patience: int
    seed: int | None  # None keeps the rows in order.
    average_from: float
    score: Callable[..., float] | None
    streaming: bool


@dataclass(frozen=True)
class State:
    """All that one call hands to the next. A model is a row, with its intercept last.

    `total` sums each problem's `count` averaged iterates; `memory` belongs to the kind of rate.
    """

    last: Array
    total: Array
    count: Array
    updates: int = 0
    memory: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def at(cls, models: Array) -> "State":
        return cls(models, np.zeros(models.shape), np.zeros(len(models)))

    @property
    def models(self) -> Array:
        return self.total / self.count[:, None] if self.count.all() else self.last


@dataclass(frozen=True)
class Outcome:
    state: State
    bounds: list[Bounds]
    history: dict[str, list[float]]
    epochs: int
    stalled: bool


@dataclass(frozen=True)
class Descent:
    """A run of epochs. It raises `Diverged` if a running objective passes its ceiling."""

    risks: Sequence[Risk]
    plan: Plan
    settings: Settings
    ceilings: Sequence[float]
    inertia: Array = field(default_factory=lambda: np.empty(0))
    limit: float = inf
    twins: bool = False

    def run(self, state: State, rate: GivenRate | AutomaticRate) -> Outcome:
        s, context, m = self.settings, self.risks[0].rows.context, len(self.settings.training)
        learners = self._learners(state, rate)
        history, done = History(context), 0.0
        context.expect(s.epochs)
        while done < s.epochs and not context.expired:
            active = [(k, learner) for k, learner in enumerate(learners) if not learner.done]
            if not active:
                break
            done += self._epoch([learner for _, learner in active], state.updates, int(done))
            if done % 1:
                break
            for k, learner in active:
                learner.end_epoch(m, self.ceilings[k], s.score)
            history.record(sum(learner.objective for learner in learners), nan)
        state = self._collect(state, learners, round(done * self.epoch_length))
        bounds = [r.bounds(w[:-1], w[-1]) for r, w in zip(self.risks, state.models, strict=True)]
        stalled = all(learner.done for learner in learners)
        return Outcome(state, bounds, history.columns(), ceil(done), stalled)

    @property
    def epoch_length(self) -> int:
        """In updates. Further visits to heavy rows make the clock tick more finely."""
        return ceil(len(self.settings.training) / self.settings.batch)

    def _learners(self, state: State, rate: GivenRate | AutomaticRate) -> list[Learner]:
        s = self.settings
        wait = s.average_from - 1 - state.updates
        steps = Steps(s.batch, wait, self.inertia, self.limit, self.twins)
        share = len(s.training) / len(self.plan.visits)
        return [
            Learner(risk, self.plan, steps, w, share, replace(rate), Patience(s.tol, s.patience))
            for risk, w in zip(self.risks, state.last, strict=True)
        ]

    def _epoch(self, learners: list[Learner], updates: int, epoch: int) -> float:
        """Visit every row, unless the time runs out. Return the fraction visited."""
        rows, order, batch = self.risks[0].rows, self.plan.visits, self.settings.batch
        before = updates + epoch * self.epoch_length
        if self.settings.seed is not None and batch < len(order):
            order = rows.shuffled(order, self.settings.seed + before)
        tick = self.epoch_length / ceil(len(order) / batch)
        span = max(rows.span // batch, 1) * batch
        if self.twins:
            span = ceil(len(order) / max(ceil(len(order) / (2 * span)), MEETINGS))
        for start in range(0, len(order), span):
            if start and rows.context.expired:
                return start / len(order)
            t = before + 1 + start // batch * tick
            self._advance(learners, order[start : start + span], t, tick)
        return 1.0

    def _advance(self, learners: list[Learner], order: Array, t: float, tick: float) -> None:
        """Take these rows' steps, of which the first is at the time t."""
        risk, batch = self.risks[0], self.settings.batch
        leaping = batch > risk.rows.span
        read = () if leaping else risk.rows.read(order, risk.y, self.plan.weights, self.inertia)

        def advance(learner: Learner) -> None:
            lanes = len(learner.iterates)
            rates, hold = learner.rate.stretch(t, tick * lanes, len(order) / (batch * lanes))
            if leaping:
                learner.leap(order, rates[0])
            else:
                learner.visit(read, rates, hold)

        if len(order) * risk.rows.cost < MIN_SHARED_WORK:
            for learner in learners:
                advance(learner)
        else:
            risk.rows.context.team.map(advance, learners)

    def _collect(self, state: State, learners: list[Learner], updates: int) -> State:
        with np.errstate(all="ignore"):
            for learner in learners:
                learner.iterate.settle()
            last = np.array([learner.last() for learner in learners])
            count = state.count + [learner.iterate.count for learner in learners]
            total = state.total
            if count.any():
                total = total + [learner.total() for learner in learners]
        return State(last, total, count, state.updates + updates, state.memory)
