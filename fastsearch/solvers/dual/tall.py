"""Two ways to read a tall X less often: start on a sample, and finish on the rows near the margin.

A row far outside the margin costs nothing, and the costs of those far inside are linear in w, so
each class's can be merged into their mean. What remains is a small SVM whose multipliers are
feasible in the whole one, and whose answer is the same unless a far row has crossed the margin.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import as_matrix
from fastsearch.problems.hinge import Hinge, Judged, Pair
from fastsearch.runtime.arrays import Array
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.dual.augmented import newton_steps


def sampled_start(problem: Hinge, start: Pair) -> Pair:
    """A rough solution on every so many rows, if there are plenty."""
    if (stride := plan.sample_stride(problem.X)) == 1:
        return start
    rows = slice(None, None, stride)
    X, signs, costs = problem.X.take_rows(rows), problem.signs[rows], problem.costs[rows]
    sample = replace(
        problem, X=X, signs=signs.copy(), costs=costs * stride, goals=problem.goals_of(rows)
    )
    pair = _solve(sample, sample.pair(start.w, start.b, 0 * costs), 0.05, 1.0, 4)
    return problem.pair(pair.w, pair.b, start.a)


def with_shortcuts(
    problem: Hinge, pair: Pair, steps: Iterator[Judged], tol: float
) -> Iterator[Judged]:
    """The `steps` from `pair` and, once they move the slacks little, attempts on the near rows."""
    due = 0 if plan.finishes_on_near_rows(problem.X, problem.squared) else -1
    for count, step in enumerate(steps):
        yield step
        if 0 <= due <= count:
            before, pair = pair, step.pair
            if np.std((pair.slack - before.slack)[:: tuning.ROWS_PER_COPIED]) < 3 * _radius(pair):
                yield from _near_steps(problem, step, tol)
                due = 2 * count + 2


def _near_steps(problem: Hinge, step: Judged, tol: float) -> Iterator[Judged]:
    """For as long as each solution on the near rows halves the whole problem's gap."""
    gap = np.inf
    while step.certificate.gap < gap / 2:
        gap = step.certificate.gap
        step = problem.judged(_solve_near(problem, step.pair, tol), tol)
        yield step


def _radius(pair: Pair) -> float:
    """The distance from the margin that takes in the share of near rows."""
    distances = np.abs(pair.slack[::7])
    return float(np.partition(distances, k := len(distances) // tuning.ROWS_PER_COPIED)[k])


def _solve_near(problem: Hinge, pair: Pair, tol: float) -> Pair:
    radius, center = _radius(pair), 0.0 if problem.center is None else problem.center
    most = len(pair.slack) // (tuning.ROWS_PER_COPIED - 4)
    near = np.flatnonzero(np.abs(pair.slack) < radius)[:most]
    inside = problem.costs * (pair.slack > 0)
    inside[near] = 0
    groups = [inside * (problem.signs == sign) for sign in (-1, 1)]
    totals = np.array([group.sum() for group in groups])
    means = [problem.X.rmatvec(g / (g.sum() or 1), problem.center) + center for g in groups]
    goals = problem.goals_of(slice(None))
    small = replace(
        problem,
        X=as_matrix(_stacked(problem.X, near, means), problem.X.context),
        signs=np.append(problem.signs[near], [-1.0, 1.0]),
        costs=np.append(problem.costs[near], totals),
        goals=np.append(goals[near], [g @ goals / (g.sum() or 1) for g in groups]),
    )
    start = small.pair(pair.w, pair.b, np.append(pair.a[near], totals))
    w, b, _, found, _ = _solve(small, start, tol / 2, radius or 1.0, 200)
    shares = found[-2:] / np.where(totals > 0, totals, 1)
    a = groups[0] * shares[0] + groups[1] * shares[1]
    a[near] = found[:-2]
    return problem.pair(w, b, a)


def _stacked(X: Matrix, rows: Array, more: list[Array]) -> Array:
    """X[rows] with `more` below it, in one copy."""
    A = X.dense_rows(np.append(rows, [0] * len(more)))
    A[len(rows) :] = more
    return A


def _solve(problem: Hinge, start: Pair, tol: float, width: float, limit: int) -> Pair:
    for step in islice(newton_steps(problem, start, tol, width), limit):
        if step.certificate.converged or problem.X.context.expired:
            break
    return step.pair
