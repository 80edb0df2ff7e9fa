"""A LinearSVC's machines: each class against the rest, or all of them at once."""

from typing import Any

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.estimators.labels import class_factors, require_some_class
from fastsearch.estimators.linear_svm.machines import DualMachines, Fit, Machine, Machines, in_units
from fastsearch.losses.squared_hinge import SquaredHinge
from fastsearch.penalties.elastic_net import elastic_net
from fastsearch.problems.certificate import Certificate, scaled
from fastsearch.problems.crammer_singer import CrammerSinger, Joint
from fastsearch.problems.hinge import Hinge
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.rules import ParameterError
from fastsearch.solvers import plan
from fastsearch.solvers.dual.driver import assess_hinge, begin_together
from fastsearch.solvers.dual.l1 import solve_l1
from fastsearch.solvers.dual.methods import Budget
from fastsearch.solvers.dual.multiclass import assess_joint, solve_joint
from fastsearch.solvers.engine import certify
from fastsearch.solvers.solution import Effort

ABSENT = -1e4  # The intercept of a class with no weight. Any below -1 is optimal.


def machines_of(model: Any, samples: Samples, classes: Array) -> Machines:
    if (
        model.multi_class == "crammer_singer"
    ):  # As in scikit-learn, it has its own loss and penalty.
        return (
            AllAtOnce(model, samples, classes)
            if len(classes) > 2
            else OneAgainstOne(model, samples, classes)
        )
    if model.penalty == "l2":
        return AgainstTheRest(model, samples, classes)
    if model.loss == "hinge":
        raise ParameterError("penalty='l1' needs loss='squared_hinge'.")
    return SparseAgainstTheRest(model, samples, classes)


class _Classes(Machines):
    def __init__(self, model: Any, samples: Samples, classes: Array) -> None:
        totals = np.bincount(samples.y, samples.weights, len(classes))
        self.factors = class_factors(model.class_weight, classes, totals)
        self.totals = totals * self.factors
        require_some_class(self.totals)
        self.weighted = bool((self.factors != 1).any())
        self.total = self.totals.sum()
        self.positives = range(len(classes) == 2, len(classes))
        super().__init__(model, samples, len(self.positives), samples.shape[0])

    def two_classes(self, k: int) -> tuple[Array, Array]:
        """Signs and weights. As in LIBLINEAR, the rest have no class weight unless they are one."""
        y, weights, factors = self.samples.y, self.samples.weights, self.factors
        if self.weighted:
            own = np.arange(len(factors)) == self.positives[k]
            weights = weights * np.where(own | (len(own) == 2), factors, factors > 0)[y]
        return (y == self.positives[k]) * 2.0 - 1, weights

    def start(self, k: int, machine: Machine) -> Machine:
        """With a free intercept, a machine that has only one side's rows needs no fit."""
        own = self.totals[self.positives[k]]
        if not self.model.fit_intercept or 0 < own < self.total:
            return machine
        return Machine(0 * machine.w, -ABSENT if own else ABSENT, 0 * machine.a)


class SparseAgainstTheRest(_Classes):
    """With the L1 penalty, on the engine."""

    def solve(self, starts: list[Machine], budget: Budget) -> list[Fit]:
        effort = Effort(budget.tol, budget.max_iter)
        self.context.expect(self.count, "machine")

        def fit(k: int) -> Fit:
            problem, history = self._problem(k), History(self.context)
            values = problem.datafit.join(*self.start(k, starts[k])[:2])
            found = solve_l1(problem, 1 / self.model.C, effort, values, history)
            w, b = problem.model(found.dense(len(values)))
            machine = Machine(w, float(b), np.empty(0))
            self.context.advance(1, "machine")
            return Fit([machine], found.certificate, found.n_iter, history, found.plan)

        each = (
            self.context.team.map
            if plan.shares_machines(self.samples.X, self.count, False)
            else map
        )
        return list(each(fit, range(self.count)))

    def assess(self, machines: list[Machine], tol: float) -> list[Certificate]:
        def judge(k: int) -> Certificate:
            return certify(self._problem(k), 1 / self.model.C, *machines[k][:2], tol)

        return self.context.team.map(judge, range(self.count))

    def _problem(self, k: int) -> LinearProblem:
        rows = Samples(self.samples.X, *self.two_classes(k))
        fit = SmoothFit.of(rows, SquaredHinge(), self.model.fit_intercept)
        return LinearProblem(fit, elastic_net(rows.shape[1], 1.0), over_alpha=True)


class AgainstTheRest(_Classes, DualMachines):
    def __init__(self, model: Any, samples: Samples, classes: Array) -> None:
        super().__init__(model, samples, classes)
        self.C, self.squared = self._loss()
        self.prepare(self.squared, self.C * self.total / samples.shape[0])

    def solve(self, starts: list[Machine], budget: Budget) -> list[Fit]:
        budget = budget._replace(passes=self.passes)
        self.context.expect(self.count, "machine")
        starts = [self.start(k, machine) for k, machine in enumerate(starts)]
        cold = [k for k, (w, b, _) in enumerate(starts) if not (b or np.count_nonzero(w))]
        X = self.lines.X
        lanes = X.is_sparse and len(cold) > 1
        together = lanes if self.passes else self.squared and plan.has_compiled_hinge(X)
        cold = cold if together and budget.max_iter else []
        shared = plan.shares_machines(X, self.count, together)
        groups = plan.lane_groups(cold, self.context.team.size if shared else 1)
        groups += [[k] for k in range(self.count) if k not in cold]

        def fit(group: list[int]) -> list[Fit]:
            problems = [self._problem(k) for k in group]
            if group[0] not in cold:
                return [self.fit(problems[0], self.pair(problems[0], starts[group[0]]), budget)]
            begun, left = begin_together(problems, self.lines, budget)
            return [self.fit(*each, left) for each in zip(problems, begun, strict=True)]

        each = self.context.team.map if shared else map
        fits: dict[int, Fit] = {}
        for group, found in zip(groups, each(fit, groups), strict=True):
            fits.update(zip(group, found, strict=True))
        return [fits[k] for k in range(self.count)]

    def assess(self, machines: list[Machine], tol: float) -> list[Certificate]:
        def judge(k: int) -> Certificate:
            problem = self._problem(k)
            return assess_hinge(
                problem, self.lines, self.pair(problem, machines[k]), tol, self.passes
            )

        return self.context.team.map(judge, range(self.count))

    def _loss(self) -> tuple[float, bool]:
        return self.model.C, self.model.loss == "squared_hinge"

    def _problem(self, k: int) -> Hinge:
        signs, weights = self.two_classes(k)
        X, center = self.lines.X, self.lines.center
        return Hinge(X, signs, self.C * weights, self.squared, self.model.fit_intercept, center)


class OneAgainstOne(AgainstTheRest):
    """Crammer and Singer's two classes have -w / 2 and w / 2: half a hinge problem at twice C."""

    def solve(self, starts: list[Machine], budget: Budget) -> list[Fit]:
        return [in_units(fit, 0.5, 1) for fit in super().solve(starts, budget)]

    def assess(self, machines: list[Machine], tol: float) -> list[Certificate]:
        return [scaled(proof, 0.5, 1) for proof in super().assess(machines, tol)]

    def _loss(self) -> tuple[float, bool]:
        return 2 * self.model.C, False


class AllAtOnce(_Classes, DualMachines):
    """Crammer and Singer's. With free intercepts, a class of no weight drops out."""

    def __init__(self, model: Any, samples: Samples, classes: Array) -> None:
        super().__init__(model, samples, classes)
        self.present = np.flatnonzero((self.totals > 0) | (not model.fit_intercept))
        costs = model.C * samples.weights * self.factors[samples.y]
        self.prepare(False, costs.mean(), len(self.present))
        Y = (samples.y[:, None] == self.present).astype(np.float64)
        self.problem = CrammerSinger(self.lines.X, Y, costs, model.fit_intercept, self.lines.center)

    def solve(self, starts: list[Machine], budget: Budget) -> list[Fit]:
        history, budget = History(self.context), budget._replace(passes=self.passes)
        best, proof, steps, swept = solve_joint(
            self.problem, self.lines, self._joint(starts), budget, history
        )
        b = best.b - self.shift(best.W)
        a = self.problem.upper - best.shares
        machines = [machine._replace(b=ABSENT) for machine in self.blank()]
        for k, *found in zip(self.present, best.W.T, b - b.mean(), a.T, strict=True):
            machines[k] = Machine(*found)
        return [Fit(machines, proof, steps, history, self.ended(swept))]

    def assess(self, machines: list[Machine], tol: float) -> list[Certificate]:
        return [assess_joint(self.problem, self.lines, self._joint(machines), tol, self.passes)]

    def _joint(self, machines: list[Machine]) -> Joint:
        problem = self.problem
        W, b, a = (
            np.array(part).T for part in zip(*(machines[k] for k in self.present), strict=True)
        )
        shares = self.context.kernels.dual_ascent.project(
            problem.upper - np.ascontiguousarray(a), problem.costs
        )
        return problem.joint(W, b + self.shift(W), shares)
