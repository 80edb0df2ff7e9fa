"""X as numeric columns beside factors' codes: plain arrays, which Dask can send and spill."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsearch.kernels import Kernels
from fastsearch.runtime.arrays import Array

DENSE_SHARE = 0.1  # From this share of nonzeros on, dense inner products are the quicker.


def code_type(sizes: Array) -> type:
    """The narrowest type that the kernels read, for factors with those numbers of levels."""
    return np.uint16 if max(sizes, default=0) < 1 << 16 else np.int32


@dataclass(frozen=True)
class Coded:
    """Row i has the *slot* starts[f] + codes[f, i] of each factor f. A slot may stand for a column
    of X, which is 1 in the slot's rows and 0 in the others.

    A column that neither a slot nor `numbers` stands for is all 0, as a reference level's is.
    """

    width: int
    codes: Array  # A line for each factor.
    starts: Array  # Each factor's first slot, and then the number of slots.
    slot_columns: Array  # Each slot's column, or -1.
    numbers: Any  # An array or a sparse matrix.
    number_columns: Array  # The columns that it holds.

    @classmethod
    def of(cls, codes: Array, sizes: Array, numbers: Any, is_level: Array) -> "Coded":
        """For factors whose levels are the marked columns, in order. The code sizes[f] means that
        a row has no level of f."""
        slot_columns = np.insert(np.flatnonzero(is_level), sizes.cumsum(), -1)
        starts = np.append(0, (sizes + 1).cumsum())
        return cls(len(is_level), codes, starts, slot_columns, numbers, np.flatnonzero(~is_level))

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], self.width

    def __sizeof__(self) -> int:
        numbers = self.numbers if isinstance(self.numbers, np.ndarray) else self.numbers.data
        return numbers.nbytes + self.codes.nbytes

    def without(self, columns: Array) -> "Coded":
        """The same, but with zeros in those levels' columns."""
        dropped = np.isin(self.slot_columns, columns)
        return replace(self, slot_columns=np.where(dropped, -1, self.slot_columns))

    def take_rows(self, rows: Array | slice) -> "Coded":
        codes = np.ascontiguousarray(self.codes[:, rows])
        return replace(self, codes=codes, numbers=self.numbers[rows])

    def take_columns(self, columns: Array) -> "Coded":
        """Those distinct columns. A factor that keeps none of its levels goes."""
        place = np.full(self.width + 1, -1)  # The last entry serves the column -1.
        place[columns] = np.arange(len(columns))
        slot_columns, number_columns = place[self.slot_columns], place[self.number_columns]
        sizes = np.diff(self.starts)
        used = np.maximum.reduceat(slot_columns, self.starts[:-1]) >= 0
        used[0] |= not used.any()  # The kernels need one.
        kept = np.flatnonzero(number_columns >= 0)
        return Coded(
            len(columns),
            self.codes if used.all() else self.codes[used],
            np.append(0, sizes[used].cumsum()),
            slot_columns[used.repeat(sizes)],
            self.numbers if len(kept) == len(number_columns) else self.numbers[:, kept],
            number_columns[kept],
        )

    def row_entries(self, rows: Array, kernels: Kernels) -> tuple[Array, Array, Array]:
        """Those rows' values, columns and starts as CSR. A row's columns are in no order."""
        if not isinstance(self.numbers, np.ndarray):
            levels = replace(self, numbers=np.empty((self.shape[0], 0)), number_columns=rows[:0])
            own = self.numbers[rows].tocsr()
            A = _csr(levels.row_entries(rows, kernels), self.width)
            A += _csr((own.data, self.number_columns[own.indices], own.indptr), self.width)
            return A.data, A.indices, A.indptr
        most = len(rows) * (len(self.number_columns) + len(self.codes))
        index = np.int32 if max(most, self.width) < 1 << 31 else np.int64
        data, indices, indptr = (
            np.empty(most),
            np.empty(most, index),
            np.empty(len(rows) + 1, index),
        )
        numbers = np.asarray(self.numbers[rows], np.float64), self.number_columns
        terms = self.codes, self.starts, self.slot_columns, *numbers, rows
        kernels.factors.write_rows(*terms, data, indices, indptr)
        return data[: indptr[-1]], indices[: indptr[-1]], indptr

    def one_hot(self, kernels: Kernels) -> Any:
        """All of X as a CSR matrix."""
        X = _csr(self.row_entries(np.arange(self.shape[0]), kernels), self.width)
        X.sort_indices()
        return X

    def expanded(self, kernels: Kernels) -> Any:
        """`one_hot`, but dense if it is full enough. That depends on the columns alone."""
        entries = len(self.number_columns) + len(self.codes)
        X = self.one_hot(kernels)
        return X.toarray() if entries >= DENSE_SHARE * self.width else X


def _csr(entries: tuple[Array, Array, Array], width: int) -> Any:
    from scipy import sparse

    return sparse.csr_array(entries, (len(entries[2]) - 1, width))
