"""A quadratic program, its equilibrated form, and the measure of a point's optimality."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.qp.systems import choose_system

RUIZ_PASSES = 8  # Each halves the logarithm of a row's distance from norm 1.
# Where a residual's own terms vanish, it is judged against this share of the largest.
FLOOR = 1e-4
# Where the objective cancels to nothing, the gap is judged against this share of its terms.
GAP_FLOOR = 1e-5
REACH = 1e4  # An x up to this many times the size of q and of the limits has not run away.


class QuadraticProgram(NamedTuple):
    """Minimise x'Px / 2 + q'x with lower <= (x, Ax) <= upper. Matrices are dense or sparse."""

    P: Any
    q: Array
    A: Any
    lower: Array
    upper: Array


class Errors(NamedTuple):
    """How far a point is from optimal. The first three are relative to the size of their terms."""

    primal: float
    dual: float
    gap: float
    absolute_gap: float
    objective: float
    worst: float  # Of the first three; inf where any is NaN.


class Candidate(NamedTuple):
    """A point in equilibrated units. A multiplier is positive on an upper limit."""

    u: Array  # x, then the multipliers y of the rows.
    z: Array  # The multipliers of the bounds.
    errors: Errors


class Equilibrated:
    """The program with x, the rows and the objective rescaled so that K's rows have norms near 1.

    K is [[P, A'], [A, 0]]. The user's x and y are `scale` times ours, y also over `cost`.
    """

    def __init__(self, program: QuadraticProgram, context: Context) -> None:
        self.context = context
        self.kernels = context.kernels.interior
        self.n = n = len(program.q)
        size = len(program.lower)
        self.system = system = choose_system(program.P, program.A, context)
        self.scale, self.cost = self.kernels.equilibrate(
            system.largest_entries, system.diagonal, program.q, size, RUIZ_PASSES
        )
        system.rescale(self.scale, self.cost)
        self.q = self.cost * self.scale[:n] * program.q
        self.unit = np.concatenate([1 / self.scale[:n], self.scale[n:]])  # The user's 1.
        self.limits = np.array([program.lower, program.upper]) * self.unit
        self.products = np.empty((3, size))
        self.least_size = 0.0  # The size of x that stands in where the solution is 0.
        forced = max(self.limits[0].max(), -self.limits[1].min())
        self.reach = REACH * max(forced, np.abs(self.q).max())

    def measure(self, u: Array, z: Array) -> Errors:
        """Also leaves the point's products in `products`."""
        self.system.products(u, self.products)
        primal, dual, gap, objective, terms = self.kernels.measure(
            u, z, self.products, self.q, self.limits, self.unit, FLOOR, self.least_size, self.reach
        )
        size = abs(objective) + GAP_FLOOR * terms
        relative = gap / size if size else gap and inf
        worst = max(primal, dual, relative) if primal + dual + relative + size < inf else inf
        return Errors(primal, dual, relative, gap, objective, worst)

    def within_bounds(self, u: Array, z: Array) -> Candidate:
        """A copy of the point, with x moved onto any bound that it breaks."""
        n = self.n
        u = u.copy()
        u[:n] = np.minimum(np.maximum(u[:n], self.limits[0, :n]), self.limits[1, :n])
        return Candidate(u, z.copy(), self.measure(u, z))
