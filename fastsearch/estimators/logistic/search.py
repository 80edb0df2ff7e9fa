"""The folds of `LogisticRegressionCV`: a path of fits on each, scored on its test rows."""

from copy import copy
from inspect import signature
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.logistic.problem import ABSENT, LogisticProblem, our_solver, reciprocal
from fastsearch.estimators.logistic.regression import LogisticRegression, log_probabilities
from fastsearch.estimators.search import on_rows
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.arrays import Array
from fastsearch.selection.cross_validation import Fold, Folds, one_standard_error
from fastsearch.selection.deviance import path_scores
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.solution import Solution

SUMMED_SCORES = ("accuracy", "neg_log_loss")  # These are sums over rows, so X can stay where it is.
LEAST_LOG = np.log(np.finfo(float).eps)  # Where scikit-learn's log loss clips.


class LogisticFolds(Folds):
    """`tables[k][r]` has fold k's coefficients along the path of the r-th l1_ratio."""

    def __init__(
        self,
        search: Any,
        samples: Parts,
        weighted: Parts,
        classes: Array,
        folds: list[Fold],
        earlier: Array | None,
        score_keywords: dict[str, Any],
    ) -> None:
        """`weighted` has the class weights too, which train the models but do not score them."""
        super().__init__(samples, folds)
        self._search = search
        self._weighted = weighted
        self._classes = classes
        self._earlier = earlier
        self._keywords = score_keywords
        self._summed = search._scoring in SUMMED_SCORES
        self._problems: dict[int, LogisticProblem] = {}
        self.may_share_threads = self._summed  # A user's scorer may keep state.
        self.tables: list[dict[int, list[Array]]] = [{} for _ in folds]

    def training(self, k: int) -> SmoothFit:
        rows = self._weighted.on_rows(self.folds[k][0])
        self._problems[k] = LogisticProblem(self._search, rows, len(self._classes))
        return self._problems[k].datafit

    def gains_from_threads(self) -> bool:
        samples, K = self.samples, len(self._classes)
        width = K if K > 2 else 1
        ridge = our_solver(self._search.solver) == "auto" and not self._search.l1_ratios_.any()
        if ridge and isinstance(samples, Samples) and plan.is_small_logistic(samples, width):
            long = plan.logistic_work(samples.X, width) >= tuning.THREADED_LOGISTIC_ENTRIES
            return long and plan.logistic_parts(samples.X, samples.shape[1], width) < len(
                self.folds
            )
        return super().gains_from_threads()

    def start(self, k: int, problem: LinearProblem) -> Array | None:
        return None if self._earlier is None else self._problems[k].values(self._earlier)

    def score(self, k: int, r: int, problem: LinearProblem, path: list[Solution]) -> Array:
        last = r == len(self._search.l1_ratios_) - 1
        own = self._problems.pop(k) if last else self._problems[k]
        tables = np.array([own.table(solution) for solution in path])
        self.tables[k].setdefault(r, []).extend(tables)
        if not self._summed:
            return -self._by_scorer(k, r, tables, path)
        W, intercepts = tables[..., :-1].swapaxes(1, 2), tables[..., -1]
        count = plan.window(self.samples, 2 * problem.datafit.width)
        pieces = [slice(first, first + count) for first in range(0, len(path), count)]
        return np.concatenate([self.errors(k, W[at], intercepts[at]) for at in pieces])

    def errors(self, k: int, W: Array, intercepts: Array) -> Array:
        """It needs no copy of the test rows, nor every class among them."""
        test, weigh = self.samples.on_rows(self.folds[k][1]), "sample_weight" in self._keywords
        return -np.divide(
            *test.total(_scores_and_weight, W, intercepts, self._search._scoring, weigh)
        )

    def _by_scorer(self, k: int, r: int, tables: Array, path: list[Solution]) -> Array:
        search, samples, classes = self._search, self.samples, self._classes
        assert isinstance(samples, Samples)
        rows = np.arange(len(samples.y))[self.folds[k][1]]
        X, y = samples.X.take_rows(rows).array, classes[samples.y[rows]]
        keywords = on_rows(self._keywords, rows, len(samples.y))
        model = LogisticRegression(backend=search.backend, n_jobs=search.n_jobs)
        model.n_features_in_, model.l1_ratio = X.shape[1], search.l1_ratios_[r]
        scorer, scores = told_the_classes(search._scoring, classes), []
        for table, solution in zip(tables, path, strict=True):
            model._keep(table, classes)
            model.C = reciprocal(solution.alpha)
            scores.append(scorer(model, X, y, **keywords))
            if samples.context.expired and not solution.certificate.converged:
                break
        return np.append(scores, np.full(len(path) - len(scores), np.nan))


def choose(
    scores: Array, tables: Array, Cs: Array, together: bool, rule: str
) -> tuple[Array, Array, Array]:
    """The places of C and l1_ratio, and the folds' mean table there: at the best total score if
    they choose `together`, or else at each one's own. Ties go to the earlier C.

    The arrays' first axes are fold, l1_ratio and C.
    """
    scores = np.swapaxes(scores, 1, 2)
    voters = scores.sum(axis=0, keepdims=True) if together else scores
    if np.isnan(voters).all(axis=(1, 2)).any():
        fold = np.isnan(scores).sum(axis=(1, 2)).argmax()
        raise ValueError(f"The scores of fold {fold} are NaN; its test rows may lack a class.")
    c, r = np.unravel_index(np.nanargmax(voters.reshape(len(voters), -1), axis=1), scores.shape[1:])
    if rule == "1se":
        rising = np.argsort(Cs, kind="stable")
        c = rising[[one_standard_error(-scores[:, rising, r[0]].T)]]
    chosen = tables[np.arange(len(scores)), r, c]
    present = np.abs(chosen[..., -1:]) != -ABSENT  # A fold that lacks a class would rule it out.
    return c, r, np.mean(chosen, axis=0, where=present | ~present.any(axis=0))


def _scores_and_weight(
    part: Samples, W: Array, intercepts: Array, scoring: str, weigh: bool
) -> tuple[Array, float]:
    rows = np.flatnonzero(part.weights)
    y, s = part.y[rows], part.weights[rows] if weigh else np.ones(len(rows))
    Z = path_scores(part, W, intercepts)[:, rows]
    if scoring == "accuracy":
        return ((Z[..., 0] > 0 if Z.shape[2] == 1 else Z.argmax(axis=2)) == y) @ s, s.sum()
    if not len(rows):
        return np.zeros(len(Z)), 0.0
    logs = [log_probabilities(z[:, 0] if z.shape[1] == 1 else z)[np.arange(len(y)), y] for z in Z]
    return np.clip(logs, LEAST_LOG, None) @ s, s.sum()


def told_the_classes(scoring: Any, classes: Array) -> Any:
    """As in scikit-learn, a metric learns of the classes that a fold lacks, and that of two the
    second is the positive one."""
    scorer = get_scorer(scoring)
    accepted = [*signature(scorer._score_func).parameters] if hasattr(scorer, "_score_func") else []
    if "labels" in accepted:
        binary = len(classes) == 2 and "pos_label" in accepted
        given = {"labels": classes} | ({"pos_label": classes[1]} if binary else {})
        scorer = copy(scorer)
        scorer._kwargs = given | scorer._kwargs
    return scorer
