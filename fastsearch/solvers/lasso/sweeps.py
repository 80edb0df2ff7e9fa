"""The penalised quadratic on sparse columns: residual-cached sweeps with Anderson extrapolation."""

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.matrix import Matrix
from fastsearch.problems.penalty import Penalty
from fastsearch.runtime.arrays import Array

MEMORY = 5  # Sweeps between extrapolations.
MAX_CYCLES = 40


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
        context, start, u = self._X.context, z.copy(), np.zeros(self._X.shape[0] + 1)
        fixed = self._center, self._curvature, g, penalty.l1, penalty.l2, penalty.positive

        def sweep(chosen: Array) -> float:
            return context.kernels.coordinate.sweep_columns(*self._A, chosen, *fixed, z, u)

        def objective(z: Array, u: Array) -> float:
            return penalty.value(z) - g @ (z - start) + (u[:-1] @ u[:-1] - u[-1] ** 2) / 2

        solved = False
        for _ in range(MAX_CYCLES):
            if context.expired or (solved := sweep(np.arange(len(z))) <= tol):
                break
            support, iterates = np.flatnonzero(z), [(z.copy(), u.copy())]
            while len(iterates) <= MEMORY and sweep(support) > tol and not context.expired:
                iterates.append((z.copy(), u.copy()))
            if len(iterates) > MEMORY:
                trial = _anderson(*map(np.array, zip(*iterates, strict=True)))
                feasible = not penalty.positive or trial[0].min() >= 0
                if feasible and objective(*trial) < objective(z, u):
                    z[:], u[:] = trial
        g -= self._column_dots(u) - self._center * u[-1]
        return solved

    def _column_dots(self, v: Array, first: int = 0, square: bool = False) -> Array:
        data, indices, indptr = self._A
        out = np.empty(len(indptr) - 1 - first)
        self._X.context.kernels.sparse.line_dots(data, indices, indptr[first:], v, out, square)
        return out


def _anderson(Z: Array, U: Array) -> tuple[Array, Array]:
    """The affine combination of the iterates whose steps cancel best, and its cached residual."""
    steps = np.diff(Z, axis=0)
    steps /= np.abs(steps).max()
    c = np.linalg.solve(steps @ steps.T + 1e-12 * np.eye(len(steps)), np.ones(len(steps)))
    c /= c.sum()
    return c @ Z[1:], c @ U[1:]
