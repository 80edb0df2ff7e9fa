"""Constraints in any of SciPy's forms, as the rows of the standard form f_i <= 0 and h_k = 0.

Rows keep the order in which they were written. An entry with two limits gives two rows, the
lower first.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, NonlinearConstraint

from fastsearch.optimize.box import Box
from fastsearch.optimize.differences import five_point, forward
from fastsearch.optimize.inputs import Function, bind, bind_derivative, real_array, shaped
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import one_of

MAX_ENTRIES = 25_000_000

_LIMITS = {
    "<=": (-np.inf, 0.0),
    ">=": (0.0, np.inf),
    "ineq": (0.0, np.inf),
    "=": (0.0, 0.0),
    "==": (0.0, 0.0),
    "eq": (0.0, 0.0),
}


class Sides(NamedTuple):
    """lower <= v <= upper, as the rows sign * (v[entry] - limit)."""

    entry: Array
    sign: Array
    limit: Array
    equality: Array

    @classmethod
    def of(cls, lower: Array, upper: Array) -> "Sides":
        equal = lower == upper
        limits = np.array([np.where(equal, -np.inf, lower), upper]).T
        entry, side = np.nonzero(np.isfinite(limits))
        return cls(entry, 2.0 * side - 1, limits[entry, side], equal[entry])

    def rows(self, v: Array) -> Array:
        return self.sign * (v[self.entry] - self.limit)

    def split(self, multipliers: Array) -> Array:
        """The rows' multipliers, from one for each entry that is positive on its upper limit."""
        signed = self.sign * multipliers[self.entry]
        return np.where(self.equality | (signed > 0), signed, 0.0)


def stacked(blocks: list[Any]) -> Any:
    """Matrices one above another: sparse if any of them is."""
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], "csr")
    return np.vstack(blocks)


class Constraints:
    def __init__(self, constraints: Any, x0: Array, box: Box) -> None:
        if isinstance(constraints, Mapping) or not np.iterable(constraints):
            constraints = [] if constraints is None else [constraints]
        self.blocks = [_Block(each, x0, box) for each in constraints]
        self.equality = np.array([flag for block in self.blocks for flag in block.equality], bool)
        self.count, self.n = len(self.equality), len(x0)
        self.has_jacobian = all(block.jac for block in self.blocks)

    def values(self, x: Array) -> Array:
        return np.concatenate([np.zeros(0), *[block.values(x) for block in self.blocks]])

    def jacobian(self, x: Array, careful: bool = True) -> Array:
        parts = [block.jacobian(x, careful) for block in self.blocks]
        return np.vstack([np.zeros((0, self.n)), *parts])

    def excess(self, values: Array) -> Array:
        """The part of each value that breaks its constraint; or a multiplier made admissible."""
        return np.where(self.equality, values, np.maximum(values, 0))

    def multipliers(self, given: Any) -> Array:
        multipliers = shaped("multipliers", given, self.count)
        if not np.isfinite(multipliers).all():
            raise ValueError("multipliers holds NaN or infinity.")
        return multipliers


class _Block:
    """lower <= fun(x) <= upper, as the rows sign * (fun(x)[entry] - limit)."""

    def __init__(self, constraint: Any, x0: Array, box: Box) -> None:
        self.fun, self.jac, lower, upper = _read(constraint, len(x0))
        self.linear, self.box = isinstance(constraint, LinearConstraint), box
        first = self.fun(x0)
        if np.asarray(first).dtype == bool:  # False >= 0 too, so it would hold everywhere.
            raise TypeError(
                "A constraint's fun must return numbers, not True or False: for x[0] >= 2, return "
                "x[0] - 2 and give the type '>='."
            )
        self.size = real_array("The value of a constraint", first).size
        if {np.size(lower), np.size(upper)} - {1, self.size}:
            raise ValueError(f"A constraint has {self.size} values, but its limits have not.")
        lower, upper = (np.broadcast_to(np.ravel(side), self.size) for side in (lower, upper))
        if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
            raise ValueError("A constraint's limits leave no room: it needs lb <= ub.")
        limits = np.column_stack([np.where(lower == upper, -np.inf, lower), upper])
        self.entry, side = np.nonzero(np.isfinite(limits))
        self.limit, self.sign = limits[self.entry, side], 2.0 * side - 1
        self.equality = (lower == upper)[self.entry]

    def values(self, x: Array) -> Array:
        values = shaped("The value of a constraint", self.fun(x), self.size)
        return self.sign * (values[self.entry] - self.limit)

    def jacobian(self, x: Array, careful: bool) -> Array:
        if not len(self.entry):
            return np.zeros((0, len(x)))
        if self.jac is None:
            arguments = self.values, x, self.values(x), self.box
            return (five_point(*arguments).rows if careful else forward(*arguments)).T
        J = shaped("The Jacobian of a constraint", self.jac(x), self.size, len(x))
        return self.sign[:, None] * J[self.entry]


def check_fits(rows: int, n: int) -> None:
    if rows * n > MAX_ENTRIES:
        raise ValueError(
            f"The gradients of constraints and bounds are held in a dense matrix, and {rows} x {n} "
            f"is over its limit of {MAX_ENTRIES:,} entries."
        )


def _read(constraint: Any, n: int) -> tuple[Function, Function | None, Any, Any]:
    if isinstance(constraint, Mapping):
        if unknown := set(constraint) - {"type", "fun", "jac", "args"}:
            raise ValueError(f"A constraint has the unknown keys {unknown}.")
        kind, args = str(constraint.get("type")).lower(), constraint.get("args", ())
        one_of(*_LIMITS).check("A constraint's type", kind)
        fun, jac, limits = constraint.get("fun"), constraint.get("jac"), _LIMITS[kind]
        args = tuple(args) if isinstance(args, list) else args
    elif isinstance(constraint, LinearConstraint | NonlinearConstraint):
        if np.any(constraint.keep_feasible):
            raise ValueError("keep_feasible is not supported: only bounds hold at every iterate.")
        args, limits = (), (constraint.lb, constraint.ub)
        linear = isinstance(constraint, LinearConstraint)
        fun, jac = _affine(constraint.A, n) if linear else (constraint.fun, constraint.jac)
    else:
        raise TypeError(
            f"A constraint must be a dict, LinearConstraint or NonlinearConstraint: {constraint!r}."
        )
    jac = bind_derivative("A constraint's jac", jac, args)
    return bind("A constraint's fun", fun, args), jac, *limits


def _affine(matrix: Any, n: int) -> tuple[Function, Function]:
    check_fits(matrix.shape[0], n)
    A = shaped("The matrix of a LinearConstraint", matrix, matrix.shape[0], n)
    return A.dot, lambda x: A
