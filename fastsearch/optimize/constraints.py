"""Constraints in any of SciPy's forms, as the rows of the standard form f_i <= 0 and h_k = 0.

Rows keep the order in which they were written. An entry with two limits gives two rows, the
lower first.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, NonlinearConstraint

from fastsearch.optimize.box import Box, check_room, generic_direction
from fastsearch.optimize.differences import five_point, forward
from fastsearch.optimize.inputs import (
    Function,
    bind,
    bind_derivative,
    finite_matrix,
    real_array,
    shaped,
)
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import one_of

MAX_DIFFERENCES = 25_000_000  # Entries of a Jacobian that is found by differences, so densely.
SPARSE_ENTRIES = 10_000  # A smaller Jacobian is quicker dense, whatever its zeros.
FEW_VARIABLES = 10  # Up to this, a Jacobian is too cheap to be worth a test for reuse.
LONG_STEP = 0.05  # Of the size of x: over this, any curvature that matters shows.
AFFINE_ERROR = 1e-10  # What rounding leaves of a change over such a step.
FORWARD_ERROR = 1e-6  # What forward differences of a long sum leave, relative to its terms.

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
        self.blocks = [Block(each, x0, box) for each in constraints]
        self.equality = np.concatenate(
            [np.zeros(0, bool), *(b.sides.equality for b in self.blocks)]
        )
        self.count = len(self.equality)
        self.n = len(x0)
        self.has_jacobian = all(block.jac for block in self.blocks)

    def values(self, x: Array) -> Array:
        return np.concatenate([np.zeros(0), *[block.values(x) for block in self.blocks]])

    def jacobian(self, x: Array, careful: bool = True, values: Array | None = None) -> Any:
        """Sparse, in compressed rows, if any block's is."""
        parts = [None] * len(self.blocks) if values is None else self.by_block(values)
        pairs = zip(self.blocks, parts, strict=True)
        jacobians = [block.jacobian(x, careful, part) for block, part in pairs]
        return stacked(jacobians or [np.zeros((0, self.n))])

    def by_block(self, entries: Array) -> list[Any]:
        ends = accumulate((len(block.sides.entry) for block in self.blocks), initial=0)
        return [entries[start:stop] for start, stop in pairwise(ends)]

    def excess(self, values: Array) -> Array:
        """The part of each value that breaks its constraint; or a multiplier made admissible."""
        return np.where(self.equality, values, np.maximum(values, 0))

    def multipliers(self, given: Any) -> Array:
        multipliers = shaped("multipliers", given, self.count)
        if not np.isfinite(multipliers).all():
            raise ValueError("multipliers holds NaN or infinity.")
        return multipliers


class Block:
    """One constraint as it was written: lower <= fun(x) <= upper."""

    def __init__(self, constraint: Any, x0: Array, box: Box) -> None:
        self.fun, self.jac, lower, upper = _read(constraint, len(x0))
        self.linear = isinstance(constraint, LinearConstraint)
        self.box = box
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
        check_room("A constraint's limits", lower, upper)
        self.sides = Sides.of(lower, upper)
        self._last: Any = None  # The latest Jacobian.
        if self.jac is None and self.size * len(x0) > MAX_DIFFERENCES:
            raise ValueError(
                f"Differences of a constraint with {self.size:,} values in {len(x0):,} variables "
                f"are over the limit of {MAX_DIFFERENCES:,} entries. Give it a sparse jac."
            )

    def values(self, x: Array) -> Array:
        return self.sides.rows(self._entries(x))

    def jacobian(self, x: Array, careful: bool = True, values: Array | None = None) -> Any:
        if self.jac is None:
            self._last = self._differences(x, careful, values)
        elif self._last is None or not self.linear:
            self._last = self._given(self.jac(x), len(x))
        return self._last

    def is_affine(self, x: Array) -> bool:
        """Whether it is so to within rounding, over a tenth of x's size in a generic direction."""
        return self.linear or self._is_straight(x)

    def _entries(self, x: Array) -> Array:
        value = self.fun(x)
        if isinstance(value, float) and self.size == 1:
            return np.array([value])
        return shaped("The value of a constraint", np.ravel(value), self.size)

    def _given(self, J: Any, n: int) -> Any:
        entry, sign = self.sides[:2]
        if not sparse.issparse(J):
            return sign[:, None] * shaped("The Jacobian of a constraint", J, self.size, n)[entry]
        if J.shape != (self.size, n):
            raise ValueError(
                f"A constraint's Jacobian must have shape {(self.size, n)}: {J.shape}."
            )
        return sparse.diags_array(sign) @ sparse.csr_array(J, dtype=float)[entry]

    def _differences(self, x: Array, careful: bool, values: Array | None) -> Any:
        if not len(self.sides.entry):
            return np.zeros((0, len(x)))
        values = self.values(x) if values is None else values
        error = AFFINE_ERROR if careful else FORWARD_ERROR
        many = len(x) > FEW_VARIABLES
        if many and self._last is not None and self._predicts(self._last, x, values, error):
            return self._last
        arguments = self.values, x, values, self.box
        if many and (self._last is None or careful) and self._is_straight(x):
            # Long steps lose no digits to rounding, so this one Jacobian may serve to the end.
            J = forward(*arguments, np.abs(self.box.generic_move(x, LONG_STEP))).T
            if not self._predicts(J, x, values, error):
                J = five_point(*arguments).rows.T
        else:
            J = (five_point(*arguments).rows if careful else forward(*arguments)).T
        mostly_zero = J.size > SPARSE_ENTRIES and 10 * np.count_nonzero(J) < J.size
        return sparse.csr_array(J) if mostly_zero else J

    def _predicts(self, J: Any, x: Array, values: Array, error: float) -> bool:
        """One value shows whether J serves at x, as an affine constraint's does everywhere."""
        move = self.box.generic_move(x, LONG_STEP) * np.abs(generic_direction(len(x)))
        misfit = self.values(x + move) - values - J @ move
        return bool((np.abs(misfit) <= error * (abs(J) @ np.abs(move))).all())

    def _is_straight(self, x: Array) -> bool:
        move = self.box.generic_move(x, LONG_STEP)
        start, middle, end = (self.values(x + k * move) for k in range(3))
        return bool((np.abs(start - 2 * middle + end) <= AFFINE_ERROR * np.abs(end - start)).all())


def _read(constraint: Any, n: int) -> tuple[Function, Function | None, Any, Any]:
    if isinstance(constraint, Mapping):
        kind = str(constraint.get("type")).lower()
        one_of(*_LIMITS).check("A constraint's type", kind)
        fun, jac, limits = constraint.get("fun"), constraint.get("jac"), _LIMITS[kind]
        args = constraint.get("args", ())
        # SciPy unpacks any sequence here, though not in minimize's own args.
        args = tuple(args) if isinstance(args, list | range | np.ndarray) else args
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
    A = finite_matrix("The matrix of a LinearConstraint", matrix)
    if A.shape[1] != n:
        raise ValueError(f"A LinearConstraint has shape {A.shape}, but there are {n} variables.")
    return A.dot, lambda x: A
