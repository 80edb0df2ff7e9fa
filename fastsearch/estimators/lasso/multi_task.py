"""The multi-task Lasso and elastic net, in which all the targets use the same columns."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from fastsearch.data.samples import Parts
from fastsearch.estimators.base import coefficients_of
from fastsearch.estimators.lasso.cv import SquaredErrorSearch
from fastsearch.estimators.lasso.path import by_columns, enet_path, lasso_path
from fastsearch.estimators.lasso.targets import Fit
from fastsearch.estimators.options import EngineModel, alpha_of, regulariser_of
from fastsearch.estimators.parts import LinearRegressor, regression_parts
from fastsearch.estimators.sklearn_bases import MultiOutputMixin
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.multi_task import MultiTaskSquares
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, History
from fastsearch.selection.cross_validation import Fold
from fastsearch.selection.least_squares import MultiTaskFolds
from fastsearch.selection.path import Regulariser, starting_point
from fastsearch.solvers.engine import certify, solve


@dataclass(kw_only=True, repr=False, eq=False)
class MultiTaskModel(MultiOutputMixin, LinearRegressor, EngineModel):
    """What the multi-task estimators share.

    Parameters
    ----------
    fit_intercept, penalty_weights, standardize
        As for `ElasticNet`.
    copy_X, random_state, selection
        These tune scikit-learn's algorithm. They are accepted and have no effect.

    Attributes
    ----------
    coef_ : array of shape (n_targets, n)
    intercept_ : array of shape (n_targets,)
    dual_gap_, eps_ : float
        The duality gap, and the most that `tol` allows it.
    """

    fit_intercept: bool = True
    penalty_weights: Any = None
    standardize: bool = False
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    def _start(self, samples: Parts) -> Array | None:
        shape = *_with_targets(self, samples).target_shape, samples.shape[1]
        return starting_point(self.coef_, shape).T.ravel() if self._resumes else None

    def _store(self, fit: Fit, history: History) -> None:
        self.coef_ = fit.coef.T.copy()
        self.intercept_ = fit.intercept
        self.dual_gap_ = fit.solution.certificate.gap
        self.eps_ = self.tol * fit.solution.certificate.primal
        self.n_iter_ = max(fit.solution.n_iter, 1)
        self.history_ = history.columns()
        self.plan_ = fit.solution.plan

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        return tags


@dataclass(repr=False, eq=False)
class MultiTaskLasso(MultiTaskModel):
    """Least squares for several targets, with a penalty that drops a column for all or for none.

    With weights s that sum to 1, W_j for column j's coefficients and l1_ratio = 1, it minimises

        sum_i s_i |y_i - x_i W - b|^2 / 2
            + alpha sum_j p_j (l1_ratio |W_j|_2 + (1 - l1_ratio) |W_j|^2 / 2)

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty's strength.

    Examples
    --------
    >>> from fastsearch import MultiTaskLasso
    >>> X, Y = [[0, 1], [1, 0], [2, 0], [3, 1]], [[0, 0], [1, 2], [2, 4], [3, 6]]
    >>> MultiTaskLasso(alpha=0.1).fit(X, Y).coef_.round(2)
    array([[0.96, 0.  ],
           [1.93, 0.  ]])
    """

    l1_ratio = 1.0
    path: ClassVar[Any] = staticmethod(lasso_path)

    alpha: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """y has a column for each target."""
        with self._fitting() as context:
            samples = regression_parts(self, X, y, sample_weight, context, reset=True)
            start, history = self._start(samples), History(context)
            problem = _problem(self, samples)
            solution = solve(problem, self.alpha, self._effort(), start, history)
            self._store(Fit.of(problem, solution), history)
        self._conclude(solution.certificate)
        return self


@dataclass(kw_only=True, repr=False, eq=False)
class MultiTaskElasticNet(MultiTaskLasso):
    """`MultiTaskLasso` with an L2 term too.

    Parameters
    ----------
    l1_ratio : float, default=0.5
        1 is the multi-task Lasso and 0 is ridge regression.

    Examples
    --------
    >>> from fastsearch import MultiTaskElasticNet
    >>> X, Y = [[0, 1], [1, 0], [2, 0], [3, 1]], [[0, 0], [1, 2], [2, 4], [3, 6]]
    >>> MultiTaskElasticNet(alpha=0.1).fit(X, Y).coef_.any(axis=0)
    array([ True, False])
    """

    path = staticmethod(enet_path)

    l1_ratio: float = 0.5


@dataclass(kw_only=True, repr=False, eq=False)
class MultiTaskLassoCV(MultiTaskModel, SquaredErrorSearch):
    """`MultiTaskLasso` with alpha chosen by cross-validation, as `ElasticNetCV` chooses it.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsearch import MultiTaskLassoCV
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> MultiTaskLassoCV().fit(X, np.outer(X[:, 0], [1, 2])).coef_.any(axis=0)
    array([ True, False, False, False])
    """

    _rules = SquaredErrorSearch._rules
    l1_ratio = 1.0
    path: ClassVar[Any] = staticmethod(lasso_path)

    eps: float = 1e-3
    alphas: Any = 100
    cv: Any = None
    rule: str = "min"

    def _regulariser(self, l1_ratio: float, samples: Parts) -> Regulariser:
        return by_columns(regulariser_of(self, l1_ratio), samples.shape[1])

    def _folds(self, samples: Parts, folds: list[Fold]) -> MultiTaskFolds:
        return MultiTaskFolds(samples, folds, self.fit_intercept)


@dataclass(kw_only=True, repr=False, eq=False)
class MultiTaskElasticNetCV(MultiTaskLassoCV):
    """`MultiTaskElasticNet` with alpha and l1_ratio chosen as `ElasticNetCV` chooses them.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsearch import MultiTaskElasticNetCV
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> MultiTaskElasticNetCV(l1_ratio=[0.1, 1]).fit(X, np.outer(X[:, 0], [1, 2])).l1_ratio_
    1.0
    """

    path = staticmethod(enet_path)

    l1_ratio: Any = 0.5


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    samples = _with_targets(model, regression_parts(model, X, y, sample_weight, context))
    W, b = coefficients_of(model)
    if samples.target_shape != W.shape[:1]:
        raise ValueError(f"y has {samples.target_shape[0]} targets, but the model has {len(W)}.")
    return certify(_problem(model, samples), alpha_of(model), W.T, b, tol)


def _problem(model: Any, samples: Parts) -> LinearProblem:
    regulariser = by_columns(regulariser_of(model), samples.shape[1])
    return regulariser.problem(MultiTaskSquares(samples, model.fit_intercept))


def _with_targets(model: Any, samples: Parts) -> Parts:
    if not samples.target_shape:
        single = type(model).__name__.removeprefix("MultiTask")
        raise ValueError(
            f"For mono-task outputs, use {single}: y must have a column for each target."
        )
    return samples
