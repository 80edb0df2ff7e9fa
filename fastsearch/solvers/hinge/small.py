"""A small squared hinge in one compiled call, since Python would cost more than its steps."""

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.problems.hinge import Hinge, Pair
from fastsearch.runtime.context import History

MOST_COLUMNS = 128
MOST_ENTRIES = 1 << 20  # These two bound the call's time, and its padded copy of X.
MOST_STEPS = 50


def is_small(problem: Hinge) -> bool:
    m, n = problem.X.shape
    fits = n <= MOST_COLUMNS and m * (n + 8) <= MOST_ENTRIES
    return problem.squared and fits and isinstance(problem.X, DenseMatrix)


def solve_small(
    problem: Hinge, start: Pair, tol: float, max_iter: int, history: History
) -> tuple[Pair, int]:
    """A fresh pair, which may yet fall short of tol, and the number of Newton steps."""
    p, w, log = problem, np.append(start.w, start.b), np.empty((min(max_iter, MOST_STEPS), 2))
    X, center = np.require(p.X.array, float, "A"), 0 * start.w if p.center is None else p.center
    newton = p.X.context.kernels.squared_hinge.newton
    steps = newton(X, center, p.signs, p.costs, p.fit_intercept, tol, w, log)
    if steps == 0:
        return start, 0
    for primal, gap in log[:steps].tolist():
        history.record(primal, gap)
    slack = 1 - p.margins(w[:-1], w[-1])
    a = p.balanced(2 * p.costs * np.maximum(slack, 0))
    return Pair(w[:-1], w[-1], slack, a, p.pull(a)), steps
