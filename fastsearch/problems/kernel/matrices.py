"""K[i, j] = k(a_i, b_j), reached in blocks and products so that it is never stored whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from fastsearch.runtime.arrays import Array, aligned_empty
from fastsearch.runtime.context import Context
from fastsearch.runtime.threads import MAX_CALL_WORK

Form = tuple[str, float, float, int]  # f's name, then scale, offset and degree

TILE = 1024  # A task takes at most this many columns, and stores about its square in values.
SQUARE_TILE = 512
QUANTISED_TILE = 1 << 17  # Values that stay in cache until they are rounded.
CALL_COST = 1e6  # In multiply-adds, the time of a strip's calls.
SHARED_SQUARE = 6e7  # Multiply-adds, below which waking a thread costs more than it saves.
PADDING = 64  # Rows of a block hold whole groups of vectors.
# Up to this many features, a lone row of K costs no more than twice its share of a tile, provided
# that the points stay in a core's own cache.
LAZY_FEATURES = 64
LAZY_BYTES = 1 << 20
FORM_COST = 16  # In multiply-adds, the time of f,
SPARSE_COST = 1.5  # and that of a sparse row's entry.
FLOAT32_RANGE = 1e-15, 1e15
# Outside these sizes of f's argument, float32 keeps under four digits of what tells rows apart.
FLAT_ARGUMENT = 1e-2
LARGEST_ARGUMENT = 1e3


class Block(NamedTuple):
    """Row i of a square block is values[lines[i]]. SMO makes a missing one from the points."""

    values: Array
    lines: Array
    points: Any = None
    form: Form | None = None


class KernelMatrix(ABC):
    """`rows` and `cols` are arrays of indices."""

    dtype: Any = np.dtype(np.float64)
    cost: float  # The time of one value, in multiply-adds.
    threaded = True
    column_setup: float = 0  # The time that `fill` takes to prepare a column, in values.
    strip = SQUARE_TILE  # The fewest columns that `fill` takes at full speed.

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def fill(self, rows: Array, cols: Array, out: Array) -> None:
        """out = K[rows, cols], on this thread."""

    @property
    def fast(self) -> "KernelMatrix":
        """This matrix in float32, where that is worth trying."""
        return self

    def square(self, ids: Array) -> Array:
        """K[ids, ids], and a few more columns of zeros."""
        out = self._lines(len(ids))
        self.write_square(ids, out[:, : len(ids)])
        out[:, len(ids) :] = 0  # Last, so that the threads are the first to touch its pages.
        return out

    def write_square(self, ids: Array, out: Array) -> None:
        """out = K[ids, ids], by strips of columns from the diagonal down, and their mirror."""
        m = len(ids)
        # A strip's call takes time, and half of its part on the diagonal is wasted.
        work = m * m * self.cost * self.dtype.itemsize / 4
        width = m / max(work / 2 / CALL_COST, 1) ** 0.5
        width = min(ceil(width / self.strip) * self.strip, SQUARE_TILE)
        if m <= width or not self.threaded:
            return self.write(ids, ids, out)
        height = max(int(48 * MAX_CALL_WORK / (width * self.cost)), width)

        def tile(corner: tuple[int, int]) -> None:
            top, left = corner
            cols = slice(left, left + width)
            self.fill(ids[top : top + height], ids[cols], out[top : top + height, cols])
            below = slice(max(top, cols.stop), top + height)
            self.context.kernels.stored.transpose(out[below, cols], out[cols, below])

        corners = [(top, left) for left in range(0, m, width) for top in range(left, m, height)]
        if work > SHARED_SQUARE:
            self.context.team.map(tile, corners)
        else:
            list(map(tile, corners))

    def whole(self, ids: Array) -> "WholeMatrix":
        """This matrix, with all of K[ids, ids] kept."""
        return WholeMatrix(self.square(ids), ids, self.context)

    def block(self, ids: Array, lazy: bool = False) -> Block:
        """K[ids, ids] for SMO. Ask for a lazy one only if `is_lazy`."""
        return Block(self.square(ids), np.arange(len(ids), dtype=np.int32))

    def is_lazy(self, m: int) -> bool:
        """Whether a block of that order can compute its rows cheaply, one at a time."""
        return False

    def product_cost(self, m: int) -> float:
        """The mean cost of a value in the products for m variables."""
        return self.cost

    def focus(self, ids: Array) -> None:  # noqa: B027
        """Hear that the next products are for those rows."""

    def keep(self, cols: Array, free: Array) -> None:  # noqa: B027
        """Hear that those columns are needed next, and the `free` ones probably again."""

    def largest_diagonal(self, ids: Array) -> float:
        """max |K[i, i]|, which sets the size of the rounding error. It may be from a sample."""
        sample = ids[:: len(ids) // PADDING + 1].copy()
        return float(abs(self.square(sample).diagonal()).max(initial=0))

    def write(self, rows: Array, cols: Array, out: Array) -> None:
        """out = K[rows, cols], on all threads."""
        self._share(lambda at: self.fill(rows[at], cols, out[at]), len(rows), len(cols), True)

    def write_columns(self, rows: Array, cols: Array, out: Array) -> None:
        """out = K[rows, cols]', for a symmetric K and many rows."""

        def directly(at: slice) -> None:
            self.fill(cols, rows[at], out[:, at])

        def transposed(at: slice) -> None:
            values = np.empty((len(rows[at]), len(cols)), self.dtype)
            self.fill(rows[at], cols, values)
            self.context.kernels.stored.transpose(values, out[:, at])

        def quantised(at: slice) -> None:
            width = max(QUANTISED_TILE // len(cols), SQUARE_TILE)
            for first in range(at.start, at.stop, width):
                piece = slice(first, min(first + width, at.stop))
                values = np.empty((len(cols), piece.stop - first), self.dtype)
                self.fill(cols, rows[piece], values)
                self.context.kernels.stored.quantise(values, out[:, piece])

        task = directly if len(cols) > self.column_setup else transposed
        task = quantised if out.dtype == np.uint16 else task
        self._share(task, len(rows), len(cols), True)

    def _lines(self, m: int) -> Array:
        """Lines of an odd number of cache lines, so that a column spreads over the cache's sets."""
        return aligned_empty(
            (m, ceil(m / PADDING) * PADDING + 64 // self.dtype.itemsize), self.dtype
        )

    def product(self, rows: Array, cols: Array, coef: Array) -> Array:
        """K[rows, cols] @ coef, for a vector or a matrix."""
        out = np.zeros((len(rows), *coef.shape[1:]))
        chunks = [slice(k, k + TILE) for k in range(0, len(cols), TILE)]
        for chunk in chunks if len(rows) else []:
            self._add_product(rows, cols[chunk], coef[chunk], out)
        return out

    def _add_product(self, rows: Array, cols: Array, coef: Array, out: Array) -> None:
        def add(at: slice) -> None:
            values = np.empty((len(rows[at]), len(cols)), self.dtype)
            self.fill(rows[at], cols, values)
            out[at] += values @ coef.astype(self.dtype, copy=False)

        self._share(add, len(rows), len(cols), True)

    def _share(self, task: Callable[[slice], None], m: int, width: int, stores: bool) -> None:
        """Run the task on pieces of range(m). A multiply-add is far cheaper than a read of X."""
        team, work = self.context.team, m * width * self.cost / 48
        if stores and m * width > TILE**2:
            work = max(work, MAX_CALL_WORK * m * width / TILE**2)
        if self.threaded:
            team.map(task, team.split(m, work))
        else:
            for piece in team.split(m, work):
                task(piece)


class DotMatrix(KernelMatrix):
    """f(<a_i, b_j> + s_i + t_j): every built-in kernel. `left` is (A, s) and `right` is (B, t)."""

    def __init__(
        self, left: tuple[Any, Array], right: tuple[Any, Array], form: Form, context: Context
    ) -> None:
        super().__init__(context)
        self.left, self.right, self.form = left, right, form
        A = left[0]
        self.dtype = A.dtype
        dense = isinstance(A, np.ndarray)
        self.cost = FORM_COST + A.size / A.shape[0] * (1 if dense else SPARSE_COST)
        self.column_setup = 32 if dense else 512
        self.strip = 48 if dense else 256
        self._kernels = context.kernels.pairwise if dense else context.kernels.sparse_pairwise

    def fill(self, rows: Array, cols: Array, out: Array) -> None:
        self._kernels.block(*self.left, rows, *self.right, cols, self.form, out)

    def block(self, ids: Array, lazy: bool = False) -> Block:
        if not lazy:
            return super().block(ids)
        points = self.context.kernels.smo.arrange(self.left[0], ids)
        return Block(self._lines(len(ids)), np.full(len(ids), -1, np.int32), points, self.form)

    def is_lazy(self, m: int) -> bool:
        A = self.left[0]
        if not isinstance(A, np.ndarray) or self.context.kernels.backend == "numpy":
            return False
        return A.shape[1] <= LAZY_FEATURES and m * A.shape[1] * A.itemsize <= LAZY_BYTES

    def largest_diagonal(self, ids: Array) -> float:
        kind, scale, offset, degree = self.form
        if kind != "power":
            return 1.0
        with np.errstate(over="ignore"):
            return float((scale * self._squared_norms[ids].max(initial=0) + abs(offset)) ** degree)

    @cached_property
    def _squared_norms(self) -> Array:
        with np.errstate(over="ignore"):
            return squared_norms(self.left[0]).astype(float, copy=False)

    def _add_product(self, rows: Array, cols: Array, coef: Array, out: Array) -> None:
        if coef.ndim > 1:
            return super()._add_product(rows, cols, coef, out)

        def add(at: slice) -> None:
            self._kernels.product(*self.left, rows[at], *self.right, cols, self.form, coef, out[at])

        self._share(add, len(rows), len(cols), self.context.kernels.backend == "numpy")

    @property
    def float32_error(self) -> float:
        """Ten times the usual rounding error of an rbf value in `fast`, or more."""
        A, s = self.left
        exponent = min(-self.form[1] * (s.min() + self.right[1].min()), LARGEST_ARGUMENT)
        return 10 * float(np.finfo(np.float32).eps) * (2 + exponent * (A.size / len(s)) ** 0.25)

    @cached_property
    def fast(self) -> KernelMatrix:
        A, s = self.left
        kind, scale, offset, degree = self.form
        B, t = self.right
        largest = -2 * min(s.min(), t.min()) if kind == "exp" else self._squared_norms.max()
        argument = scale * largest + abs(offset)
        if kind == "power":
            limit = FLOAT32_RANGE[1] ** (1 / max(degree, 1))
        else:
            by_differences = kind == "exp" and isinstance(A, np.ndarray)
            limit = LARGEST_ARGUMENT**2 if by_differences else LARGEST_ARGUMENT
        if not (FLOAT32_RANGE[0] < largest < FLOAT32_RANGE[1] and FLAT_ARGUMENT < argument < limit):
            return self
        left = _single(A), s.astype(np.float32)
        right = left if B is A else (_single(B), t.astype(np.float32))
        return DotMatrix(left, right, self.form, self.context)


class LinearMatrix(DotMatrix):
    """A B', whose products need no kernel values at all."""

    def product(self, rows: Array, cols: Array, coef: Array) -> Array:
        A, w = self.left[0], self.right[0][cols].T @ coef
        return (A @ w)[rows] if 4 * len(rows) > A.shape[0] else A[rows] @ w

    @property
    def fast(self) -> KernelMatrix:
        return self


class FunctionMatrix(KernelMatrix):
    """`function(rows, cols)` gives the values: a user's kernel, or a precomputed one."""

    def __init__(
        self, function: Callable[..., Array], cost: float, threaded: bool, context: Context
    ) -> None:
        super().__init__(context)
        self.function, self.cost, self.threaded = function, cost, threaded

    def fill(self, rows: Array, cols: Array, out: Array) -> None:
        values = self.function(rows, cols)
        if values.shape != out.shape:
            raise ValueError(
                f"kernel(A, B) must have a row for each row of A and a column for each row of B: "
                f"shape {out.shape}, not {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel returned NaN or infinity.")
        out[:] = values


class StoredMatrix(KernelMatrix):
    """The user's precomputed values."""

    cost = 100

    def __init__(self, values: Array, columns: Array, context: Context) -> None:
        super().__init__(context)
        self.values, self.columns = values, columns

    def fill(self, rows: Array, cols: Array, out: Array) -> None:
        self.context.kernels.stored.block(self.values, rows, self.columns[cols], out)


class SymmetricMatrix(StoredMatrix):
    """Stored values among the training rows, whose columns can be read as rows."""

    def fill(self, rows: Array, cols: Array, out: Array) -> None:
        super().fill(self.columns[rows], cols, out)

    def write_square(self, ids: Array, out: Array) -> None:
        self.write(ids, ids, out)

    def block(self, ids: Array, lazy: bool = False) -> Block:
        source = self.values, self.columns[ids]
        return Block(self._lines(len(ids)), np.full(len(ids), -1, np.int32), source)

    def is_lazy(self, m: int) -> bool:
        return self.context.kernels.backend != "numpy"

    def product(self, rows: Array, cols: Array, coef: Array) -> Array:
        span = slice(0, len(self.values))
        sums = sum_of_lines(self.values, self.columns[cols], coef, span, self.context)
        return sums[self.columns[rows]]


class WholeMatrix(SymmetricMatrix):
    """K[ids, ids] as `square` gave it, which SMO can read in place."""

    cost = 40

    def __init__(self, values: Array, ids: Array, context: Context) -> None:
        super().__init__(values, np.zeros(ids.max() + 1, np.intp), context)
        self.columns[ids] = np.arange(len(ids))
        self.dtype = values.dtype

    def block(self, ids: Array, lazy: bool = False) -> Block:
        if len(ids) < len(self.values):
            return super().block(ids)
        return Block(self.values, np.arange(len(ids), dtype=np.int32))


def sum_of_lines(M: Array, lines: Array, coef: Array, span: slice, context: Context) -> Array:
    """coef @ M[lines, span]"""
    sums = np.zeros(span.stop - span.start)

    stored = context.kernels.stored
    weighted_sum = stored.quantised_sum if M.dtype == np.uint16 else stored.weighted_sum

    def add(at: slice) -> None:
        weighted_sum(M, lines, coef, span.start + at.start, sums[at])

    context.team.map(add, context.team.split(len(sums), len(sums) * len(lines), PADDING))
    return sums


def squared_norms(A: Any) -> Array:
    if isinstance(A, np.ndarray):
        return np.vecdot(A, A)
    sums = np.add.reduceat(np.append(np.square(A.data), 0), A.indptr[:-1])
    return np.where(A.indptr[1:] > A.indptr[:-1], sums, 0)


def _single(A: Any) -> Any:
    if isinstance(A, np.ndarray):
        return A.astype(np.float32)
    single = copy(A)  # SciPy's constructor would check the indices again.
    single.data = A.data.astype(np.float32)
    return single
