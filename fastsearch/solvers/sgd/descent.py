"""Epochs of stochastic descent, for one problem or for several that share their rows.

The problems of a multiclass fit advance together, so they share each shuffle and each read of X,
and a time limit finds them equally far.
"""

from collections.abc import Sequence
from math import ceil, inf, nan

import numpy as np

from fastsearch.problems.risk import Risk
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.threads import MIN_SHARED_WORK
from fastsearch.solvers.sgd.learner import JointLearner, Learner
from fastsearch.solvers.sgd.rates import Rate
from fastsearch.solvers.sgd.scaling import Scaling
from fastsearch.solvers.sgd.state import Outcome, Settings, State

MIN_AVERAGINGS = 2  # The fewest times in an epoch that replicas move to their mean,
AVERAGING_WORK = 100  # if they do this much work for each column in between.


class Descent:
    """A run of epochs. It raises `Diverged` if a running objective passes its ceiling."""

    def __init__(
        self, risks: Sequence[Risk], scaling: Scaling, settings: Settings, ceilings: Sequence[float]
    ) -> None:
        self.risks = risks
        self.scaling = scaling
        self.settings = settings
        self.ceilings = ceilings
        self.rows = rows = risks[0].rows
        self._read = rows.reader(risks[0].y, scaling.weights, scaling.denominators)
        visits = len(scaling.visits)
        self._shuffling = settings.seed is not None and settings.batch < visits
        self._run = rows.run_length(risks[0].y) if self._shuffling else 1
        self.independent = self._shuffling and self._run == 1  # Whether neighbours are unrelated.
        # An epoch's length is in updates. Further visits to heavy rows make the clock tick finer.
        self.epoch_length = ceil(len(settings.training) / settings.batch)
        self._tick = self.epoch_length / ceil(visits / settings.batch)
        self._span = max(rows.span // settings.batch, 1) * settings.batch
        if scaling.replicas > 1:
            least = min(MIN_AVERAGINGS, visits * rows.cost // (AVERAGING_WORK * rows.shape[1]))
            self._span = ceil(visits / max(ceil(visits / (2 * self._span)), least))

    def run(self, state: State, rate: Rate) -> Outcome:
        settings = self.settings
        context = self.rows.context
        wait = settings.average_from - 1 - state.updates
        joint = JointLearner.suits(self.risks, settings, rate)
        kind, size = (JointLearner, len(self.risks)) if joint else (Learner, 1)
        terms = self.scaling, settings, rate
        learners = [
            kind(self.risks[at], *terms, state.coef[at], state.intercept[at], wait)
            for at in (slice(k, k + size) for k in range(0, len(self.risks), size))
        ]
        active = learners
        history = History(context)
        epochs = 0.0
        context.expect(settings.epochs, "epoch")
        while active and epochs < settings.epochs and not context.expired:
            epochs += self._epoch(active, state.updates + int(epochs) * self.epoch_length)
            if epochs % 1:
                for learner in active:
                    learner.settle()
                break
            objective = 0.0
            for learner, ceiling in zip(learners, self.ceilings, strict=False):
                if not learner.done:
                    learner.end_epoch(ceiling)
                objective += learner.objective
            history.record(objective, nan)
            context.advance(1, "epoch")
            active = [learner for learner in active if not learner.done]
        state = self._collect(state, learners, round(epochs * self.epoch_length))
        models = zip(self.risks, *state.models(), strict=True)
        bounds = [risk.bounds(coef, float(intercept)) for risk, coef, intercept in models]
        iterates = [iterate for learner in learners for iterate in learner.kernel_iterates()]
        return Outcome(state, bounds, history.columns(), ceil(epochs), not active, iterates)

    def _epoch(self, learners: list[Learner], updates: int) -> float:
        """Visit every row, unless the time runs out. Return the fraction visited."""
        order = self.scaling.visits
        if self._shuffling:
            order = self.rows.shuffled(order, (self.settings.seed or 0) + updates, self._run)
        for start in range(0, len(order), self._span):
            if start and self.rows.context.expired:
                return start / len(order)
            t = updates + 1 + start // self.settings.batch * self._tick
            self._advance(learners, order[start : start + self._span], t)
        return 1.0

    def _advance(self, learners: list[Learner], order: Array, t: float) -> None:
        """Take these rows' steps, of which the first is at the time t."""
        if self.settings.batch > self.rows.span:
            for learner in learners:
                learner.step_on_long_batch(self._read, order, t)
            return
        examples, order = self._read(order)
        if len(order) * self.rows.cost * (len(learners) - 1) < MIN_SHARED_WORK:
            for learner in learners:
                learner.visit(examples, order, t, self._tick)
        else:
            team = self.rows.context.team
            team.map(lambda learner: learner.visit(examples, order, t, self._tick), learners)

    def _collect(self, state: State, learners: list[Learner], updates: int) -> State:
        coef = np.empty(state.coef.shape)
        intercept = np.empty(len(coef))
        total = count = None
        with np.errstate(all="ignore"):
            for k, learner in enumerate(learners):
                own = slice(k, k + len(learner.risks))
                coef[own], intercept[own] = learner.last()
            if self.settings.average_from < inf:
                total = np.array([learner.total() for learner in learners])
                count = np.array([learner.iterate.count for learner in learners], float)
                if state.count is not None:
                    total += state.total
                    count += state.count
        return State(coef, intercept, total, count, state.updates + updates, state.memory)
