"""X as numeric columns beside factors' codes: plain arrays, which Dask can send and spill."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsearch.runtime.arrays import Array

DENSE_SHARE = 0.1  # From this share of nonzeros on, dense inner products are the quicker.


def code_type(sizes: Array) -> type:
    """The narrowest type that the kernels read, for factors with those numbers of levels."""
    return np.uint16 if max(sizes, default=0) < 1 << 16 else np.int32


@dataclass(frozen=True)
class Coded:
    """Each level stands for a column of X, which is 1 in the rows that have the level, else 0."""

    numbers: Any  # An array or a sparse matrix.
    codes: Array  # A line for each factor. The code sizes[f] marks a row that has no level of f.
    sizes: Array  # Each factor's number of levels.
    number_columns: Array  # The columns of X that `numbers` holds.
    level_columns: Array  # Those that the levels stand for, one factor after another.

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], len(self.number_columns) + len(self.level_columns)

    def __sizeof__(self) -> int:
        numbers = self.numbers if isinstance(self.numbers, np.ndarray) else self.numbers.data
        return numbers.nbytes + self.codes.nbytes

    def without(self, columns: Array) -> "Coded":
        """The same, but with zeros in those levels' columns."""
        codes, dropped = self.codes.copy(), np.isin(self.level_columns, columns)
        for line, own in zip(codes, np.split(dropped, self.sizes.cumsum()[:-1]), strict=True):
            for level in np.flatnonzero(own):
                line[line == level] = len(own)
        return replace(self, codes=codes)

    def expanded(self) -> Any:
        """`one_hot`, but dense if it is full enough. That depends on the columns alone."""
        entries = len(self.number_columns) + len(self.sizes)
        X = self.one_hot()
        return X.toarray() if entries >= DENSE_SHARE * self.shape[1] else X

    def one_hot(self) -> Any:
        """All of X as a CSR matrix."""
        from scipy import sparse

        present = (self.codes < self.sizes[:, None]).T
        levels = (self.codes.T + (self.sizes.cumsum() - self.sizes))[present]
        starts = np.append(0, present.sum(axis=1).cumsum())
        shape = self.shape[0], len(self.level_columns)
        ones = sparse.csr_array((np.ones(len(levels)), levels, starts), shape)
        both = sparse.hstack([sparse.csr_array(self.numbers), ones], "csr", np.float64)
        order = np.concatenate([self.number_columns, self.level_columns])
        X = sparse.csr_array((both.data, order[both.indices], both.indptr), self.shape)
        X.sort_indices()
        return X
