"""Sparse X as CSR or CSC, with no repeated entries."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.matrix import Matrix, NonFinite
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

SPARSE_COST = 4  # A stored entry takes about as long as this many dense ones.
MARKS_PER_ENTRY = 16  # Beyond these, sorting the entries is the quicker.
MOST_CENTRED = 0.99  # The share of a column's squares that centring its products may cancel.


class SparseMatrix(Matrix):
    """Its lines are the rows of CSR or the columns of CSC. Make one with `canonical`.

    Unless it `is_sorted`, a row's entries lie in any order, as a text vectoriser leaves them.
    Sorting takes longer than many a fit, so it waits until `array` or `sparse_rows` is wanted.
    """

    is_sparse = True

    def __init__(self, array: Any, context: Context, is_sorted: bool = True) -> None:
        super().__init__(array.shape, array.size, context)
        self._stored = array
        self._is_sorted = is_sorted
        self.by_rows = array.format == "csr"
        self._kernels = context.kernels.sparse

    @cached_property
    def array(self) -> Any:
        """With sorted indices. SciPy may sort others in place, and they may be the user's."""
        return self._stored if self._is_sorted else self._stored.sorted_indices()

    def sorted(self) -> "SparseMatrix":
        return self if self._is_sorted else SparseMatrix(self.array, self.context)

    def as_format(self, name: str) -> "SparseMatrix":
        """The same matrix as "csr" or "csc": a copy only if it is now the other."""
        same = self._stored.format == name
        return self if same else SparseMatrix(self._stored.asformat(name), self.context)

    def matvec(self, w: Array, center: Array | None = None) -> Array:
        product = (self._dots if self.by_rows else self._sum)(w)
        return product if center is None else product - np.einsum("j,j...", center, w)

    def rmatvec(self, v: Array, center: Array | None = None) -> Array:
        product = (self._sum if self.by_rows else self._dots)(v)
        return product if center is None else product - np.multiply.outer(center, v.sum(axis=0))

    def residual(
        self, w: Array, y: Array, weights: Array, center: Array | None = None
    ) -> tuple[Array, Array]:
        if w.ndim > 1 or not self.by_rows:
            return super().residual(w, y, weights, center)
        r, w = np.empty(len(y)), np.ascontiguousarray(w, np.float64)
        shift = 0.0 if center is None else np.einsum("j,j", center, w)

        def partial(at: slice) -> tuple[Array, float]:
            out, terms = np.zeros(len(w)), (w, shift, y[at], weights[at], r[at])
            return out, self._kernels.row_residual(*self.lines(at), *terms, out)

        sums, total = self.context.team.total(partial, self.blocks())
        return r, sums if center is None else sums - total * center

    def gram(
        self, weights: Array, columns: Array, center: Array, scale: Array, dtype: DTypeLike = float
    ) -> Array:
        if not (self.by_rows and (columns[1:] > columns[:-1]).all()):
            if self.by_rows and len(columns) ** 2 < self.size:  # Reordering H is then the quicker.
                rising, places = np.unique(columns, return_inverse=True)
                return self.gram(weights, rising, center, scale, dtype)[places].take(places, axis=1)
            Z = canonical(self.array[:, columns].tocsr(), self.context)
            return Z.gram(weights, np.arange(len(columns)), center[columns], scale[columns], dtype)
        H, sums = self._row_products(weights, columns, scale)
        c, total = (center * scale)[columns], weights.sum()
        # Centring afterwards cancels badly where a column's mean dwarfs its spread. Such a column
        # has few zeros, so it costs little to centre it beforehand.
        full = (2 * sums - c * total) * c > MOST_CENTRED * H.diagonal()
        if full.any():
            Z = self._less(np.bincount(columns, full, len(center)) * center)
            H, sums = Z._row_products(weights, columns, scale)
            c[full] = 0
        if c.any():
            self._kernels.subtract_outer(H, c, sums - c * total / 2)
        self.context.kernels.gram.mirror(H, 0, len(H))
        return H.astype(dtype, copy=False)

    def row_gram(self, center: Array, scale: Array, dtype: DTypeLike = float) -> Array:
        m, n = self.shape
        columns, squares = self.as_format("csc"), np.zeros(n)
        self._kernels.line_dots(*columns.lines(slice(0, n)), np.ones(m), squares, True)
        full = (2 * columns.rmatvec(np.ones(m)) - m * center) * center > MOST_CENTRED * squares
        A = (self._less(center * full).as_format("csc") if full.any() else columns).array
        values = A.data * scale.repeat(np.diff(A.indptr))
        Z = SparseMatrix(sparse.csr_array((values, A.indices, A.indptr), (n, m)), self.context)
        c = center * scale * ~full
        K, _ = Z._row_products(np.ones(n), np.arange(m), np.ones(m))
        if c.any():
            self._kernels.subtract_outer(K, np.ones(m), Z.rmatvec(c) - np.einsum("j,j", c, c) / 2)
        self.context.kernels.gram.mirror(K, 0, m)
        return K

    def _less(self, base: Array) -> "SparseMatrix":
        """With that row taken from every row, as CSR."""
        rows = sparse.csr_array(np.ones((self.shape[0], 1))) @ sparse.csr_array([base])
        return canonical(self.array - rows, self.context).as_format("csr")

    def _row_products(self, weights: Array, columns: Array, scale: Array) -> tuple[Array, Array]:
        """Z' diag(weights) Z below its diagonal, and Z' weights, for Z = (X * scale)[:, columns].

        X is CSR, and the columns rise.
        """
        k, team, lines = len(columns), self.context.team, self.sorted().lines
        slots = np.full(self.shape[1], -1)
        slots[columns] = np.arange(k)

        def partial(share: list[slice]) -> tuple[Array, Array]:
            found = np.zeros((k, k)), np.zeros(k)
            for at in share:
                self.context.checkpoint()
                if not team.cancelled:
                    self._kernels.row_gram(*lines(at), weights[at], slots, scale, *found)
            return found

        pairs = np.square(np.diff(self._stored.indptr), dtype=float).sum()
        # Each thread pays for its own H.
        blocks = self.blocks(min(pairs, (pairs / max(k, 1)) ** 2))
        shares = [blocks[t :: team.size] for t in range(min(team.size, len(blocks)))]
        (H, sums), *others = team.map(partial, shares)
        for more, more_sums in others:
            H += more
            sums += more_sums
        return H, sums

    def sparse_columns(self, columns: Array) -> tuple[Array, Array, Array]:
        A, k, columns = self._stored, len(columns), np.ascontiguousarray(columns, np.int64)
        if not self.by_rows:
            indptr: Array = np.zeros(k + 1, np.int64)
            np.cumsum(A.indptr[columns + 1] - A.indptr[columns], out=indptr[1:])
            indptr = indptr.astype(A.indices.dtype if indptr[-1] < 2**31 else np.int64)
            out = np.empty(indptr[-1], A.dtype), np.empty(indptr[-1], A.indices.dtype)
            self._kernels.copy_lines(A.data, A.indices, A.indptr, columns, *out)
            return *out, indptr
        slots = np.full(self.shape[1], k, A.indices.dtype)
        slots[columns] = np.arange(k)
        if np.count_nonzero(slots < k) < k:  # A column is wanted twice.
            return self.as_format("csc").sparse_columns(columns)
        blocks, team = self.blocks(), self.context.team
        counts = np.zeros((len(blocks), k + 1), slots.dtype)
        each = list(zip(blocks, counts, strict=True))
        count, fill = self._kernels.count_columns, self._kernels.fill_columns
        team.map(lambda job: count(*self.lines(job[0])[1:], slots, job[1]), each)
        indptr = np.zeros(k + 1, slots.dtype)
        np.cumsum(counts[:, :k].sum(axis=0), out=indptr[1:])
        counts[:] = counts.cumsum(axis=0) - counts + indptr  # Each block's start in each column.
        out = np.empty(indptr[-1], A.dtype), np.empty(indptr[-1], slots.dtype)
        team.map(lambda job: fill(*self.lines(job[0]), job[0].start, slots, job[1], *out), each)
        return *out, indptr

    def column_lines(self, columns: Array) -> tuple[Array, Array, Array, Array]:
        if self.by_rows:
            return super().column_lines(columns)
        return *self.lines(slice(0, self.shape[1])), np.ascontiguousarray(columns, np.int64)

    def sparse_rows(self) -> tuple[Array, Array, Array]:
        return self.as_format("csr").sorted().lines(slice(0, self.shape[0]))

    def unsorted_rows(self) -> tuple[Array, Array, Array]:
        return self.as_format("csr").lines(slice(0, self.shape[0]))

    def dense_rows(self, rows: Array | slice) -> Array:
        return self._stored[rows].toarray(order="C")

    def with_base(self, base: Array) -> Matrix:
        from fastsearch.data.compressed import CompressedMatrix

        return CompressedMatrix(self._less(base).as_format(self._stored.format), base)

    def take_rows(self, rows: Array | slice) -> "SparseMatrix":
        return canonical(self._stored[rows], self.context)

    def take_columns(self, columns: Array) -> "SparseMatrix":
        shape = self.shape[0], len(columns)
        return SparseMatrix(sparse.csc_array(self.sparse_columns(columns), shape), self.context)

    def check_finite(self) -> None:
        finite = np.isfinite(self._stored.data)
        if not finite.all():
            p = np.argmin(finite)
            line, place = (
                np.searchsorted(self._stored.indptr, p, "right") - 1,
                self._stored.indices[p],
            )
            position = (line, place) if self.by_rows else (place, line)
            raise NonFinite(self._stored.data[p], *position)

    def lines(self, at: slice) -> tuple[Array, Array, Array]:
        """The arguments by which a kernel reads those lines."""
        return self._stored.data, self._stored.indices, self._stored.indptr[at.start : at.stop + 1]

    def blocks(self, work: float | None = None) -> list[slice]:
        """Ranges of lines with equal shares of the entries, for the team's threads."""
        indptr = self._stored.indptr
        shares = self.context.team.split(self.size, work or SPARSE_COST * self.size)
        if len(shares) == 1:
            return [slice(0, len(indptr) - 1)]
        starts = np.searchsorted(indptr, np.array([s.start for s in shares], indptr.dtype)).tolist()
        return list(map(slice, starts, [*starts[1:], len(indptr) - 1]))

    def _dots(self, v: Array) -> Array:
        v = np.ascontiguousarray(v, np.float64)
        out = np.zeros((len(self._stored.indptr) - 1, *v.shape[1:]))

        def task(at: slice) -> None:
            if v.ndim == 1:
                self._kernels.line_dots(*self.lines(at), v, out[at], False)
            else:
                self._kernels.block_dots(*self.lines(at), v, out[at])

        self.context.team.map(task, self.blocks())
        return out

    def _sum(self, u: Array) -> Array:
        u = np.ascontiguousarray(u, np.float64)

        def partial(at: slice) -> Array:
            out = np.zeros((self.shape[self.by_rows], *u.shape[1:]))
            if u.ndim == 1:
                self._kernels.line_sum(*self.lines(at), u[at], out)
            else:
                self._kernels.block_sum(*self.lines(at), u[at], out)
            return out

        return self.context.team.total(partial, self.blocks())

    def _raw_sums(self, weights: Array, y: Array) -> Array:
        n, kernels, team = self.shape[1], self._kernels, self.context.team
        sums, count = np.zeros((3, n)), 3 if y.any() else 2  # Two sums stay in cache better.

        def by_columns(at: slice) -> None:
            kernels.column_moments(*self.lines(at), weights, y, sums[:, at])

        def by_rows(at: slice) -> Array:
            out = np.zeros((n, count))
            kernels.row_moments(*self.lines(at), weights[at], y[at], out)
            return out

        if self.by_rows:
            sums[:count] = team.total(by_rows, self.blocks()).T
        else:
            team.map(by_columns, self.blocks())
        return sums

    def _power_sums(self, weights: Array, y: Array) -> tuple[Array, Array]:
        sums = self._raw_sums(weights, y)
        origin = np.zeros(self.shape[1])
        # About the origin 0 the variance of these cancels. They are nearly full, so go dense.
        offset = np.flatnonzero(sums[0] ** 2 > 0.999 * weights.sum() * sums[1])
        if len(offset):
            rows = np.flatnonzero(weights)
            full = DenseMatrix(self.array[:, offset][rows].toarray(), self.context)
            origin[offset], sums[:, offset] = full._power_sums(weights[rows], y[rows])
        return origin, sums


def canonical(X: Any, context: Context) -> SparseMatrix:
    """Check a SciPy matrix's structure, and copy only the parts that the kernels cannot read."""
    if X.format == "coo":
        X = sparse.coo_array((X.data, X.coords), X.shape)  # This checks the indices' range.
    if X.format not in ("csr", "csc"):
        X = X.astype(np.float64, copy=False).tocsr()
    count, length = X.shape if X.format == "csr" else X.shape[::-1]
    data, indices, indptr = _buffers(X, count)
    low, high, clean = context.kernels.sparse.inspect(indices, indptr)
    if low < 0 or high >= length:
        bad = low if low < 0 else high
        raise ValueError(
            f"Sparse X of shape {X.shape} holds the index {bad}, which is out of range."
        )
    kind = sparse.csr_array if X.format == "csr" else sparse.csc_array
    # Looking for repeats takes a mark for each column.
    may_wait = not clean and X.format == "csr" and length <= MARKS_PER_ENTRY * len(indices)
    if may_wait and not context.kernels.sparse.has_repeats(indices, indptr, length):
        return SparseMatrix(kind((data, indices, indptr), X.shape), context, is_sorted=False)
    A = kind((data, indices, indptr), X.shape, copy=not clean)
    if not clean:
        A.sum_duplicates()
    return SparseMatrix(A, context)


def _buffers(X: Any, count: int) -> tuple[Array, Array, Array]:
    value = np.float32 if X.dtype == np.float32 else np.float64
    index = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    indptr = np.require(X.indptr, index, ["C", "A"])
    shaped = indptr.shape == (count + 1,) and indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all()
    if not shaped or indptr[-1] > min(len(X.data), len(X.indices)):
        raise ValueError("Sparse X is malformed: its indptr does not match its shape and entries.")
    used = slice(indptr[-1])
    return (
        np.require(X.data[used], value, ["C", "A"]),
        np.require(X.indices[used], index, ["C", "A"]),
        indptr,
    )
