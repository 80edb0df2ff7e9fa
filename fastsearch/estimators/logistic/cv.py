"""Logistic regression with C and l1_ratio chosen by cross-validation."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import StratifiedKFold, check_cv

from fastsearch.data.samples import Parts, Samples, is_dask, weight
from fastsearch.estimators.dask_input import classification_parts, split_input
from fastsearch.estimators.logistic.problem import (
    LogisticProblem,
    class_totals,
    reciprocal,
    spelling,
    strength,
    weighted,
)
from fastsearch.estimators.logistic.regression import DEPRECATED, STRENGTH, TOL, LogisticClassifier
from fastsearch.estimators.logistic.search import (
    SUMMED_SCORES,
    Scorer,
    Search,
    any_scorer,
    summed_scorer,
)
from fastsearch.problems.certificate import after_search
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History

SCORER_NAME = rules.Rule(
    "a scorer's name", lambda v: isinstance(v, str) and v in get_scorer_names()
)
THEIR_DEFAULT = rules.one_of("warn")


class LogisticRegressionCV(LogisticClassifier):
    """`LogisticRegression` with C and l1_ratio chosen by cross-validation.

    Each fold solves the Cs in rising order, each from near the last answer, to the same `tol`.
    The objective, its dual and the tolerance are those of `LogisticRegression`.

    Parameters
    ----------
    Cs : int or array, default=10
        The values of C, or how many to space geometrically from 1e-4 to 1e4.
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
    use_legacy_attributes : bool, default=True
        Which of scikit-learn's two layouts the attributes take.
    warm_start : bool, default=False
        Start each fold's path from the last fit's coefficients.
    penalty, dual, tol, fit_intercept, intercept_scaling, class_weight, random_state, solver, \\
max_iter, penalty_weights, standardize, learning_rate, backend, max_time, verbose, n_jobs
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
    classes_, coef_, intercept_, solver_, backend_, n_features_in_, feature_names_in_
        As for `LogisticRegression`.
    """

    _rules = LogisticClassifier._rules | {
        "penalty": rules.one_of("l1", "l2", "elasticnet", "deprecated"),
        "Cs": rules.integer(1) | rules.ARRAY | DEPRECATED,
        "alphas": rules.integer(1) | rules.ARRAY,
        "l1_ratios": rules.NONE | rules.ARRAY | THEIR_DEFAULT,
        "scoring": rules.NONE | rules.CALLABLE | SCORER_NAME | THEIR_DEFAULT,
        "refit": rules.BOOLEAN,
        "use_legacy_attributes": rules.BOOLEAN | THEIR_DEFAULT | DEPRECATED,
    }

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "auto",
        tol: float = TOL,
        max_iter: int = 1000,
        class_weight: dict[Any, float] | str | None = None,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
        warm_start: bool = False,
        penalty_weights: Any = None,
        standardize: bool = False,
        learning_rate: float | InverseTime | None = None,
        categorical: Any = None,
        unseen: str = "error",
        backend: str = "auto",
        max_time: float | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.warm_start = warm_start
        self.penalty_weights = penalty_weights
        self.standardize = standardize
        self.learning_rate = learning_rate
        self.categorical = categorical
        self.unseen = unseen
        self.backend = backend
        self.max_time = max_time
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search, then fit. `sample_weight` also weights the scores; `groups` goes to `cv`."""
        with self._fitting() as context:
            self.Cs_, self.l1_ratios_ = self._grid()
            if is_dask(X) and self._scoring not in SUMMED_SCORES:
                raise ValueError(f"On Dask input, scoring must be one of {SUMMED_SCORES}.")
            samples, classes = classification_parts(
                self, X, y, sample_weight, context, groups=groups
            )
            training = weighted(samples, self.class_weight, classes)
            whole, history = LogisticProblem(self, training, len(classes)), History(context)
            folds = self._split(X, samples, classes, samples.groups)
            search = Search(self.Cs_, self.l1_ratios_, self._earlier_table(classes, whole))
            context.expect(len(folds) * self.Cs_.size * self.l1_ratios_.size)
            for k, (train, test) in enumerate(folds):
                problem = self._fold_problem(training.on_rows(train), len(classes), k)
                search.add_fold(problem, self._scorer(samples, test, classes, k, sample_weight))
                if search.out_of_time:
                    break
            C, l1_ratio, table = search.best(together=self.refit)
            if self.refit:
                table, certificate, _ = whole.solve(C, l1_ratio, table, history)
            else:
                certificate = whole.assess(C, l1_ratio, table, self.tol)
            self._keep(table, classes)
            self._publish(search, C, l1_ratio)
            self.history_ = history.columns()
        if self.refit or not all(proof.converged for proof in search.certificates):
            self._conclude(after_search(certificate, search.certificates))
        else:  # An average is no optimum, and was not meant to be one.
            self.certificate_ = certificate
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score by `scoring`."""
        if self._scoring == "accuracy":
            return super().score(X, y, sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return get_scorer(self._scoring)(self, X, y, **weights)

    @property
    def _scoring(self) -> Any:
        return "accuracy" if self.scoring in (None, "warn") else self.scoring

    @property
    def _has_ratios(self) -> bool:
        return not (self.l1_ratios is None or isinstance(self.l1_ratios, str))

    def _grid(self) -> tuple[Array, Array]:
        name = spelling(self, "Cs", "alphas", 10)
        if isinstance(given := getattr(self, name), Integral):
            Cs = np.logspace(-4, 4, int(given))
        elif name == "Cs":
            Cs = _listed(name, given, STRENGTH)
        else:
            Cs = reciprocal(_listed(name, given, rules.NONNEGATIVE))
        ratios: Any = [None]
        if self._has_ratios:
            ratios = _listed("l1_ratios", self.l1_ratios, rules.FRACTION)
        return Cs, np.array([strength(self.penalty, 1, ratio)[1] for ratio in ratios])

    def _split(self, X: Any, samples: Parts, classes: Array, groups: Any) -> list[Any]:
        cv = self.cv
        if cv is None:
            cv = int(samples.total(_class_counts, len(classes)).max().clip(2, 5))
        splitter = StratifiedKFold(cv) if isinstance(cv, Integral) else check_cv(cv)
        rows, labels = split_input(X, samples, splitter)
        folds = list(splitter.split(rows, classes[labels], groups))
        if not folds:
            raise ValueError("cv gave no folds; a generator of them can be used only once.")
        return folds

    def _fold_problem(self, samples: Parts, K: int, k: int) -> LogisticProblem:
        if np.count_nonzero(samples.total(class_totals, K)) < 2:
            raise ValueError(
                f"The training rows of fold {k} hold only one class of positive weight, or none; "
                "use fewer folds, or stratified ones."
            )
        return LogisticProblem(self, samples, K)

    def _scorer(
        self, samples: Parts, rows: Array, classes: Array, k: int, sample_weight: Any
    ) -> Scorer:
        test = samples.on_rows(rows)
        if not test.total(weight):
            raise ValueError(
                f"The test rows of fold {k} have no weight; use fewer folds, or shuffled ones."
            )
        if self._scoring in SUMMED_SCORES:
            return summed_scorer(test, self._scoring)
        assert isinstance(samples, Samples)
        return any_scorer(self, samples, rows, classes, sample_weight is not None)

    def _publish(self, search: Search, C: float, l1_ratio: float) -> None:
        scores, steps = np.array(search.scores), np.array(search.steps)
        paths = np.array(search.tables)[..., : None if self.fit_intercept else -1]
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
