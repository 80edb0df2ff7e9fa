"""`HuberRegressor`, and the judge of a fitted one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastsearch.data.samples import Parts
from fastsearch.estimators.base import coefficients_of
from fastsearch.estimators.options import EngineModel
from fastsearch.estimators.parts import LinearRegressor, regression_parts
from fastsearch.problems.certificate import Certificate
from fastsearch.runtime import rules
from fastsearch.runtime.context import Context, History
from fastsearch.solvers.huber import HuberFit
from fastsearch.solvers.solution import Effort


@dataclass(kw_only=True, repr=False, eq=False)
class HuberRegressor(LinearRegressor, EngineModel):
    """Linear regression in which large residuals count by their size, not by their square.

    With sample weights s and the residuals r = y - Xw - b, it minimises over w, b and sigma::

        sum_i s_i (sigma + sigma H(r_i / sigma)) + alpha |w|^2

    where H(t) is t^2 up to |t| = epsilon, and 2 epsilon |t| - epsilon^2 beyond.

    Parameters
    ----------
    epsilon : float, default=1.35
        At least 1. The smaller it is, the more rows count as outliers.
    alpha : float, default=0.0001
        The penalty's strength.
    fit_intercept : bool, default=True
        Whether to fit b.

    Attributes
    ----------
    intercept_ : float
    scale_ : float
        sigma.
    outliers_ : ndarray of shape (n_samples,)
        Whether each training row's residual exceeds epsilon sigma.

    Examples
    --------
    >>> from fastsearch import HuberRegressor
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0.1, 0.9, 2.1, 30, 3.9, 5.1]
    >>> model = HuberRegressor().fit(X, y)
    >>> model.coef_.round(1), bool(model.outliers_[3])
    (array([1.]), True)
    """

    _rules = EngineModel._rules | {"epsilon": rules.number(1), "max_iter": rules.integer(0)}

    epsilon: float = 1.35
    alpha: float = 0.0001
    fit_intercept: bool = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, which may be dense, sparse, a frame or a Dask collection."""
        with self._fitting() as context:
            samples = regression_parts(self, X, y, sample_weight, context, reset=True)
            problem = problem_of(self, samples)
            history = History(context)
            start = self._earlier(problem.with_floor(problem.least_floor))
            solution = problem.solve(self._effort(), start, history)
            self.coef_, self.intercept_ = problem.model(solution)
            self.scale_ = problem.scale(self.coef_, self.intercept_)
            self.outliers_ = problem.beyond(self.coef_, self.intercept_, self.epsilon * self.scale_)
            self.n_iter_ = solution.n_iter
            self.history_ = history.columns()
            self.plan_ = solution.plan
        self._conclude(solution.certificate)
        return self


def problem_of(model: Any, samples: Parts) -> HuberFit:
    """That of our model or of scikit-learn's. The engine's penalty is half the square."""
    return HuberFit(samples, model.epsilon, 2 * model.alpha, model.fit_intercept)


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    """At the best scale for the model's residuals. The bound is that of a fit that starts there."""
    w, intercept = coefficients_of(model)
    b = float(intercept)
    problem = problem_of(model, regression_parts(model, X, y, sample_weight, context))
    effort = Effort(tol / 10, EngineModel.max_iter)
    best = problem.solve(effort, problem.datafit.join(w, b), History(context)).certificate
    bound = best.primal if np.isnan(best.dual) and best.converged else best.dual
    return problem.certificate(w, b, np.fmax(bound, 0), best.kkt_violation, tol)
