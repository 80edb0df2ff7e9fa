"""From a LinearSVC's parameters and data to its two-class problems, and their answers back."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.matrix import LARGEST_SQUARE
from fastsearch.data.samples import Samples
from fastsearch.data.sparse import SparseMatrix
from fastsearch.estimators.labels import class_factors, require_two_classes
from fastsearch.losses.squared_hinge import SquaredHinge
from fastsearch.penalties.elastic_net import elastic_net
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.hinge import Hinge, Pair
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.rules import ParameterError
from fastsearch.runtime.threads import MIN_SHARED_WORK
from fastsearch.solvers.engine import certify
from fastsearch.solvers.hinge import assess_hinge, solve_hinge
from fastsearch.solvers.hinge.l1 import solve_l1
from fastsearch.solvers.hinge.small import MOST_COLUMNS
from fastsearch.solvers.solution import Effort

ABSENT = -1e4  # The intercept of a class with no weight. Any below -1 is optimal.
SHARED_ENTRIES = 1 << 16  # Below this, the time goes to Python, and threads only contend.
CHEAPER_DENSE = 1 << 16  # Up to this many cells, SciPy's overhead outweighs what sparsity saves.
LARGEST_DENSE = 1 << 25  # Up to this many, so does indexing, if most of the cells are filled.


class Machine(NamedTuple):
    """One class against the rest: scores X w + b, and the rows' multipliers where known."""

    w: Array
    b: float
    a: Array


class Fit(NamedTuple):
    machine: Machine
    certificate: Certificate
    iterations: int
    history: History


class Machines:
    """The problems of one model, which may be scikit-learn's. Making them checks X's values."""

    def __init__(self, model: Any, samples: Samples, classes: Array) -> None:
        if model.penalty == "l1" and model.loss == "hinge":
            raise ParameterError("penalty='l1' needs loss='squared_hinge'.")
        totals = np.bincount(samples.y, samples.weights, len(classes))
        self.factors = class_factors(model.class_weight, classes, totals)
        self.totals = totals * self.factors
        require_two_classes(self.totals)
        self.model, self.positives = model, range(len(classes) == 2, len(classes))
        if samples.X.size > MIN_SHARED_WORK:
            samples.context.team.limit_blas()
        self.center = None
        if model.penalty == "l2":
            samples, self.center = _prepared(samples, model.fit_intercept)
        self.samples = samples

    def blank(self) -> list[Machine]:
        m, n = self.samples.shape
        return [Machine(np.zeros(n), 0.0, np.zeros(m))] * len(self.positives)

    def of(self, model: Any) -> list[Machine]:
        """A fitted model's machines. Any multipliers give a valid bound, even other data's."""
        (m, n), count = self.samples.shape, len(self.positives)
        coef = np.array(model.coef_.toarray() if issparse(model.coef_) else model.coef_, float)
        if coef.shape != (count, n):
            raise ValueError(f"The model's coef_ has shape {coef.shape}, not {(count, n)}.")
        intercepts = np.resize(model.intercept_, count) * model.fit_intercept
        if not (np.isfinite(coef).all() and np.isfinite(intercepts).all()):
            raise ValueError("The model's coef_ or intercept_ holds NaN or infinity.")
        multipliers = np.zeros((count, m))
        for a, (rows, values) in zip(multipliers, getattr(model, "_support", ()), strict=False):
            a[rows[rows < m]] = values[rows < m]
        return list(map(Machine, coef, intercepts, multipliers))

    def solve(self, starts: list[Machine], tol: float, max_iter: int, seed: int) -> list[Fit]:
        def solve(k: int) -> Fit:
            history, start = History(self.samples.context), starts[k]
            if self.model.fit_intercept and not self.totals[self.positives[k]]:
                start = Machine(0 * start.w, ABSENT, 0 * start.a)
            if self.model.penalty == "l1":
                smooth = self._smooth(k)
                values = smooth.datafit.join(start.w, start.b)
                found = solve_l1(smooth, 1 / self.model.C, Effort(tol, max_iter), values, history)
                w, b = smooth.model(found.dense(len(values)))
                return Fit(
                    Machine(w, float(b), np.empty(0)), found.certificate, found.n_iter, history
                )
            problem = self._hinge(k)
            best, proof, steps = solve_hinge(
                problem, self._pair(problem, start), tol, max_iter, seed, history
            )
            return Fit(Machine(best.w, best.b - self._shift(best.w), best.a), proof, steps, history)

        X = self.samples.X
        wide = isinstance(X, DenseMatrix) and X.shape[1] > MOST_COLUMNS  # Its calls are short.
        if X.size < SHARED_ENTRIES * (8 if wide else 1):
            return list(map(solve, range(len(starts))))
        return self.samples.context.team.map(solve, range(len(starts)))

    def assess(self, machines: list[Machine], tol: float) -> list[Certificate]:
        def judge(k: int) -> Certificate:
            if self.model.penalty == "l1":
                return certify(self._smooth(k), 1 / self.model.C, *machines[k][:2], tol)
            problem = self._hinge(k)
            return assess_hinge(problem, self._pair(problem, machines[k]), tol)

        return self.samples.context.team.map(judge, range(len(machines)))

    def _two_classes(self, k: int) -> Samples:
        """As in LIBLINEAR, the rest have no class weight unless they are one class."""
        positive, labels = self.positives[k], self.samples.y
        own = np.arange(len(self.factors)) == positive
        factors = np.where(own | (len(own) == 2), self.factors, self.factors > 0)
        weights = self.samples.weights
        weights = weights if (factors == 1).all() else weights * factors[labels]
        return Samples(self.samples.X, np.where(own, 1.0, -1.0)[labels], weights)

    def _hinge(self, k: int) -> Hinge:
        rows, model = self._two_classes(k), self.model
        squared = model.loss == "squared_hinge"
        return Hinge(
            rows.X, rows.y, model.C * rows.weights, squared, model.fit_intercept, self.center
        )

    def _smooth(self, k: int) -> LinearProblem:
        fit = SmoothFit.of(self._two_classes(k), SquaredHinge(), self.model.fit_intercept)
        return LinearProblem(fit, elastic_net(self.samples.shape[1], 1.0), over_alpha=True)

    def _pair(self, problem: Hinge, machine: Machine) -> Pair:
        w, b, a = machine
        return problem.pair(w, b + self._shift(w), np.minimum(a, problem.top))

    def _shift(self, w: Array) -> float:
        return 0.0 if self.center is None else float(self.center @ w)


def _prepared(samples: Samples, fit_intercept: bool) -> tuple[Samples, Array | None]:
    """X as the L2 solvers like it, and a dense X's centre if an intercept can absorb that."""
    X = samples.X
    if X.is_sparse and X.shape[0] * X.shape[1] <= CHEAPER_DENSE:
        X = DenseMatrix(X.dense_rows(slice(None)), X.context)
    if isinstance(X, SparseMatrix):
        if X.shape[0] * X.shape[1] > min(2 * X.size, LARGEST_DENSE):
            if not float(np.einsum("i,i", X.array.data, X.array.data)) < LARGEST_SQUARE:
                X.moments(samples.weights)  # It names the cause.
            return replace(samples, X=X.as_format("csr")), None
        X = DenseMatrix(X.array.toarray(order="C"), X.context)
    mean = X.moments(samples.weights).mean
    return replace(samples, X=X), mean if fit_intercept and not X.is_sparse else None
