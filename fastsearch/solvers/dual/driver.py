"""Fit or judge one machine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fastsearch.data.lines import Lines
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.hinge import Hinge, Judged, Pair
from fastsearch.runtime.context import History
from fastsearch.solvers.dual.augmented import newton_steps
from fastsearch.solvers.dual.coordinate import coordinate_steps, side_by_side
from fastsearch.solvers.dual.methods import Budget, Method, Outcome, follow, for_judging, in_turn
from fastsearch.solvers.dual.squared import compiled_steps, one_after_another
from fastsearch.solvers.dual.tall import sampled_start, with_shortcuts

NEGLIGIBLE_LOSS = 1e-4  # With |w|^2 below this share of the least cost, the margin is hard.


def solve_hinge(
    problem: Hinge, lines: Lines, start: Judged, budget: Budget, history: History
) -> Outcome:
    """`start` is fresh and feasible."""
    tol = budget.tol

    def combine(best: Pair, bound: Pair) -> Judged:
        return problem.judged(problem.pair(best.w, best.b, bound.a), tol)

    sweeps, newton = _methods(problem, lines, budget)
    compiled = partial(compiled_steps, problem, lines, budget, history)
    return follow([sweeps, compiled, newton], start, combine, budget, history)


@np.errstate(over="ignore", invalid="ignore")
def begin_together(
    problems: list[Hinge], lines: Lines, budget: Budget
) -> tuple[list[Judged], Budget]:
    """Starts for machines that share their first method's work from 0, and what that leaves."""
    if not budget.passes:
        return one_after_another(problems, lines, budget), budget
    pairs, passes = side_by_side(problems, lines, budget)
    steps = [
        p.mended(p.judged(pair, budget.tol), budget.tol)
        for p, pair in zip(problems, pairs, strict=True)
    ]
    starts = [Judged(pair, proof, [(proof.primal, proof.gap)]) for pair, proof, _ in steps]
    return starts, budget._replace(passes=max(budget.passes - passes, 0))


def assess_hinge(
    problem: Hinge, lines: Lines, pair: Pair, tol: float, passes: float
) -> Certificate:
    """The certificate of any point. If its multipliers prove too little, the optimum's serve."""
    if (start := problem.judged(pair, tol)).certificate.converged:
        return start.certificate
    budget, history = for_judging(tol, passes), History(problem.X.context)
    best = solve_hinge(problem, lines, start, budget, history).pair
    return problem.judged(pair._replace(a=best.a, dual_w=best.dual_w), tol).certificate


def _methods(problem: Hinge, lines: Lines, budget: Budget) -> list[Method]:
    return [partial(method, problem, lines, budget) for method in (coordinate_steps, _by_newton)]


def _by_newton(problem: Hinge, lines: Lines, budget: Budget, start: Judged) -> Iterator[Judged]:
    tol, pair = budget.tol, start.pair
    if not pair.w.any() and (sampled := sampled_start(problem, pair)) is not pair:
        nearer = problem.judged(sampled, tol).certificate.primal < start.certificate.primal
        pair = sampled if nearer else pair
    least = problem.costs.min(where=problem.costs > 0, initial=np.inf)
    for step in with_shortcuts(problem, pair, newton_steps(problem, pair, tol), tol):
        yield step if problem.squared else problem.without_slack(step, tol)
        square = problem.separating_scale(step.pair) ** 2 * float(step.pair.w @ step.pair.w)
        if 0 < square < min(tol, NEGLIGIBLE_LOSS) * least:
            yield from _hard_margin_steps(problem, lines, square, budget)
            least = 0


def _hard_margin_steps(
    problem: Hinge, lines: Lines, square: float, budget: Budget
) -> Iterator[Judged]:
    """For a C so large that the answer is the hard margin's, given that |w|^2 <= square.

    Its multipliers sum to |w|^2, so costs of that size do as well, and spare the rounding error.
    """
    tol = budget.tol
    hard = replace(problem, costs=square * (problem.costs > 0), squared=False)
    start = hard.judged(hard.pair(np.zeros(hard.X.shape[1]), 0.0, 0 * hard.costs), tol)
    for _, step in in_turn(_methods(hard, lines, budget._replace(tol=tol / 4)), start):
        yield problem.without_slack(problem.confirmed(step.pair, tol), tol)
        if step.certificate.converged:
            return
