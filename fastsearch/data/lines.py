"""X as the dual sweeps read it: any row at any time, as the three arrays of CSR and a centre."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from fastsearch.data.dense import SMALL, DenseMatrix
from fastsearch.data.matrix import LARGEST_SQUARE, Matrix
from fastsearch.data.sparse import SparseMatrix
from fastsearch.runtime.arrays import Array

CHEAPER_DENSE = 1 << 14  # Up to this many cells, indexing costs more than sparsity saves.
LARGEST_CONVERTED = 1 << 25  # Cells, up to which X is copied to the storage that suits it.
LARGEST_SHUFFLED = 1 << 27  # A dense X beyond this may lie on disk.
MOSTLY_ZEROS = 0.3  # With fewer entries than this share, a sweep is quicker on CSR.
SAMPLED_ROWS = 64  # Enough to tell that share.

Packed = tuple[Array, Array, Array, Array]


class Lines:
    """`center` is a dense X's mean, if an intercept can absorb it. Making one checks X's values.

    A sparse X that is small or half full is made dense, since it can then be centred.
    """

    def __init__(self, X: Matrix, weights: Array, has_intercept: bool) -> None:
        cells = X.shape[0] * X.shape[1]
        if X.is_sparse and cells <= max(CHEAPER_DENSE, min(2 * X.size, LARGEST_CONVERTED)):
            X = DenseMatrix(X.dense_rows(slice(None)), X.context)
        self.X = X.as_format("csr") if isinstance(X, SparseMatrix) else X
        self.center = None
        if not X.is_sparse:
            moments = X.moments(weights)
            self.center = moments.mean if has_intercept else None
            offset = 0 if has_intercept else moments.mean @ moments.mean
            self.mean_square = float(moments.squares.sum() / moments.weight + offset)
        elif not self.squares.max() < LARGEST_SQUARE:
            X.moments(weights)  # It names the cause.
        else:
            self.mean_square = float((self.squares * weights).sum() / weights.sum())

    @cached_property
    def density(self) -> float:
        """The share of the cells that a sweep must read, at best."""
        m, n = self.X.shape
        if self.X.is_sparse or m * n > LARGEST_CONVERTED or self.X.is_mapped:
            return self.X.size / (m * n)
        sample = self.X.dense_rows(slice(None, None, m // SAMPLED_ROWS + 1))
        share = np.count_nonzero(sample) / sample.size
        return share if share < MOSTLY_ZEROS and m * n > CHEAPER_DENSE else 1.0

    def sweep_cost(self, width: int) -> float:
        """Rough nanoseconds for a sweep over all the rows, with that many scores for each."""
        m, n = self.X.shape
        if self.X.context.kernels.backend == "numpy":  # Its sweeps run in the interpreter.
            return m * (3e4 + n * self.density * width)
        if self.density < 1 or self.X.is_sparse:
            return self.density * m * n * (2 + width / 4) + m * (30 + 10 * width)
        return m * n * (0.4 if width == 1 else 1 + width / 4) + m * (30 + 10 * width)

    def gains_by_float32(self, width: int) -> bool:
        """Whether a sweep with that many scores for each row is quicker if w is float32."""
        return width > 1 or self.X.is_sparse

    def compressed(self, weights: Array) -> "Lines":
        """The same rows as CSR, if X is dense and mostly zeros."""
        X = self.X
        if X.is_sparse or self.density == 1:
            return self
        parts = X.context.kernels.dual_ascent.compress(X.dense_rows(slice(None)))
        return Lines(SparseMatrix(csr_array(parts, X.shape), X.context), weights, False)

    @cached_property
    def whole(self) -> Packed | None:
        """All the rows, unless that would take a large copy or reads from all over a disk."""
        X = self.X
        if (rows := X.unsorted_rows()) is not None:
            return *rows, np.empty(0)
        in_place = isinstance(X, DenseMatrix) and X.native and X.array.flags.c_contiguous
        return (
            self.some(slice(None)) if X.size <= (LARGEST_SHUFFLED if in_place else SMALL) else None
        )

    @cached_property
    def single(self) -> Packed | None:
        """`whole`, with a sparse X's values as float32, which are quicker to fetch and spread."""
        whole = self.whole
        if whole is None or not self.X.is_sparse:
            return whole
        return whole[0].astype(np.float32, copy=False), *whole[1:]

    def some(self, rows: Array | slice) -> Packed:
        """Those rows of a dense X."""
        A = np.ascontiguousarray(self.X.dense_rows(rows))
        m, n = A.shape
        center = np.zeros(n) if self.center is None else self.center
        return A.ravel(), np.empty(0, np.int64), np.arange(m + 1) * n, center

    @cached_property
    def squares(self) -> Array:
        """Each centred row's squared length."""
        X, whole = self.X, self.whole
        squares = np.empty(X.shape[0])

        def fill(at: slice) -> None:
            if whole is None:
                packed = self.some(at)
            else:
                packed = *whole[:2], whole[2][at.start : at.stop + 1], whole[3]
            X.context.kernels.dual_ascent.row_squares(*packed, squares[at])

        X.context.team.map(fill, X.context.team.split(len(squares), X.size * (1 if whole else 8)))
        return squares
