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
from fastsearch.solvers.dual.coordinate import side_by_side
from fastsearch.solvers.dual.driver import assess_hinge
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
        self.positives = range(len(classes) == 2, len(classes))
        super().__init__(model, samples, len(self.positives), samples.shape[0])

    def two_classes(self, k: int) -> tuple[Array, Array]:
        """Signs and weights. As in LIBLINEAR, the rest have no class weight unless they are one."""
        own = np.arange(len(self.factors)) == self.positives[k]
        factors = np.where(own | (len(own) == 2), self.factors, self.factors > 0)
        weights = self.samples.weights
        weights = weights if (factors == 1).all() else weights * factors[self.samples.y]
        return np.where(own, 1.0, -1.0)[self.samples.y], weights

    def start(self, k: int, machine: Machine) -> Machine:
        """With a free intercept, a machine that has only one side's rows needs no fit."""
        own = self.totals[self.positives[k]]
        if not self.model.fit_intercept or 0 < own < self.totals.sum():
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

        each = self.context.team.map if plan.shares_machines(self.samples.X) else map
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
        self.prepare(self.squared, self.C * self.totals.sum() / samples.shape[0])

    def solve(self, starts: list[Machine], budget: Budget) -> list[Fit]:
        budget = budget._replace(passes=self.passes)
        self.context.expect(self.count, "machine")
        starts = [self.start(k, machine) for k, machine in enumerate(starts)]
        cold = [k for k, (w, b, _) in enumerate(starts) if not (b or w.any())]
        together = self.passes and budget.max_iter and self.lines.X.is_sparse
        groups = plan.lane_groups(cold, self.lines.X) if together else []
        groups += [[k] for k in range(self.count) if not (together and k in cold)]

        def fit(group: list[int]) -> list[Fit]:
            problems = [self._problem(k) for k in group]
            if len(group) == 1:
                return [self.fit(problems[0], self.pair(problems[0], starts[group[0]]), budget)]
            pairs, passes = side_by_side(problems, self.lines, budget)
            left = budget._replace(passes=max(budget.passes - passes, 0))
            return [self.fit(*each, left, spent=1) for each in zip(problems, pairs, strict=True)]

        each = self.context.team.map if plan.shares_machines(self.lines.X) else map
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
