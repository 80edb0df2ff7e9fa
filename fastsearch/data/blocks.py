"""A working set's columns Z = ((X - center) * scale)[:, columns], gathered once and read often."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.dense import TILE, DenseMatrix
from fastsearch.data.matrix import Matrix
from fastsearch.data.panels import streamed_gram
from fastsearch.runtime.arrays import Array

COPIED_BYTES = 1 << 25  # Dense columns may take these, or a sixteenth of X in float64.


class WeightedColumns(NamedTuple):
    """A = diag(roots) (Z + offset), where the offset is what keeps a sparse column sparse."""

    sweep: Callable[..., float]  # A kernel such as `sweep_columns`, with A bound to it.
    correlate: Callable[[Array], Array]  # u -> A'u
    entries: Array
    sums: Array  # <A_j, roots>
    squares: Array  # <A_j, A_j>


class ColumnBlock(ABC):
    """Its values are stored as `dtype`, and its products are summed in float64."""

    def __init__(self, X: Matrix, center: Array, scale: Array, dtype: DTypeLike) -> None:
        self.X = X
        self.center = center
        self.scale = scale
        self.dtype: Any = np.dtype(dtype)
        self.offset = np.zeros(0)

    def __len__(self) -> int:
        return len(self.offset)

    @property
    @abstractmethod
    def size(self) -> int:
        """Entries stored."""

    @abstractmethod
    def extend(self, columns: Array) -> None:
        """Append those columns of X."""

    @abstractmethod
    def matvec(self, z: Array) -> Array:
        """Z z. Zeros of z cost nothing."""

    @abstractmethod
    def rmatvec(self, u: Array) -> Array:
        """Z' u."""

    @abstractmethod
    def matrix(self) -> Matrix:
        """Z + offset, without a copy."""

    @abstractmethod
    def reweight(self, weights: Array) -> WeightedColumns:
        """The columns as sweeps need them. Dense ones must be float32."""

    @abstractmethod
    def sweep_cost(self, k: int) -> float:
        """Rough nanoseconds for a sweep of k of the columns."""

    @abstractmethod
    def gram_cost(self, k: int) -> float:
        """The same for their Gram matrix."""

    def gram(self, weights: Array, chosen: Array, constant: float, dtype: DTypeLike) -> Array:
        """`Matrix.gram` of the chosen places, bordered if `constant` is not 0."""
        terms = weights, chosen, self.offset, np.ones(len(self))
        A = self.matrix()
        return A.bordered_gram(*terms, constant, dtype) if constant else A.gram(*terms, dtype)


def column_block(X: Matrix, center: Array, scale: Array, dtype: DTypeLike) -> ColumnBlock:
    kind = FactorBlock if X.has_factors else SparseBlock if X.is_sparse else DenseBlock
    return kind(X, center, scale, dtype)


def most_gathered(X: Matrix, dtype: DTypeLike = np.float32) -> int:
    """How many columns a block of X may hold."""
    m, n = X.shape
    entries = max(COPIED_BYTES, X.size // 2) // np.dtype(dtype).itemsize
    return n if X.is_sparse else min(entries // m, n)


class DenseBlock(ColumnBlock):
    """Each column is one row of an array that grows."""

    def __init__(self, X: Matrix, center: Array, scale: Array, dtype: DTypeLike) -> None:
        super().__init__(X, center, scale, dtype)
        self._kernels = X.context.kernels.columns
        self._space = self._a = np.empty((0, X.shape[0]), dtype)

    @property
    def size(self) -> int:
        return self._a.size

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
        def part(at: slice) -> Array:
            out = np.zeros(self.X.shape[0])
            self._kernels.combine(self._a[at], z[at], out)
            return out

        return self.X.context.team.total(part, self._shares())

    def rmatvec(self, u: Array) -> Array:
        out = np.empty(len(self))
        correlate = self._kernels.correlate
        self.X.context.team.map(lambda at: correlate(self._a[at], u, out[at]), self._shares())
        return out

    def matrix(self) -> DenseMatrix:
        return DenseMatrix(self._a.T, self.X.context)

    def gram(self, weights: Array, chosen: Array, constant: float, dtype: DTypeLike) -> Array:
        ones = np.ones(len(self))
        return streamed_gram(self.matrix(), weights, chosen, self.offset, ones, dtype, constant)

    def reweight(self, weights: Array) -> WeightedColumns:
        roots = np.sqrt(weights).astype(np.float32)
        sums = np.empty((2, len(self)))
        weigh = self._kernels.weigh_dense
        self.X.context.team.map(lambda at: weigh(self._a[at], roots, sums[:, at]), self._shares())
        return WeightedColumns(
            partial(self._kernels.sweep_dense, self._a, roots),
            lambda u: self.rmatvec(np.multiply(u, roots, dtype=float)),
            np.full(len(self), len(roots)),
            *sums,
        )

    def sweep_cost(self, k: int) -> float:
        return k * (20 + 0.25 * self.X.shape[0])

    def gram_cost(self, k: int) -> float:
        return self.X.shape[0] * k * (1 + k / 80)

    def group_grams(self, weights: Array, places: Array) -> Array:
        """A'A on each row of places."""
        roots, count = (
            np.sqrt(weights).astype(self.dtype),
            max(TILE // places[0].size // len(weights), 1),
        )
        pieces = (self._a[places[g : g + count]] * roots for g in range(0, len(places), count))
        return np.concatenate([A @ A.swapaxes(1, 2) for A in pieces])

    def group_sweep(self, weights: Array) -> Callable[..., float]:
        """The kernel `sweep_dense_groups`, with the A of `reweight` bound to it."""
        roots = np.sqrt(weights).astype(np.float32)
        return partial(self._kernels.sweep_dense_groups, self._a, roots)

    def _shares(self) -> list[slice]:
        return self.X.context.team.split(len(self), self._a.size)


class SparseBlock(ColumnBlock):
    """The columns as CSC, scaled but not centred."""

    def __init__(self, X: Matrix, center: Array, scale: Array, dtype: DTypeLike) -> None:
        super().__init__(X, center, scale, dtype)
        self._kernels = X.context.kernels
        self._data = np.zeros(0, dtype)
        self._indices = np.zeros(0, np.int32)
        self._indptr = np.zeros(1, np.int32)

    @property
    def size(self) -> int:
        return len(self._data)

    def extend(self, columns: Array) -> None:
        data, indices, indptr = self.X.sparse_columns(columns)
        values = data * np.repeat(self.scale[columns], np.diff(indptr))
        index = np.int32 if max(self.size + len(values), self.X.shape[0]) < 2**31 else np.int64
        starts = self.size + indptr[1:].astype(index)
        self._data = np.concatenate([self._data, values.clip(-1e30, 1e30)], dtype=self.dtype)
        self._indices = np.concatenate([self._indices, indices], dtype=index)
        self._indptr = np.concatenate([self._indptr, starts], dtype=index)
        self.offset = np.append(self.offset, self.center[columns] * self.scale[columns])

    def matvec(self, z: Array) -> Array:
        out = np.full(self.X.shape[0], -(self.offset @ z))
        self._kernels.sparse.line_sum(self._data, self._indices, self._indptr, z, out)
        return out

    def rmatvec(self, u: Array) -> Array:
        return self._correlate(self._data, u) - self.offset * u.sum()

    def matrix(self) -> Matrix:
        from scipy.sparse import csc_array

        from fastsearch.data.sparse import SparseMatrix

        shape = self.X.shape[0], len(self)
        A = csc_array((self._data, self._indices, self._indptr), shape)
        return SparseMatrix(A, self.X.context)

    def reweight(self, weights: Array) -> WeightedColumns:
        roots = np.sqrt(weights).astype(self.dtype)
        weighted = np.empty_like(self._data)
        sums = np.empty((2, len(self)))

        def weigh(at: slice) -> None:
            lines = self._data, self._indices, self._indptr[at.start : at.stop + 1]
            self._kernels.columns.weigh_sparse(*lines, roots, weighted, sums[:, at])

        self.X.context.team.map(weigh, self._shares())
        return WeightedColumns(
            partial(self._kernels.coordinate.sweep_columns, weighted, self._indices, self._indptr),
            partial(self._correlate, weighted),
            np.diff(self._indptr),
            *sums,
        )

    def sweep_cost(self, k: int) -> float:
        return k * (20 + 2 * self.size / len(self))

    def gram_cost(self, k: int) -> float:
        entries = k * self.size / len(self)
        return 5e5 + 15 * entries + entries**2 / self.X.shape[0] + 2 * k**2

    def _correlate(self, data: Array, u: Array) -> Array:
        out = np.empty(len(self))
        u = np.asarray(u, np.float64)

        def dots(at: slice) -> None:
            starts = self._indptr[at.start : at.stop + 1]
            self._kernels.sparse.line_dots(data, self._indices, starts, u, out[at], False)

        self.X.context.team.map(dots, self._shares())
        return out

    def _shares(self) -> list[slice]:
        """Columns differ in length, so there are more shares than threads."""
        team = self.X.context.team
        if len(team.split(len(self), 2 * self.size)) == 1:
            return [slice(0, len(self))]
        marks = np.linspace(0, self.size, 2 * team.size, endpoint=False).astype(self._indptr.dtype)
        starts = np.searchsorted(self._indptr, marks).tolist()
        return list(map(slice, starts, [*starts[1:], len(self)]))


class FactorBlock(ColumnBlock):
    """Products and Gram matrices come from X's own codes. Only sweeps need the columns listed."""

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

    def gram(self, weights: Array, chosen: Array, constant: float, dtype: DTypeLike) -> Array:
        A, terms = self._taken, (weights, chosen, self._center, self._scale)
        return A.bordered_gram(*terms, constant, dtype) if constant else A.gram(*terms, dtype)

    def matrix(self) -> Matrix:
        return self._sparse().matrix()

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
