"""`ElasticNetCV` and `LassoCV`."""

from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv

from fastsearch.data.samples import Parts
from fastsearch.estimators.base import Estimator, linear_scores
from fastsearch.estimators.dask_input import Regressor, lazy_on_dask, regression_parts, split_input
from fastsearch.estimators.lasso.elastic_net import earlier_coefficients, model_of, store
from fastsearch.estimators.lasso.elastic_net import judge as judge
from fastsearch.estimators.lasso.path import RULES, enet_path, lasso_path
from fastsearch.problems.certificate import Certificate, after_search
from fastsearch.problems.summary import row_loss
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.rules import ARRAY, FRACTION, one_of
from fastsearch.solvers.lasso.cross_validation import Folds, Scored, one_standard_error
from fastsearch.solvers.lasso.model import Model
from fastsearch.solvers.lasso.path import Solution, coefficient_matrix, solve_path
from fastsearch.solvers.lasso.targets import Fit


class _CrossValidated(Regressor, Estimator):
    """Score a path on each fold, choose a point of it, and refit there on all the rows."""

    _rules = RULES | {"l1_ratio": FRACTION | ARRAY, "rule": one_of("min", "1se")}

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        copy_X: bool = True,
        cv: Any = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_weights: Any = None,
        standardize: bool = False,
        rule: str = "min",
        warm_start: bool = False,
        categorical: Any = None,
        unseen: str = "error",
        backend: str = "auto",
        max_time: float | None = None,
        verbose: int = False,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_weights = penalty_weights
        self.standardize = standardize
        self.rule = rule
        self.warm_start = warm_start
        self.categorical = categorical
        self.unseen = unseen
        self.backend = backend
        self.max_time = max_time
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose alpha and fit. `groups` goes to a splitter that needs it."""
        with self._fitting() as context:
            samples = regression_parts(
                self, X, y, sample_weight, context, reset=True, groups=groups
            )
            (start,) = earlier_coefficients(self, 1, samples.shape[1])
            models = [model_of(self, ratio) for ratio in self._l1_ratios()]
            folds = Folds(samples, self._split(X, samples, samples.groups), self.fit_intercept)
            grids = [model.alphas(folds.whole, self.alphas, self.eps) for model in models]
            results = folds.score(models, grids, self.tol, self.max_iter)
            r, a = self._choose(grids, results)
            self._record_ratio(models[r].l1_ratio)
            certificate = self._refit(samples, models[r], results[0][r].path[a], start)
        searched = (s.certificate for fold in results for one in fold for s in one.path)
        self._conclude(after_search(certificate, searched))
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """X coef_ + intercept_."""
        return linear_scores(self, X)

    def _l1_ratios(self) -> list[float]:
        return [1.0]

    def _record_ratio(self, l1_ratio: float) -> None:
        """Only the elastic net has a ratio to report."""

    def _split(self, X: Any, samples: Parts, groups: Any) -> list[tuple[Array, Array]]:
        extra = {} if groups is None else {"groups": np.asarray(groups)}
        folds = list(check_cv(self.cv).split(*split_input(X, samples, self.cv), **extra))
        if not folds:
            raise ValueError("cv gave no folds; a generator of them can be used only once.")
        return folds

    def _choose(self, grids: list[Array], results: list[list[Scored]]) -> tuple[int, int]:
        errors = np.stack([[one.errors for one in fold] for fold in results], axis=-1)
        r, best = divmod(int(errors.mean(axis=-1).argmin()), errors.shape[1])
        sparser = one_standard_error(errors[r])
        self.mse_path_ = np.squeeze(errors)
        self.alphas_ = np.array(grids) if len(grids) > 1 and np.ndim(self.alphas) == 0 else grids[0]
        self.alpha_min_, self.alpha_1se_ = grids[r][best], grids[r][sparser]
        self.alpha_ = self.alpha_min_ if self.rule == "min" else self.alpha_1se_
        return r, best if self.rule == "min" else sparser

    def _refit(
        self, samples: Parts, model: Model, near: Solution, start: Array | None
    ) -> Certificate:
        """Fit at the alpha of a fold's solution and, with no other `start`, from that solution."""
        loss, history = row_loss(samples, self.fit_intercept), History(samples.context)
        start = coefficient_matrix([near], samples.shape[1])[:, 0] if start is None else start
        problem, alphas = model.problem(loss), np.array([near.alpha])
        (solution,) = solve_path(problem, alphas, self.tol, self.max_iter, start, history)
        store(self, [Fit.of(solution, loss)], history)
        return solution.certificate


class LassoCV(_CrossValidated):
    """`Lasso` with alpha chosen by cross-validation. See `ElasticNetCV` for the details."""

    path = staticmethod(lasso_path)


class ElasticNetCV(_CrossValidated):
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
    """

    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        copy_X: bool = True,
        cv: Any = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_weights: Any = None,
        standardize: bool = False,
        rule: str = "min",
        warm_start: bool = False,
        categorical: Any = None,
        unseen: str = "error",
        backend: str = "auto",
        max_time: float | None = None,
        verbose: int = False,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            eps=eps,
            alphas=alphas,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            tol=tol,
            copy_X=copy_X,
            cv=cv,
            positive=positive,
            random_state=random_state,
            selection=selection,
            penalty_weights=penalty_weights,
            standardize=standardize,
            rule=rule,
            warm_start=warm_start,
            categorical=categorical,
            unseen=unseen,
            backend=backend,
            max_time=max_time,
            verbose=verbose,
            n_jobs=n_jobs,
        )
        self.l1_ratio = l1_ratio

    def _l1_ratios(self) -> list[float]:
        ratios = np.ravel(self.l1_ratio).tolist()
        for ratio in ratios or [self.l1_ratio]:
            FRACTION.check("l1_ratio", ratio)
        return ratios

    def _record_ratio(self, l1_ratio: float) -> None:
        self.l1_ratio_ = l1_ratio
