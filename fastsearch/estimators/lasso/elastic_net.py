"""`ElasticNet` and `Lasso`."""

from dataclasses import KW_ONLY, dataclass, field
from math import prod
from typing import Any, Self

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.base import Estimator, as_sparse, coefficients_of
from fastsearch.estimators.lasso.path import enet_path
from fastsearch.estimators.lasso.targets import Fit, fit_together, worth_sharing
from fastsearch.estimators.options import alpha_of, regulariser_of
from fastsearch.estimators.parts import LinearRegressor, regression_parts
from fastsearch.estimators.sklearn_bases import MultiOutputMixin
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.problems.least_squares import LeastSquares
from fastsearch.problems.schedule import InverseTime
from fastsearch.problems.sufficient import loss_from_rows
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, History
from fastsearch.runtime.rules import one_of
from fastsearch.selection.path import starting_point
from fastsearch.solvers.engine import certify, solve
from fastsearch.solvers.first_order import LEARNING_RATE
from fastsearch.solvers.plan import is_small_lasso
from fastsearch.solvers.quadratic.small import solve_small
from fastsearch.solvers.quadratic.subgradient import solve_by_subgradient
from fastsearch.solvers.solution import Effort


@dataclass(repr=False, eq=False)
class ElasticNet(MultiOutputMixin, LinearRegressor, Estimator):
    """Least squares with L1 and L2 penalties, by coordinate descent on a working set.

    With sample weights s that are scaled to sum to 1, it minimises over w and b::

        sum_i s_i (y_i - <x_i, w> - b)^2 / 2
            + alpha sum_j p_j (l1_ratio |w_j| + (1 - l1_ratio) w_j^2 / 2)

    The dual point is the scaled residual. The fit ends when primal - dual <= tol * primal.

    Parameters
    ----------
    alpha : float >= 0
        The penalty's strength.
    l1_ratio : float in [0, 1]
        1 is the Lasso and 0 is ridge regression.
    fit_intercept : bool
        Whether to fit b, which is never penalised.
    max_iter : int
        The most outer iterations, each of which is one pass over X.
    tol : float
        The largest duality gap, relative to the objective.
    warm_start : bool
        Whether to start from the last fit's coefficients.
    positive : bool
        Whether to hold w >= 0.
    penalty_weights : array of shape (n,), optional
        The p_j, 1 by default. 0 frees a column from the penalty, and inf leaves it out.
    standardize : bool
        Whether to penalise w_j times its column's standard deviation (without an intercept, its
        root mean square). `coef_` is in the units of X either way.
    solver : "auto", "coordinate" or "subgradient"
        "auto" is coordinate descent. Subgradient descent is far slower and leaves no exact zeros.
    learning_rate : float or InverseTime, optional
        The subgradient solver's rate; by default a safe one from the data.
    precompute, copy_X, random_state, selection
        These tune scikit-learn's algorithm. They are accepted and have no effect.

    Attributes
    ----------
    coef_ : float64 array of shape (n,) or (n_targets, n)
    sparse_coef_ : `coef_` as a sparse matrix
    intercept_ : float or array of shape (n_targets,)
    certificate_ : Certificate
        Computed in float64 from the data. For several targets it is that of their sum.
    dual_gap_ : float or array of shape (n_targets,)
    n_iter_ : int or list of int
    history_ : dict of lists
        "objective", "gap" and "seconds", at the start and after each outer iteration.
    plan_ : Plan
        The route that the fit took, and why.

    Examples
    --------
    >>> from fastsearch import ElasticNet
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [0, 2, 4, 6]
    >>> ElasticNet(alpha=1.0).fit(X, y).coef_.round(2).tolist()
    [1.14, 0.0]
    """

    _rules = {
        "solver": one_of("auto", "coordinate", "subgradient"),
        "learning_rate": LEARNING_RATE,
    }
    path = staticmethod(enet_path)

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    precompute: Any = False
    max_iter: int = 1000
    copy_X: bool = True
    tol: float = 1e-6
    warm_start: bool = False
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"
    penalty_weights: Any = None
    standardize: bool = False
    solver: str = "auto"
    learning_rate: float | InverseTime | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each column of y separately. The input is checked whatever `check_input` says."""
        with self._fitting() as context:
            self._check_solver()
            samples = regression_parts(self, X, y, sample_weight, context, reset=True)
            history = History(context)
            fits = self._fit_targets(samples, history)
            store(self, fits, history, several=bool(samples.target_shape))
        self._conclude(combine([fit.solution.certificate for fit in fits]))
        return self

    @property
    def sparse_coef_(self) -> Any:
        return as_sparse(self.coef_)

    def _check_solver(self) -> None:
        if self.solver == "subgradient" and self.positive:
            raise ValueError("solver='subgradient' cannot hold positive=True; use 'coordinate'.")
        if self.solver != "subgradient" and self.learning_rate is not None:
            raise ValueError("learning_rate applies only to solver='subgradient'.")

    def _fit_targets(self, samples: Parts, history: History) -> list[Fit]:
        def alone(k: int, start: Array | None) -> Fit:
            fit = self._solve(target(samples, k), start, history)
            samples.context.advance(1, "target")
            return fit

        starts = earlier_coefficients(self, prod(samples.target_shape), samples.shape[1])
        if self.solver == "subgradient" or starts[0] is not None or not worth_sharing(samples):
            samples.context.expect(len(starts), "target")
            return [alone(k, start) for k, start in enumerate(starts)]
        limits = float(self.alpha), self.tol, history
        return fit_together(samples, regulariser_of(self), self.fit_intercept, *limits, alone)

    def _solve(self, samples: Parts, start: Array | None, history: History) -> Fit:
        options = self.positive or self.standardize or self.penalty_weights is not None
        plain = self.alpha > 0 and start is None and self.solver != "subgradient" and not options
        if plain and isinstance(samples, Samples) and is_small_lasso(samples.X, self.tol):
            l1, l2 = self.alpha * self.l1_ratio, self.alpha * (1 - self.l1_ratio)
            point, solution = solve_small(samples, l1, l2, self.fit_intercept, self.tol, history)
            if point is not None and solution is not None:
                return Fit(solution, point.w, point.intercept)
            start = None if point is None else point.w
        loss = loss_from_rows(samples, self.fit_intercept)
        problem = regulariser_of(self).problem(loss)
        effort = Effort(self.tol, self.max_iter, learning_rate=self.learning_rate)
        method = solve_by_subgradient if self.solver == "subgradient" else solve
        return Fit.of(problem, method(problem, float(self.alpha), effort, start, history))


@dataclass(repr=False, eq=False)
class Lasso(ElasticNet):
    """Least squares with an L1 penalty: `ElasticNet` with l1_ratio = 1. It minimises::

        sum_i s_i (y_i - <x_i, w> - b)^2 / 2 + alpha sum_j p_j |w_j|

    with sample weights s that are scaled to sum to 1. The dual point is the scaled residual, and
    the fit ends when primal - dual <= tol * primal. The parameters and attributes are those of
    `ElasticNet`.

    Examples
    --------
    >>> from fastsearch import Lasso
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [0, 2, 4, 6]
    >>> Lasso(alpha=0.5).fit(X, y).coef_.round(2).tolist()
    [1.6, 0.0]
    """

    l1_ratio: float = field(default=1.0, init=False)


def earlier_coefficients(estimator: Any, count: int, n: int) -> Any:
    """Where each of `count` targets starts: None, unless there is a fit to warm-start from."""
    if estimator._resumes:
        return starting_point(np.atleast_2d(estimator.coef_), (count, n))
    return [None] * count


def target(samples: Parts, k: int) -> Parts:
    return samples.on_targets(k) if samples.target_shape else samples


def store(estimator: Any, fits: list[Fit], history: History, several: bool = False) -> None:
    """Set the fitted attributes in scikit-learn's shapes, which drop the axis of a lone target."""
    solutions = [fit.solution for fit in fits]
    coef, intercept = np.array([fit.coef for fit in fits]), np.array([f.intercept for f in fits])
    pick = 0 if len(fits) == 1 else slice(None)
    estimator.coef_ = coef[pick]
    estimator.intercept_ = intercept if several else intercept[0]
    estimator.dual_gap_ = np.array([s.certificate.gap for s in solutions])[pick]
    estimator.n_iter_ = [max(s.n_iter, 1) for s in solutions][pick]
    estimator.history_ = history.columns()
    estimator.plan_ = solutions[-1].plan


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    """The certificate of a fitted Lasso or elastic net, cross-validated or not."""
    coef, intercept = coefficients_of(model)
    coef, parts = np.atleast_2d(coef), []
    samples = regression_parts(model, X, y, sample_weight, context)
    if (count := prod(samples.target_shape)) != len(coef):
        raise ValueError(f"y has {count} targets, but the model has {len(coef)}.")
    for k, (w, b) in enumerate(zip(coef, np.resize(intercept, count), strict=True)):
        loss = LeastSquares(target(samples, k), model.fit_intercept)
        parts.append(certify(regulariser_of(model).problem(loss), alpha_of(model), w, b, tol))
    return combine(parts)
