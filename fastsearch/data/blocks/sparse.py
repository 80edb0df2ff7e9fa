"""A working set's sparse columns."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.blocks.base import ColumnBlock, WeightedColumns
from fastsearch.data.matrix import Matrix
from fastsearch.runtime.arrays import Array


class SparseBlock(ColumnBlock):
    """The columns as CSC, scaled but not centred."""

    def __init__(self, X: Matrix, center: Array, scale: Array, dtype: DTypeLike) -> None:
        super().__init__(X, center, scale, dtype)
        self._kernels = X.context.kernels
        self._data = np.zeros(0, dtype)
        self._indices = np.zeros(0, np.int32)
        self._indptr = np.zeros(1, np.int32)
        self._space: tuple[Array, ...] = (self._data,) * 3  # For those two, and weighted values.
        self._weighed: tuple[Array, Array] | None = None  # The last weights, and their sums.
        self._rows: tuple[Array, Array, Array] | None = None  # The same as CSR, once it is wanted.

    @property
    def size(self) -> int:
        return len(self._data)

    def extend(self, columns: Array) -> None:
        data, indices, indptr, lines = self.X.column_lines(columns)
        known, scale = len(self), self.scale[columns]
        ends = self.size + np.cumsum(indptr[lines + 1] - indptr[lines], dtype=np.int64)
        self._reserve(int(ends[-1]) if len(ends) else self.size, indices.dtype)
        index = self._indices.dtype
        starts = self._indptr = np.concatenate([self._indptr, ends], dtype=index)
        source = data, indices.astype(index, copy=False), indptr.astype(index, copy=False)

        def gather(at: slice) -> None:
            own = slice(starts[known + at.start], None)
            self._kernels.columns.gather_sparse(
                *source, lines[at], scale[at], self._data[own], self._indices[own]
            )

        self.X.context.team.map(gather, self._shares(known))
        self._rows = None
        self.offset = np.concatenate([self.offset, (self.center - self.X.base)[columns] * scale])

    def _reserve(self, size: int, index: np.dtype) -> None:
        wide = size >= 2**31 or np.int64 in (index, self._indices.dtype)
        index = np.dtype(np.int64 if wide else np.int32)
        if size > len(self._space[0]) or index != self._indices.dtype:
            room = max(min(3 * size, self.X.size), size)  # Pages that are never touched are free.
            self._weighed = None
            self._space = tuple(np.empty(room, kind) for kind in (self.dtype, index, self.dtype))
            self._space[0][: self.size], self._space[1][: self.size] = self._data, self._indices
        self._data, self._indices = self._space[0][:size], self._space[1][:size]

    def matvec(self, z: Array) -> Array:
        def part(at: slice) -> Array:
            out, starts = np.zeros(self.X.shape[0]), self._indptr[at.start : at.stop + 1]
            self._kernels.sparse.line_sum(self._data, self._indices, starts, z[at], out)
            return out

        return self.X.context.team.total(part, self._shares()) - np.einsum("j,j", self.offset, z)

    def rmatvec(self, u: Array) -> Array:
        return self._correlate(u) - self.offset * u.sum()

    def columns(self, places: Array) -> Array:
        Z = np.repeat(-self.offset[places, None], self.X.shape[0], axis=1)
        for row, j in zip(Z, places.tolist(), strict=True):
            own = slice(self._indptr[j], self._indptr[j + 1])
            row[self._indices[own]] += self._data[own]
        return Z

    def cross(self, places: Array, V: Array) -> Array:
        return self._matrix().rmatvec(V.T, self.offset)[places]

    def weighted_cross(self, weights: Array, places: Array, new: Array) -> tuple[Array, Array]:
        """A new column is mostly a rare one, so only its own rows are read."""
        if self._rows is None:
            self._rows = self._matrix().sparse_rows()
        products, u = np.zeros((len(new), len(self))), np.zeros(len(weights))
        for out, j in zip(products, new.tolist(), strict=True):
            own = slice(self._indptr[j], self._indptr[j + 1])
            rows = self._indices[own]
            u[rows] = self._data[own] * weights[rows]
            self._kernels.sparse.line_sum(*self._rows, u, out)  # type: ignore[misc]
            u[rows] = 0
        sums = self._correlate(weights)
        centred = sums[new] - self.offset[new] * weights.sum()
        shifts = np.outer(sums[places], self.offset[new]) + np.outer(self.offset[places], centred)
        return products[:, places].T - shifts, centred

    def gram(self, weights: Array, places: Array) -> Array:
        return self._matrix().gram(weights, places, self.offset, np.ones(len(self)))

    def _matrix(self) -> Matrix:
        from scipy.sparse import csc_array

        from fastsearch.data.sparse import SparseMatrix

        shape = self.X.shape[0], len(self)
        A = csc_array((self._data, self._indices, self._indptr), shape)
        return SparseMatrix(A, self.X.context)

    def reweight(self, weights: Array) -> WeightedColumns:
        roots = np.sqrt(weights).astype(self.dtype)
        weighted = self._space[2][: self.size]
        sums, known = np.empty((2, len(self))), 0
        if self._weighed is not None and self._weighed[0] is weights:
            known = self._weighed[1].shape[1]
            sums[:, :known] = self._weighed[1]

        def weigh(at: slice) -> None:
            lines = self._data, self._indices, self._indptr[known:][at.start : at.stop + 1]
            self._kernels.columns.weigh_sparse(*lines, roots, weighted, sums[:, known:][:, at])

        self.X.context.team.map(weigh, self._shares(known))
        self._weighed = weights, sums
        return WeightedColumns(
            partial(self._kernels.sweeps.descend_sparse, weighted, self._indices, self._indptr),
            *sums,
        )

    def sweep_cost(self, k: int) -> float:
        return k * (20 + 2 * self.size / len(self))

    def gram_cost(self, k: int) -> float:
        entries = float(np.sort(np.diff(self._indptr))[-k:].sum())  # Those in use are the fullest.
        return 5e5 + 20 * entries + entries**2 / self.X.shape[0] + 2 * k**2

    def _correlate(self, u: Array) -> Array:
        out = np.empty(len(self))
        u = np.asarray(u, np.float64)

        def dots(at: slice) -> None:
            starts = self._indptr[at.start : at.stop + 1]
            self._kernels.sparse.line_dots(self._data, self._indices, starts, u, out[at], False)

        self.X.context.team.map(dots, self._shares())
        return out

    def _shares(self, first: int = 0) -> list[slice]:
        """Of the columns from `first` on. They differ in length, so shares outnumber threads."""
        team, indptr = self.X.context.team, self._indptr[first:]
        if len(team.split(len(indptr) - 1, 2 * (self.size - int(indptr[0])))) == 1:
            return [slice(0, len(indptr) - 1)]
        marks = np.linspace(indptr[0], self.size, 2 * team.size, endpoint=False)
        starts = np.searchsorted(indptr, marks.astype(indptr.dtype)).tolist()
        return list(map(slice, starts, [*starts[1:], len(indptr) - 1]))
