"""Held-out errors along the paths of every fold.

A fold is a set of weights, never a copy. On tall data the folds share one Gram matrix's work: each
test set is summarised once, and a training set is the sum of the others.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from fastsearch.data.samples import Parts, weight
from fastsearch.problems.least_squares import LeastSquares, SquaredLoss, squared_errors
from fastsearch.problems.summary import SummarisedLoss, Summary, is_tall, summarise
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.lasso.model import Model
from fastsearch.solvers.lasso.path import WINDOW, Solution, coefficient_matrix, solve_path

MAX_SHARED_FOLDS = 20  # Each holds a Gram matrix.
# With fewer columns a fold's time is the interpreter's, which threads cannot share.
THREADED_COLUMNS = 200

Fold = tuple[Array, Array]


@dataclass(frozen=True)
class Scored:
    """One model's path on one fold."""

    path: list[Solution]
    errors: Array


class Folds:
    """`whole` is the loss on all the rows."""

    def __init__(self, samples: Parts, folds: list[Fold], intercept: bool) -> None:
        self._samples, self._folds, self._intercept = samples, folds, intercept
        weights = samples.totals(weight, [rows for train, test in folds for rows in (train, test)])
        for k, side in np.argwhere(np.reshape(weights, (-1, 2)) == 0):
            name = ("training", "test")[side]
            raise ValueError(f"Fold {k} has no {name} row of positive sample_weight.")
        self._parts: list[Summary] = []
        if (
            is_tall(samples)
            and len(folds) <= MAX_SHARED_FOLDS
            and _partition(folds, samples.shape[0])
        ):
            self._parts = samples.totals(summarise, [test for _, test in folds])
        self.whole = self._merged(self._parts) if self._parts else LeastSquares(samples, intercept)

    def score(
        self, models: list[Model], grids: list[Array], tol: float, max_iter: int
    ) -> list[list[Scored]]:
        """The result for each fold that the time let begin, then for each model along its grid."""
        context, count, out_of_time = self._samples.context, len(self._folds), False

        def fold(k: int) -> list[Scored]:
            nonlocal out_of_time
            if out_of_time:
                return []
            loss = self._training_loss(k)
            problems = [model.problem(loss) for model in models]
            paths = [solve_path(p, a, tol, max_iter) for p, a in zip(problems, grids, strict=True)]
            # Folds are dropped only after one has fallen short, so the certificate tells of it.
            if context.expired and not all(s.certificate.converged for p in paths for s in p):
                out_of_time = True
            return [Scored(path, self._test_errors(k, loss, path)) for path in paths]

        context.expect(count * sum(map(len, grids)))
        each = map if self._samples.shape[1] < THREADED_COLUMNS else context.team.map
        return [result for result in each(fold, range(count)) if result]

    def _merged(self, parts: list[Summary]) -> SquaredLoss:
        return SummarisedLoss(reduce(add, parts), self._intercept, self._samples.context)

    def _training_loss(self, k: int) -> SquaredLoss:
        if self._parts:
            return self._merged(self._parts[:k] + self._parts[k + 1 :])
        train = self._samples.on_rows(self._folds[k][0])
        if is_tall(train):
            return self._merged([train.total(summarise)])
        return LeastSquares(train, self._intercept)

    def _test_errors(self, k: int, loss: SquaredLoss, path: list[Solution]) -> Array:
        if self._parts:
            W = coefficient_matrix(path, len(loss.scale))
            return np.divide(*self._parts[k].squared_errors(W, loss.intercept(W)))
        test, errors = self._samples.on_rows(self._folds[k][1]), []
        for start in range(0, len(path), WINDOW):
            W = coefficient_matrix(path[start : start + WINDOW], len(loss.scale))
            used = np.flatnonzero(W.any(axis=1)) if W.any() else np.arange(1)  # X needs a column.
            errors.append(np.divide(*test.total(squared_errors, used, W[used], loss.intercept(W))))
        return np.concatenate(errors)


def _partition(folds: list[Fold], m: int) -> bool:
    """Whether every row is tested once, and trained on once in each of the other folds."""

    def covers(*sets: Array) -> bool:
        rows = np.concatenate([np.arange(m)[rows] for rows in sets])
        return bool((np.bincount(rows, minlength=m) == 1).all())

    return covers(*(test for _, test in folds)) and all(covers(*fold) for fold in folds)


def one_standard_error(errors: Array) -> int:
    """The first row whose mean over the folds is within one standard error of the least mean."""
    mean, count = errors.mean(axis=1), errors.shape[1]
    best = np.argmin(mean)
    relative = errors[best] / (mean[best] or 1)  # Squares of squared errors could overflow.
    margin = mean[best] * relative.std(ddof=min(count - 1, 1)) / np.sqrt(count)
    return int(np.argmax(mean <= mean[best] + margin))
