"""A matrix whose rows all come twice, for losses with a kink on each side of the target."""

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.matrix import Matrix
from fastsearch.runtime.arrays import Array


class Twice(Matrix):
    """X above X. A product reads X once."""

    def __init__(self, X: Matrix) -> None:
        super().__init__((2 * X.shape[0], X.shape[1]), X.size, X.context)
        self.X = X
        self.is_sparse = X.is_sparse
        self.is_mapped = X.is_mapped

    def matvec(self, w: Array, center: Array | None = None) -> Array:
        return np.concatenate(2 * [self.X.matvec(w, center)])

    def rmatvec(self, v: Array, center: Array | None = None) -> Array:
        return self.X.rmatvec(self._folded(v), center)

    def gram(
        self, weights: Array, columns: Array, center: Array, scale: Array, dtype: DTypeLike = float
    ) -> Array:
        return self.X.gram(self._folded(weights), columns, center, scale, dtype)

    def gram_cost(self, k: int, rows: int) -> float:
        return self.X.gram_cost(k, rows // 2)

    def sparse_rows(self) -> tuple[Array, Array, Array] | None:
        return self.take_rows(slice(None)).sparse_rows() if self.is_sparse else None

    def dense_rows(self, rows: Array | slice) -> Array:
        return self.X.dense_rows(self._own(rows))

    def take_rows(self, rows: Array | slice) -> Matrix:
        return self.X.take_rows(self._own(rows))

    def take_columns(self, columns: Array) -> "Twice":
        return Twice(self.X.take_columns(columns))

    def check_finite(self) -> None:
        self.X.check_finite()

    def _power_sums(self, weights: Array, y: Array) -> tuple[Array, Array]:
        total = self._folded(weights)
        return self.X._power_sums(total, self._folded(weights * y) / np.where(total, total, 1))

    def _folded(self, v: Array) -> Array:
        return v[: self.X.shape[0]] + v[self.X.shape[0] :]

    def _own(self, rows: Array | slice) -> Array:
        indices = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        return indices % self.X.shape[0]
