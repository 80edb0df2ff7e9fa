"""The squared hinge by compiled Newton steps, where Python would cost more than the steps do."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastsearch.data.lines import Lines
from fastsearch.problems.hinge import Hinge, Judged, fresh_pairs
from fastsearch.runtime.arrays import Array, aligned_empty
from fastsearch.runtime.context import History
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.dual.methods import Budget

# Separable classes take a step for every few rows, and are left to a method that widens the band:
FEW_STEPS = 50  # after these steps,
MOST_STEPS = 100  # or up to these, while they are a tenth of those allowed.
MOST_PRODUCTS = 60  # Of conjugate gradient, in one step.
CALL_NANOSECONDS = 2e7
SINGLE_TOL = 1e-6  # Down to this relative gap, dense rows and their Hessian may be float32,
SINGLE_TRACE = 3e7  # if its rounding error stays below the penalty's identity matrix,
SINGLE_RANGE = 1e12  # and |x|^2 is within this factor of 1.


def compiled_steps(
    problem: Hinge, lines: Lines, budget: Budget, history: History, start: Judged
) -> Iterator[Judged]:
    """One fresh pair, if the kernel suits the problem and finds any step to take."""
    if problem.squared and plan.has_compiled_hinge(problem.X):
        w = np.append(start.pair.w, start.pair.b)
        if (step := one_after_another([problem], lines, budget, w, len(history.rows))[0]).trail:
            yield step


def one_after_another(
    problems: Sequence[Hinge],
    lines: Lines,
    budget: Budget,
    start: Array | None = None,
    spent: int = 0,
) -> list[Judged]:
    """Machines on the same rows, each from that w and b or from 0. They may fall short of tol."""
    first, context = problems[0], lines.X.context
    m, n = first.X.shape
    stiffness = 2 * first.costs.sum() / m * lines.mean_square
    nanoseconds, factored = plan.compiled_hinge_cost(first.X, stiffness, first.is_classifier)
    rows = _rows(first, factored, budget.tol, m * stiffness, lines.mean_square)
    shape = n, first.fit_intercept, lines.mean_square**0.5, first.goals_of(slice(None))
    parts = plan.sparse_parts(first.X)
    products = 0 if factored else MOST_PRODUCTS
    newton = context.kernels.squared_hinge.Newton(rows, *shape, products, parts)
    per_call = int(CALL_NANOSECONDS / nanoseconds * tuning.COMPILED_HINGE_STEPS) + 1
    start = np.zeros(n + 1) if start is None else start
    most = min(budget.max_iter, max(FEW_STEPS, budget.max_iter // 10), MOST_STEPS)
    most = int(min(most, plan.compiled_hinge_steps(first.X, products))) - spent
    found, trails = [], []
    with context.team.helping(newton, parts - 1):
        for problem in problems:
            newton.begin(problem.signs, problem.costs, start)
            log, steps, going = np.empty((max(most, 0), 2)), 0, True
            while going and steps < len(log) and not context.expired:
                taken = newton.run(budget.tol, log[steps : steps + per_call])
                steps += taken
                going = taken == per_call
            found.append(newton.w)
            trails.append(log[:steps].tolist())
    W = np.array(found)
    pairs = fresh_pairs(problems, W[:, :n], W[:, n], None)
    return [
        Judged(*problem.judged(pair, budget.tol)[:2], trail)
        for problem, pair, trail in zip(problems, pairs, trails, strict=True)
    ]


def _rows(
    problem: Hinge, factored: bool, tol: float, trace: float, mean_square: float
) -> tuple[Array, Any, Any]:
    X, kernels = problem.X, problem.X.context.kernels.squared_hinge
    if (rows := X.sparse_rows() if factored else X.unsorted_rows()) is not None:
        return rows[0], rows[1].astype(np.int32, copy=False), rows[2].astype(np.int32, copy=False)
    (m, n), moderate = X.shape, 1 / SINGLE_RANGE < mean_square < SINGLE_RANGE
    dtype = np.dtype(
        np.float32 if tol >= SINGLE_TOL and trace < SINGLE_TRACE and moderate else float
    )
    lanes = kernels.ROW_BYTES // dtype.itemsize
    Z = aligned_empty((m, (n // lanes + 1) * lanes), dtype)
    center = np.zeros(n) if problem.center is None else problem.center
    kernels.pad(X.dense_rows(slice(None)), center, problem.fit_intercept, Z)
    return Z, None, None
