"""The Karush-Kuhn-Tucker conditions at a point, each judged against the size of its own terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsearch.optimize.differences import generic_direction
from fastsearch.optimize.lagrangian import Linearisation, Program
from fastsearch.optimize.nonnegative import nonnegative_least_squares
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import NONNEGATIVE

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
    at = program.linearise(x)
    if not at.finite:
        unknown = np.full(program.rows.count, np.nan), np.full(len(x), np.nan)
        relative = dict.fromkeys(CONDITIONS, np.nan)
        return KKTReport(np.nan, np.nan, np.nan, np.nan, relative, *unknown, tol, program.convex)
    conditions = _Conditions(program, at, tol)
    if multipliers is None:
        return conditions.report(x, conditions.best_multipliers())
    return conditions.report(x, program.rows.multipliers(multipliers))


def row_sizes(at: Linearisation, size: Array) -> Array:
    """How much each row changes when the variables change by their own size."""
    return np.maximum(np.abs(at.J) @ size, 1e-300)


class _Conditions:
    def __init__(self, program: Program, at: Linearisation, tol: float) -> None:
        self.program, self.at, self.tol = program, at, tol
        box, self.equality = program.box, program.rows.equality
        self.size = box.size(at.x)
        self.distance = at.c / row_sizes(at, self.size)
        self.on_lower = at.x - box.lower <= tol * self.size
        self.on_upper = box.upper - at.x <= tol * self.size

    def best_multipliers(self) -> Array:
        """Fit twice, since the weights of the equations depend on the multipliers.

        Where only a negative multiplier gives stationarity, that is the more telling report.
        """
        terms = self._terms(self._fit(self.size, self.equality))
        admissible = self._fit(1 / terms, self.equality)
        if self._stationarity(admissible, terms) <= self.tol:
            return admissible
        signed = self._fit(1 / terms, np.ones_like(self.equality))
        return signed if self._stationarity(signed, terms) <= self.tol else admissible

    def report(self, x: Array, multipliers: Array) -> KKTReport:
        at, terms = self.at, self._terms(multipliers)
        gradient, on_bounds = self._gradient(multipliers)
        excess, outside = np.abs(self.program.rows.excess(at.c)), np.abs(x - at.x)
        lam = np.where(self.equality, 0.0, multipliers)
        share = np.abs(lam) * (np.abs(at.J) / terms).max(axis=1)  # Each row's part in stationarity.
        residuals = (
            _largest(np.abs(gradient)),
            _largest(excess, outside),
            _largest(-lam),
            _largest(np.abs(lam * at.c)),
        )
        relative = (
            self._stationarity(multipliers, terms),
            _largest(excess / row_sizes(at, self.size), outside / self.size),
            _largest(share[lam < 0]),
            _largest(np.minimum(share, np.abs(self.distance))),
        )
        named = dict(zip(CONDITIONS, relative, strict=True))
        return KKTReport(*residuals, named, multipliers, on_bounds, self.tol, self.program.convex)

    def _fit(self, weights: Array, signed: Array) -> Array:
        active = self.equality | (self.distance >= -self.tol)
        normals = self.program.box.normals(self.at.x, self.tol * self.size)
        columns = np.vstack([self.at.J[active], normals]) * weights
        signed = np.append(signed[active], np.zeros(len(normals), bool))
        multipliers = np.zeros(len(active))
        fitted = nonnegative_least_squares(columns.T, -self.at.g * weights, signed)
        multipliers[active] = fitted[: active.sum()]
        return multipliers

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
        at, box = self.at, self.program.box
        move = self.size * generic_direction(len(at.x)) * (box.lower < box.upper)
        change = np.nan_to_num(self.program.curvature(at.x, multipliers).product()(move), posinf=0)
        terms = np.abs(at.g) + np.abs(multipliers) @ np.abs(at.J) + np.abs(change)
        return terms + (1e-5 * (terms * self.size).max() or 1.0) / self.size


def _largest(*arrays: Array) -> float:
    return float(max(array.max(initial=0.0) for array in arrays)) + 0.0
