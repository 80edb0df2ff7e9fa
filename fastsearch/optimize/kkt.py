"""The Karush-Kuhn-Tucker conditions at a point, each judged against the size of its own terms."""

from dataclasses import dataclass
from itertools import chain
from math import inf
from typing import Any

import numpy as np

from fastsearch.optimize.box import generic_direction
from fastsearch.optimize.lagrangian import Linearisation, Program
from fastsearch.optimize.objective import Point
from fastsearch.optimize.subproblem import diagonal, solve_convex
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import NONNEGATIVE
from fastsearch.solvers import qp

KKT_TOL = 1e-6  # For a point that no search has brought to meet the conditions.
FLOOR = 1e-5  # The share of the largest entry's terms that every entry of the gradient gets.
ZERO = 1e-6  # The share of its floor at which a variable at zero counts in a row's terms.

CONDITIONS = ("stationarity", "primal_feasibility", "dual_feasibility", "complementary_slackness")


@dataclass(frozen=True, eq=False)
class KKTReport:
    """The four KKT conditions at a point. It prints as a table.

    Attributes
    ----------
    stationarity : the largest entry of the Lagrangian's gradient, in absolute value.
    primal_feasibility : the largest violation of a constraint or a bound.
    dual_feasibility : how far the lowest multiplier of an inequality is below zero.
    complementary_slackness : the largest |multiplier * value| of an inequality.
    relative : those four residuals by name, each relative to the size of its terms.
    multipliers : one for each row of the standard form, in the order written.
    bound_multipliers : one for each variable; positive on an upper bound, negative on a lower.
    tol : the relative residual that is allowed.
    convex : whether the user has declared the problem convex.
    """

    stationarity: float
    primal_feasibility: float
    dual_feasibility: float
    complementary_slackness: float
    relative: dict[str, float]
    multipliers: Array
    bound_multipliers: Array
    tol: float
    convex: bool

    @property
    def satisfied(self) -> bool:
        return all(residual <= self.tol for residual in self.relative.values())

    @property
    def global_optimum(self) -> bool:
        """Whether the conditions prove a global optimum, which takes a convex problem."""
        return self.satisfied and self.convex

    def __repr__(self) -> str:
        lines = [f"{'condition':<24}{'residual':>10}{'relative':>10}  holds"]
        for name, relative in self.relative.items():
            label, holds = name.replace("_", " "), "yes" if relative <= self.tol else "no"
            lines.append(f"{label:<24}{getattr(self, name):>10.1e}{relative:>10.1e}  {holds}")
        if self.global_optimum:
            verdict = "hold and the problem is declared convex: x is a global optimum"
        elif self.satisfied:
            verdict = "hold. The problem is not declared convex, so they are only necessary"
        else:
            verdict = f"do not hold within tol={self.tol:g}"
        return "\n".join([*lines, f"The KKT conditions {verdict}."])


def kkt_report(program: Program, x: Array, tol: float, multipliers: Any = None) -> KKTReport:
    """Without `multipliers`, use those that come closest to stationarity."""
    NONNEGATIVE.check("tol", tol)
    point = program.objective.at(x)
    conditions = Conditions(program, point, program.linearise(point), tol)
    given = None if multipliers is None else program.rows.multipliers(multipliers)
    return conditions.report(given, x)


def row_distances(program: Program, at: Linearisation, tol: float) -> Array:
    """Each row's value over its own terms, which no choice of units changes.

    A variable within `tol` of zero may be a rounded zero, so a row is also read with those zeroed.
    """
    box = program.box
    terms = at.row_sizes(np.abs(at.x) + ZERO * box.floor)
    distances = at.c / terms
    dust = np.abs(at.x) <= tol * box.floor
    if (np.abs(distances) > tol).any() and at.x[dust].any():
        x = box.clip(np.where(dust, 0.0, at.x))
        zeroed = program.rows.values(x) / at.row_sizes(np.abs(x) + ZERO * box.floor)
        distances = np.where(np.abs(zeroed) <= tol, at.c / at.row_sizes(box.size(x)), distances)
    return distances


class Conditions:
    """The conditions at one point, for any multipliers."""

    def __init__(self, program: Program, point: Point, at: Linearisation, tol: float) -> None:
        self.program = program
        self.point = point
        self.at = at
        self.tol = tol
        self.equality = program.rows.equality
        self.size = program.box.size(at.x)
        self.magnitudes = abs(at.J)
        self.distance = row_distances(program, at, tol)
        self.on_lower = at.x - program.box.lower <= tol * self._bound_size(program.box.lower)
        self.on_upper = program.box.upper - at.x <= tol * self._bound_size(program.box.upper)

    def report(self, multipliers: Array | None = None, x: Array | None = None) -> KKTReport:
        """`x` is the point before it was clipped to the bounds."""
        at, convex = self.at, self.program.convex
        if not at.finite:
            unknown = np.full(len(at.c), np.nan), np.full(len(at.x), np.nan)
            relative = dict.fromkeys(CONDITIONS, np.nan)
            return KKTReport(np.nan, np.nan, np.nan, np.nan, relative, *unknown, self.tol, convex)
        multipliers = self._best_multipliers() if multipliers is None else multipliers
        terms = self._terms(multipliers)
        gradient, on_bounds = self._gradient(multipliers)
        excess = np.abs(self.program.rows.excess(at.c))
        outside = np.zeros(1) if x is None else np.abs(x - at.x)
        lam = np.where(self.equality, 0.0, multipliers)
        share = np.abs(lam) * (self.magnitudes @ (1 / terms))  # Each row's part in stationarity.
        residuals = (
            _largest(np.abs(gradient)),
            _largest(excess, outside),
            _largest(-lam),
            _largest(np.abs(lam * at.c)),
        )
        ratios = (
            self._stationarity(multipliers, terms),
            _largest(np.abs(self.distance[excess > 0]), outside / self._bound_size(at.x)),
            _largest(share[lam < 0]),
            _largest(np.minimum(share, np.abs(self.distance))),
        )
        named = dict(zip(CONDITIONS, ratios, strict=True))
        return KKTReport(*residuals, named, multipliers, on_bounds, self.tol, convex)

    def fit(self, weights: Array, signed: bool = False) -> Array:
        """The multipliers that leave the least weighted gradient: its projection's on the cone of
        directions that the active limits allow. If `signed`, they may be negative."""
        active = np.flatnonzero(self.equality | (self.distance >= -self.tol))
        multipliers = np.zeros(len(self.equality))
        if len(active):
            zeros = np.zeros(len(active))
            sides = self.equality[active] | signed
            projection = qp.QuadraticProgram(
                diagonal(weights**-2.0),
                self.at.g,
                self.at.J[active],
                np.append(np.where(self.on_lower, 0, -inf), np.where(sides, zeros, -inf)),
                np.append(np.where(self.on_upper, 0, inf), zeros),
            )
            guess = np.append(self.on_upper * 1 - self.on_lower, zeros + 1)
            found = solve_convex(projection, guess, self.program.objective.deadline)
            multipliers[active] = found.multipliers[len(weights) :]
        return multipliers

    def _bound_size(self, bound: Array) -> Array:
        """A bound other than zero is its own unit."""
        return np.where((bound == 0) | np.isinf(bound), self.size, np.abs(bound))

    def _best_multipliers(self) -> Array:
        """Fit twice, since the weights of the equations depend on the multipliers.

        Where only a negative multiplier gives stationarity, that is the more telling report.
        """
        first = self.fit(self.size)
        if not len(first):
            return first
        terms = self._terms(first)
        fits = (self.fit(1 / terms, signed) for signed in (False, True))
        good = (
            each for each in chain([first], fits) if self._stationarity(each, terms) <= self.tol
        )
        return next(good, first)

    def _gradient(self, multipliers: Array) -> tuple[Array, Array]:
        """The Lagrangian's gradient after the bounds have taken their part, and that part."""
        g = self.at.g + multipliers @ self.at.J
        on_bounds = np.where((self.on_lower & (g > 0)) | (self.on_upper & (g < 0)), -g, 0.0)
        return g + on_bounds, on_bounds

    def _stationarity(self, multipliers: Array, terms: Array) -> float:
        return _largest((np.abs(self._gradient(multipliers)[0]) - 10 * self.at.g_error) / terms)

    def _terms(self, multipliers: Array) -> Array:
        """The size of what is summed in each entry of the Lagrangian's gradient.

        Where those terms vanish, its change over the size of x takes their place.
        """
        terms = np.abs(self.at.g) + np.abs(multipliers) @ self.magnitudes
        if self._stationarity(multipliers, self._floored(terms)) > self.tol:
            box = self.program.box
            move = self.size * generic_direction(len(terms)) * (box.lower < box.upper)
            change = self.program.curvature(self.point, multipliers).product()(move)
            terms += np.where(np.isfinite(change), np.abs(change), 0)
        return self._floored(terms)

    def _floored(self, terms: Array) -> Array:
        return terms + (FLOOR * (terms * self.size).max() or 1.0) / self.size


def _largest(*arrays: Array) -> float:
    return float(max(array.max(initial=0.0) for array in arrays)) + 0.0
