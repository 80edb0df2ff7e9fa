"""X's rows in any order, for methods that visit one row at a time."""

from mmap import mmap
from typing import Any

import numpy as np

from fastsearch.data.dense import DenseMatrix, is_native
from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import SMALL
from fastsearch.data.sparse import SPARSE_COST, SparseMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.threads import MAX_CALL_WORK

VISIT_COST = 32  # Evaluating a loss takes about as long as reading this many entries.
WINDOW_BLOCKS = 256  # So many blocks mix that a window of sorted data is still a fair sample.
FEWEST_BLOCKS = 64  # A small window has fewer, so that a block's column fills its cache lines.
MAX_SPAN = 1 << 15  # The NumPy kernels too must come back to look at the clock.
MAPPED_WINDOW = 1 << 26  # Entries. A shorter window's blocks are less than a disk reads at once.
_NO_INDEX = np.empty(0, np.int32)


class Rows:
    """Sparse X is read as CSR. A large dense X that is memory-mapped, or whose rows the kernels
    cannot read where they lie, is visited a `window` of rows at a time and never copied whole.

    `span` is the most rows that one kernel call should take.
    """

    def __init__(self, X: Matrix) -> None:
        self.context, self.shape = X.context, X.shape
        self.window = 0
        if isinstance(X, SparseMatrix):
            X = X.as_format("csr")
            self._arrays: Any = X.array.data[None], X.array.indices, X.array.indptr
        else:
            X = DenseMatrix(_by_rows(X.array), X.context) if X.size <= SMALL else X
            self._arrays = (X.array, _NO_INDEX, _NO_INDEX) if is_native(X.array) else None
            if X.size > SMALL and (self._arrays is None or is_mapped(X.array)):
                copied = min(max(X.array.nbytes // 512, 1 << 15), MAX_CALL_WORK // 2)
                entries = copied if self._arrays is None else min(X.size // 32, MAPPED_WINDOW)
                self.window = max(entries // X.shape[1], 1)
        self.X, self.sparse = X, isinstance(X, SparseMatrix)
        self.cost = (SPARSE_COST if self.sparse else 1) * X.size / X.shape[0] + VISIT_COST
        self.span = min(max(int(MAX_CALL_WORK / self.cost), 1), self.window or MAX_SPAN, MAX_SPAN)

    def read(self, order: Array, *columns: Array) -> tuple[Array, ...]:
        """A kernel's arguments for visiting those rows: the matrix, the order, and the `columns`,
        which hold a number for each row of X or are empty."""
        if self._arrays is not None:
            return (*self._arrays, order, *columns)
        rows, places = np.unique(order, return_inverse=True)
        columns = tuple(column[rows] if len(column) else column for column in columns)
        return (self._gather(rows), _NO_INDEX, _NO_INDEX, places, *columns)

    def _gather(self, rows: Array) -> Array:
        A, team = self.X.array, self.context.team
        if A.dtype not in (np.float32, np.float64) or not A.flags.aligned:
            return _by_rows(A[rows])
        out, gather = (
            np.empty((len(rows), A.shape[1]), A.dtype),
            self.context.kernels.stochastic.gather,
        )
        team.map(lambda at: gather(A, rows[at], out[at]), team.split(len(rows), 4 * out.size))
        return out

    def split(self, count: int) -> list[slice]:
        """Cut `count` visits into calls for the team's threads."""
        pieces = self.context.team.split(count, count * self.cost)
        if self._arrays is not None:
            return pieces
        starts = [start for at in pieces for start in range(at.start, at.stop, self.span)]
        return list(map(slice, starts, [*starts[1:], count]))

    def shuffled(self, visits: Array, seed: int) -> Array:
        """The visits in random order. With a window: blocks of them, then the rows of a window."""
        shuffle = self.context.kernels.stochastic.shuffle
        if not self.window:
            order = visits.copy()
            shuffle(order, seed)
            return order
        length = max(self.window // WINDOW_BLOCKS, min(self.window // FEWEST_BLOCKS, 16), 1)
        starts = np.arange(0, len(visits), length)
        shuffle(starts, seed)
        places = np.add.outer(starts, np.arange(length))
        order = visits[places[places < len(visits)]]
        for start in range(0, len(order), self.window):
            shuffle(order[start : start + self.window], seed ^ (start + 1) << 24)
        return order


def _by_rows(A: Array) -> Array:
    dtype = np.float32 if A.dtype == np.float32 else np.float64
    return A if is_native(A) else np.require(A, dtype, ["C", "A"])


def is_mapped(A: Any) -> bool:
    if isinstance(A, memoryview):  # np.frombuffer puts one between the array and its map.
        return is_mapped(A.obj)
    return isinstance(A, mmap) or (isinstance(A, np.ndarray) and is_mapped(A.base))
