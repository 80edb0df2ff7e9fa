"""The standard form of a constrained problem, and its Lagrangian L = f0 + multipliers . rows."""

from typing import NamedTuple

import numpy as np

from fastsearch.optimize.box import Box
from fastsearch.optimize.constraints import Constraints, check_fits
from fastsearch.optimize.objective import Functions, Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import Product


class Linearisation(NamedTuple):
    """The objective and the rows at x, with their first derivatives."""

    x: Array
    f: float
    g: Array
    c: Array
    J: Array
    g_error: Array  # What rounding may have put into g, if it comes from differences.

    @property
    def finite(self) -> bool:
        return all(np.isfinite(part).all() for part in self)


class Program:
    """Minimise f0 over the box, subject to the rows. `sign` is -1 if the user maximises -f0."""

    def __init__(
        self, functions: Functions, rows: Constraints, box: Box, sign: int = 1, convex: bool = False
    ) -> None:
        bounded = np.isfinite(box.lower) | np.isfinite(box.upper)
        check_fits(rows.count + int(bounded.sum()), rows.n)
        self.objective = Objective(functions if sign > 0 else functions.negated(), box)
        self.rows, self.box, self.sign, self.convex = rows, box, sign, convex
        self.has_derivatives = bool(functions.jac) and rows.has_jacobian
        self._last: Linearisation | None = None
        self._point = Point(np.empty(0), np.nan)

    def linearise(self, x: Array, careful: bool = True) -> Linearisation:
        point = self._point_at(x, careful)
        if self._last is None:
            g, known = self.objective.gradient(point), point.differences
            error = 0 * g if known is None else np.nan_to_num(known.noise / known.steps, posinf=0)
            c, J = self.rows.values(point.x), self.rows.jacobian(point.x, careful)
            self._last = Linearisation(point.x, point.f, g, c, J, error)
        return self._last

    def _point_at(self, x: Array, careful: bool) -> Point:
        """The last point if it is the same, so that its differences are not taken again."""
        if careful != self.objective.careful or not np.array_equal(self._point.x, x):
            self._point, self._last = self.objective.at(x), None
            self.objective.careful = careful
        return self._point

    def start(self, x0: Array) -> Linearisation:
        at = self.linearise(x0)
        if not at.finite:
            raise ValueError("The objective, a constraint or a derivative is not finite at x0.")
        return at

    def lagrangian(self, multipliers: Array) -> Functions:
        """f0 + multipliers . rows, as a function of x."""
        f0 = self.objective

        def value(x: Array) -> float:
            return f0.value(x) + float(multipliers @ self.rows.values(x))

        def gradient(x: Array) -> Array:
            return f0.gradient(Point(x, np.nan)) + multipliers @ self.rows.jacobian(x)

        return Functions(value, gradient if self.has_derivatives else None)

    def curvature(
        self, x: Array, multipliers: Array, weight: float = 1.0, careful: bool = True
    ) -> "Curvature":
        """The Lagrangian's Hessian at x, each part from the best derivatives that it has."""
        parts = [(weight, self.objective, self._point_at(x, careful))] if weight else []
        if multipliers.any() and not all(block.linear for block in self.rows.blocks):
            rows = self.rows
            jac = (lambda y: multipliers @ rows.jacobian(y)) if rows.has_jacobian else None
            weighted = Functions(lambda y: multipliers @ rows.values(y), jac)
            part = Objective(weighted, self.box, careful, self.objective.deadline)
            parts.append((1.0, part, part.at(x)))
        return Curvature(parts, len(x))


class Curvature(NamedTuple):
    """A weighted sum of Hessians."""

    parts: list[tuple[float, Objective, Point]]
    n: int

    def matrix(self) -> Array:
        return sum([w * f.hessian(point) for w, f, point in self.parts], np.zeros((self.n, self.n)))

    def product(self) -> Product:
        products = [(w, f.hessian_product(point)) for w, f, point in self.parts]
        return lambda v: sum([w * product(v) for w, product in products], np.zeros(self.n))
