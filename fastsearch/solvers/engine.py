"""Solve any `LinearProblem` along falling alphas, and certify any model of it."""

from dataclasses import replace
from itertools import groupby
from math import isnan

import numpy as np

from fastsearch.problems.certificate import Certificate, from_gap
from fastsearch.problems.least_squares import SquaredFit
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers import plan
from fastsearch.solvers.quadratic.least_squares import LeastSquaresSubproblem
from fastsearch.solvers.solution import Effort, Solution
from fastsearch.solvers.subproblem import Subproblem
from fastsearch.solvers.working_set import WorkingSet

HUGE_ALPHA = 1e100  # It holds every penalised coefficient at 0.
STATIONARY = 1e-12  # Relative to the slope.
NOTABLE = 0.25  # Of the largest correlation.
LEEWAY = 10  # A grid goes at least a hundred times further, which leaves such a column ten.
REFIT_STEPS = 100
HOPELESS_ROUNDS = 2  # For each alpha of a path on which the loss would fall for ever.


def solve_path(
    problem: LinearProblem,
    alphas: Array,
    effort: Effort,
    start: Array | None = None,
    history: History | None = None,
) -> list[Solution]:
    """Minimise at each alpha in turn, from the values `start` that `Datafit.join` gives."""
    fit = problem.datafit
    if not isinstance(fit, SmoothFit):
        assert isinstance(fit, SquaredFit)
        subproblem = LeastSquaresSubproblem(
            fit.columns, fit.width, problem.penalty, len(alphas) > 1
        )
        return _on_working_set(problem, subproblem, alphas, effort, start, history)
    # Alphas fall, so those with kinks come first: at 0, only bounds leave any.
    smooth = np.where(alphas > 0, problem.is_smooth(1.0), 0 in alphas and problem.is_smooth(0.0))
    solutions: list[Solution] = []
    if not smooth.all():
        solutions = _by_proximal_newton(problem, fit, alphas[~smooth], effort, start, history)
    if smooth.any():
        from fastsearch.solvers.newton.path import extend_path  # It loads SciPy, unlike the Lasso.

        extend_path(solutions, problem, alphas[smooth], effort, start, history)
    return solutions


def solve(
    problem: LinearProblem,
    alpha: float,
    effort: Effort,
    start: Array | None = None,
    history: History | None = None,
) -> Solution:
    return solve_path(problem, np.array([float(alpha)]), effort, start, history)[0]


def certify(
    problem: LinearProblem, alpha: float, w: Array, b: Array | float, tol: float
) -> Certificate:
    """The certificate of the model X w + b, from anywhere."""
    fit, values = problem.datafit, problem.datafit.join(w, b)
    if not isinstance(fit, SmoothFit):
        assert isinstance(fit, SquaredFit)
        return problem.certify(alpha, values, tol, float(np.sum((b - fit.intercept(w)) ** 2)) / 2)
    if problem.is_smooth(alpha) and not values[fit.norms == 0].any():
        from fastsearch.solvers.newton.driver import assess

        objective = problem.smooth_objective(alpha)
        proof = assess(objective, values.reshape(objective.zeros().shape), tol)
    else:
        proof = problem.certify(alpha, values, tol)
    if not isnan(proof.gap) and (message := _why_no_optimum(problem, fit, alpha, values)):
        return replace(proof, converged=False, message=message)
    if proof.converged or isnan(proof.gap) or not np.isfinite(proof.primal):
        return proof
    # This point's own dual point proves too little, so the optimum's serves.
    effort = Effort(min(tol, proof.gap / proof.primal) / 100, REFIT_STEPS)
    best = solve(problem, alpha, effort, values).certificate
    gap = np.fmin(proof.gap, proof.primal - best.dual)
    rounding = problem.factor(alpha) * float(fit.rounding(proof.primal / problem.factor(alpha)))
    return from_gap(proof.primal, gap, proof.kkt_violation, tol, rounding)


def largest_alpha(problem: LinearProblem) -> float:
    """The least alpha at which each coefficient with a threshold is as near 0 as it may be."""
    return entry_alphas(problem)[0]


def entry_alphas(problem: LinearProblem) -> tuple[float, float]:
    """Where a first coordinate would leave the null model, and where the one that is most
    correlated with the slope would, or less if another of note comes much later. They differ if
    the columns' units or weights do."""
    fit, penalty = problem.datafit, problem.penalty
    z = penalty.project(fit.null_point)
    corr = _correlations(problem, z)
    if penalty.violation(z, corr)[penalty.free].max(initial=0) > STATIONARY * fit.slope_norm:
        # The others answer to what the free columns leave unexplained.
        only_free = solve(problem, HUGE_ALPHA, Effort(STATIONARY, REFIT_STEPS))
        corr = _correlations(problem, only_free.dense(len(z)) * fit.norms)
    limited = (penalty.l1 > 0) & (penalty.l1 < np.inf)
    pull, l1 = np.append(penalty.pull(corr)[limited], 0), np.append(penalty.l1[limited], 1)
    entries = pull / l1
    notable = entries[pull >= NOTABLE * pull.max()].min() * LEEWAY
    return float(entries.max()), float(min(entries[pull.argmax()], notable))


def _correlations(problem: LinearProblem, z: Array) -> Array:
    coordinates = np.flatnonzero(z)
    return problem.datafit.evaluate(coordinates, z[None, coordinates]).corr[:, 0]


def _on_working_set(
    problem: LinearProblem,
    subproblem: Subproblem,
    alphas: Array,
    effort: Effort,
    start: Array | None,
    history: History | None,
) -> list[Solution]:
    fit = problem.datafit
    window = plan.window(fit.samples, fit.vectors)
    loop = WorkingSet(problem, subproblem, alphas, effort.tol, effort.max_iter, window)
    return loop.run(None if start is None else start * fit.norms, history)


def _by_proximal_newton(
    problem: LinearProblem,
    fit: SmoothFit,
    alphas: Array,
    effort: Effort,
    start: Array | None,
    history: History | None,
) -> list[Solution]:
    from fastsearch.solvers.newton.driver import is_large
    from fastsearch.solvers.newton.proximal import ProximalNewton

    if is_large(fit.objective):
        fit.context.team.limit_blas()
    fit.compress()
    on_path = len(alphas) > 1

    def solved(effort: Effort) -> list[Solution]:
        subproblem = ProximalNewton(fit, on_path)
        return _on_working_set(problem, subproblem, alphas, effort, start, history)

    def why_no_optimum(solution: Solution) -> str:
        return _why_no_optimum(problem, fit, solution.alpha, solution.dense(fit.size))

    solutions: list[Solution] = []
    null = fit.null_point * fit.scale
    if on_path and not problem.penalty.bounded and _why_no_optimum(problem, fit, alphas[0], null):
        solutions = solved(Effort(effort.tol, min(effort.max_iter, HOPELESS_ROUNDS)))
    if not (solutions and why_no_optimum(solutions[0])):  # From afar, slow steps can mislead.
        solutions = solved(effort)
    # Whether an optimum exists depends on the free columns alone, so one alpha speaks for the like.
    for _, run in groupby(solutions, key=lambda solution: solution.alpha > 0):
        alike = list(run)
        message = why_no_optimum(alike[0])
        for solution in alike if message else ():
            solution.certificate = replace(solution.certificate, converged=False, message=message)
    return solutions


def _why_no_optimum(problem: LinearProblem, fit: SmoothFit, alpha: float, values: Array) -> str:
    """A certificate's message, if from that point the free columns can lower the loss for ever."""
    from fastsearch.solvers.newton.verdicts import no_optimum, receding_direction

    objective, penalty = fit.objective, problem.penalty.times(float(alpha))
    rows = np.flatnonzero(penalty.free[:: fit.width])
    if objective.loss.no_optimum is None or not (rows < len(objective.norms) - 1).any():
        return ""
    point = objective.at(values.reshape(objective.zeros().shape))
    direction = receding_direction(objective, point, rows, penalty)
    return "" if direction is None else no_optimum(objective, direction)
