"""Dense X in either order, in memory or memory-mapped, read in sequential blocks of lines."""

import threading
from collections.abc import Callable, Iterator
from mmap import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.matrix import FAR, Matrix, NonFinite
from fastsearch.data.panels import GrowingGram, most_packed, streamed_gram
from fastsearch.runtime.arrays import Array, aligned_empty
from fastsearch.runtime.context import Context

TILE = 1 << 17  # Entries converted at a time, which stay in cache until they are used.
SMALL = 1 << 20  # Up to this many entries, converting X once beats converting it in every pass.
FEW_COLUMNS = 64  # So many can be read side by side at full speed.
ROW_COST = 16  # Entries that take as long to read as a row's loss does to evaluate.
TEMPORARY_COST = 32  # It keeps a block that will be copied small enough for the cache.
GATHER_COST = 8  # Entries read in order in the time that one is gathered.
GATHERED_SHARE = 3  # One column in this many is quicker to gather than all are to multiply.
ORIGIN_ROWS = 16  # Their mean is within a quarter of a deviation of all the rows'.
LEAST_RATIO = 1e-100  # Of two scales, above which its square cannot underflow.
CACHE_LINE = 16  # In float32 entries.


def is_native(A: Array) -> bool:
    """Whether the kernels can read A's rows where they lie."""
    contiguous = A.strides[1] == A.itemsize or A.shape[1] == 1
    return A.dtype in (np.float64, np.float32) and A.flags.aligned and contiguous


def is_mapped(A: Any) -> bool:
    if isinstance(A, memoryview):  # np.frombuffer puts one between the array and its map.
        return is_mapped(A.obj)
    return isinstance(A, mmap) or (isinstance(A, np.ndarray) and is_mapped(A.base))


class DenseMatrix(Matrix):
    """Its `lines` are X's rows or, in Fortran order, its columns.

    Other types and strides are converted a tile at a time, so X is never copied whole.
    """

    has_normal_equations = True

    def __init__(self, array: Array, context: Context) -> None:
        super().__init__((len(array), array.shape[1]), array.size, context)
        self.array: Array = array
        self.is_mapped = is_mapped(array)
        # The stride of an axis of length 1 means nothing, and longer lines vectorise.
        m, n = array.shape
        self.by_rows = m == 1 or (n > 1 and abs(array.strides[1]) <= abs(array.strides[0]))
        self.lines = array if self.by_rows else array.T
        self.native = is_native(self.lines)
        self.rows_in_place = self.native and self.by_rows
        self._kernels = context.kernels.dense
        self._compressed: dict[bool, Matrix | None] = {}
        self._compressing = threading.Lock()
        self._far: tuple[Array, bool] | None = None

    def matvec(self, w: Array, center: Array | None = None) -> Array:
        product = self._dots if self.by_rows else self._sum
        if w.ndim == 1 or center is None or self._is_far_from(center):
            return product(w, center)
        return product(w, None) - center @ w

    def rmatvec(self, v: Array, center: Array | None = None) -> Array:
        product = self._sum if self.by_rows else self._dots
        if v.ndim == 1 or center is None or self._is_far_from(center):
            return product(v, center)
        if self.by_rows and self.shape[1] > self.shape[0] and not self._needs_tiles(v.shape[1]):
            return self._wide_scan(np.asarray(v, np.float64), center)
        out = product(v, None)
        if center.any():
            out -= np.outer(center, v.sum(axis=0))
        return out

    def _wide_scan(self, V: Array, center: Array) -> Array:
        """Each thread takes some of the columns, so that the large result is never added up."""
        out, sums = (
            aligned_empty((self.shape[1], V.shape[1]), np.float64),
            -V.sum(axis=0, keepdims=True),
        )

        def task(at: slice) -> None:
            out[at] = 0
            self._kernels.product(center[at, None], sums, out[at])
            self._kernels.product(self.array[:, at].T, V, out[at])

        team = self.context.team
        team.map(task, team.split(len(out), self.size * (1 + V.shape[1] // 8), 64))
        return out

    def _is_far_from(self, center: Array) -> bool:
        """Whether a column seems to lie so far from 0 that centring a product would lose digits."""
        if self._far is None or self._far[0] is not center:
            spread = np.abs(self.array[:: max(self.shape[0] // 3, 1)] - center).max(axis=0)
            self._far = center, bool(((spread > 0) & (np.abs(center) > FAR * spread)).any())
        return self._far[1]

    def residual(
        self, w: Array, y: Array, weights: Array, center: Array | None = None
    ) -> tuple[Array, Array]:
        if w.ndim > 1 or not self.by_rows:
            return super().residual(w, y, weights, center)
        r, origin = np.empty(self.shape[0]), self._shifts(center)[0]

        def add(A: Array, at: slice, out: Array) -> None:
            self._kernels.row_residual(A, origin, w, y[at], weights[at], r[at], out)

        return r, self.accumulate(add, w.shape)

    def gram(
        self, weights: Array, columns: Array, center: Array, scale: Array, dtype: DTypeLike = float
    ) -> Array:
        return streamed_gram(self, weights, columns, center, scale, dtype)

    def normal_equations(
        self, weights: Array, Y: Array, intercept: bool, dtype: DTypeLike
    ) -> tuple[Array, Array]:
        m, n = self.shape
        origin = np.zeros(n + Y.shape[1])
        if intercept:  # About a row of the data, a constant column becomes exactly 0.
            rows = slice(None, None, m // ORIGIN_ROWS | 1)
            A, shares = np.concatenate((self.array[rows], Y[rows]), axis=1), weights[rows]
            origin += A[shares.argmax()]
            origin += np.einsum("i,ij", shares, A - origin) / (shares.sum() or 1)
        terms = np.arange(n), origin, np.ones(n)
        return streamed_gram(
            self, weights, *terms, dtype, float(intercept), (Y, origin[n:])
        ), origin

    def row_gram(self, center: Array, scale: Array, dtype: DTypeLike = float) -> Array:
        m, top = self.shape[0], scale.max()
        if not (self.native and (scale[scale > 0] > LEAST_RATIO * top).all()):
            return super().row_gram(center, scale)
        terms = np.arange(m), np.zeros(m), np.full(m, top)
        transposed = DenseMatrix(self.array.T, self.context)
        return streamed_gram(transposed, (scale / top) ** 2, *terms, dtype, shifts=center)

    def row_product(self, rows: slice, W: Array, center: Array) -> Array:
        return (self.array[rows] - center) @ W

    def bordered_gram(
        self,
        weights: Array,
        columns: Array,
        center: Array,
        scale: Array,
        constant: float,
        dtype: DTypeLike = float,
    ) -> Array:
        return streamed_gram(self, weights, columns, center, scale, dtype, constant)

    def compressed(self, shift: bool) -> Matrix:
        from fastsearch.data.compressed import compress

        with self._compressing:  # The folds of a search share the result.
            if shift not in self._compressed:
                other = compress(self, shift)
                self._compressed[shift] = None if other is self else other
        return self._compressed[shift] or self

    def most_packed(self) -> int:
        return most_packed(self)

    def growing_gram(
        self, weights: Array, center: Array, scale: Array, dtype: DTypeLike
    ) -> GrowingGram:
        return GrowingGram(self, weights, center, scale, dtype)

    def gather(self, columns: Array, center: Array, scale: Array, out: Array) -> None:
        if not self.native:
            return (
                self.take_columns(columns)
                ._converted()
                .gather(np.arange(len(columns)), center[columns], scale[columns], out)
            )
        team, gather = self.context.team, self.context.kernels.columns.gather
        terms = columns, center[columns], scale[columns]
        pieces = team.split(self.shape[0], GATHER_COST * out.size, CACHE_LINE)
        team.map(lambda at: gather(self.array[at], *terms, out[:, at]), pieces)

    def product_on(self, columns: Array, W: Array, center: Array) -> Array:
        if not (self.native and 0 < GATHERED_SHARE * len(columns) <= self.shape[1]):
            return super().product_on(columns, W, center)
        m, out = self.shape[0], np.zeros((self.shape[0], W.shape[1]))
        terms = columns, center[columns], np.ones(len(columns))
        W, step = np.ascontiguousarray(W), max(TILE // len(columns) // CACHE_LINE, 1) * CACHE_LINE

        def task(at: slice) -> None:
            space = np.empty((min(step, m), len(columns)), order="C" if self.by_rows else "F")
            for first in range(at.start, at.stop, step):
                rows = slice(first, min(first + step, at.stop))
                tile = space[: rows.stop - first]
                self.context.kernels.columns.gather(self.array[rows], *terms, tile.T)
                self._kernels.product(tile, W, out[rows])

        team = self.context.team
        team.map(task, team.split(m, GATHER_COST * m * len(columns), CACHE_LINE))
        return out

    def _converted(self) -> "DenseMatrix":
        return DenseMatrix(np.array(self.array, np.float64), self.context)

    def dense_rows(self, rows: Array | slice) -> Array:
        A = self.array[rows]
        return A if is_native(A) else np.array(A, np.float64, order="C")

    def row_blocks(self, width: int = 1) -> list[slice] | None:
        m, n = self.shape
        # With several vectors it pays to gather rows from columns.
        if not (self.by_rows or (width > 1 and (n <= FEW_COLUMNS or self.size <= SMALL))):
            return None
        in_place = self.rows_in_place and self.context.kernels.backend == "compiled"
        work = m * (n + ROW_COST) * (1 + width / 4)
        return self.context.team.split(m, work if in_place else TEMPORARY_COST * work)

    def every(self, stride: int) -> Matrix:
        in_place = self.array.flags.c_contiguous
        return self.take_rows(slice(None, None, stride)) if in_place else super().every(stride)

    def take_rows(self, rows: Array | slice) -> "DenseMatrix":
        return DenseMatrix(self.array[rows], self.context)

    def take_columns(self, columns: Array) -> "DenseMatrix":
        if not self.by_rows:
            return DenseMatrix(np.asfortranarray(self.array[:, columns]), self.context)
        # NumPy gathers a column at a time, which would read all of X for each.
        out = np.empty((self.shape[0], len(columns)), self.array.dtype)
        for at in self._blocks(1):
            out[at] = self.array[at, columns]
        return DenseMatrix(out, self.context)

    def check_finite(self) -> None:
        def check(A: Array, at: slice) -> None:
            if not np.isfinite(A).all():
                line, place = np.argwhere(~np.isfinite(A))[0]
                position = (at.start + line, place) if self.by_rows else (place, at.start + line)
                raise NonFinite(A[line, place], *position)

        if self.array.dtype.kind == "f":
            with np.errstate(all="ignore"):
                suspect = not np.isfinite(self._dots(np.ones(self.lines.shape[1]), None)).all()
            if suspect:
                self._visit(check, slice(0, len(self.lines)), tiled=True)

    def each(self, task: Callable[[Array, slice], None], width: int = 1) -> None:
        """Call task(lines[at], at) for blocks that cover X, on the team's threads.

        A `width` above 1 is the number of columns that the task multiplies a block by. Such a
        task gets its lines in float64.
        """
        tiled = self._needs_tiles(width)
        self.context.team.map(lambda at: self._visit(task, at, tiled), self._blocks(width))

    def accumulate(
        self, add: Callable[[Array, slice, Array], None], shape: tuple[int, ...], width: int = 1
    ) -> Array:
        """As `each`, where add(lines[at], at, out) adds a block's share to the result."""

        def partial(block: slice) -> Array:
            out = np.zeros(shape)
            self._visit(lambda A, at: add(A, at, out), block, self._needs_tiles(width))
            return out

        return self.context.team.total(partial, self._blocks(width))

    def _blocks(self, width: int) -> list[slice]:
        return self.context.team.split(len(self.lines), self.size * (1 + width // 8))

    def _needs_tiles(self, width: int) -> bool:
        """NumPy's temporaries and any conversion take as much memory as the block does."""
        numpy = self.context.kernels.backend == "numpy"
        return numpy or not self.native or (width > 1 and self.array.dtype != np.float64)

    def _visit(self, task: Callable[[Array, slice], None], block: slice, tiled: bool) -> None:
        if not tiled:
            return task(self.lines[block], block)
        step = max(TILE // self.lines.shape[1], 1)
        # One buffer serves all the tiles: a fresh one may cost more in page faults than to fill.
        buffer = np.empty((min(step, block.stop - block.start), self.lines.shape[1]))
        for start in range(block.start, block.stop, step):
            at = slice(start, min(start + step, block.stop))
            tile = buffer[: at.stop - start]
            tile[:] = self.lines[at]
            task(tile, at)

    def _shifts(self, center: Array | None) -> tuple[Array, Array]:
        """What to subtract along each line, and from each whole line."""
        count, length = self.lines.shape
        if center is None:
            return np.zeros(length), np.zeros(count)
        return (center, np.zeros(count)) if self.by_rows else (np.zeros(length), center)

    def _centred(self, A: Array, at: slice, center: Array | None) -> Iterator[tuple[slice, Array]]:
        """The lines A, which are those `at`, less any centre: a tile at a time."""
        if center is None:
            yield at, A
            return
        step = max(TILE // A.shape[1], 1)
        for first in range(0, len(A), step):
            piece = slice(at.start + first, min(at.start + first + step, at.stop))
            yield piece, A[first : first + step] - (center if self.by_rows else center[piece, None])

    def _dots(self, v: Array, center: Array | None) -> Array:
        out = np.zeros((len(self.lines), *v.shape[1:]))
        along, across = self._shifts(center)
        v = np.ascontiguousarray(v, np.float64)

        def task(A: Array, at: slice) -> None:
            if v.ndim == 1:
                self._kernels.line_dots(A, along, across[at], v, out[at])
            else:
                for piece, B in self._centred(A, at, center):
                    self._kernels.product(B, v, out[piece])

        self.each(task, 1 if v.ndim == 1 else v.shape[1] + 1)
        return out

    def _sum(self, u: Array, center: Array | None) -> Array:
        along, across = self._shifts(center)
        u = np.asarray(u, np.float64, order="C" if u.ndim == 1 else None)

        def add(A: Array, at: slice, out: Array) -> None:
            if u.ndim == 1:
                self._kernels.line_sum(A, along, across[at], u[at], out)
            else:
                for piece, B in self._centred(A, at, center):
                    self._kernels.product(B.T, u[piece], out)

        return self.accumulate(add, (len(along), *u.shape[1:]), u[0].size + u.ndim - 1)

    def _power_sums(self, weights: Array, y: Array) -> tuple[Array, Array]:
        # A row of the data as the origin makes a constant column's sums exactly zero.
        origin = self.array[np.argmax(weights)].astype(np.float64)
        shape = (3, self.shape[1])
        if self.by_rows:
            by_row = self._kernels.row_moments
            add = lambda A, at, out: by_row(A, origin, weights[at], y[at], out)  # noqa: E731
            return origin, self.accumulate(add, shape)
        sums, by_column = np.zeros(shape), self._kernels.column_moments
        self.each(lambda A, at: by_column(A, origin[at], weights, y, sums[:, at]))
        return origin, sums
