"""Folds for least squares. On tall data they share one Gram matrix's work: each test set is
summarised once, and a training set is the sum of the others."""

from functools import reduce
from operator import add

import numpy as np

from fastsearch.data.samples import Parts, row_counts
from fastsearch.problems.least_squares import LeastSquares, SquaredLoss, squared_errors
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.multi_task import MultiTaskSquares
from fastsearch.problems.sufficient import Statistics, SummarisedLoss, is_tall, path_loss, summarise
from fastsearch.runtime.arrays import Array
from fastsearch.selection.cross_validation import Fold, Folds
from fastsearch.selection.path import models
from fastsearch.solvers.solution import Solution

MAX_SHARED_FOLDS = 20  # Each holds a Gram matrix.


class SquaredErrorFolds(Folds):
    threaded_rows = 0  # Each alpha is one compiled call.

    def __init__(self, samples: Parts, folds: list[Fold], intercept: bool) -> None:
        super().__init__(samples, folds)
        self._intercept = intercept
        self._summaries: list[Statistics] = []  # Of the test sets, if the folds share them.
        few = len(folds) <= MAX_SHARED_FOLDS
        if is_tall(samples) and few and _is_partition(folds, samples.shape[0]):
            self._summaries = samples.totals(summarise, [test for _, test in folds])
        self.whole = (
            self._merged(self._summaries) if self._summaries else LeastSquares(samples, intercept)
        )

    def training(self, k: int) -> SquaredLoss:
        if self._summaries:
            return self._merged(self._summaries[:k] + self._summaries[k + 1 :])
        return path_loss(self.samples.on_rows(self.folds[k][0]), self._intercept)

    def score(self, k: int, r: int, problem: LinearProblem, path: list[Solution]) -> Array:
        if self._summaries:
            return self.errors(k, *models(problem, path))
        return super().score(k, r, problem, path)

    def errors(self, k: int, W: Array, intercepts: Array) -> Array:
        if self._summaries:
            return np.divide(*self._summaries[k].squared_errors(W.T, intercepts))
        return _mean_squared_errors(self.samples.on_rows(self.folds[k][1]), W, intercepts)

    def _merged(self, summaries: list[Statistics]) -> SquaredLoss:
        return SummarisedLoss(reduce(add, summaries), self._intercept, self.samples.context)


class MultiTaskFolds(Folds):
    def __init__(self, samples: Parts, folds: list[Fold], intercept: bool) -> None:
        super().__init__(samples, folds)
        self._intercept = intercept
        self.whole = MultiTaskSquares(samples, intercept)

    def training(self, k: int) -> MultiTaskSquares:
        return MultiTaskSquares(self.samples.on_rows(self.folds[k][0]), self._intercept, often=True)

    def errors(self, k: int, W: Array, intercepts: Array) -> Array:
        return _mean_squared_errors(self.samples.on_rows(self.folds[k][1]), W, intercepts)


def _mean_squared_errors(test: Parts, W: Array, intercepts: Array) -> Array:
    used = np.flatnonzero(W.reshape(*W.shape[:2], -1).any(axis=(0, 2)))
    return np.divide(*test.total(squared_errors, used, W[:, used].swapaxes(0, 1), intercepts))


def _is_partition(folds: list[Fold], m: int) -> bool:
    """Whether every row is tested once, and trained on once in each of the other folds."""

    def covers(*sets: Array) -> bool:
        return bool(np.all(sum(row_counts(rows, m) for rows in sets) == 1))

    return covers(*(test for _, test in folds)) and all(covers(*fold) for fold in folds)
