"""Parameters that several estimators on the engine share, declared and documented once."""

from dataclasses import dataclass
from typing import Any

from fastsearch.estimators.base import Estimator, column_groups, per_column
from fastsearch.estimators.glm.problem import RULES
from fastsearch.problems.linear import LinearProblem
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.selection.path import Regulariser, starting_point
from fastsearch.solvers.engine import solve
from fastsearch.solvers.solution import Effort, Solution


@dataclass(kw_only=True, repr=False, eq=False)
class EngineModel(Estimator):
    """A linear model that is fitted by minimising a loss plus a penalty.

    Parameters
    ----------
    tol : float, default=1e-6
        The largest duality gap, relative to the objective. With no penalty it bounds half the
        squared Newton decrement instead, and the fit goes on until the coefficients settle.
    max_iter : int, default=1000
        The limit on outer iterations, each of which makes a pass over X.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.

    Attributes
    ----------
    coef_ : float64 array, with an entry for each numeric column and each level of a factor
    certificate_ : Certificate
    plan_ : Plan
        The route that the fit took, and why.
    n_iter_ : int
    history_ : dict
        The lists "objective", "gap" and "seconds", with an entry for each outer iteration.
    """

    _rules = RULES

    tol: float = 1e-6
    max_iter: int = 1000
    warm_start: bool = False

    def _effort(self) -> Effort:
        return Effort(self.tol, self.max_iter)

    def _earlier(self, problem: LinearProblem) -> Array | None:
        """Where a warm start begins."""
        if not self._resumes:
            return None
        w = starting_point(self.coef_, problem.datafit.spread.shape)
        return problem.datafit.join(w, getattr(self, "intercept_", 0.0))

    def _solve(
        self, problem: LinearProblem, alpha: float, start: Array | None
    ) -> tuple[Solution, float]:
        """Fit, and store all but the certificate and the intercept, which is returned."""
        history = History(problem.datafit.context)
        solution = solve(problem, alpha, self._effort(), start, history)
        return solution, self._record(problem, solution, history)

    def _record(self, problem: LinearProblem, solution: Solution, history: History) -> float:
        w, intercept = problem.model(solution.dense(problem.datafit.size))
        self.coef_ = w.copy()
        self.n_iter_ = max(solution.n_iter, 1)
        self.history_ = history.columns()
        self.plan_ = solution.plan
        return float(intercept)


@dataclass(kw_only=True, repr=False, eq=False)
class PenaltyOptions:
    """The shape of a penalty.

    Parameters
    ----------
    penalty_weights : array, optional
        1 by default. 0 frees a column from the penalty, and inf leaves it out. They must be equal
        within a group. Like the next three, they follow the columns of X, or are a dict or a
        Series keyed by their names.
    feature_groups : array of labels or "columns", optional
        Columns with one label enter and leave the model together. "columns" makes each factor one
        group. By default every coefficient stands alone.
    lower_bounds, upper_bounds : float or array, optional
        Bounds on the coefficients, in the units of X. They cannot be combined with groups.
    standardize : bool, default=False
        Penalise as if each column had deviation 1. `coef_` stays in the units of X.
    """

    penalty_weights: Any = None
    feature_groups: Any = None
    lower_bounds: Any = None
    upper_bounds: Any = None
    standardize: bool = False


def regulariser_of(model: Any, l1_ratio: float | None = None) -> Regulariser:
    """The penalty that a model, ours or scikit-learn's, asks for or has chosen."""
    if l1_ratio is None:
        # A model with no ratio is a Lasso, which has a `path`, or one of scikit-learn's GLMs.
        default = 1.0 if hasattr(model, "path") else 0.0
        l1_ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", default))
    lower = per_column(model, "lower_bounds", -float("inf"))
    return Regulariser(
        float(l1_ratio),
        per_column(model, "penalty_weights"),
        getattr(model, "standardize", False),
        0.0 if getattr(model, "positive", False) else lower,
        per_column(model, "upper_bounds", float("inf")),
        column_groups(model),
    )


def alpha_of(model: Any) -> float:
    return float(model.alpha_ if hasattr(model, "alpha_") else model.alpha)
