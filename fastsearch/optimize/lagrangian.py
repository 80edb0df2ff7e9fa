"""The standard form of a constrained problem, and its Lagrangian L = f0 + multipliers . rows."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from fastsearch.optimize.constraints import Constraints
from fastsearch.optimize.objective import Functions, Objective, Point, StartError
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import Product

TINY = 1e-300


class Linearisation(NamedTuple):
    """The objective and the rows at x, with their first derivatives."""

    x: Array
    f: float
    g: Array
    c: Array
    J: Any  # Dense, or sparse in compressed rows.
    g_error: Array  # What rounding may have put into g, if it comes from differences.

    @property
    def finite(self) -> bool:
        entries = self.J.data if issparse(self.J) else self.J
        return all(np.isfinite(part).all() for part in (self.f, self.g, self.c, entries))

    def row_sizes(self, size: Array) -> Array:
        """How much each row changes when the variables change by `size`."""
        return np.maximum(abs(self.J) @ size, TINY)


class Program:
    """Minimise f0 over the box, subject to the rows. `sign` is -1 if the user maximises -f0."""

    def __init__(
        self, objective: Objective, rows: Constraints, sign: int = 1, convex: bool = False
    ) -> None:
        self.objective = objective
        self.rows = rows
        self.box = objective.box
        self.sign = sign
        self.convex = convex
        self.has_derivatives = bool(objective.functions.jac) and rows.has_jacobian

    def linearise(self, point: Point, c: Array | None = None) -> Linearisation:
        """With the objective's kind of differences. `c` is the rows' values, if they are known."""
        g = self.objective.gradient(point)
        known = None if self.objective.functions.jac else point.differences
        error = 0 * g if known is None else np.nan_to_num(known.noise / known.steps, posinf=0)
        c = self.rows.values(point.x) if c is None else c
        J = self.rows.jacobian(point.x, self.objective.careful, c)
        return Linearisation(point.x, point.f, g, c, J, error)

    def linearise_at(self, x: Array) -> Linearisation:
        return self.linearise(self.objective.at(x))

    def start(self, point: Point) -> Linearisation:
        at = self.linearise(point)
        if not at.finite:
            raise StartError("The objective, a constraint or a derivative is not finite at x0.")
        return at

    def lagrangian(self, multipliers: Array) -> Functions:
        """f0 + multipliers . rows, as a function of x."""
        f0 = self.objective

        def value(x: Array) -> float:
            return f0.value(x) + float(multipliers @ self.rows.values(x))

        def gradient(x: Array) -> Array:
            return f0.gradient(Point(x, np.nan)) + multipliers @ self.rows.jacobian(x)

        return Functions(value, gradient if self.has_derivatives else None)

    def curvature(self, point: Point, multipliers: Array) -> "Curvature":
        """The Lagrangian's Hessian, each part from the best derivatives that it has."""
        parts = [(self.objective, point)]
        blocks = zip(self.rows.blocks, self.rows.by_block(multipliers), strict=True)
        curved = [
            (b, weights) for b, weights in blocks if weights.any() and not b.is_affine(point.x)
        ]
        if curved:
            weighted = Functions(
                lambda x: sum(weights @ b.values(x) for b, weights in curved),
                (lambda x: sum(weights @ b.jacobian(x) for b, weights in curved))
                if all(b.jac for b, _ in curved)
                else None,
            )
            part = Objective(weighted, self.box, deadline=self.objective.deadline)
            parts.append((part, part.at(point.x)))
        return Curvature(parts)


class Curvature(NamedTuple):
    """A sum of Hessians."""

    parts: list[tuple[Objective, Point]]

    def matrix(self) -> Array:
        return reduce(add, [f.hessian(point) for f, point in self.parts])

    def product(self) -> Product:
        products = [f.hessian_product(point) for f, point in self.parts]
        return lambda v: reduce(add, [product(v) for product in products])
