"""The search that `GLMCV` and `CoxRegressionCV` share, and folds that a user's scorer judges."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.glm.problem import RULES
from fastsearch.estimators.options import EngineModel, regulariser_of
from fastsearch.estimators.search import SCORING, CrossValidated, l1_ratios, on_rows
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.datafit import Datafit
from fastsearch.problems.linear import LinearProblem
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.selection.cross_validation import Folds
from fastsearch.selection.deviance import path_scores


@dataclass(kw_only=True, repr=False, eq=False)
class AlphaSearch(CrossValidated, EngineModel):
    """Score a path on each fold, choose a point of it, and refit there on all the rows.

    Every point of every fold's path is solved to `tol`; `certificate_` is that of the final fit,
    and counts as converged only if they all were.

    Parameters
    ----------
    l1_ratio : float or list of float, default=1.0
        The ratios to try.
    alphas : int or array, default=100
        The alphas, or how many to space geometrically from the least at which no column is used.
    eps : float, optional
        The last of those, relative to the first. The default is `glm_path`'s.
    cv : int, splitter or list of (train, test), optional
        As in scikit-learn; 5 folds by default.
    scoring : str or callable, optional
        A scorer of scikit-learn's kind. By default the least mean deviance wins.
    rule : {"min", "1se"}, default="min"
        Take the best mean score, or the largest alpha within one standard error of it.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The choice.
    alpha_min_, alpha_1se_ : float
        What each rule chooses, at `l1_ratio_`.
    alphas_ : array of shape (n_alphas,) or (n_l1_ratio, n_alphas)
    deviance_path_ : array of shape (n_l1_ratio, n_alphas, n_folds), less its axes of length 1
        The deviance on the test rows, for each unit of their weight.
    scores_ : array of that shape
        In its place, if `scoring` is given.
    """

    _rules = RULES | {"l1_ratio": rules.FRACTION | rules.ARRAY, "scoring": SCORING}

    l1_ratio: Any = 1.0
    alphas: Any = 100
    eps: float | None = None
    cv: Any = None
    scoring: Any = None
    rule: str = "min"

    def _search(
        self, folds: Folds, final: Callable[[], LinearProblem], *scored_by: Any
    ) -> tuple[Certificate, float]:
        """`final` gives the problem of the last fit, once the choice is stored. Returns its
        certificate and intercept. `scored_by` are the last arguments of `ScoredFolds`."""
        if self.scoring is not None:
            folds = ScoredFolds(folds, self.scoring, *scored_by)
        regularisers = [regulariser_of(self, ratio) for ratio in l1_ratios(self)]
        choice = self._choose_alpha(folds, regularisers, self._effort())
        for stale in ("deviance_path_", "scores_"):
            self.__dict__.pop(stale, None)
        if self.scoring is None:
            self.deviance_path_ = np.squeeze(choice.errors)
        else:
            self.scores_ = -np.squeeze(choice.errors)
        problem, history = final(), History(folds.samples.context)
        start = self._earlier(problem)
        # Least squares has no intercept among its coordinates, unless it is refitted as a `Loss`.
        if start is None and problem.datafit.size != folds.whole.size:
            start = np.zeros(problem.datafit.size)
        solution = choice.refit(self.rule, problem, self._effort(), start, history)
        return solution.certificate, self._record(problem, solution, history)


class ScoredFolds(Folds):
    """Other folds' training sets, whose models a scorer judges on the test rows."""

    may_share_threads = False  # A scorer may keep state.

    def __init__(
        self, own: Folds, scoring: Any, samples: Parts, mean: Any, score: Any, keywords: Any
    ) -> None:
        """mean(z) is a model's prediction, and score(test rows, z) its own `score`."""
        if not isinstance(samples, Samples):
            raise ValueError(
                "On Dask input, scoring must be None: the deviance is a sum over rows."
            )
        super().__init__(samples, own.folds)
        self.whole = own.whole
        self._own = own
        self._rows = samples
        self._scorer = get_scorer(scoring)
        self._mean = mean
        self._score = score
        self._keywords = keywords

    def training(self, k: int) -> Datafit:
        return self._own.training(k)

    def errors(self, k: int, W: Array, intercepts: Array) -> Array:
        m = len(self._rows.y)
        rows = np.arange(m)[self.folds[k][1]]
        X, y = self._rows.X.take_rows(rows).array, self._rows.y[rows]
        metric = getattr(self._scorer, "_score_func", None)
        of_classes = getattr(metric, "__module__", "").endswith(("_classification", "_ranking"))
        of_classes |= getattr(self._scorer, "_response_method", "predict") != "predict"
        kind = _HeldOutClassifier if of_classes else _HeldOutRegressor
        test, keywords = self._rows.on_rows(rows), on_rows(self._keywords, rows, m)
        models = (
            kind(w, b, self._mean(z[rows]), partial(self._score, test, z))
            for w, b, z in zip(W, intercepts, path_scores(self._rows, W, intercepts), strict=True)
        )
        return -np.array([self._scorer(model, X, y, **keywords) for model in models], float)


@dataclass(repr=False, eq=False)
class _HeldOut:
    """A fold's model as a scorer meets it. It knows the test rows' offsets, which X lacks."""

    coef_: Array
    intercept_: float
    means: Array
    own_score: Callable[[], float]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        self.predict(X)
        return self.own_score()

    def predict(self, X: Any) -> Array:
        if X.shape[0] != len(self.means):
            raise ValueError("A fold's model predicts only for the rows that its scorer is given.")
        return self.means


class _HeldOutRegressor(_HeldOut, RegressorMixin, BaseEstimator):
    pass


class _HeldOutClassifier(_HeldOut, ClassifierMixin, BaseEstimator):
    classes_ = np.array([0.0, 1.0])

    def predict_proba(self, X: Any) -> Array:
        return np.column_stack([1 - super().predict(X), self.means])

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
