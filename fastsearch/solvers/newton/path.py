"""Fits under a smooth penalty along falling alphas, each from near the last."""

from dataclasses import replace

import numpy as np

from fastsearch.problems.certificate import explain
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.problems.smooth.objective import Objective
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.newton.driver import minimize
from fastsearch.solvers.newton.gradient import gradient_descent
from fastsearch.solvers.newton.small import SmallLogistic
from fastsearch.solvers.solution import UNJUDGED, Effort, Solution

NOT_REACHED = replace(UNJUDGED, message="Not converged: this alpha was not reached.")


def extend_path(
    path: list[Solution],
    problem: LinearProblem,
    alphas: Array,
    effort: Effort,
    start: Array | None,
    history: History | None,
) -> None:
    """Append each alpha's solution."""
    context = problem.datafit.context
    small = SmallLogistic.of(problem, start) if effort.solver == "auto" else None
    if small is None and isinstance(problem.datafit, SmoothFit):
        problem.datafit.compress()
    for alpha in alphas.tolist():
        if path and context.expired:
            proof = explain(NOT_REACHED, out_of_time=True, out_of_iterations=False)
            path.append(replace(path[-1], alpha=alpha, certificate=proof, n_iter=0))
            continue
        if small is not None and small.suits(alpha):
            solution, stalled = small.solve(alpha, effort, history)
            if stalled:
                rest = replace(effort, max_iter=effort.max_iter - solution.n_iter)
                last = _solve(problem, alpha, [solution], rest, None, history)
                solution, small = replace(last, n_iter=solution.n_iter + last.n_iter), None
        else:
            solution = _solve(problem, alpha, path, effort, start, history)
        path.append(solution)
        if history is None:
            context.advance()


def _solve(
    problem: LinearProblem,
    alpha: float,
    earlier: list[Solution],
    effort: Effort,
    start: Array | None,
    history: History | None,
) -> Solution:
    objective = problem.smooth_objective(alpha)
    start = _next_start(objective, earlier, start)
    if effort.solver == "gradient":
        history = history or History(objective.samples.context)
        return replace(gradient_descent(objective, start, effort, history), alpha=alpha)
    return replace(minimize(objective, start, effort, history), alpha=alpha)


def _next_start(objective: Objective, earlier: list[Solution], start: Array | None) -> Array | None:
    """Under a smooth penalty the path is smooth, and its moves shrink or grow steadily."""
    shape, size = objective.zeros().shape, objective.zeros().size
    trail = [solution.dense(size).reshape(shape) for solution in earlier[-3:]]
    if not trail:
        return (
            None if start is None else start.reshape(shape) * objective.by_row(objective.norms > 0)
        )
    if len(trail) < 3:
        return trail[-1]
    before, after = np.diff(trail, axis=0) * objective.by_row(objective.norms)
    ratio = np.vdot(before, after) / (np.vdot(before, before) or 1)
    return trail[-1] + min(max(ratio, 0), 1) * (trail[-1] - trail[-2])
