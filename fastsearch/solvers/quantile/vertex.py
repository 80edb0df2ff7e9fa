"""From an interior point near the optimum to a vertex, with its exact dual point."""

import numpy as np

from fastsearch.linalg.cholesky import EPS, equilibrated
from fastsearch.linalg.pivoted import pivoted_cholesky
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.quantile.program import Program, Solution

REFINEMENTS = 2  # The normal equations square the condition number; a second solve mends that.
LEAST_WEIGHT = 1e-3  # Of an active row whose u is at a bound, so that it still counts in the rank.
FLAT = 1e-9  # A score that changes by this share of a direction's length is rounding error.
MOST_SLIDING = 2e9  # Entries read. Any point of the optimal face is as good as its vertices.


def nearby_vertex(
    program: Program, theta: Array, u: Array, active: Array, context: Context
) -> Solution | None:
    """Make the `active` rows' residuals 0, and put the others' u at a bound.

    None if no feasible u results. The solution's gap tells whether `active` was guessed right.
    """
    A, low, high = program.A, program.low, program.high
    weights = active * (np.minimum(u - low, high - u) / (high - low) + LEAST_WEIGHT)
    G, scale = equilibrated(A.gram(weights))
    factor = pivoted_cholesky(G, 16 * len(G) * EPS, context)
    if factor is None:
        return None

    def solve(v: Array) -> Array:
        out = np.zeros(len(v))
        out[factor.kept] = factor.back(factor.back((scale * v)[factor.kept], transposed=True))
        return scale * out

    u = np.where(active, u, np.where(program.residuals(theta) > 0, high, low))
    for _ in range(REFINEMENTS):
        theta = theta + solve(A.rmatvec(weights * program.residuals(theta)))
        u = np.clip(u - weights * A.matvec(solve(A.rmatvec(u))), low, high)
    if not program.is_feasible(u):
        return None
    free = len(factor.rest)
    if 0 < free * (A.size + free * len(theta)) <= MOST_SLIDING:
        directions = factor.null_basis() * np.where(scale > 0, scale, 1)[:, None]
        theta, active = _slide(program, theta, active.copy(), directions, context)
    residuals = program.residuals(theta)
    return Solution(theta, program.value(residuals), u, float(u @ residuals), active)


def _slide(
    program: Program, theta: Array, active: Array, directions: Array, context: Context
) -> tuple[Array, Array]:
    """Where the optimum is a whole face, go along each of its directions to the nearest edge."""
    residuals = program.residuals(theta)
    while directions.size and not context.expired:
        direction, directions = directions[:, 0], directions[:, 1:]
        change = program.A.matvec(direction)
        moving = np.flatnonzero(~active & (np.abs(change) > FLAT * np.abs(direction).max()))
        if not len(moving):  # The columns themselves are dependent.
            continue
        row = moving[np.argmin(np.abs(residuals[moving] / change[moving]))]
        length = residuals[row] / change[row]
        theta = theta + length * direction
        residuals -= length * change
        active[row] = True
        entries = program.A.rmatvec((np.arange(len(active)) == row).astype(float))
        directions -= np.outer(direction, entries @ directions / change[row])
    return theta, active
