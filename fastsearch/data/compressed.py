"""A dense X whose columns mostly repeat one value, as standardised dummies do, held as sparse."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastsearch.data.dense import SMALL, TILE, DenseMatrix
from fastsearch.data.matrix import Matrix
from fastsearch.data.sparse import SparseMatrix
from fastsearch.runtime.arrays import Array

MOST_DENSITY = 0.1  # Above this, dense products are as quick;
CACHED_DENSITY = 0.04  # and above this, they are
CACHED_ENTRIES = 1 << 23  # while X is small enough to stay mostly in cache.
SAMPLED_ROWS = 31
MOST_ENTRIES = 1 << 21  # These may always be copied, as may a fiftieth of X's.


class CompressedMatrix(Matrix):
    """X = S + base, for a sparse S and a row `base`."""

    is_sparse = True
    base: Array

    def __init__(self, S: SparseMatrix, base: Array) -> None:
        super().__init__(S.shape, S.size, S.context)
        self._S = S
        self.base = base

    def matvec(self, w: Array, center: Array | None = None) -> Array:
        return self._S.matvec(w, self._shifted(center))

    def rmatvec(self, v: Array, center: Array | None = None) -> Array:
        return self._S.rmatvec(v, self._shifted(center))

    def gram(
        self, weights: Array, columns: Array, center: Array, scale: Array, dtype: DTypeLike = float
    ) -> Array:
        return self._S.gram(weights, columns, self._shifted(center), scale, dtype)

    def sparse_columns(self, columns: Array) -> tuple[Array, Array, Array]:
        return self._S.sparse_columns(columns)

    def column_lines(self, columns: Array) -> tuple[Array, Array, Array, Array]:
        return self._S.column_lines(columns)

    def take_rows(self, rows: Array | slice) -> "CompressedMatrix":
        return CompressedMatrix(self._S.take_rows(rows), self.base)

    def take_columns(self, columns: Array) -> "CompressedMatrix":
        return CompressedMatrix(self._S.take_columns(columns), self.base[columns])

    def without_base(self) -> SparseMatrix:
        return self._S

    def check_finite(self) -> None:
        self._S.check_finite()

    def _power_sums(self, weights: Array, y: Array) -> tuple[Array, Array]:
        origin, sums = self._S._power_sums(weights, y)
        return origin + self.base, sums

    def _shifted(self, center: Array | None) -> Array:
        return np.subtract(0 if center is None else center, self.base)


def compress(X: DenseMatrix, shift: bool) -> Matrix:
    """X itself, unless few entries differ from 0 or, with `shift`, from their column's mode."""
    m, n = X.shape
    density = CACHED_DENSITY if X.size < CACHED_ENTRIES else MOST_DENSITY
    most = min(density * X.size, max(MOST_ENTRIES, X.size / 50))
    # Where most entries are modes, most of those of two rows agree. That is quick to see.
    first, last = X.array[m // 3, :: n // 500 + 1], X.array[2 * m // 3, :: n // 500 + 1]
    if X.size < SMALL or np.mean(first == last) < 1 - 4 * MOST_DENSITY:
        return X
    sample = np.asarray(X.array[np.linspace(0, m - 1, SAMPLED_ROWS).astype(int)], np.float64)
    base = np.median(sample, axis=0) if shift else np.zeros(n)
    if not np.isfinite(sample).all() or np.mean(sample != base) * X.size > most:
        return X
    found = [0]

    def entries(rows: slice) -> sparse.csr_array | None:
        if found[0] > 2 * most:  # The sample misled.
            return None
        A = X.array[rows]
        i, j = np.divmod(np.flatnonzero(np.not_equal(A, base, order="C")), n)
        found[0] += len(i)
        starts = np.searchsorted(i, np.arange(len(A) + 1)).astype(np.int32)
        return sparse.csr_array((A[i, j] - base[j], j.astype(np.int32), starts), A.shape)

    step = max(8 * TILE // n, 1)
    pieces = X.context.team.map(entries, [slice(at, at + step) for at in range(0, m, step)])
    if found[0] > 2 * most:
        return X
    S = SparseMatrix(sparse.vstack(pieces, "csr").tocsc(), X.context)
    return CompressedMatrix(S, base) if base.any() else S
