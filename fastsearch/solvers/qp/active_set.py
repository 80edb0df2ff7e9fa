"""The primal-dual active set method: hold a guessed set of limits exactly, then mend the guess.

It may cycle, so it is only ever tried. From a good guess it ends in a round or two, with its
limits met exactly and its other multipliers exactly zero, as no interior point can be.
"""

from math import inf

import numpy as np

from fastsearch.runtime.arrays import Array
from fastsearch.solvers.qp.program import Candidate, Equilibrated
from fastsearch.solvers.qp.systems import REMOVED

PROXIMAL = 1e-11  # Lets dependent rows and flat directions be factored. Refinement removes it.
REFINEMENTS = 8
ROUNDING = 1e-14  # A residual or a breach below this share of its terms is none.


def active_set(
    program: Equilibrated, sides: Array, u: Array, rounds: int, tol: float
) -> Candidate | None:
    """A solution within `tol`, or None. `sides` is -1 on a lower limit, 1 on an upper, else 0."""
    n = program.n
    lower, upper = program.limits
    equal = lower == upper
    sides = np.where(equal, 1, sides)
    u = u.copy()
    for _ in range(rounds):
        gradient = _solve_on(program, sides, u)
        products = program.products
        values = np.concatenate([u[:n], products[1, n:]])
        multipliers = np.concatenate([-gradient * (sides[:n] != 0), u[n:]])
        wrong = (sides * multipliers < 0) & ~equal
        multipliers[wrong] = u[n:][wrong[n:]] = 0
        margin = ROUNDING * np.concatenate([np.abs(u[:n]), products[2, n:]])
        broken = ((values - upper > margin) * 1 - (lower - values > margin)) * (sides == 0)
        settled = not (broken.any() or wrong.any())
        found = program.within_bounds(u, multipliers[:n])
        if found.errors.worst <= (tol if settled else min(tol, 100 * ROUNDING)):
            return found
        if settled or found.errors.worst == inf:
            break
        sides = sides * ~wrong + broken
    return None


def _solve_on(program: Equilibrated, sides: Array, u: Array) -> Array:
    """Move u to the optimum with the limits `sides` as equalities. Gives Px + q + A'y there."""
    n, system, products = program.n, program.system, program.products
    limit = np.where(sides > 0, program.limits[1], program.limits[0])
    unknown = sides != 0
    unknown[:n] ^= True
    limit[sides == 0] = 0
    u[:n] = np.where(unknown[:n], u[:n], limit[:n])
    u[n:] *= unknown[n:]
    shift = np.where(unknown, PROXIMAL, REMOVED)
    shift[n:] *= -1
    system.factor(shift)
    target = np.concatenate([-program.q, limit[n:]])
    step = np.empty_like(u)
    before = inf
    for remaining in range(REFINEMENTS, -1, -1):
        system.products(u, products)
        residual = target - products[0] - products[1]
        open_residual = residual * unknown
        size = np.abs(open_residual).max()
        if not (remaining and size < before / 2):
            break
        if before < inf and (np.abs(open_residual) <= ROUNDING * products[2]).all():
            break
        before = size if remaining < REFINEMENTS else np.finfo(float).max
        system.solve(open_residual, step, 0, step)
        u += step * unknown
    return -residual[:n]
