"""From a logistic estimator's parameters and data to an objective, and from its answer back."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.base import names_of, per_column
from fastsearch.estimators.labels import class_factors, require_some_class
from fastsearch.losses.logistic import Logistic, Softmax, class_totals
from fastsearch.losses.tweedie import TweedieIdentity
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.rules import ParameterError
from fastsearch.selection.path import Regulariser
from fastsearch.solvers.engine import certify, solve
from fastsearch.solvers.solution import Effort, Solution

LARGEST_ALPHA = 1e300  # The reciprocal of a C that is nearly 0 must stay finite.
OUR_SOLVERS = ("auto", "newton", "cg", "gradient")
ABSENT = -1e4  # The intercept of a class with no weight. Its optimum is minus infinity.


class LogisticProblem:
    """The loss on one set of weighted rows. `model` may be scikit-learn's, to be judged.

    Coefficients come and go as a table with a row for each class (one row for two classes) and
    the intercepts in its last column.
    """

    def __init__(self, model: Any, samples: Parts, K: int) -> None:
        totals = samples.total(class_totals, K)
        require_some_class(totals)
        self.model = model
        self.table_shape = 1 if K == 2 else K, samples.shape[1] + 1
        self.present = (totals > 0) | (not model.fit_intercept)
        self.is_constant = self.present.sum() == 1
        if self.is_constant:
            # The intercept alone leaves no loss. Least squares on zeros has the same w = 0.
            self.datafit = SmoothFit.of(samples.transform(_zeroed), TweedieIdentity(0), False)
            return
        if not self.present.all():
            samples = samples.transform(_relabelled, (np.cumsum(self.present) - 1).clip(0))
        loss = Logistic() if K == 2 else Softmax(int(self.present.sum()))
        self.datafit = SmoothFit.of(samples, loss, model.fit_intercept, names=names_of(model))

    def regulariser(self, l1_ratio: float) -> Regulariser:
        weights = per_column(self.model, "penalty_weights")
        standardize = getattr(self.model, "standardize", False)
        return Regulariser(l1_ratio, weights, standardize, over_alpha=True)

    def effort(self, has_l1: bool) -> Effort:
        solver, rate = our_solver(self.model.solver), self.model.learning_rate
        if solver in ("cg", "gradient") and has_l1:
            raise ParameterError(f"solver={solver!r} needs l1_ratio=0; use 'auto' or 'newton'.")
        if rate is not None and solver != "gradient":
            raise ParameterError("learning_rate applies only to solver='gradient'.")
        return Effort(self.model.tol, self.model.max_iter, solver, rate)

    def solve(self, C: float, l1_ratio: float, start: Array | None, history: History) -> Solution:
        problem, alpha = self.regulariser(l1_ratio).problem(self.datafit), alpha_for(C)
        values = None if start is None else self.values(start)
        return solve(problem, alpha, self.effort(not problem.is_smooth(alpha)), values, history)

    def assess(self, C: float, l1_ratio: float, table: Array, tol: float) -> Certificate:
        """The certificate of coefficients from anywhere."""
        problem = self.regulariser(l1_ratio).problem(self.datafit)
        if self.is_constant and not np.array_equal(table, self._constant_table()):
            raise ValueError("Only one class has positive weight, so no finite model is optimal.")
        if np.isinf(problem.penalty_on_columns.l1[table[:, :-1].any(axis=0)]).any():
            raise ValueError("The model has a coefficient on a column of infinite penalty weight.")
        return certify(problem, alpha_for(C), *self._split(table), tol)

    def values(self, table: Array) -> Array:
        return self.datafit.join(*self._split(table))

    def table(self, solution: Solution) -> Array:
        if self.is_constant:
            return self._constant_table()
        w, intercept = self.datafit.split(solution.dense(self.datafit.size))
        if w.ndim == 1:
            return np.append(w, intercept)[None]
        table = np.zeros(self.table_shape)
        table[:, -1] = ABSENT
        table[self.present, :-1] = w.T
        table[self.present, -1] = intercept - intercept.mean()
        return table

    def _constant_table(self) -> Array:
        table = np.zeros(self.table_shape)
        intercepts = np.where(self.present, 0, ABSENT)
        table[:, -1] = intercepts if len(table) > 1 else np.diff(intercepts)
        return table

    def _split(self, table: Array) -> tuple[Array, Array]:
        if self.is_constant:
            return np.zeros(table.shape[1] - 1), np.zeros(())
        rows = table[self.present].T if len(table) > 1 else table[0]
        return rows[:-1], rows[-1]


def alpha_for(C: Any) -> Any:
    return np.minimum(reciprocal(C), LARGEST_ALPHA)


def weighted(samples: Parts, class_weight: Any, classes: Array) -> Parts:
    """The samples with the class weights multiplied in."""
    if class_weight is None:
        return samples
    factors = class_factors(class_weight, classes, samples.total(class_totals, len(classes)))
    return samples.transform(_reweighted, factors)


def strength(penalty: str | None, C: float, l1_ratio: float | None) -> tuple[float, float]:
    """C and l1_ratio, after scikit-learn's older `penalty` has had its say."""
    if penalty == "elasticnet" and l1_ratio is None:
        raise ParameterError("penalty='elasticnet' needs an l1_ratio.")
    ratio = {"l1": 1.0, "l2": 0.0}.get(str(penalty), l1_ratio or 0.0)
    return inf if penalty is None else float(C), float(ratio)


def our_solver(name: str) -> str:
    return name if name in OUR_SOLVERS else "auto"


def reciprocal(values: Any) -> Any:
    """C from alpha, or the reverse."""
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / np.asarray(values, np.float64)[()]


def spelling(model: Any, old: str, new: str, default: float) -> str:
    """Which of two names for the strength is in use. scikit-learn 1.10 turned C into alpha."""

    def is_set(name: str) -> bool:
        value = getattr(model, name, default)
        return bool(np.ndim(value)) or value not in (default, "deprecated")

    if is_set(old) and is_set(new):
        raise ParameterError(f"Set {old} or {new}, which is its reciprocal, but not both.")
    return old if is_set(old) or not hasattr(model, new) else new


def _reweighted(part: Samples, factors: Array) -> Samples:
    return replace(part, weights=part.weights * factors[part.y])


def _zeroed(part: Samples) -> Samples:
    return replace(part, y=np.zeros(len(part.y)))


def _relabelled(part: Samples, labels: Array) -> Samples:
    return replace(part, y=labels[part.y])
