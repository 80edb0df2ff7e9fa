"""The vectors that prove a program infeasible or unbounded, each from a program that is neither."""

from collections.abc import Callable
from math import inf

import numpy as np
from scipy import sparse

from fastsearch.runtime.arrays import Array
from fastsearch.solvers.qp.program import QuadraticProgram

Solver = Callable[[QuadraticProgram], tuple[Array, Array]]  # Gives x and the multipliers.

ROUNDING = 1e-11  # The share of its terms that a sum may keep and count as zero.
MARGIN = 1e3  # How many times a proof's strict inequality must outweigh that.


def least_violation(
    program: QuadraticProgram, scale: Array, solve: Solver
) -> tuple[Array, Array | None]:
    """The x within the bounds that breaks the rows least, and Farkas' vector if it breaks them.

    That is w = (z, y) with A'y + z = 0, for which the limits imply w'(x, Ax) < 0. It is the
    multiplier of min |t|^2 / 2 with the limits on Ax - t.
    """
    A = sparse.csr_array(program.A)
    m, n = A.shape
    if not m:
        return np.clip(0, program.lower, program.upper), None
    relaxed = QuadraticProgram(
        sparse.diags_array(np.append(np.zeros(n), np.ones(m))),
        np.zeros(n + m),
        sparse.hstack([A, sparse.diags_array(-1 / scale[n:])]),
        np.insert(program.lower, n, np.full(m, -inf)),
        np.insert(program.upper, n, np.full(m, inf)),
    )
    x, multipliers = solve(relaxed)
    x, y = x[:n], _without_dust(multipliers[n + m :], scale[n:])
    w = np.append(-(y @ A), y)
    limit = np.where(w > 0, program.upper, program.lower)
    unbacked = np.isinf(limit)
    residual = np.abs(w[:n]) * unbacked[:n]
    w[unbacked] = limit[unbacked] = 0
    terms = np.abs(y) @ abs(A)
    doubt = residual @ np.abs(x) + ROUNDING * (np.abs(w) @ np.abs(limit))
    proved = (residual <= MARGIN * ROUNDING * terms).all() and w @ limit < -MARGIN * doubt
    return x, w / np.abs(w).max() if proved else None


def descent_ray(program: QuadraticProgram, scale: Array, solve: Solver) -> Array | None:
    """A direction d with Pd = 0 and q'd < 0 that no limit blocks: -q projected on that cone."""
    n = len(program.q)
    M = sparse.vstack([sparse.csr_array(program.A), sparse.csr_array(program.P)], "csr")
    lower = np.append(np.where(np.isinf(program.lower), -inf, 0), np.zeros(n))
    upper = np.append(np.where(np.isinf(program.upper), inf, 0), np.zeros(n))
    projection = QuadraticProgram(sparse.diags_array(scale[:n] ** -2), program.q, M, lower, upper)
    d = _without_dust(solve(projection)[0], scale[:n])
    values = M @ d
    breach = np.maximum(lower[n:] - values, values - upper[n:])
    open_way = (breach <= ROUNDING * (abs(M) @ np.abs(d))).all()
    falls = program.q @ d < -MARGIN * ROUNDING * (np.abs(program.q) @ np.abs(d))
    return d / np.abs(d).max() if open_way and falls else None


def _without_dust(v: Array, scale: Array) -> Array:
    """Zero what an interior point leaves of entries that should be zero."""
    size = np.abs(v) / scale
    return np.where(size > ROUNDING * size.max(), v, 0)
