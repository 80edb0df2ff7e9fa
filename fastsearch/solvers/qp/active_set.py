"""The primal-dual active set method: hold a guessed set of limits exactly, then mend the guess.

It may cycle, so it is only ever tried. From a good guess it ends in a round or two, with its
limits met exactly and its other multipliers exactly zero, as no interior point can be.
"""

from math import inf
from typing import Any

from fastsearch.runtime.arrays import Array
from fastsearch.solvers.qp.program import Candidate, Equilibrated
from fastsearch.solvers.qp.systems import REMOVED

PROXIMAL = 1e-11  # Lets dependent rows and flat directions be factored. Refinement removes it.
REFINEMENTS = 8
ROUNDING = 1e-14  # A residual or a breach below this share of its terms is none.
NEARLY = 1e-12  # A guess that is wrong by no more than this is a degenerate solution's.


def active_set(
    program: Equilibrated, sides: Array, u: Array, rounds: int, tol: float
) -> Candidate | None:
    """A solution within `tol`, or None. `sides` is -1 on a lower limit, 1 on an upper, else 0.

    `sides` and `u` are overwritten.
    """
    face = program.kernels.Face(program.q, program.limits, sides, u)
    for _ in range(rounds):
        _solve_on(program, face, u)
        changes, size = face.mend(program.products, ROUNDING)
        if not changes or size <= NEARLY:
            found = program.within_bounds(u, face.z)
            if found.errors.worst <= (min(tol, NEARLY) if changes else tol):
                return found
        if not (changes and size < inf):
            break
    return None


def _solve_on(program: Equilibrated, face: Any, u: Array) -> None:
    """Move u to the optimum with the face's limits as equalities, and leave its products."""
    system = program.system
    face.pose(PROXIMAL, REMOVED)
    system.factor(face.shift)
    before = inf
    for count in range(REFINEMENTS + 1):
        system.products(u, program.products)
        size, relative = face.misfit(program.products)
        if count == REFINEMENTS or relative <= ROUNDING or not size < before / 2:
            break
        before = size if count else inf  # The start's residual has other units than the next.
        system.solve(face.rhs, face.rhs, 0, face.step)
        face.advance()
