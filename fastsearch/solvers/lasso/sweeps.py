"""The penalised quadratic on sparse columns: residual-cached sweeps with Anderson extrapolation."""

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.matrix import Matrix
from fastsearch.problems.penalty import Penalty
from fastsearch.runtime.arrays import Array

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
        new, (data, indices, indptr) = self._X.take_columns(columns).array, self._A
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
        descent, solved = _Descent(self, z, g, penalty, tol), False
        for _ in range(MAX_CYCLES):
            before = z.copy()
            if self._X.context.expired or (solved := descent.sweep(np.arange(len(z)))):
                break
            descent.accelerate(self._busiest(z - before))
        g -= self._column_dots(descent.u.astype(float)) - self._center * descent.u[-1]
        return solved

    def _busiest(self, step: Array) -> Array:
        """The columns that gained most for their cost, up to a small share of all the entries.

        The slow directions lie mostly among rare, nearly equal columns, which are cheap to sweep.
        """
        cost, moved = np.diff(self._A[2]) + 10, np.flatnonzero(step)
        ranked = moved[np.argsort(-np.abs(step[moved]) / np.sqrt(cost[moved]))]
        return np.sort(ranked[: 1 + np.searchsorted(np.cumsum(cost[ranked]), SHARE * cost.sum())])

    def _column_dots(self, v: Array, first: int = 0, square: bool = False) -> Array:
        data, indices, indptr = self._A
        out = np.empty(len(indptr) - 1 - first)
        self._X.context.kernels.sparse.line_dots(data, indices, indptr[first:], v, out, square)
        return out


class _Descent:
    """The state of one minimisation: z, and u = (A d, <c, d>) for its move d from the start."""

    def __init__(
        self, q: SparseQuadratic, z: Array, g: Array, penalty: Penalty, tol: float
    ) -> None:
        self._q, self._g, self._penalty, self._tol = q, g, penalty, tol
        self._start, self.z, self.u = z.copy(), z, np.zeros(q._X.shape[0] + 1, q._A[0].dtype)

    def sweep(self, chosen: Array) -> bool:
        """Visit those columns, and return whether all were within the tolerance."""
        q, h = self._q, self._penalty
        problem = q._center, q._curvature, self._g, h.l1, h.l2, h.positive, self._tol
        sweep = q._X.context.kernels.coordinate.sweep_columns
        return sweep(*q._A, chosen, *problem, self.z, self.u) <= self._tol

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


def _anderson(Z: Array, U: Array) -> tuple[Array, Array]:
    """The affine combination of the iterates whose steps cancel best, and its cached residual."""
    steps = np.diff(Z, axis=0)
    steps /= np.abs(steps).max()
    c = np.linalg.solve(steps @ steps.T + 1e-12 * np.eye(len(steps)), np.ones(len(steps)))
    c /= c.sum()
    return c @ Z[1:], c @ U
