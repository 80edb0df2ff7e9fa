"""Solving a model's machines, together or one by one, and scoring their rows in folds.

A fold is the same dual with its rows' bounds set to zero, so their scores are its residuals.
"""

from dataclasses import replace
from math import ceil, inf
from typing import Any, NamedTuple

import numpy as np

from fastsearch.estimators.kernel_svm.data import Machine, Training
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.rules import seed_of
from fastsearch.solvers.smo import Settings, Solution, Solver, together

SHARED_WORK = 3e6  # A machine of fewer multiply-adds is mostly Python, and threads only contend.
FOLDS = 5
# Two numbers need no more scores of a class than these, so a large problem skips some folds.
ENOUGH_ROWS = 400
FEWEST_FOLDS = 2
# For a fold that starts from the whole solution. Its scores serve only to fit two numbers, whose
# sampling error is far above this.
# The gap is mostly C times the free rows' violations, so it is allowed to grow with them.
FOLD_TOLERANCE = 0.03
FOLD_GAP = 0.3
LIKELY = 0.4  # A row that is further from its margin seldom crosses it in a fold.


class Trained(NamedTuple):
    solution: Solution
    held_out: Any = None  # Three rows: scores from folds that lacked them, labels and weights.
    shortfall: Certificate | None = None  # That of a fold which did not converge.


def train(
    K: KernelMatrix,
    data: Training,
    machines: list[Machine],
    C: float,
    settings: Settings,
    history: History,
    start: Array | None,
    folds: Array | None,
) -> list[Trained]:
    """`start` is a table of multipliers."""
    context = K.context
    found: list[Any] = [None] * len(machines)
    fits = 1 if folds is None else 1 + FOLDS
    context.expect(len(machines) * fits, "machine")
    several = len(machines) > 1 or folds is not None
    if several and start is None and machines[0].nu is None and inf > C:
        found = _together(K, data, machines, C, settings, history, folds) or found
    left = [k for k, trained in enumerate(found) if trained is None]
    context.advance((len(machines) - len(left)) * fits, "machine")
    work = K.cost * sum(len(machines[k].ids) ** 2 for k in left)
    across = K.threaded and context.team.size <= len(left) < work / SHARED_WORK
    if across:
        settings = replace(settings, memory=settings.memory / context.team.size)

    def alone(k: int) -> None:
        machine = machines[k]
        solver = Solver(K, machine.ids, settings, history, fits)
        dual = machine.dual(C, context)
        beta = None if start is None else machine.unscaled(start[machine.cells])[0]
        found[k] = Trained(solver.solve(dual, beta))
        context.advance(1, "machine")
        if folds is not None:
            found[k] = _with_folds(found[k].solution, folds[machine.ids], C, solver, machine, dual)

    context.team.map(alone, left) if across else list(map(alone, left))
    return found


def deal_folds(data: Training, random_state: Any) -> Array:
    """Each row's fold: each class is dealt out in a random order, rows of no weight last."""
    shuffled = np.random.default_rng(seed_of(random_state)).permutation(len(data.y))
    order = np.lexsort([shuffled, data.y, data.sample_weight == 0])
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % FOLDS
    return folds


def _together(
    K: KernelMatrix,
    data: Training,
    machines: list[Machine],
    C: float,
    settings: Settings,
    history: History,
    folds: Array | None,
) -> list[Trained | None] | None:
    """None for a machine, or for all, that must be solved alone."""
    sizes = np.array([len(machine.ids) for machine in machines])
    rows = data.y.argsort(kind="stable")  # So that a machine reads two runs of each line.
    if len(rows) > together.MOST_ROWS:
        return None
    ids, lines, y, weights = map(np.concatenate, zip(*(m[:4] for m in machines), strict=True))
    joined = Machine(ids, lines, y, weights, "classes", None)
    if not together.suits(K, rows, sizes, C * joined.weights.max(), settings):
        return None
    whole = K.whole(rows)
    edges = np.append(0, np.cumsum(sizes))
    solutions = together.solve_together(whole, joined.dual(C, K.context), edges, settings)
    sample = np.array([np.zeros(edges[-1]), joined.y, joined.weights])
    for fold in range(0 if folds is None else FOLDS):
        held_out = folds[joined.ids] == fold  # type: ignore[index]
        dual = joined._replace(weights=np.where(held_out, 0, joined.weights)).dual(C, K.context)
        fits = together.solve_together(whole, dual, edges, settings)
        intercepts = np.repeat([fit.intercept if fit else 0.0 for fit in fits], sizes)
        sample[0, held_out] = (dual.y - dual.residual + intercepts)[held_out]
        solutions = [fit and solution for fit, solution in zip(fits, solutions, strict=True)]
    for solution in filter(None, solutions):
        history.record(solution.certificate.primal, solution.certificate.gap)
    return [
        Trained(solution, sample[:, first:last]) if solution else None
        for solution, first, last in zip(
            solutions, edges.tolist(), edges[1:].tolist(), strict=False
        )
    ]


def _with_folds(
    solution: Solution, folds: Array, C: float, solver: Solver, machine: Machine, solved: Dual
) -> Trained:
    """Each fold starts from the solved dual, and uses the solver's kept kernel values."""
    sample = np.array([np.zeros(len(folds)), machine.y, machine.weights])
    if not len(folds):
        return Trained(solution, sample)
    tol = max(solver.settings.tol, FOLD_TOLERANCE)
    solver = solver.with_settings(replace(solver.settings, tol=tol, largest_gap=FOLD_GAP))
    survey = solved.survey()
    up, down = solved.slopes(survey) - survey.intercept
    likely = np.minimum(-up, down) < LIKELY * (abs(solved.rho(survey)) if solved.homogeneous else 1)
    shortfall = None
    rarer = int(np.bincount(machine.y > 0, minlength=2).min())
    count = min(max(ceil(FOLDS * ENOUGH_ROWS / max(rarer, 1)), FEWEST_FOLDS), FOLDS)
    for fold in range(count):
        held_out = folds == fold
        if held_out.any():
            rest = machine._replace(weights=np.where(held_out, 0, machine.weights))
            dual = rest.dual(C, solver.K.context)
            fit = solver.solve_from(dual, solved, likely)
            solver.K.context.advance(1, "machine")
            sample[0, held_out] = (dual.y - dual.residual + fit.intercept)[held_out] / fit.scale
            if not fit.certificate.converged:
                shortfall = fit.certificate
    return Trained(solution, sample[:, folds < count], shortfall)
