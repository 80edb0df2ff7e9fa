"""From a logistic estimator's parameters and data to an objective, and from its answer back."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.base import per_column
from fastsearch.estimators.labels import class_factors, require_two_classes
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.logistic import Logistic, Softmax
from fastsearch.problems.penalty import Penalty, elastic_net
from fastsearch.problems.smooth.objective import Objective
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.rules import ParameterError
from fastsearch.solvers.newton import assess, minimise
from fastsearch.solvers.newton.gradient import gradient_descent

OUR_SOLVERS = ("auto", "newton", "cg", "gradient")
ABSENT = -1e4  # The intercept of a class with no weight. Its optimum is minus infinity.


class LogisticProblem:
    """The loss on one set of weighted rows. `model` may be scikit-learn's, to be judged.

    Coefficients come and go as a table with a row for each class (one row for two classes) and
    the intercepts in its last column.
    """

    def __init__(self, model: Any, samples: Parts, K: int) -> None:
        totals = samples.total(class_totals, K)
        require_two_classes(totals)
        self.model, self.table_shape = model, (1 if K == 2 else K, samples.shape[1] + 1)
        self.present = (totals > 0) | (not model.fit_intercept)
        if not self.present.all():
            samples = samples.transform(_relabelled, (np.cumsum(self.present) - 1).clip(0))
        self.totals = totals[self.present]
        loss = Logistic() if K == 2 else Softmax(len(self.totals))
        self.loss, spread = Objective.of(samples, loss, model.fit_intercept)
        standardize = getattr(model, "standardize", False)
        self.spread = np.where(spread > 0, spread, 1) if standardize else None

    def penalty(self, l1_ratio: float) -> Penalty:
        n, weights = len(self.loss.norms) - 1, per_column(self.model, "penalty_weights")
        return elastic_net(n, l1_ratio, weights, self.spread)

    def solve(
        self, C: float, l1_ratio: float, start: Array | None, history: History | None = None
    ) -> tuple[Array, Certificate, int]:
        """The coefficients, their certificate and the number of steps."""
        model, objective = self.model, self.loss.penalised(self.penalty(l1_ratio), C)
        solver, rate = our_solver(model.solver), model.learning_rate
        if solver in ("cg", "gradient") and objective.has_l1:
            raise ParameterError(f"solver={solver!r} needs l1_ratio=0; use 'auto' or 'newton'.")
        if rate is not None and solver != "gradient":
            raise ParameterError("learning_rate applies only to solver='gradient'.")
        theta = objective.zeros() if start is None else self.theta(objective, start)
        limits = model.tol, model.max_iter
        if solver == "gradient":
            history = history or History(objective.samples.context)
            theta, proof, steps = gradient_descent(objective, theta, *limits, history, rate)
        else:
            if start is None and model.fit_intercept:
                logs = np.log(self.totals)
                theta[-1] = logs if objective.loss.outputs else logs[1] - logs[0]
            theta, proof, steps = minimise(objective, theta, *limits, history, solver)
        return self.table(objective, theta), proof, steps

    def assess(self, C: float, l1_ratio: float, table: Array, tol: float) -> Certificate:
        """The certificate of coefficients from anywhere."""
        penalty, used, norms = self.penalty(l1_ratio), table[:, :-1].any(axis=0), self.loss.norms
        if np.isinf(penalty.l1[used]).any():
            raise ValueError("The model has a coefficient on a column of infinite penalty weight.")
        # Our fits leave a constant column out, but another's coefficient there pays its penalty.
        loss = replace(self.loss, norms=np.where(np.append(used, False) & (norms == 0), 1, norms))
        objective = loss.penalised(penalty, C)
        return assess(objective, self.theta(objective, table), tol)

    def theta(self, objective: Objective, table: Array) -> Array:
        rows = table[self.present].T if objective.loss.outputs else table[0]
        return objective.join(rows[:-1], rows[-1])

    def table(self, objective: Objective, theta: Array) -> Array:
        w, intercept = objective.split(theta)
        if not objective.loss.outputs:
            return np.append(w, intercept)[None]
        table = np.zeros(self.table_shape)
        table[:, -1] = ABSENT
        table[self.present, :-1], table[self.present, -1] = w.T, intercept - intercept.mean()
        return table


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
    with np.errstate(divide="ignore"):
        return 1 / np.asarray(values, np.float64)[()]


def spelling(model: Any, old: str, new: str, default: float) -> str:
    """Which of two names for the strength is in use. scikit-learn 1.10 turned C into alpha."""

    def is_set(name: str) -> bool:
        value = getattr(model, name, default)
        return bool(np.ndim(value)) or value not in (default, "deprecated")

    if is_set(old) and is_set(new):
        raise ParameterError(f"Set {old} or {new}, which is its reciprocal, but not both.")
    return old if is_set(old) or not hasattr(model, new) else new


def class_totals(part: Samples, K: int) -> Array:
    return np.bincount(part.y, part.weights, K)


def _reweighted(part: Samples, factors: Array) -> Samples:
    return replace(part, weights=part.weights * factors[part.y])


def _relabelled(part: Samples, labels: Array) -> Samples:
    return replace(part, y=labels[part.y])
