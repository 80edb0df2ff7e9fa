"""The linear SVM with an L1 penalty, on the engine.

Where the classes can be separated, the loss vanishes long before w is sparse, and a weak penalty
then takes very long to thin it. So a fit from zero comes down from stronger penalties.
"""

from math import log10

import numpy as np

from fastsearch.problems.linear import LinearProblem
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.engine import largest_alpha, solve, solve_path
from fastsearch.solvers.solution import Effort, Solution

ROWS_PER_COLUMN = 5  # With more, the classes can seldom be separated.
MOST_STAGES = 16
STAGE = Effort(tol=0.1, max_iter=10)


def solve_l1(
    problem: LinearProblem, alpha: float, effort: Effort, start: Array, history: History
) -> Solution:
    assert problem.datafit.samples is not None
    m, n = problem.datafit.samples.shape
    if effort.max_iter and m < ROWS_PER_COLUMN * n and not start.any():
        top = min(max(largest_alpha(problem) / alpha, 1), 10.0**MOST_STAGES)
        stages = alpha * np.geomspace(top, 1, round(log10(top)) + 1)[1:-1]  # About tenfold apart.
        if len(stages):
            start = solve_path(problem, stages, STAGE)[-1].dense(len(start))
    return solve(problem, alpha, effort, start, history)
