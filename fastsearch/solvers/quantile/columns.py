"""Column generation: solve on some columns, and bring in those whose dual constraint is broken."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.problems.quantile import QuantileProblem
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.quantile import interior
from fastsearch.solvers.quantile.program import ImplicitDesign, OrthogonalDesign, Program, Solution

FEW_COLUMNS = 64  # So many cost less in one program than in several.
MOST_COLUMNS = 15_000  # Each step factors a dense matrix of this order, of 1.8 GB.
MOST_DENSE = 1 << 26  # Entries of the copy that ill-conditioned columns need.
STALLED = 1e-9  # A relative gap above this, at the end, is put down to the columns' condition.


class Merged(NamedTuple):
    """Rows that each stand for many: their weighted means in the solver's variables."""

    rows: Array
    y: Array
    weights: Array


class Answer(NamedTuple):
    theta: Array
    dual: float  # A lower bound on the optimum.
    steps: int


def solve_columns(
    problem: QuantileProblem, samples: Samples, merged: Merged, theta: Array, rough: float
) -> Answer:
    """Solve on these rows, whose weights sum to 1 with the merged ones'."""
    useful = np.flatnonzero(problem.scale)
    if len(useful) <= (FEW_COLUMNS if problem.alpha else samples.shape[0]):
        columns = useful
    else:
        columns = np.flatnonzero(theta[:-1])
    whole = _design(problem, samples, merged, np.arange(len(problem.scale)), penalised=False)
    steps = 0
    while True:
        solution, taken = _solve_on(problem, samples, merged, columns, theta, rough)
        steps += taken
        theta = np.zeros(len(theta))
        theta[np.append(columns, -1)] = solution.theta
        if len(columns) == len(useful):
            return Answer(theta, solution.dual, steps)
        u = solution.u[: samples.shape[0] + len(merged.y)]
        excess = (np.abs(whole.rmatvec(u)) - whole.rounding)[:-1] - problem.alpha * problem.scale
        excess[columns] = 0
        broken = np.flatnonzero(excess > 0)
        if not len(broken) or samples.context.expired:
            limits = problem.alpha * problem.scale[broken]
            shrinkage = (limits / (limits + excess[broken])).min(initial=1.0)
            return Answer(theta, shrinkage * solution.dual, steps)
        worst = broken[np.argsort(-excess[broken])[: max(len(columns), FEW_COLUMNS)]]
        columns = np.union1d(columns, worst)


def _design(
    problem: QuantileProblem, samples: Samples, merged: Merged, columns: Array, penalised: bool
) -> ImplicitDesign:
    X = samples.X.take_columns(columns) if 0 < len(columns) < samples.shape[1] else samples.X
    extra = merged.rows[:, np.append(columns, -1)]
    standard = problem.center[columns], problem.scale[columns]
    return ImplicitDesign(X, *standard, float(problem.fit_intercept), extra, penalised)


def _solve_on(
    problem: QuantileProblem,
    samples: Samples,
    merged: Merged,
    columns: Array,
    theta: Array,
    rough: float,
) -> tuple[Solution, int]:
    if len(columns) > MOST_COLUMNS:
        raise ValueError(
            f"Quantile regression is exact on at most {MOST_COLUMNS:,} columns in play, and this "
            f"problem needs {len(columns):,}. Raise alpha, or drop columns."
        )
    design = _design(problem, samples, merged, columns, penalised=problem.alpha > 0)
    weights = np.append(samples.weights, merged.weights)
    limits = problem.alpha * problem.scale[columns[design.penalised]]
    program = Program(
        design,
        np.concatenate([samples.y, merged.y, np.zeros(len(limits))]),
        np.append((problem.quantile - 1) * weights, -limits),
        np.append(problem.quantile * weights, limits),
    )
    context = samples.context
    rounding = problem.rounding(theta)
    start = theta[np.append(columns, -1)]
    solution, steps = interior.minimise(program, start, rough, rounding, context)
    stalled = solution.primal - solution.dual > STALLED * solution.primal + rounding
    if stalled and not (rough or context.expired) and len(program.y) * len(start) <= MOST_DENSE:
        basis = OrthogonalDesign(design.dense())
        shifted = replace(program, A=basis, y=program.residuals(start))
        solution, more = interior.minimise(
            shifted, np.zeros(basis.Q.shape[1]), 0, rounding, context
        )
        solution = solution._replace(theta=start + basis.original(solution.theta))
        steps += more
    if solution.active is not None:
        solution.theta[design.penalised[solution.active[len(weights) :]]] = 0
    return solution, steps
