"""A working set's columns where most are factors' levels."""

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.blocks.base import ColumnBlock, WeightedColumns
from fastsearch.data.blocks.sparse import SparseBlock
from fastsearch.data.matrix import Matrix
from fastsearch.runtime.arrays import Array


class FactorBlock(ColumnBlock):
    """Products and Gram matrices come from X's own codes. Only sweeps need the columns listed."""

    crosses_at_once = True

    def __init__(self, X: Matrix, center: Array, scale: Array, dtype: DTypeLike) -> None:
        super().__init__(X, center, scale, dtype)
        self._columns = np.zeros(0, np.intp)
        self._taken = X.take_columns(self._columns)
        self._center = self._scale = np.zeros(0)
        self._listed = SparseBlock(X, center, scale, dtype)

    @property
    def size(self) -> int:
        return self._taken.size

    def extend(self, columns: Array) -> None:
        self._columns = np.append(self._columns, columns)
        self._taken = self.X.take_columns(self._columns)
        self._center = self.center[self._columns]
        self._scale = self.scale[self._columns]
        self.offset = self._center * self._scale

    def matvec(self, z: Array) -> Array:
        return self._taken.matvec(z * self._scale, self._center)

    def rmatvec(self, u: Array) -> Array:
        return self._taken.rmatvec(u, self._center) * self._scale

    def columns(self, places: Array) -> Array:
        return self._sparse().columns(places)

    def cross(self, places: Array, V: Array) -> Array:
        return (self._taken.rmatvec(V.T, self._center) * self._scale[:, None])[places]

    def weighted_cross(self, weights: Array, places: Array, new: Array) -> tuple[Array, Array]:
        return self.gram(weights, places)[:, -len(new) :], self.rmatvec(weights)[new]

    def gram(self, weights: Array, places: Array) -> Array:
        return self._taken.gram(weights, places, self._center, self._scale)

    def reweight(self, weights: Array) -> WeightedColumns:
        return self._sparse().reweight(weights)

    def sweep_cost(self, k: int) -> float:
        return k * (20 + 2 * self.size / len(self))

    def gram_cost(self, k: int) -> float:
        return self._taken.gram_cost(k, self.X.shape[0])

    def _sparse(self) -> SparseBlock:
        if len(self._listed) < len(self):
            self._listed.extend(self._columns[len(self._listed) :])
        return self._listed
