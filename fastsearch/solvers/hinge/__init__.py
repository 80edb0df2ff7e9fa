"""The linear SVM with an L2 penalty, by dual coordinate ascent or by Newton's method.

A coordinate sweep is cheap and suits wide data. Newton's method suits tall data and is blind to
the columns' scales, so it also takes over whenever the sweeps have cost as much as it would.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.hinge import Hinge, Pair
from fastsearch.runtime.context import History
from fastsearch.solvers.hinge.coordinate import can_shuffle, coordinate_steps
from fastsearch.solvers.hinge.newton import MOST_FACTORED, newton_steps

FEW_ENTRIES = 1 << 15  # Below this, the interpreter's overhead outweighs Newton's economy.
ROWS_PER_COLUMN = 80  # A sample of this many puts the start near the optimum.


class Solution(NamedTuple):
    pair: Pair
    certificate: Certificate
    iterations: int


def solve_hinge(
    problem: Hinge, start: Pair, tol: float, max_iter: int, seed: int, history: History
) -> Solution:
    """The best pair met, with a certificate computed afresh. `start` comes from `Hinge.pair`."""
    context, iterations = history.context, 0
    best, certificate = start, problem.certificate(start, tol)
    steps = islice(_steps(problem, start, tol, seed), max_iter)
    with np.errstate(over="ignore", invalid="ignore"):
        while not (certificate.converged or context.expired) and (pair := next(steps, None)):
            iterations += 1
            estimate = problem.certificate(pair, tol)
            if estimate.converged:
                pair = problem.pair(pair.w, pair.b, pair.a)
                estimate = problem.certificate(pair, tol)
            history.record(estimate.primal, estimate.gap)
            if estimate.converged or estimate.primal < certificate.primal:
                best, certificate = pair, estimate
            elif estimate.dual > certificate.dual:
                best = best._replace(a=pair.a)
        if not certificate.converged:
            best = problem.pair(best.w, best.b, best.a)
            certificate = problem.certificate(best, tol)
    return Solution(best, explain(certificate, context.expired, iterations == max_iter), iterations)


def assess_hinge(problem: Hinge, pair: Pair, tol: float) -> Certificate:
    """The certificate of any point. If its multipliers prove too little, the optimum's serve."""
    certificate = problem.certificate(pair, tol)
    if certificate.converged:
        return certificate
    best = solve_hinge(problem, pair, min(tol, 1e-4) / 100, 1000, 0, History(problem.X.context))
    return problem.certificate(pair._replace(a=best.pair.a, pull=best.pair.pull), tol)


def _steps(problem: Hinge, start: Pair, tol: float, seed: int) -> Iterator[Pair]:
    last = start
    if passes := _affordable_passes(problem):
        for last in coordinate_steps(problem, start, tol, passes, seed):
            yield last
    if not last.w.any() and problem.X.size > FEW_ENTRIES:
        last = _sampled_start(problem, start)
    nearer = problem.certificate(last, tol).primal < problem.certificate(start, tol).primal
    yield from newton_steps(problem, last if nearer else start, tol)


def _affordable_passes(problem: Hinge) -> float:
    """The coordinate sweeps' budget: about what Newton's method would cost."""
    X, (m, n) = problem.X, problem.X.shape
    tall = n <= MOST_FACTORED and m >= 2 * n
    if (problem.squared and n <= 64) or (tall and X.size > FEW_ENTRIES) or not can_shuffle(X):
        return 0
    if X.context.kernels.backend == "numpy":  # Its sweeps run in the interpreter.
        return 10
    return (20 if tall else 200) + 2e6 / max(X.size, 8 * m)


def _sampled_start(problem: Hinge, start: Pair) -> Pair:
    """A rough solution on a sample of the rows, if there are plenty."""
    m, n = problem.X.shape
    stride = m // (ROWS_PER_COLUMN * n + 1000) | 1
    if stride < 5:
        return start
    sample = problem.thinned(stride)
    pair = sample.pair(start.w, start.b, np.zeros(len(sample.signs)))
    for step in islice(newton_steps(sample, pair, 0), 6):
        pair = step
        if problem.X.context.expired:
            break
    return problem.pair(pair.w, pair.b, start.a)
