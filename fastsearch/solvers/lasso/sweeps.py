"""The penalised quadratic on its columns: residual-cached sweeps with Anderson extrapolation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csc_array

from fastsearch.data.matrix import Matrix
from fastsearch.problems.penalty import Penalty
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

MEMORY = 8  # Sweeps between extrapolations.
MAX_CYCLES = 200
SHARE = 0.15  # Of the entries, for the columns that get extra sweeps.


class SparseQuadratic:
    """The Hessian is A'A - c c', for A = sqrt(weights) X scale on the columns added so far.

    That holds where `center` is 0 or the columns' weighted mean, and it keeps A sparse.
    """

    def __init__(
        self, X: Matrix, weights: Array, center: Array, scale: Array, dtype: DTypeLike
    ) -> None:
        self._X, self._roots, self._scale = X, np.sqrt(weights), scale
        self._all_centers = center * scale * np.sqrt(weights.sum())
        self._A: tuple[Array, Array, Array] = (
            np.zeros(0, dtype),
            np.zeros(0, np.int32),
            np.zeros(1, np.int32),
        )
        self._center = self._curvature = np.zeros(0)

    def extend(self, columns: Array) -> None:
        new = csc_array(self._X.sparse_columns(columns), (self._X.shape[0], len(columns)))
        data, indices, indptr = self._A
        values = new.data * self._roots[new.indices]
        values *= np.repeat(self._scale[columns], np.diff(new.indptr))
        index = np.int32 if max(len(data) + len(values), self._X.shape[0]) < 2**31 else np.int64
        self._A = (
            np.concatenate([data, values], dtype=data.dtype),
            np.concatenate([indices, new.indices], dtype=index),
            np.concatenate([indptr, index(indptr[-1]) + new.indptr[1:]], dtype=index),
        )
        center = self._all_centers[columns]
        squares = self._column_dots(np.ones(self._X.shape[0]), len(self._center), square=True)
        self._center = np.append(self._center, center)
        self._curvature = np.append(
            self._curvature, np.maximum(squares - center**2, 1e-7 * squares)
        )

    def minimize(self, z: Array, g: Array, penalty: Penalty, tol: float) -> bool:
        context, u = self._X.context, np.zeros(self._X.shape[0] + 1, self._A[0].dtype)
        sweep = partial(context.kernels.coordinate.sweep_columns, *self._A)
        columns = Columns(sweep, np.diff(self._A[2]), self._center, self._curvature)
        solved = Descent(columns, z, u, g, penalty, tol).run(context)
        g -= self._column_dots(u.astype(float)) - self._center * u[-1]
        return solved

    def _column_dots(self, v: Array, first: int = 0, square: bool = False) -> Array:
        data, indices, indptr = self._A
        out = np.empty(len(indptr) - 1 - first)
        self._X.context.kernels.sparse.line_dots(data, indices, indptr[first:], v, out, square)
        return out


class DenseQuadratic:
    """The Hessian is A'A, for a float32 copy of A = sqrt(weights) (X - center) scale."""

    def __init__(self, X: Matrix, weights: Array, center: Array, scale: Array) -> None:
        self._X, self._center, self._scale = X, center, scale
        self._roots = np.sqrt(weights).astype(np.float32)
        self._a = np.empty((0, X.shape[0]), np.float32)  # A row for each column, without the roots.

    def extend(self, columns: Array) -> None:
        new = np.empty((len(columns), self._X.shape[0]), np.float32)
        terms = columns, self._center[columns], self._scale[columns]
        with np.errstate(over="ignore"):  # Only a row of weight 0 can be too large for float32.
            self._X.context.kernels.columns.gather(self._X.array, *terms, new)
        new[:, self._roots == 0] = 0
        self._a = np.concatenate([self._a, new])

    def minimize(self, z: Array, g: Array, penalty: Penalty, tol: float) -> bool:
        context, (k, m) = self._X.context, self._a.shape
        sweep = partial(context.kernels.columns.sweep_dense, self._a, np.arange(k), self._roots)
        u = np.zeros(m + 1, np.float32)
        columns = Columns(sweep, np.full(k, m), np.zeros(k), np.ones(k))
        solved = _Even(columns, z, u, g, penalty, tol).run(context)
        g -= np.einsum("km,m", self._a, u[:-1] * self._roots)  # BLAS would wake its threads.
        return solved


class Columns(NamedTuple):
    """The columns of A, as a descent needs them."""

    sweep: Callable[..., float]  # A kernel such as `sweep_columns`, with A bound to it.
    entries: Array
    center: Array
    curvature: Array


class Descent:
    """The state of one minimisation: z, and u = (A d, <c, d>) for its move d from the start."""

    def __init__(
        self, columns: Columns, z: Array, u: Array, g: Array, penalty: Penalty, tol: float
    ) -> None:
        self._columns, self._g, self._penalty, self._tol = columns, g, penalty, tol
        self._start, self.z, self.u = z.copy(), z, u

    def run(self, context: Context) -> bool:
        """Update z and u in place, and return whether they came within the tolerance."""
        for _ in range(MAX_CYCLES):
            before = self.z.copy()
            if context.expired:
                break
            if self.sweep(np.arange(len(before))):
                return True
            self.accelerate(self._busiest(self.z - before))
        return False

    def sweep(self, chosen: Array) -> bool:
        """Visit those columns, and return whether all were within the tolerance."""
        A, h = self._columns, self._penalty
        problem = A.center, A.curvature, self._g, h.l1, h.l2, h.positive, self._tol
        return A.sweep(chosen, *problem, self.z, self.u) <= self._tol

    def _busiest(self, step: Array) -> Array:
        """The columns that gained most for their cost, up to a small share of all the entries.

        The slow directions lie mostly among rare, nearly equal columns, which are cheap to sweep.
        """
        cost, moved = self._columns.entries + 10, np.flatnonzero(step)
        ranked = moved[np.argsort(-np.abs(step[moved]) / np.sqrt(cost[moved]))]
        return np.sort(ranked[: 1 + np.searchsorted(np.cumsum(cost[ranked]), SHARE * cost.sum())])

    def accelerate(self, chosen: Array) -> None:
        """Sweep those columns several times, then extrapolate if that lowers the objective."""
        Z, U = [self.z.copy()], []
        for _ in range(MEMORY):
            if self.sweep(chosen):
                return
            Z.append(self.z.copy())
            U.append(self.u.copy())
        z, u = _anderson(np.array(Z), np.array(U))
        feasible = not self._penalty.positive or z.min() >= 0
        if feasible and self._objective(z, u) < self._objective(self.z, self.u.astype(float)):
            self.z[:], self.u[:] = z, u

    def _objective(self, z: Array, u: Array) -> float:
        curved = (u[:-1] @ u[:-1] - u[-1] ** 2) / 2
        return self._penalty.value(z) - self._g @ (z - self._start) + curved


class _Even(Descent):
    """Dense columns cost alike and move together, so the whole support gets the extra sweeps."""

    def _busiest(self, step: Array) -> Array:
        return np.flatnonzero(self.z)


def _anderson(Z: Array, U: Array) -> tuple[Array, Array]:
    """The affine combination of the iterates whose steps cancel best, and its cached residual."""
    steps = np.diff(Z, axis=0)
    steps /= np.abs(steps).max()
    c = np.linalg.solve(steps @ steps.T + 1e-12 * np.eye(len(steps)), np.ones(len(steps)))
    c /= c.sum()
    return c @ Z[1:], c @ U
