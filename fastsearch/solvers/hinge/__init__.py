"""The linear SVM with an L2 penalty, by dual coordinate ascent or by Newton's method.

A coordinate sweep is cheap and suits wide data. Newton's method suits tall data and is blind to
the columns' scales, so it also takes over whenever the sweeps have cost as much as it would.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.hinge import Hinge, Judged, Pair
from fastsearch.runtime.context import History
from fastsearch.solvers.hinge.coordinate import coordinate_steps
from fastsearch.solvers.hinge.newton import MOST_FACTORED, newton_steps
from fastsearch.solvers.hinge.small import is_small, solve_small
from fastsearch.solvers.hinge.tall import sampled_start, with_shortcuts

FEW_ENTRIES = 1 << 15  # Below this, the interpreter's overhead outweighs Newton's economy.
FEW_COLUMNS = 64  # Up to this, Newton's few steps on a squared hinge are cheap at any height.


def solve_hinge(
    problem: Hinge, start: Pair, tol: float, max_iter: int, seed: int, history: History
) -> tuple[Pair, Certificate, int]:
    """The best pair met, its certificate computed afresh, and the iterations taken.

    `start` comes from `Hinge.pair`.
    """
    context, iterations = history.context, 0
    with np.errstate(over="ignore", invalid="ignore"):
        if is_small(problem) and max_iter and not context.expired:
            start, iterations = solve_small(problem, start, tol, max_iter, history)
        best, proof = first = problem.judged(start, tol)
        steps, bound = islice(_steps(problem, first, tol, seed), max_iter - iterations), first
        while not (proof.converged or context.expired) and (step := next(steps, None)):
            iterations += 1
            if not (problem.squared or step.certificate.converged):
                step = problem.cleared(step, tol)
            history.record(step.certificate.primal, step.certificate.gap)
            if step.certificate.converged or step.certificate.primal < proof.primal:
                best, proof = step
            bound = step if step.certificate.dual > bound.certificate.dual else bound
        if not proof.converged:
            best, proof = problem.judged(problem.pair(best.w, best.b, bound.pair.a), tol)
    return best, explain(proof, context.expired, iterations == max_iter), iterations


def assess_hinge(problem: Hinge, pair: Pair, tol: float) -> Certificate:
    """The certificate of any point. If its multipliers prove too little, the optimum's serve."""
    certificate = problem.judged(pair, tol).certificate
    if certificate.converged:
        return certificate
    best = solve_hinge(problem, pair, min(tol, 1e-4) / 100, 1000, 0, History(problem.X.context))[0]
    return problem.judged(pair._replace(a=best.a, pull=best.pull), tol).certificate


def _steps(problem: Hinge, start: Judged, tol: float, seed: int) -> Iterator[Judged]:
    last = start
    if passes := _affordable_passes(problem):
        for last in coordinate_steps(problem, start, tol, passes, seed):
            yield last
    elif not start.pair.w.any():
        last = problem.judged(sampled_start(problem, start.pair), tol)
    nearer = last.pair if last.certificate.primal < start.certificate.primal else start.pair
    steps = with_shortcuts(problem, nearer, newton_steps(problem, nearer, tol), tol)
    least = problem.costs.min(where=problem.costs > 0, initial=np.inf)
    for step in steps:
        yield step
        square = problem.clearance(step.pair) ** 2 * float(step.pair.w @ step.pair.w)
        if 0 < square < min(tol, 1e-4) * least:
            yield from _hard_steps(problem, square, tol, seed)
            break
    yield from steps


def _hard_steps(problem: Hinge, square: float, tol: float, seed: int) -> Iterator[Judged]:
    """For a C so large that the answer is the hard margin's, given that |w|^2 <= square.

    Its multipliers sum to |w|^2, so costs of that size do as well, and spare the rounding error.
    """
    hard = replace(problem, costs=square * (problem.costs > 0), squared=False)
    start = hard.judged(hard.pair(np.zeros(hard.X.shape[1]), 0.0, 0 * hard.costs), tol)
    for step in _steps(hard, start, tol / 4, seed):
        yield problem.cleared(problem.confirmed(step.pair, tol), tol)
        if step.certificate.converged:
            return


def _affordable_passes(problem: Hinge) -> float:
    """The coordinate sweeps' budget: about what Newton's method would cost."""
    X, (m, n) = problem.X, problem.X.shape
    factored, work = n <= MOST_FACTORED and m >= 2 * n, max(X.size, 8 * m)
    quick = isinstance(X, DenseMatrix) and factored and X.size > FEW_ENTRIES
    if quick or (problem.squared and n <= FEW_COLUMNS):
        return 0
    if X.context.kernels.backend == "numpy":  # Its sweeps run in the interpreter.
        return 10
    return 20 + (2e6 + n**3 / 10) / work if factored else 200 + 2e6 / work
