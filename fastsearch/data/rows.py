"""X's rows in any order, for methods that visit one row at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastsearch.data.categorical import CategoricalMatrix
from fastsearch.data.dense import SMALL, DenseMatrix, is_native
from fastsearch.data.matrix import Matrix
from fastsearch.data.sparse import SPARSE_COST, SparseMatrix
from fastsearch.data.stacked import StackedMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.threads import MAX_CALL_WORK

VISIT_COST = 32  # Evaluating a loss takes about as long as reading this many entries.
WINDOW_BLOCKS = 256  # So many blocks mix that a window of sorted data is still a fair sample.
FEWEST_BLOCKS = 64  # A small window has fewer, so that a block's column fills its cache lines.
MAX_SPAN = 1 << 15  # The NumPy kernels too must come back to look at the clock.
EXPANDED_ENTRIES = 1 << 16  # Of factors' rows at a time, which stay in cache for the kernel.
MAPPED_WINDOW = 1 << 26  # Entries. A shorter window's blocks are less than a disk reads at once.
RUN_BYTES = 1 << 14  # Memory delivers a run this long at nearly its sequential speed.
MIN_RUNS = 1024  # With fewer, an epoch's order would be far from random.
CACHED_BYTES = 1 << 19  # A smaller X is read from a core's own cache, in any order,
SHORT_ROW = 512  # and so are rows of more bytes than these
SHARED_CACHE_BYTES = 1 << 23  # from the shared one.
NEIGHBOURS = 1024  # The pairs of adjacent rows that are compared,
MAX_CORRELATION = 0.12  # and four standard errors of their correlation.
GOLDEN_RATIO = (5**0.5 - 1) / 2
_NO_INDEX = np.empty(0, np.int32)
_NO_VALUES = np.empty(0)

Reader = Callable[[Array], tuple[Any, Array]]


class Rows:
    """Sparse X is read as CSR. A large dense X that is memory-mapped, or whose rows the kernels
    cannot read where they lie, is visited a `window` of rows at a time and never copied whole.

    `span` is the most rows that one kernel call should take.
    """

    def __init__(self, X: Matrix) -> None:
        self.context = X.context
        self.shape = X.shape
        self.window = 0
        self._arrays: Any = None
        # Large factors stay codes, and only the rows of one call are written out as CSR.
        self._coded = isinstance(X, CategoricalMatrix | StackedMatrix) and X.size > SMALL
        csr = None if self._coded else X.unsorted_rows()
        if csr is not None:
            self._arrays = csr[0][None], *csr[1:]
        elif not self._coded:
            if X.size <= SMALL or not isinstance(X, DenseMatrix):
                X = DenseMatrix(_by_rows(X.dense_rows(slice(None))), X.context)
            if is_native(X.array):
                self._arrays = X.array, _NO_INDEX, _NO_INDEX
            if X.size > SMALL and (self._arrays is None or X.is_mapped):
                copied = min(max(X.array.nbytes // 512, 1 << 15), MAX_CALL_WORK // 2)
                entries = copied if self._arrays is None else min(X.size // 32, MAPPED_WINDOW)
                self.window = max(entries // X.shape[1], 1)
        self.X = X
        self.sparse = self._coded or csr is not None
        self.cost = (SPARSE_COST if self.sparse else 1) * X.size / X.shape[0] + VISIT_COST
        self.span = min(max(int(MAX_CALL_WORK / self.cost), 1), self.window or MAX_SPAN, MAX_SPAN)
        if self._coded:
            self.span = min(self.span, max(EXPANDED_ENTRIES * X.shape[0] // X.size, 1))

    def reader(
        self, y: Array = _NO_VALUES, weights: Array = _NO_VALUES, denominators: Array = _NO_VALUES
    ) -> Reader:
        """A function from rows to visit to a kernel's `Examples` and their order in those.

        Each argument holds a number for each row of X, or is empty.
        """
        Examples = self.context.kernels.stochastic.Examples
        if self._arrays is not None:
            examples = Examples(*self._arrays, y, weights, denominators)
            return lambda order: (examples, order)

        def expand(order: Array) -> tuple[Any, Array]:
            values, *rest = self.X.array.row_entries(order, self.context.kernels)
            vectors = (v[order] if len(v) else v for v in (y, weights, denominators))
            return Examples(values[None], *rest, *vectors), np.arange(len(order))

        def gather(order: Array) -> tuple[Any, Array]:
            rows, places = np.unique(order, return_inverse=True)
            vectors = (v[rows] if len(v) else v for v in (y, weights, denominators))
            return Examples(self._gather(rows), _NO_INDEX, _NO_INDEX, *vectors), places

        return expand if self._coded else gather

    def first(self, count: int) -> Matrix:
        """The first rows, without a copy where the storage allows."""
        if self._coded or not self.sparse:
            return self.X.take_rows(slice(count))
        values, indices, indptr = self._arrays
        A = csr_array((count, self.shape[1]))  # Given the parts, it would copy and check them.
        stored = slice(indptr[count])
        A.data, A.indices, A.indptr = values[0, stored], indices[stored], indptr[: count + 1]
        return SparseMatrix(A, self.context, is_sorted=False)

    def without_empty_columns(self) -> tuple["Rows", Array]:
        """Of sparse rows: the same on the columns that store an entry, and those columns."""
        entries: Any = self._arrays or self.X.sparse_rows()
        values, indices, indptr = entries
        used = np.zeros(self.shape[1], bool)
        used[indices if len(indices) else 0] = True
        columns = np.flatnonzero(used)
        places = np.empty(self.shape[1], indices.dtype)
        places[columns] = np.arange(len(columns))
        A = csr_array((values.ravel(), places.take(indices), indptr), (self.shape[0], len(columns)))
        return Rows(SparseMatrix(A, self.context, is_sorted=False)), columns

    def _gather(self, rows: Array) -> Array:
        A, team = self.X.array, self.context.team
        if A.dtype not in (np.float32, np.float64) or not A.flags.aligned:
            return _by_rows(A[rows])
        out = np.empty((len(rows), A.shape[1]), A.dtype)
        gather = self.context.kernels.stochastic.gather
        team.map(lambda at: gather(A, rows[at], out[at]), team.split(len(rows), 4 * out.size))
        return out

    def split(self, count: int) -> list[slice]:
        """Cut `count` visits into calls for the team's threads."""
        pieces = self.context.team.split(count, count * self.cost)
        if self._arrays is not None:
            return pieces
        starts = [start for at in pieces for start in range(at.start, at.stop, self.span)]
        return list(map(slice, starts, [*starts[1:], count]))

    def run_length(self, y: Array) -> int:
        """How many adjacent rows may stay together in a shuffle.

        Runs are read up to twice as fast as single rows. They are as good a sample where
        neighbours are no more alike than any two rows, in their targets or, where those tell
        nothing, in their sums.
        """
        m, n = self.shape
        if self.window:
            return max(self.window // WINDOW_BLOCKS, min(self.window // FEWEST_BLOCKS, 16), 1)
        size = self.X.size * (12 if self.sparse else 8)  # Not by dtype, which changes no model.
        length = min(RUN_BYTES * m // max(size, 1), m // MIN_RUNS)
        if size < (CACHED_BYTES if size < SHORT_ROW * m else SHARED_CACHE_BYTES) or length < 2:
            return 1
        pairs = np.add.outer(spread_indices(NEIGHBOURS, m - 1), [0, 1]).ravel()
        values = y[pairs]
        if values.min() == values.max():
            values = self.X.take_rows(pairs).matvec(np.ones(n))
        return 1 if _alike(values) else length

    def shuffled(self, visits: Array, seed: int, run: int = 1) -> Array:
        """The visits in random order, in runs of that length; within a window, row by row."""
        kernels = self.context.kernels.stochastic
        if run == 1:
            order = visits.copy()
            kernels.shuffle(order, seed)
            return order
        starts = np.arange(0, len(visits), run)
        kernels.shuffle(starts, seed)
        order = np.empty_like(visits)
        kernels.join_runs(visits, starts, run, order)
        if self.window:
            for start in range(0, len(order), self.window):
                kernels.shuffle(order[start : start + self.window], seed ^ (start + 1) << 24)
        return order


def spread_indices(count: int, m: int) -> Array:
    """Multiples of the golden ratio spread evenly and fall in step with no period in the data."""
    return (np.arange(count) * GOLDEN_RATIO % 1 * m).astype(np.intp)


def _alike(pairs: Array) -> bool:
    """Whether the two values of each pair, in turn, are correlated."""
    with np.errstate(all="ignore"):
        centred = pairs - pairs.mean()
        return bool(2 * (centred[::2] @ centred[1::2]) > MAX_CORRELATION * (centred @ centred))


def _by_rows(A: Array) -> Array:
    dtype = np.float32 if A.dtype == np.float32 else np.float64
    return A if is_native(A) else np.require(A, dtype, ["C", "A"])
