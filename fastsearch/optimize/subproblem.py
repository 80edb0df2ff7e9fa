"""The quadratic programs that a constrained search poses at a point, in the step d."""

from math import inf
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsearch.optimize.lagrangian import Linearisation, Program
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, OutOfTime
from fastsearch.solvers import qp
from fastsearch.solvers.qp.systems import DENSE_ORDER

# Derivatives from forward differences make a repeated row differ from its copy by about 1e-8.
# This tolerance lets the two pass as one.
STEP_TOL = 1e-4
STEP_ITERATIONS = 60  # A feasible subproblem seldom takes half as many.


class Quadratic(NamedTuple):
    """The form d'Bd, as z'Pz for z = (d, links d). A limited memory's links keep P sparse."""

    P: Any
    links: Array | None = None


class Step(NamedTuple):
    d: Array
    multipliers: Array
    bound_multipliers: Array

    @property
    def signs(self) -> Array:
        """Which limits hold it, as the guess for the next."""
        return np.append(self.bound_multipliers, self.multipliers)


def diagonal(entries: Array) -> Any:
    return np.diag(entries) if len(entries) < DENSE_ORDER else sparse.diags_array(entries)


def solve_convex(
    program: qp.QuadraticProgram, guess: Array | None, deadline: float, tol: float = 1e-8
) -> qp.Solution:
    with Context(max_time=deadline - perf_counter()) as context:
        found = qp.solve(
            program, context, tol, STEP_ITERATIONS, guess=guess, trusted=True, prove=False
        )
    if found.outcome is qp.Outcome.MAX_TIME:
        raise OutOfTime
    return found


def best_step(
    program: Program,
    at: Linearisation,
    form: Quadratic,
    guess: Array | None = None,
    *,
    held: Array | None = None,
    penalties: Array | None = None,
) -> Step | None:
    """Minimise g'd + d'Bd / 2 within the bounds and the rows' linearisations; None if it can't.

    The rows `held` count as equalities. With `penalties`, a row may be broken at that price.
    """
    n, m = len(at.x), len(at.c)
    equality = program.rows.equality if held is None else held
    lower = np.append(program.box.lower - at.x, np.where(equality, -at.c, -inf))
    upper = np.append(program.box.upper - at.x, -at.c)
    posed = qp.QuadraticProgram(form.P, at.g, at.J, lower, upper)
    if form.links is not None:
        posed = _linked(posed, form.links)
    if penalties is not None:
        posed = _elastic(posed, penalties, equality)
    width = len(posed.q)
    signs = np.zeros(len(posed.lower))
    if guess is not None:
        signs[:n], signs[width : width + m] = guess[:n], guess[n:]
    found = solve_convex(
        posed, signs if penalties is None else None, program.objective.deadline, STEP_TOL
    )
    if not found.errors.primal <= STEP_TOL or found.errors.worst == inf:
        return None
    return Step(found.x[:n], found.multipliers[width : width + m], found.multipliers[:n])


def _linked(posed: qp.QuadraticProgram, links: Array) -> qp.QuadraticProgram:
    """Add the variables t and the rows links d - t = 0."""
    k, n = links.shape
    blocks = [[sparse.coo_array(posed.A), None], [sparse.coo_array(links), -sparse.eye_array(k)]]
    return qp.QuadraticProgram(
        posed.P,
        np.append(posed.q, np.zeros(k)),
        sparse.block_array(blocks),
        np.append(np.insert(posed.lower, n, np.full(k, -inf)), np.zeros(k)),
        np.append(np.insert(posed.upper, n, np.full(k, inf)), np.zeros(k)),
    )


def _elastic(posed: qp.QuadraticProgram, penalties: Array, equality: Array) -> qp.QuadraticProgram:
    """Add a variable >= 0 for each way in which a row can be broken."""
    rows = np.append(np.arange(len(equality)), np.flatnonzero(equality))
    k, n = len(rows), len(posed.q)
    signs = np.where(np.arange(k) < len(equality), -1.0, 1.0)
    slacks = sparse.coo_array((signs, (rows, np.arange(k))), (posed.A.shape[0], k))
    P = sparse.coo_array(posed.P)
    P.resize((n + k, n + k))
    return qp.QuadraticProgram(
        P,
        np.append(posed.q, penalties[rows]),
        sparse.hstack([sparse.coo_array(posed.A), slacks]),
        np.insert(posed.lower, n, np.zeros(k)),
        np.insert(posed.upper, n, np.full(k, inf)),
    )
