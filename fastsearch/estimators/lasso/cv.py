"""`ElasticNetCV` and `LassoCV`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastsearch.data.samples import Parts
from fastsearch.estimators.lasso.elastic_net import earlier_coefficients, store
from fastsearch.estimators.lasso.elastic_net import judge as judge
from fastsearch.estimators.lasso.path import enet_path, lasso_path
from fastsearch.estimators.lasso.targets import Fit
from fastsearch.estimators.options import regulariser_of
from fastsearch.estimators.parts import LinearRegressor, regression_parts
from fastsearch.estimators.search import CrossValidated, l1_ratios
from fastsearch.problems.datafit import Datafit
from fastsearch.problems.sufficient import loss_from_rows
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.rules import ARRAY, FRACTION
from fastsearch.selection.cross_validation import Fold, Folds
from fastsearch.selection.least_squares import SquaredErrorFolds
from fastsearch.selection.path import Regulariser
from fastsearch.solvers.solution import Effort


class SquaredErrorSearch(LinearRegressor, CrossValidated):
    """Score a path on each fold, choose a point of it, and refit there on all the rows."""

    _rules = {"l1_ratio": FRACTION | ARRAY}

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **params: Any
    ) -> Self:
        """Choose alpha and fit. `groups` goes to a splitter that needs it."""
        with self._fitting() as context:
            keywords = self._route("fit", sample_weight=sample_weight, groups=groups, **params)[0]
            samples = regression_parts(
                self, X, y, sample_weight, context, reset=True, groups=groups
            )
            start = self._start(samples)
            effort = Effort(self.tol, self.max_iter)
            folds = self._folds(samples, self._split(X, samples, keywords, self.cv))
            regularisers = [self._regulariser(ratio, samples) for ratio in l1_ratios(self)]
            choice = self._choose_alpha(folds, regularisers, effort)
            self.mse_path_ = np.squeeze(choice.errors)
            problem = regularisers[choice.regulariser].problem(self._final(samples, folds.whole))
            history = History(context)
            solution = choice.refit(self.rule, problem, effort, start, history)
            self._store(Fit.of(problem, solution), history)
        self._conclude(solution.certificate)
        return self

    def _regulariser(self, l1_ratio: float, samples: Parts) -> Regulariser:
        return regulariser_of(self, l1_ratio)

    def _start(self, samples: Parts) -> Array | None:
        return earlier_coefficients(self, 1, samples.shape[1])[0]

    def _folds(self, samples: Parts, folds: list[Fold]) -> Folds:
        return SquaredErrorFolds(samples, folds, self.fit_intercept)

    def _final(self, samples: Parts, whole: Datafit) -> Datafit:
        """The last certificate comes from the rows themselves, never from a summary."""
        return loss_from_rows(samples, self.fit_intercept) if whole.samples is None else whole

    def _store(self, fit: Fit, history: History) -> None:
        store(self, [fit], history)


@dataclass(kw_only=True, repr=False, eq=False)
class _OneTargetSearch(SquaredErrorSearch):
    eps: float = 1e-3
    alphas: Any = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-6
    copy_X: bool = True
    cv: Any = None
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"
    penalty_weights: Any = None
    standardize: bool = False
    rule: str = "min"
    warm_start: bool = False


class LassoCV(_OneTargetSearch):
    """`Lasso` with alpha chosen by cross-validation. See `ElasticNetCV` for the details.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsearch import LassoCV
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> LassoCV().fit(X, 2 * X[:, 0]).coef_.round(1).tolist()
    [2.0, 0.0, 0.0]
    """

    path = staticmethod(lasso_path)


@dataclass(kw_only=True, repr=False, eq=False)
class ElasticNetCV(_OneTargetSearch):
    """`ElasticNet` with alpha and l1_ratio chosen by cross-validation.

    The objective is `ElasticNet`'s, as are the parameters and attributes not listed here. Every
    point of every fold's path is solved to `tol`; `certificate_` is that of the final fit, and
    counts as converged only if they all were.

    Parameters
    ----------
    l1_ratio : float or list of float in [0, 1]
        The ratios to try.
    eps : float
        The smallest alpha of the grid, relative to the least at which w = 0.
    alphas : int or array
        The size of the geometric grid, or the alphas themselves.
    cv : int, splitter or list of (train, test), optional
        As in scikit-learn; 5 folds by default.
    rule : "min" or "1se"
        Take the least mean error, or the largest alpha within one standard error of it.
    warm_start : bool
        Whether to start the final fit from the last one's coefficients. The search is repeated.
    max_time : float, optional
        Seconds for the search and the final fit. `mse_path_` leaves out the folds not reached.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The choice.
    alpha_min_, alpha_1se_ : float
        What each rule chooses, at `l1_ratio_`.
    alphas_ : array of shape (n_alphas,) or (n_l1_ratio, n_alphas)
    mse_path_ : array of shape (n_l1_ratio, n_alphas, n_folds), less its axes of length 1

    Examples
    --------
    >>> import numpy as np
    >>> from fastsearch import ElasticNetCV
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> ElasticNetCV(l1_ratio=[0.1, 0.9]).fit(X, 2 * X[:, 0]).l1_ratio_
    0.9
    """

    path = staticmethod(enet_path)

    l1_ratio: Any = 0.5
