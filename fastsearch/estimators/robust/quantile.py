"""`QuantileRegressor`, and the judge of a fitted one."""

from dataclasses import dataclass
from typing import Any, Self

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.base import Estimator, coefficients_of
from fastsearch.estimators.parts import LinearRegressor, regression_parts
from fastsearch.problems.certificate import Certificate, explain, from_gap
from fastsearch.problems.quantile import QuantileProblem
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, History
from fastsearch.solvers.quantile import solve

THEIR_SOLVERS = ("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex")


@dataclass(kw_only=True, repr=False, eq=False)
class QuantileRegressor(LinearRegressor, Estimator):
    """A linear model of a quantile of y. With sample weights s that sum to 1, and the residuals
    r = y - Xw - b, it minimises over w and b::

        sum_i s_i max(quantile r_i, (quantile - 1) r_i) + alpha |w|_1

    That is a linear program, and the answer is exact: one of its optimal vertices.

    Parameters
    ----------
    quantile : float in (0, 1), default=0.5
        The share of y that should lie below the fit.
    alpha : float, default=1.0
        The L1 penalty's strength. Pass 0 for classical quantile regression.
    fit_intercept : bool, default=True
        Whether to fit b, which is never penalised.
    solver : str, default="highs"
        Accepted for scikit-learn's sake. Every name runs the same interior-point method.
    solver_options : dict, default=None
        Accepted for scikit-learn's sake, and not read. `max_time` limits a fit.
    tol : float, default=1e-6
        The (primal - dual) / primal up to which the certificate says converged.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_iter_ : int
        Interior-point steps.
    certificate_ : Certificate
    history_ : dict of lists
        "objective", "gap" and "seconds" after each check against all the rows.

    Examples
    --------
    >>> from fastsearch import QuantileRegressor
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 5, 70, 9]
    >>> model = QuantileRegressor(alpha=0).fit(X, y)
    >>> print(model.coef_.round(9), round(model.intercept_, 9))
    [2.] 1.0
    """

    _rules = {
        "quantile": rules.number(0, 1, "()"),
        "solver": rules.one_of(*THEIR_SOLVERS),
        "solver_options": rules.NONE | rules.instance("a dict", dict),
    }

    quantile: float = 0.5
    alpha: float = 1.0
    fit_intercept: bool = True
    solver: str = "highs"
    solver_options: dict[str, Any] | None = None
    tol: float = 1e-6

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, which may be dense, sparse, a frame or a Dask collection."""
        with self._fitting() as context:
            parts = regression_parts(self, X, y, sample_weight, context, reset=True)
            problem = _problem(self, parts)
            history = History(context)
            answer, primal = solve(problem, parts, history)
            self.coef_, self.intercept_ = problem.coefficients(answer.theta)
            self.n_iter_ = answer.steps
            self.history_ = history.columns()
            gap = primal - answer.dual
            certificate = from_gap(primal, gap, gap, self.tol, problem.rounding(answer.theta))
            certificate = explain(certificate, context.expired, out_of_iterations=False)
        self._conclude(certificate)
        return self


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    """Coefficients do not determine a linear program's dual point, so this solves for one."""
    w, b = coefficients_of(model)
    parts = regression_parts(model, X, y, sample_weight, context)
    problem = _problem(model, parts)
    primal = parts.total(_mean_loss, problem, w, b) + problem.penalty(w)
    answer, _ = solve(problem, parts, History(context))
    gap = primal - answer.dual
    return from_gap(primal, gap, gap, tol, problem.rounding(answer.theta))


def _problem(model: Any, parts: Parts) -> QuantileProblem:
    return QuantileProblem.of(parts, model.quantile, model.alpha, model.fit_intercept)


def _mean_loss(part: Samples, problem: QuantileProblem, w: Array, b: float) -> float:
    return problem.mean_loss(part.y - part.X.matvec(w) - b, part.weights)
