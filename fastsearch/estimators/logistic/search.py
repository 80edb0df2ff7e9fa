"""The folds of `LogisticRegressionCV`: a path of fits on each, scored on its test rows."""

from collections.abc import Callable
from copy import copy
from inspect import signature
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.logistic.problem import ABSENT, LogisticProblem
from fastsearch.estimators.logistic.regression import LogisticRegression, log_probabilities
from fastsearch.problems.certificate import Certificate
from fastsearch.runtime.arrays import Array

SUMMED_SCORES = ("accuracy", "neg_log_loss")  # These are sums over rows, so X can stay where it is.
LEAST_LOG = np.log(np.finfo(float).eps)  # Where scikit-learn's log loss clips.
FASTEST_GROWTH = 10  # Of the moves along a path. More would be a ratio of rounding errors.

Scorer = Callable[[Array, float, float], float]  # Of a table of coefficients, its C and l1_ratio.


class Search:
    """The grid's results, in lists with an array for each fold.

    A fold that the time cuts short counts only if it is the first, and has NaN where it ended.
    """

    def __init__(self, Cs: Array, l1_ratios: Array, start: Array | None) -> None:
        self.Cs, self.l1_ratios, self.start, self.order = Cs, l1_ratios, start, np.argsort(Cs)
        self.tables: list[Array] = []
        self.scores: list[Array] = []
        self.steps: list[Array] = []
        self.certificates: list[Certificate] = []
        self.out_of_time = False

    def add_fold(self, problem: LogisticProblem, score: Scorer) -> None:
        context, shape = problem.loss.samples.context, (len(self.l1_ratios), len(self.Cs))
        tables = np.full((*shape, *problem.table_shape), np.nan)
        scores, steps = np.full(shape, np.nan), np.zeros(shape, np.int32)
        for r, k in np.ndindex(shape):
            at = r, int(self.order[k])
            C, l1_ratio = float(self.Cs[at[1]]), float(self.l1_ratios[r])
            start = self._guess(tables, r, k, problem.loss.norms) if k else self.start
            tables[at], proof, steps[at] = problem.solve(C, l1_ratio, start)
            scores[at] = score(tables[at], C, l1_ratio)
            self.certificates.append(proof)
            context.advance()
            self.out_of_time = context.expired and not proof.converged
            if self.out_of_time:
                break
        if not (self.out_of_time and self.tables):
            self.tables.append(tables)
            self.scores.append(scores)
            self.steps.append(steps)

    def _guess(self, tables: Array, r: int, k: int, norms: Array) -> Array:
        """A start for the k-th least C. Without an L1 term the path is smooth, and goes on by
        the multiple of its last move that fitted the fold before."""
        last = tables[r, self.order[k - 1]]
        if self.l1_ratios[r] or not self.tables or k < 2:
            return last
        theirs = self.tables[-1][r, self.order[k - 2 : k + 1], :, :-1] * norms[:-1]
        before, after = np.diff(theirs, axis=0)
        ratio = np.vdot(before, after) / (np.vdot(before, before) or 1)
        return last + np.clip(ratio, 0, FASTEST_GROWTH) * (last - tables[r, self.order[k - 2]])

    def best(self, together: bool) -> tuple[float, float, Array]:
        """C, l1_ratio and the folds' mean table there: at the best total score if they choose
        `together`, or else the mean of each one's own choice. Ties go to the earlier C."""
        scores = np.swapaxes(self.scores, 1, 2)
        voters = scores.sum(axis=0, keepdims=True) if together else scores
        if np.isnan(voters).all(axis=(1, 2)).any():
            fold = np.isnan(scores).sum(axis=(1, 2)).argmax()
            raise ValueError(f"The scores of fold {fold} are NaN; its test rows may lack a class.")
        best = np.nanargmax(voters.reshape(len(voters), -1), axis=1)
        c, r = np.unravel_index(best, scores.shape[1:])
        each = zip(self.tables, np.resize(r, len(scores)), np.resize(c, len(scores)), strict=True)
        table = _mean_table(np.array([tables[i, j] for tables, i, j in each]))
        return float(self.Cs[c].mean()), float(self.l1_ratios[r].mean()), table


def _mean_table(tables: Array) -> Array:
    """Each class's mean over the folds that have it: one that lacks it would rule it out."""
    present = tables[..., -1:] != ABSENT
    return np.mean(tables, axis=0, where=present | ~present.any(axis=0))


def summed_scorer(test: Parts, scoring: str) -> Scorer:
    """It needs no copy of the test rows, nor every class among them."""
    return lambda table, *_: float(np.divide(*test.total(_score_and_weight, table, scoring)))


def _score_and_weight(part: Samples, table: Array, scoring: str) -> tuple[float, float]:
    rows, w = np.flatnonzero(part.weights), table[0, :-1] if len(table) == 1 else table[:, :-1].T
    z, y, s = part.X.matvec(w)[rows] + table[:, -1], part.y[rows], part.weights[rows]
    if scoring == "accuracy":
        return s @ ((z > 0 if z.ndim == 1 else z.argmax(axis=1)) == y), s.sum()
    logs = log_probabilities(z)[np.arange(len(y)), y] if len(y) else s
    return s @ logs.clip(LEAST_LOG), s.sum()


def any_scorer(
    search: Any, samples: Samples, rows: Array, classes: Array, weighted: bool
) -> Scorer:
    """The `scoring` of that `LogisticRegressionCV`, on a copy of those rows."""
    X, y = samples.X.take_rows(np.arange(len(samples.y))[rows]).array, classes[samples.y[rows]]
    weights = {"sample_weight": samples.weights[rows]} if weighted else {}
    model = LogisticRegression(backend=search.backend, n_jobs=search.n_jobs)
    scorer = _told_the_classes(search.scoring, classes)

    def score(table: Array, C: float, l1_ratio: float) -> float:
        model._keep(table, classes)
        model.C, model.l1_ratio, model.n_features_in_ = C, l1_ratio, X.shape[1]
        return scorer(model, X, y, **weights)

    return score


def _told_the_classes(scoring: Any, classes: Array) -> Any:
    """As in scikit-learn, a metric learns of the classes that a fold lacks, and that of two the
    second is the positive one."""
    scorer = copy(get_scorer(scoring))
    accepted = [*signature(scorer._score_func).parameters] if hasattr(scorer, "_score_func") else []
    if "labels" in accepted:
        binary = len(classes) == 2 and "pos_label" in accepted
        given = {"labels": classes} | ({"pos_label": classes[1]} if binary else {})
        scorer._kwargs = given | scorer._kwargs
    return scorer
