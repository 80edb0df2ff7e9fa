"""A working set's dense columns."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.blocks.base import ColumnBlock, WeightedColumns, most_gathered
from fastsearch.data.dense import TILE, DenseMatrix
from fastsearch.data.matrix import Matrix
from fastsearch.data.panels import PRODUCTS_PER_ENTRY
from fastsearch.runtime.arrays import Array


class DenseBlock(ColumnBlock):
    """Each column is one row of an array that grows."""

    def __init__(self, X: Matrix, center: Array, scale: Array, dtype: DTypeLike) -> None:
        super().__init__(X, center, scale, dtype)
        self.cross_dtype = dtype
        self._kernels = X.context.kernels.columns
        self._space = self._a = np.empty((0, X.shape[0]), dtype)

    @property
    def size(self) -> int:
        return self._a.size

    @property
    def lines(self) -> Array:
        return self._a

    def extend(self, columns: Array) -> None:
        old = len(self)
        k = old + len(columns)
        if k > len(self._space):  # Pages that are never touched are free.
            capacity = max(k, most_gathered(self.X, self.dtype))
            self._space = np.empty((capacity, self.X.shape[0]), self.dtype)
            self._space[:old] = self._a
        self._a = self._space[:k]
        self.offset = np.zeros(k)
        with np.errstate(over="ignore"):
            self.X.gather(columns, self.center, self.scale, self._a[old:])
        if self.dtype == np.float32:  # Only a row of weight 0 can be too large for it.
            np.clip(self._a[old:], -1e30, 1e30, out=self._a[old:])

    def matvec(self, z: Array) -> Array:
        if z.ndim > 1:
            self.X.context.team.limit_blas()
            return (z.astype(self.dtype) @ self._a).astype(float)

        def part(at: slice) -> Array:
            out = np.zeros(self.X.shape[0])
            self._kernels.combine(self._a[at], z[at], out)
            return out

        return self.X.context.team.total(part, self._shares())

    def rmatvec(self, u: Array) -> Array:
        if u.ndim > 1:
            return (self._a @ u.T.astype(self.dtype)).T.astype(float)
        out = np.empty(len(self))
        correlate = self._kernels.correlate
        self.X.context.team.map(lambda at: correlate(self._a[at], u, out[at]), self._shares())
        return out

    def columns(self, places: Array) -> Array:
        return self._a[places]

    def cross(self, places: Array, V: Array) -> Array:
        out, team = np.zeros((len(places), len(V)), self.dtype), self.X.context.team
        V = np.ascontiguousarray(V, self.dtype)
        shares = team.split(len(places), len(places) * V.size / PRODUCTS_PER_ENTRY)
        team.map(lambda at: self._kernels.cross(self._a, places[at], V, out[at]), shares)
        return out

    def gram(self, weights: Array, places: Array) -> Array:
        terms = np.zeros(len(self)), np.ones(len(self)), self.dtype
        return DenseMatrix(self._a.T, self.X.context).gram(weights, places, *terms)

    def reweight(self, weights: Array) -> WeightedColumns:
        roots = np.sqrt(weights).astype(np.float32)
        sums = np.empty((2, len(self)))
        weigh = self._kernels.weigh_dense
        self.X.context.team.map(lambda at: weigh(self._a[at], roots, sums[:, at]), self._shares())
        return WeightedColumns(
            partial(self.X.context.kernels.sweeps.descend_dense, self._a, roots),
            *sums,
        )

    def sweep_cost(self, k: int) -> float:
        return k * (20 + 0.25 * self.X.shape[0])

    def gram_cost(self, k: int) -> float:
        return self.X.shape[0] * k * (1 + k / 80)

    def group_grams(self, weights: Array, places: Array) -> Array:
        roots = np.sqrt(weights).astype(self.dtype)
        count = max(TILE // places[0].size // len(weights), 1)
        pieces = (self._a[places[g : g + count]] * roots for g in range(0, len(places), count))
        return np.concatenate([A @ A.swapaxes(1, 2) for A in pieces])

    def outer(self, roots: Array, factors: Array) -> Array:
        m = self.X.shape[0]
        terms = np.arange(m), np.zeros(m), roots
        return DenseMatrix(self._a, self.X.context).gram(factors, *terms, self.dtype)

    def mixes(self, places: Array, factors: Array, sizes: Array) -> Array:
        from scipy.sparse import csr_array

        parts = factors.astype(self.dtype), places, np.append(0, sizes.cumsum())
        return csr_array(parts, (len(sizes), len(self))) @ self._a

    def group_descent(self, weights: Array) -> Callable[..., bool]:
        roots = np.sqrt(weights).astype(np.float32)
        return partial(self.X.context.kernels.groups.descend_dense, self._a, roots)

    def _shares(self) -> list[slice]:
        return self.X.context.team.split(len(self), self._a.size)
