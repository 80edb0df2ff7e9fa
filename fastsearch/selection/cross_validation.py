"""Held-out errors along the paths of every fold. A fold is a set of weights, never a copy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastsearch.data.samples import Parts, Samples, weight
from fastsearch.problems.certificate import Certificate, after_search
from fastsearch.problems.datafit import Datafit
from fastsearch.problems.linear import LinearProblem
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.selection.path import Regulariser, models
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.engine import solve, solve_path
from fastsearch.solvers.solution import Effort, Solution

Fold = tuple[Array, Array]  # The training rows and the test rows.


@dataclass(frozen=True)
class Scored:
    """One regulariser's path on one fold."""

    path: list[Solution]
    errors: Array


class Folds(ABC):
    """A subclass says what is fitted to a fold, and how its models are judged."""

    whole: Datafit  # On all the rows.
    may_share_threads = True
    threaded_rows = tuning.THREADED_ROWS

    def __init__(self, samples: Parts, folds: list[Fold]) -> None:
        self.samples = samples
        self.folds = folds
        weights = samples.totals(weight, [rows for fold in folds for rows in fold])
        for k, side in np.argwhere(np.reshape(weights, (-1, 2)) == 0):
            raise ValueError(
                f"Fold {k} has no {('training', 'test')[side]} row of positive sample_weight; use "
                "fewer folds, or shuffled ones."
            )

    @abstractmethod
    def training(self, k: int) -> Datafit: ...

    @abstractmethod
    def errors(self, k: int, W: Array, intercepts: Array) -> Array:
        """On fold k's test rows, for the models along the first axis. Less is better."""

    def gains_from_threads(self) -> bool:
        m, n = self.samples.shape
        if isinstance(self.samples, Samples) and self.samples.X.is_mapped:
            return False  # Its passes are shared, and each open fold would hold vectors of rows.
        return n >= tuning.THREADED_COLUMNS and m >= self.threaded_rows

    def start(self, k: int, problem: LinearProblem) -> Array | None:
        return None

    def score(self, k: int, r: int, problem: LinearProblem, path: list[Solution]) -> Array:
        """`errors` along regulariser r's path, a few models at a time."""
        count = plan.window(self.samples, 2 * problem.datafit.width)
        pieces = (path[first : first + count] for first in range(0, len(path), count))
        return np.concatenate([self.errors(k, *models(problem, piece)) for piece in pieces])

    def search(
        self,
        regularisers: list[Regulariser],
        grids: list[Array],
        effort: Effort,
        earlier: list[list[Scored]] | None = None,
    ) -> list[list[Scored]]:
        """The result for each fold that the time let begin, then for each regulariser.

        The paths go on from any `earlier` results, and include them.
        """
        context, out_of_time = self.samples.context, False

        def fold(k: int) -> list[Scored]:
            nonlocal out_of_time
            if out_of_time:
                return []
            datafit, results = self.training(k), []
            for r, (regulariser, alphas) in enumerate(zip(regularisers, grids, strict=True)):
                problem = regulariser.problem(datafit)
                known = earlier[k][r] if earlier else Scored([], np.zeros(0))
                start = known.path[-1].dense(datafit.size) if earlier else self.start(k, problem)
                path = solve_path(problem, alphas, effort, start)
                errors = np.append(known.errors, self.score(k, r, problem, path))
                results.append(Scored(known.path + path, errors))
            # Folds are dropped only after one has fallen short, so the certificate tells of it.
            if context.expired and not all(proof.converged for proof in certificates([results])):
                out_of_time = True
            return results

        context.expect(len(self.folds) * sum(map(len, grids)))
        each = context.team.map if self.may_share_threads and self.gains_from_threads() else map
        return [results for results in each(fold, range(len(self.folds))) if results]


def certificates(results: list[list[Scored]]) -> Iterator[Certificate]:
    return (solution.certificate for fold in results for one in fold for solution in one.path)


def refit(
    results: list[list[Scored]],
    problem: LinearProblem,
    alpha: float,
    effort: Effort,
    start: Array | None,
    history: History,
) -> Solution:
    """The fit to all the rows, which counts as converged only if every fold's did."""
    solution = solve(problem, alpha, effort, start, history)
    return replace(solution, certificate=after_search(solution.certificate, certificates(results)))


def one_standard_error(errors: Array) -> int:
    """The first row whose mean over the folds is within one standard error of the least mean."""
    mean, count = errors.mean(axis=1), errors.shape[1]
    best = np.nanargmin(mean)
    size = abs(mean[best]) or 1  # Squares of squared errors could overflow.
    margin = size * (errors[best] / size).std(ddof=min(count - 1, 1)) / np.sqrt(count)
    return int(np.argmax(mean <= mean[best] + margin))


def has_passed_its_best(results: list[list[Scored]]) -> bool:
    """Whether the last alpha loses to the best by more than the standard error of that loss."""
    choice = Choice.of(results)
    errors = choice.errors[choice.regulariser]
    losses = errors[-1] - errors[choice.least]
    return bool(losses.mean() > losses.std() / np.sqrt(max(len(losses) - 1, 1)))


@dataclass(frozen=True)
class Choice:
    """`errors` has the axes regulariser, alpha and fold. The others are places along those."""

    results: list[list[Scored]]
    errors: Array
    regulariser: int
    least: int
    within_one_error: int

    @classmethod
    def of(cls, results: list[list[Scored]]) -> "Choice":
        errors = np.stack([[one.errors for one in fold] for fold in results], axis=-1)
        means = errors.mean(axis=-1)
        if not np.isfinite(means).any():
            raise ValueError("No alpha has a finite score on every fold; use fewer folds.")
        r, least = divmod(int(np.nanargmin(means)), errors.shape[1])
        return cls(results, errors, r, least, one_standard_error(errors[r]))

    def by(self, rule: str) -> int:
        return self.least if rule == "min" else self.within_one_error

    def refit(
        self,
        rule: str,
        problem: LinearProblem,
        effort: Effort,
        start: Array | None,
        history: History,
    ) -> Solution:
        """At that rule's alpha, from any `start` or else from the first fold's answer."""
        near = self.results[0][self.regulariser].path[self.by(rule)]
        if start is None:
            start = near.dense(problem.datafit.size)
        return refit(self.results, problem, near.alpha, effort, start, history)
