"""From a linear SVM's parameters and data to its problems, and their answers back.

The model may be scikit-learn's.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fastsearch.data.lines import Lines
from fastsearch.data.samples import Samples
from fastsearch.data.twice import Twice
from fastsearch.estimators.base import coefficients_of
from fastsearch.problems.certificate import Certificate, scaled
from fastsearch.problems.hinge import Hinge, Judged, Pair
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers import plan
from fastsearch.solvers.dual.driver import assess_hinge, solve_hinge
from fastsearch.solvers.dual.methods import Budget

SERIAL_ENTRIES = 1 << 12  # Up to this, no product of the solvers' wakes BLAS's threads.


class Machine(NamedTuple):
    """Scores X w + b, and the rows' multipliers where they are known."""

    w: Array
    b: float
    a: Array


class Fit(NamedTuple):
    machines: list[Machine]
    certificate: Certificate
    iterations: int
    history: History
    plan: plan.Plan


class Machines(ABC):
    """A model's `count` machines, each with that many `multipliers`."""

    def __init__(self, model: Any, samples: Samples, count: int, multipliers: int) -> None:
        self.model = model
        self.samples = samples
        self.context = samples.context
        self.count = count
        self.multipliers = multipliers
        if samples.X.size + samples.shape[1] > SERIAL_ENTRIES:
            self.context.team.limit_blas()

    @abstractmethod
    def solve(self, starts: list[Machine], budget: Budget) -> list[Fit]:
        """One fit for each separate problem."""

    @abstractmethod
    def assess(self, machines: list[Machine], tol: float) -> list[Certificate]: ...

    def blank(self) -> list[Machine]:
        return [
            Machine(np.zeros(self.samples.shape[1]), 0.0, np.zeros(self.multipliers))
        ] * self.count

    def of(self, model: Any) -> list[Machine]:
        """A fitted model's machines. Any multipliers give a valid bound, even other data's."""
        shape = self.count, self.samples.shape[1]
        coef, intercept = coefficients_of(model)
        coef = np.atleast_2d(coef)
        if coef.shape != shape:
            raise ValueError(f"The model's coef_ has shape {coef.shape}, not {shape}.")
        intercepts = np.resize(intercept, self.count) * model.fit_intercept
        multipliers = np.zeros((self.count, self.multipliers))
        for a, (rows, values) in zip(multipliers, getattr(model, "_support", ()), strict=False):
            a[rows[rows < len(a)]] = values[rows < len(a)]
        return list(map(Machine, coef, intercepts, multipliers))


class DualMachines(Machines):
    """Those with an L2 penalty. Their problems measure scores from the centre of `lines`."""

    separable = True  # Whether every row may clear the margin.

    def prepare(self, squared: bool, cost: float, joint: int = 1) -> None:
        """Check X's values, and choose a route for rows of that mean cost."""
        X, weights = self.samples.X, self.samples.weights
        sampled = plan.sample_stride(X) > 1  # That shortcut needs dense rows, and gains more.
        shifted = X if sampled else X.compressed(shift=self.model.fit_intercept)
        lines = Lines(shifted.without_base(), weights, self.model.fit_intercept)
        if squared and plan.compresses_for_hinge(lines):
            lines = lines.compressed(weights)
        self.plan, self.passes = plan.for_hinge(
            lines, squared, cost, joint, self.count, self.separable
        )
        self.lines = lines.compressed(weights) if self.passes else lines
        center = self.lines.center
        self._origin = shifted.base + (0.0 if center is None else center)

    def shift(self, w: Array) -> Any:
        return self._origin @ w if np.ndim(self._origin) else 0.0

    def pair(self, problem: Hinge, machine: Machine) -> Pair:
        w, b, a = machine
        return problem.pair(w, b + self.shift(w), np.clip(a, 0, problem.upper))

    def fit(self, problem: Hinge, start: Pair | Judged, budget: Budget) -> Fit:
        history = History(self.context)
        if isinstance(start, Pair):
            with np.errstate(over="ignore", invalid="ignore"):
                start = problem.judged(start, budget.tol)
        best, proof, steps, swept = solve_hinge(problem, self.lines, start, budget, history)
        machine = Machine(best.w, best.b - self.shift(best.w), best.a)
        self.context.advance(1, "machine")
        return Fit([machine], proof, steps, history, self.ended(swept))

    def ended(self, swept: bool) -> plan.Plan:
        return self.plan if swept or not self.passes else plan.SWEEPS_GAVE_WAY


class Tube(DualMachines):
    """Regression. The solvers' widths and tolerances suit a y of unit spread, so it is scaled."""

    separable = False

    def __init__(self, model: Any, samples: Samples) -> None:
        y, weights = samples.y, samples.weights
        super().__init__(model, samples, 1, 2 * len(y))
        squared = model.loss == "squared_epsilon_insensitive"
        self.origin = float(np.average(y, weights=weights)) * model.fit_intercept
        self.unit = float(np.average(np.abs(y - self.origin), weights=weights)) or 1.0
        costs = weights * (model.C if squared else model.C / self.unit)
        self.prepare(squared, costs.mean())
        signs = np.repeat([1.0, -1.0], len(y))
        goals = (signs * np.tile(y - self.origin, 2) - model.epsilon) / self.unit
        X, center = Twice(self.lines.X), self.lines.center
        self.problem = Hinge(
            X, signs, np.tile(costs, 2), squared, model.fit_intercept, center, goals
        )

    def blank(self) -> list[Machine]:
        return [super().blank()[0]._replace(b=self.origin)]

    def solve(self, starts: list[Machine], budget: Budget) -> list[Fit]:
        fit = self.fit(self.problem, self._scaled(starts[0]), budget._replace(passes=self.passes))
        w, b, a = fit.machines[0]
        machine = Machine(w * self.unit, b * self.unit + self.origin, a * self.unit)
        return [in_units(fit._replace(machines=[machine]), self.unit**2, self.unit)]

    def assess(self, machines: list[Machine], tol: float) -> list[Certificate]:
        proof = assess_hinge(self.problem, self.lines, self._scaled(machines[0]), tol, self.passes)
        return [scaled(proof, self.unit**2, self.unit)]

    def _scaled(self, machine: Machine) -> Pair:
        w, b, a = machine
        return self.pair(
            self.problem, Machine(w / self.unit, (b - self.origin) / self.unit, a / self.unit)
        )


def in_units(fit: Fit, factor: float, slope: float) -> Fit:
    """For an objective `factor` times the solver's, whose violations are `slope` times its."""
    fit.history.rows = [(value * factor, gap * factor, t) for value, gap, t in fit.history.rows]
    return fit._replace(certificate=scaled(fit.certificate, factor, slope))
