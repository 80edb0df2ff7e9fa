"""A small squared hinge in one compiled call, since Python would cost more than its steps."""

import numpy as np

from fastsearch.problems.hinge import Hinge, Pair
from fastsearch.runtime.context import History

MOST_STEPS = 50


def solve_small(
    problem: Hinge, start: Pair, tol: float, max_iter: int, history: History
) -> tuple[Pair, int]:
    """A fresh pair, which may yet fall short of tol, and the number of Newton steps."""
    p, w, log = problem, np.append(start.w, start.b), np.empty((min(max_iter, MOST_STEPS), 2))
    X, center = (
        np.require(p.X.dense_rows(slice(None)), float, "A"),
        0 * start.w if p.center is None else p.center,
    )
    newton = p.X.context.kernels.squared_hinge.newton
    steps = newton(
        X, center, p.signs, p.goals_of(slice(None)), p.costs, p.fit_intercept, tol, w, log
    )
    if steps == 0:
        return start, 0
    for primal, gap in log[:steps].tolist():
        history.record(primal, gap)
    slack = p.goals - p.margins(w[:-1], w[-1])
    a = p.balanced(2 * p.costs * np.maximum(slack, 0))
    return Pair(w[:-1], w[-1], slack, a, p.dual_w(a)), steps
