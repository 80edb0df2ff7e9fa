"""The folds of `LogisticRegressionCV`: a path of fits on each, scored on its test rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from fastsearch.data.samples import Parts, Samples
from fastsearch.estimators.logistic import LogisticRegression, log_probabilities
from fastsearch.estimators.logistic_problem import LogisticProblem
from fastsearch.problems.certificate import Certificate
from fastsearch.runtime.arrays import Array

SUMMED_SCORES = ("accuracy", "neg_log_loss")  # These are sums over rows, so X can stay where it is.
LEAST_LOG = np.log(np.finfo(float).eps)  # Where scikit-learn's log loss clips.

Scorer = Callable[[Array], float]  # Of a table of coefficients.


class Search:
    """The grid's results, in lists with an array for each fold that was begun."""

    def __init__(self, Cs: Array, l1_ratios: Array, start: Array | None) -> None:
        self.Cs, self.l1_ratios, self.start = Cs, l1_ratios, start
        self.tables: list[Array] = []
        self.scores: list[Array] = []
        self.steps: list[Array] = []
        self.certificates: list[Certificate] = []
        self.out_of_time = False

    def add_fold(self, problem: LogisticProblem, score: Scorer) -> None:
        """Once the time is out, the rest of the grid repeats the last point without reading X."""
        context, shape = problem.loss.samples.context, (len(self.l1_ratios), len(self.Cs))
        tables = np.empty((*shape, *problem.table_shape))
        scores, steps = np.empty(shape), np.zeros(shape, np.int32)
        for r, l1_ratio in enumerate(self.l1_ratios):
            start = self.start
            for c in np.argsort(self.Cs):
                if not self.out_of_time:
                    table, proof, steps[r, c] = problem.solve(self.Cs[c], l1_ratio, start)
                    value, start = score(table), table
                    self.certificates.append(proof)
                    self.out_of_time = context.expired and not proof.converged
                    context.advance()
                tables[r, c], scores[r, c] = table, value
        self.tables.append(tables)
        self.scores.append(scores)
        self.steps.append(steps)

    def best(self, together: bool) -> tuple[float, float, Array]:
        """C, l1_ratio and the folds' mean table there: at the best total score if they choose
        `together`, or else the mean of each one's own choice. Ties go to the earlier C."""
        scores = np.swapaxes(self.scores, 1, 2)
        if np.isnan(scores).all(axis=(1, 2)).any():
            raise ValueError("A fold's scores are all NaN; its test rows may lack a class.")
        voters = scores.sum(axis=0, keepdims=True) if together else scores
        best = np.nanargmax(voters.reshape(len(voters), -1), axis=1)
        c, r = np.unravel_index(best, scores.shape[1:])
        each = zip(self.tables, np.resize(r, len(scores)), np.resize(c, len(scores)), strict=True)
        table = np.mean([tables[i, j] for tables, i, j in each], axis=0)
        return float(self.Cs[c].mean()), float(self.l1_ratios[r].mean()), table


def summed_scorer(test: Parts, scoring: str) -> Scorer:
    """It needs no copy of the test rows, nor every class among them."""
    return lambda table: float(np.divide(*test.total(_score_and_weight, table, scoring)))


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

    def score(table: Array) -> float:
        model._keep(table, classes)
        return get_scorer(search.scoring)(model, X, y, **weights)

    return score
