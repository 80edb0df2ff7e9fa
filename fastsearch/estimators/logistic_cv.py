"""Logistic regression with C and l1_ratio chosen by cross-validation."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.base import classification_samples
from fastsearch.estimators.logistic import (
    STRENGTH,
    TOL,
    LogisticClassifier,
    LogisticRegression,
    log_probabilities,
)
from fastsearch.estimators.logistic_problem import LogisticProblem, class_totals, strength, weighted
from fastsearch.problems.certificate import Certificate, warn_unless_converged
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

    Each fold solves the Cs in rising order, each from the last one's answer, to the same `tol`.
    The objective, its dual and the tolerance are those of `LogisticRegression`.

    Parameters
    ----------
    Cs : int or array, default=10
        The values of C, or how many to space geometrically from 1e-4 to 1e4.
    l1_ratios : array, optional
        The values of l1_ratio; by default only 0.
    cv : int, splitter or iterable of (train, test), optional
        By default five stratified folds, or fewer if no class has five rows.
    scoring : str or callable, optional
        A scikit-learn scorer; by default accuracy. `score` uses it too.
    refit : bool, default=True
        Fit the best mean score's parameters to all the rows. Otherwise average each fold's best
        coefficients and parameters, which gives no optimum of any one objective.
    use_legacy_attributes : bool, default=True
        Which of scikit-learn's two layouts the attributes take.
    warm_start : bool, default=False
        Start each fold's path from the last fit's coefficients.
    penalty, dual, tol, fit_intercept, intercept_scaling, class_weight, random_state, solver, \\
max_iter, penalty_weights, standardize, learning_rate, backend, max_time, verbose, n_jobs
        As for `LogisticRegression`. `max_time` covers the whole search. "balanced" class weights
        come from all the rows, and `standardize` uses each fold's own training rows.

    Attributes
    ----------
    C_, l1_ratio_ : float
        The chosen values. Legacy layout: arrays with an entry for each row of `coef_`.
    Cs_, l1_ratios_ : ndarray
        The values tried.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        Legacy layout: (n_folds, n_Cs, n_l1_ratios), less the last axis if `l1_ratios` is None;
        `scores_` is then a dict by class, and `n_iter_` has a first axis of length 1.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, len(coef_), n_features + 1)
        The last entry is the intercept, if one is fitted. Legacy layout: a dict, like `scores_`.
    certificate_, history_
        Those of the last fit, to all the rows. A fold that stops short warns separately.
    classes_, coef_, intercept_, backend_, n_features_in_, feature_names_in_
        As for `LogisticRegression`.
    """

    _rules = LogisticClassifier._rules | {
        "penalty": rules.one_of("l1", "l2", "elasticnet", "deprecated"),
        "Cs": rules.integer(1) | rules.ARRAY,
        "l1_ratios": rules.NONE | rules.ARRAY | THEIR_DEFAULT,
        "scoring": rules.NONE | rules.CALLABLE | SCORER_NAME | THEIR_DEFAULT,
        "refit": rules.BOOLEAN,
        "use_legacy_attributes": rules.BOOLEAN | THEIR_DEFAULT,
    }

    def __init__(
        self,
        *,
        Cs: Any = 10,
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
        backend: str = "auto",
        max_time: float | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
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
        self.backend = backend
        self.max_time = max_time
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search, then fit. `sample_weight` also weights the scores; `groups` goes to `cv`."""
        with self._fitting() as context:
            samples, classes = classification_samples(self, X, y, sample_weight, context)
            training = weighted(samples, self.class_weight, classes)
            whole, history = LogisticProblem(self, training, len(classes)), History(context)
            self.Cs_, self.l1_ratios_ = self._grid()
            cv = int(np.bincount(samples.y).max().clip(2, 5)) if self.cv is None else self.cv
            splitter = check_cv(cv, samples.y, classifier=True)
            folds = list(splitter.split(samples.X.array, classes[samples.y], groups))
            search = _Search(self, len(folds), classes, samples.shape[1])
            context.expect(search.scores.size)
            for k, (train, test) in enumerate(folds):
                problem = self._fold_problem(training.on_rows(train), len(classes), k)
                search.run(k, problem, self._scorer(samples, test, classes, sample_weight))
            C, l1_ratio, table = search.best()
            if self.refit:
                table, certificate, _ = whole.solve(C, l1_ratio, table, history)
            else:
                certificate = whole.assess(C, l1_ratio, table, self.tol)
            self._keep(table, classes)
            self._publish(search, C, l1_ratio)
            self.history_, self.certificate_ = history.columns(), certificate
        for shortfall in search.shortfalls[:1]:
            name = f"LogisticRegressionCV, in {len(search.shortfalls)} of its folds' fits"
            warn_unless_converged(shortfall, name)
        if self.refit:
            self._conclude(certificate)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score by `scoring`."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return get_scorer(self._scoring)(self, X, y, **weights)

    @property
    def _scoring(self) -> Any:
        return "accuracy" if self.scoring in (None, "warn") else self.scoring

    @property
    def _has_ratios(self) -> bool:
        return not (self.l1_ratios is None or isinstance(self.l1_ratios, str))

    def _grid(self) -> tuple[Array, Array]:
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else self.Cs
        ratios = self.l1_ratios if self._has_ratios else [0.0]
        for name, values, rule in ("Cs", Cs, STRENGTH), ("l1_ratios", ratios, rules.FRACTION):
            if not len(values):
                raise rules.ParameterError(f"{name} must not be empty.")
            for value in values:
                rule.check(f"Each of {name}", value)
        ratios = [strength(self.penalty, 1, r if self._has_ratios else None)[1] for r in ratios]
        return np.array(Cs, np.float64), np.array(ratios)

    def _fold_problem(self, samples: Parts, K: int, k: int) -> LogisticProblem:
        if np.count_nonzero(samples.total(class_totals, K)) < 2:
            raise ValueError(
                f"The training rows of fold {k} hold only one class of positive weight, or none; "
                "use fewer folds, or stratified ones."
            )
        return LogisticProblem(self, samples, K)

    def _scorer(
        self, samples: Samples, test: Array, classes: Array, sample_weight: Any
    ) -> Callable[[Array], float]:
        """The score of a table of coefficients on the test rows."""
        y, s = samples.y[test], samples.weights[test]
        if not s.any():
            raise ValueError("A fold's test rows have no weight; use fewer folds.")

        def built_in(table: Array) -> float:  # No copy of X, and no need of every class in y.
            w = table[0, :-1] if len(table) == 1 else table[:, :-1].T
            z = samples.X.matvec(w)[test] + table[:, -1]
            if self._scoring == "accuracy":
                return s @ ((z > 0 if z.ndim == 1 else z.argmax(axis=1)) == y) / s.sum()
            logs = log_probabilities(z)[np.arange(len(y)), y]
            return s @ logs.clip(np.log(np.finfo(float).eps)) / s.sum()

        if self._scoring in ("accuracy", "neg_log_loss"):
            return built_in
        X, weights = samples.X.array[test], {} if sample_weight is None else {"sample_weight": s}
        model = LogisticRegression(backend=self.backend, n_jobs=self.n_jobs)

        def by_scorer(table: Array) -> float:
            model._keep(table, classes)
            return get_scorer(self._scoring)(model, X, classes[y], **weights)

        return by_scorer

    def _publish(self, search: "_Search", C: float, l1_ratio: float) -> None:
        paths = search.tables if self.fit_intercept else search.tables[..., :-1]
        self.C_: Any = C
        self.l1_ratio_: Any = l1_ratio
        self.scores_: Any = search.scores
        self.coefs_paths_: Any = paths
        self.n_iter_ = search.steps
        if self.use_legacy_attributes:

            def legacy(a: Array) -> Array:
                return a.swapaxes(1, 2) if self._has_ratios else a[:, 0]

            labels = self.classes_[-len(self.coef_) :].tolist()
            self.C_, self.l1_ratio_ = np.full(len(labels), C), np.full(len(labels), l1_ratio)
            self.scores_ = {label: legacy(search.scores) for label in labels}
            self.coefs_paths_ = {label: legacy(paths[..., k, :]) for k, label in enumerate(labels)}
            self.n_iter_ = legacy(search.steps)[None]


class _Search:
    """The grid's results, by fold, l1_ratio and C."""

    def __init__(self, model: LogisticRegressionCV, folds: int, classes: Array, n: int) -> None:
        if not folds:
            raise ValueError("cv gave no folds; an iterator of them serves only one fit.")
        self.model, self.start = model, model._earlier_table(classes, n)
        shape = folds, len(model.l1_ratios_), len(model.Cs_)
        self.scores, self.steps = np.zeros(shape), np.zeros(shape, np.int32)
        self.tables = np.zeros((*shape, 1 if len(classes) == 2 else len(classes), n + 1))
        self.shortfalls: list[Certificate] = []

    def run(self, fold: int, problem: LogisticProblem, score: Callable[[Array], float]) -> None:
        for r, l1_ratio in enumerate(self.model.l1_ratios_):
            table = self.start
            for c in np.argsort(self.model.Cs_):
                table, certificate, steps = problem.solve(self.model.Cs_[c], l1_ratio, table)
                at = fold, r, c
                self.tables[at], self.steps[at], self.scores[at] = table, steps, score(table)
                self.shortfalls += [] if certificate.converged else [certificate]
                problem.loss.samples.context.advance()

    def best(self) -> tuple[float, float, Array]:
        """C, l1_ratio and the folds' mean coefficients there. Ties go to the earlier C."""
        scores = self.scores.swapaxes(1, 2)
        if np.isnan(scores).all(axis=(1, 2)).any():
            raise ValueError("A fold's scores are all NaN; its test rows may lack a class.")
        if self.model.refit:
            scores = np.broadcast_to(scores.sum(axis=0), scores.shape)
        best = np.nanargmax(scores.reshape(len(scores), -1), axis=1)
        c, r = np.unravel_index(best, scores.shape[1:])
        table = self.tables[np.arange(len(scores)), r, c].mean(axis=0)
        chosen = slice(1 if self.model.refit else None)
        C, l1_ratio = self.model.Cs_[c[chosen]].mean(), self.model.l1_ratios_[r[chosen]].mean()
        return float(C), float(l1_ratio), table
