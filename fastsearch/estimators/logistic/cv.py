"""Logistic regression with C and l1_ratio chosen by cross-validation."""

from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedKFold

from fastsearch.data.layout import Layout
from fastsearch.data.samples import Parts, Samples, is_dask
from fastsearch.estimators.base import record_layout
from fastsearch.estimators.logistic.problem import (
    LogisticProblem,
    alpha_for,
    reciprocal,
    spelling,
    strength,
    weighted,
)
from fastsearch.estimators.logistic.regression import DEPRECATED, STRENGTH, LogisticClassifier
from fastsearch.estimators.logistic.search import SUMMED_SCORES, LogisticFolds, choose
from fastsearch.estimators.parts import classification_parts, predicted_with
from fastsearch.estimators.search import SCORING, CrossValidated
from fastsearch.problems.certificate import after_search
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.selection.cross_validation import Scored, certificates, has_passed_its_best, refit
from fastsearch.selection.path import Regulariser
from fastsearch.solvers.solution import Effort

# Cs="auto" covers this range of the Lasso's alphas first, and goes on while the scores may rise.
FIRST_RANGE = 1e-2
FIRST_CS = 25
MORE_CS = 6
EXTENSIONS = 6
THEIR_DEFAULT = rules.one_of("warn")


@dataclass(kw_only=True, repr=False, eq=False)
class LogisticRegressionCV(LogisticClassifier, CrossValidated):
    """`LogisticRegression` with C and l1_ratio chosen by cross-validation.

    Each fold solves the Cs in rising order, each from near the last answer, to the same `tol`.
    The objective, its dual and the tolerance are those of `LogisticRegression`.

    Parameters
    ----------
    Cs : int, array or "auto", default=10
        The values of C, or how many to space geometrically from 1e-4 to 1e4. "auto" starts where
        the model is about empty, and goes on until the scores have clearly passed their best.
    alphas : int or array, default=10
        1 / Cs, as scikit-learn spells them from 1.10 on. Set only one of the two.
    l1_ratios : array, optional
        The values of l1_ratio; by default only 0.
    cv : int, splitter or iterable of (train, test), optional
        By default five stratified folds, or fewer if no class has five rows.
    scoring : str or callable, optional
        A scikit-learn scorer; by default accuracy. `score` uses it too. Dask input takes only
        "accuracy" and "neg_log_loss".
    refit : bool, default=True
        Fit the best mean score's parameters to all the rows. Otherwise average each fold's best
        coefficients and parameters, which gives no optimum of any one objective.
    rule : {"min", "1se"}, default="min"
        Take the best mean score, or the smallest C within one standard error of it.
    use_legacy_attributes : bool, default=True
        Which of scikit-learn's two layouts the attributes take.
    warm_start : bool, default=False
        Start each fold's path from the last fit's coefficients.
    penalty, dual, tol, fit_intercept, intercept_scaling, class_weight, random_state, solver, \\
max_iter, penalty_weights, standardize, learning_rate, categorical, unseen, backend, \
max_time, verbose, n_jobs
        As for `LogisticRegression`. `max_time` covers the whole search, and the attributes leave
        out the folds that it did not finish, but for the first. "balanced" class weights come from
        all the rows, and `standardize` uses each fold's own training rows.

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
        The chosen values. Legacy layout: arrays with an entry for each row of `coef_`.
    Cs_, alphas_, l1_ratios_ : ndarray
        The values tried.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        Legacy layout: (n_folds, n_Cs, n_l1_ratios), less the last axis if `l1_ratios` is None;
        `scores_` is then a dict by class, and `n_iter_` has a first axis of length 1.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, len(coef_), n_features + 1)
        The last entry is the intercept, if one is fitted. Legacy layout: a dict, like `scores_`.
    certificate_, history_
        Those of the last fit, to all the rows. It counts as converged only if the folds' fits did.
    classes_, coef_, intercept_, solver_
        As for `LogisticRegression`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsearch import LogisticRegressionCV
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> LogisticRegressionCV().fit(X, X[:, 0] > 0).predict([[2, 0, 0]]).tolist()
    [True]
    """

    _rules = LogisticClassifier._rules | {
        "penalty": rules.one_of("l1", "l2", "elasticnet", "deprecated"),
        "Cs": rules.integer(1) | rules.ARRAY | rules.one_of("auto") | DEPRECATED,
        "l1_ratios": rules.NONE | rules.ARRAY | THEIR_DEFAULT,
        "scoring": SCORING | THEIR_DEFAULT,
        "refit": rules.BOOLEAN,
        "use_legacy_attributes": rules.BOOLEAN | THEIR_DEFAULT | DEPRECATED,
    }

    Cs: Any = 10
    alphas: Any = 10
    l1_ratios: Any = None
    cv: Any = None
    penalty: str = "deprecated"
    scoring: Any = None
    refit: bool = True
    rule: str = "min"
    intercept_scaling: float = 1.0
    use_legacy_attributes: bool = True

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **params: Any
    ) -> Self:
        """Search, then fit. `sample_weight` also weights the scores; `groups` goes to `cv`."""
        with self._fitting() as context:
            if is_dask(X) and self._scoring not in SUMMED_SCORES:
                raise ValueError(f"On Dask input, scoring must be one of {SUMMED_SCORES}.")
            if self.rule == "1se" and not self.refit:
                raise rules.ParameterError("rule='1se' needs refit=True.")
            for_split, for_score = self._route(
                "fit", sample_weight=sample_weight, groups=groups, **params
            )
            samples, classes = classification_parts(
                self, X, y, sample_weight, context, groups=groups
            )
            training = weighted(samples, self.class_weight, classes)
            whole, history = LogisticProblem(self, training, len(classes)), History(context)
            self.l1_ratios_ = self._l1_ratios()
            self.Cs_ = self._grid(whole)
            splits = self._split(
                X, samples, for_split, self._splitter(samples, classes), classes.take
            )
            earlier = self._earlier_table(classes, whole)
            folds = LogisticFolds(self, samples, training, classes, splits, earlier, for_score)
            regularisers = [whole.regulariser(ratio) for ratio in self.l1_ratios_.tolist()]
            effort = whole.effort(bool(self.l1_ratios_.any()))
            results = self._search(folds, regularisers, effort)
            scores, steps, tables = self._by_C(results, folds, context.expired)
            c, r, table = choose(scores, tables, self.Cs_, self.refit, self.rule)
            C, l1_ratio = float(self.Cs_[c].mean()), float(self.l1_ratios_[r].mean())
            if self.refit:
                problem, alpha = regularisers[r[0]].problem(whole.datafit), alpha_for(C)
                solution = refit(results, problem, alpha, effort, whole.values(table), history)
                table, certificate = whole.table(solution), solution.certificate
            else:
                solution = results[0][r[0]].path[-1]
                certificate = whole.assess(C, l1_ratio, table, self.tol)
                certificate = after_search(certificate, certificates(results))
            self._keep(table, classes)
            self._publish(scores, steps, tables, C, l1_ratio)
            self.history_ = history.columns()
            self.plan_ = solution.plan
        if self.refit or not all(proof.converged for proof in certificates(results)):
            self._conclude(certificate)
        else:  # An average is no optimum, and was not meant to be one.
            self.certificate_ = certificate
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """The score by `scoring`."""
        keywords = self._route("score", sample_weight=sample_weight, **params)[1]
        if self._scoring == "accuracy":
            return super().score(X, y, sample_weight)
        if not is_dask(X):
            return get_scorer(self._scoring)(self, X, y, **keywords)
        # A scorer would compute X and y apart, so it gets the scores, and a model to return them.
        scores, y, *rest = predicted_with(self, "decision_function", X, y=y, **keywords)
        scores, identity = scores.reshape(len(scores), -1), copy(self)
        record_layout(identity, Layout(scores.shape[1]))
        identity.coef_, identity.intercept_ = np.eye(scores.shape[1]), np.zeros(scores.shape[1])
        return get_scorer(self._scoring)(
            identity, scores, y, **dict(zip(keywords, rest, strict=True))
        )

    def _routed_scorer(self) -> Any:
        if self.scoring in (None, "warn"):
            return (
                get_scorer("accuracy").set_score_request(sample_weight=True)
                if get_config()["enable_metadata_routing"]
                else None
            )
        return get_scorer(self.scoring)

    @property
    def _scoring(self) -> Any:
        return "accuracy" if self.scoring in (None, "warn") else self.scoring

    @property
    def _has_ratios(self) -> bool:
        return not (self.l1_ratios is None or isinstance(self.l1_ratios, str))

    def _l1_ratios(self) -> Array:
        ratios: Any = [None]
        if self._has_ratios:
            ratios = _listed("l1_ratios", self.l1_ratios, rules.FRACTION)
        return np.array([strength(self.penalty, 1, ratio)[1] for ratio in ratios])

    def _grid(self, whole: LogisticProblem) -> Array:
        name = spelling(self, "Cs", "alphas", 10)
        if isinstance(given := getattr(self, name), Integral):
            return np.logspace(-4, 4, int(given))
        if isinstance(given, str):
            widest = whole.regulariser(float(self.l1_ratios_.min()))
            return reciprocal(widest.alphas(whole.datafit, FIRST_CS, None, FIRST_RANGE))
        if name == "Cs":
            return _listed(name, given, STRENGTH)
        return reciprocal(_listed(name, given, rules.NONNEGATIVE))

    def _search(
        self, folds: LogisticFolds, regularisers: list[Regulariser], effort: Effort
    ) -> list[list[Scored]]:
        grid, count = np.sort(self.Cs_), len(regularisers)
        results = folds.search(regularisers, [alpha_for(grid)] * count, effort)
        for _ in range(EXTENSIONS if isinstance(self.Cs, str) and self.Cs == "auto" else 0):
            if folds.samples.context.expired or has_passed_its_best(results):
                break
            more = self.Cs_[-1] * (grid[1] / grid[0]) ** np.arange(1, MORE_CS + 1)
            results = folds.search(regularisers, [alpha_for(more)] * count, effort, results)
            self.Cs_ = np.append(self.Cs_, more)
        return results

    def _splitter(self, samples: Parts, classes: Array) -> Any:
        cv = self.cv
        if cv is None:
            cv = int(samples.total(_class_counts, len(classes)).max().clip(2, 5))
        return StratifiedKFold(cv) if isinstance(cv, Integral) else cv

    def _by_C(
        self, results: list[list[Scored]], folds: LogisticFolds, expired: bool
    ) -> tuple[Array, Array, Array]:
        """The scores, steps and coefficients by fold, l1_ratio and C, in the order of `Cs_`.

        A fold that the time cut short counts only if none is whole, and has NaN where it ended.
        """
        scores = -np.array([[one.errors for one in fold] for fold in results])
        steps = np.array(
            [[[s.n_iter for s in one.path] for one in fold] for fold in results], np.int32
        )
        tables = np.array([list(own.values()) for own in folds.tables[: len(results)]])
        short = expired & ~np.reshape(
            [proof.converged for proof in certificates(results)], scores.shape
        )
        kept = np.flatnonzero(~short.any(axis=(1, 2)))
        if not len(kept):
            kept = np.arange(1)
            scores[0].flat[short[0].argmax() + 1 :] = np.nan
        places = np.argsort(np.argsort(self.Cs_))
        return tuple(a[kept][:, :, places] for a in (scores, steps, tables))  # type: ignore[return-value]

    def _publish(
        self, scores: Array, steps: Array, tables: Array, C: float, l1_ratio: float
    ) -> None:
        paths = tables[..., : None if self.fit_intercept else -1]
        self.C_: Any = C
        self.l1_ratio_: Any = l1_ratio
        self.scores_: Any = scores
        self.coefs_paths_: Any = paths
        self.n_iter_ = steps
        if self.use_legacy_attributes in (True, "warn"):

            def legacy(a: Array) -> Array:
                return a.swapaxes(1, 2) if self._has_ratios else a[:, 0]

            labels = self.classes_[-len(self.coef_) :].tolist()
            self.C_, self.l1_ratio_ = np.full(len(labels), C), np.full(len(labels), l1_ratio)
            self.scores_ = {label: legacy(scores) for label in labels}
            self.coefs_paths_ = {label: legacy(paths[..., k, :]) for k, label in enumerate(labels)}
            self.n_iter_ = legacy(steps)[None]
        self.alpha_, self.alphas_ = reciprocal(self.C_), reciprocal(self.Cs_)


def _listed(name: str, values: Any, rule: rules.Rule) -> Array:
    if not (np.ndim(values) and len(values)):
        raise rules.ParameterError(f"{name} must list at least one value.")
    for value in values:
        rule.check(f"Each of {name}", value)
    return np.array(values, np.float64)


def _class_counts(part: Samples, K: int) -> Array:
    return np.bincount(part.y, minlength=K)
