"""Many small classifiers on one kernel matrix, in a few compiled calls.

One by one, such machines spend most of their time in the interpreter.
"""

from math import inf

import numpy as np

from fastsearch.problems.kernel import verdict
from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.matrices import KernelMatrix, LinearMatrix, SymmetricMatrix
from fastsearch.runtime.arrays import EPS, Array
from fastsearch.solvers.smo.descent import step_budget
from fastsearch.solvers.smo.driver import AIM, MOST_TIGHTENING, STIFFNESS, TRIES_AT_ONCE, Solution
from fastsearch.solvers.smo.progress import Settings

LARGEST_MACHINE = 1024  # Beyond this, float32 steps save more than the interpreter takes.
MOST_ROWS = 4096  # From memory: their matrix is 128 MiB.
WORK = 8  # A machine takes about as long as reading this many entries for each of its values.


def suits(K: KernelMatrix, ids: Array, sizes: Array, reach: float, settings: Settings) -> bool:
    """For machines of those sizes among the rows `ids`, whose bounds are up to `reach`."""
    m, largest = len(ids), sizes.max()
    if not (sizes.all() and largest <= LARGEST_MACHINE and m <= MOST_ROWS):
        return False
    scale = K.largest_diagonal(ids) * reach
    if isinstance(K, LinearMatrix) and scale > STIFFNESS:
        return False
    exact = largest * scale * EPS < AIM * settings.tol
    return bool(exact and 8 * m * m <= settings.memory and settings.max_iter == inf)


def solve_together(
    K: SymmetricMatrix, dual: Dual, edges: Array, settings: Settings
) -> list[Solution | None]:
    """`dual` joins the problems, which part at `edges`. None is for one that needs a `Solver`."""
    team = K.context.team
    places = K.columns[dual.ids]
    spans = np.column_stack([edges[:-1], edges[1:]])
    sizes = np.diff(edges)
    budget = step_budget(int(sizes.max()))
    goals = np.full(len(spans), AIM * settings.tol)
    figures = np.full((len(spans), 5), np.nan)

    def descend(which: Array) -> None:
        if not K.context.expired:
            out = figures[which]
            problems = dual.state, spans[which], goals[which]
            dual.kernels.descend_each(K.values, places, *problems, budget, out)
            figures[which] = out

    waiting = np.arange(len(spans))
    for _ in range(TRIES_AT_ONCE):
        pieces = team.split(len(waiting), WORK * float(sizes[waiting] @ sizes[waiting]))
        team.map(descend, [waiting[at] for at in pieces])
        top, bottom, intercepts, bounds, gaps = figures.T
        violations = np.maximum(top, intercepts) - np.minimum(bottom, intercepts)
        relative = gaps / np.maximum(abs(bounds + gaps), np.finfo(float).tiny)
        excess = relative / settings.largest_gap
        waiting = np.flatnonzero((excess > 1) & (violations <= settings.tol))
        if not len(waiting):
            break
        goals = violations / (2 * excess).clip(1, MOST_TIGHTENING)
    squares = np.add.reduceat(dual.beta * (dual.y - dual.residual), edges[:-1])
    primals = bounds + gaps
    found = np.column_stack([primals, np.minimum(bounds, primals), relative, violations])
    rules = settings.tol, settings.definite, settings.largest_gap
    solutions: list[Solution | None] = []
    for (first, last), own, intercept, square in zip(
        spans.tolist(), found.tolist(), intercepts.tolist(), squares.tolist(), strict=True
    ):
        proof = verdict.of_figures(*own, *rules)  # type: ignore[call-arg]
        solution = Solution(dual.beta[first:last], intercept, 1.0, square, int(own[0] != 0), proof)
        solutions.append(solution if proof.converged else None)
    return solutions
