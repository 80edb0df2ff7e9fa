"""Gram matrices of a dense X, from columns packed 32 to a panel."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.runtime.arrays import Array, aligned_empty, aligned_zeros

if TYPE_CHECKING:
    from fastsearch.data.dense import DenseMatrix

WIDTH = 32
TILE_BYTES = 1 << 19  # Half of a typical L2.
PRODUCTS_PER_ENTRY = 32  # Multiply-adds that take as long as reading one entry of X.
PACKED_ENTRIES = 1 << 22  # Packed columns may take this many entries, or a twentieth of X's.
GATHER_COST = 4  # Entries read in order in the time that one is gathered.


def panel_count(k: int) -> int:
    return -(-k // WIDTH)


def pack(
    X: "DenseMatrix",
    rows: Array,
    columns: Array,
    roots: Array,
    center: Array,
    scale: Array,
    P: Array,
    first: int = 0,
) -> None:
    """Write roots * ((X - center) * scale)[rows, columns] to P, from packed column `first` on."""
    A, center, scale = X.array, center[columns], scale[columns]
    if not X.native:
        if len(columns) * 4 > X.shape[1]:  # Whole rows are much the quicker to gather.
            A = A[rows]
        else:
            A, columns = A[np.ix_(rows, columns)], np.arange(len(columns))
        A, rows = np.require(A, np.float64, ["C", "A"]), np.arange(len(rows))
    X.context.kernels.gram.pack(A, rows, columns, roots, center, scale, P, first)


def streamed_gram(
    X: "DenseMatrix",
    weights: Array,
    columns: Array,
    center: Array,
    scale: Array,
    dtype: DTypeLike,
    constant: float = 0.0,
) -> Array:
    """`Matrix.gram`, by cache-sized tiles of rows. A nonzero `constant` is a last column."""
    kernels, k = X.context.kernels.gram, len(columns) + bool(constant)
    rows, panels = np.flatnonzero(weights), panel_count(k)
    depth = max(TILE_BYTES // (max(panels, 1) * WIDTH * np.dtype(dtype).itemsize) // 128, 2) * 128

    def partial(block: slice) -> Array:
        H = aligned_zeros((panels * WIDTH, panels * WIDTH), dtype)
        P = aligned_zeros((panels, min(depth, block.stop - block.start), WIDTH), dtype)
        for start in range(block.start, block.stop, depth):
            X.context.checkpoint()
            tile = rows[start : min(start + depth, block.stop)]
            roots = np.sqrt(weights[tile])
            pack(X, tile, columns, roots, center, scale, P[:, : len(tile)])
            if constant:
                P[-1, : len(tile), (k - 1) % WIDTH] = constant * roots
            kernels.multiply(P[:, : len(tile)], 0, k, H)
        return H

    if k == 0 or len(rows) == 0:
        return np.zeros((k, k), dtype)
    # Each block pays for its own H, so blocks are long even where that makes them slow.
    work = len(rows) * min(k * (1 + k / (2 * PRODUCTS_PER_ENTRY)), 2048)
    H = X.context.team.total(partial, X.context.team.split(len(rows), work))
    kernels.mirror(H, 0, k)
    return H[:k, :k]


def most_packed(X: "DenseMatrix") -> int:
    """How many columns a `GrowingGram` may hold."""
    panels = max(PACKED_ENTRIES, X.size // 20) // (X.shape[0] * WIDTH)
    return min(panels * WIDTH, X.shape[1])


class GrowingGram:
    """`Matrix.gram` for a growing set of columns, which stay packed: each is gathered once."""

    def __init__(
        self, X: "DenseMatrix", weights: Array, center: Array, scale: Array, dtype: DTypeLike
    ) -> None:
        self._X, self._center, self._scale = X, center, scale
        self._rows = np.flatnonzero(weights)
        self._roots = np.sqrt(weights[self._rows])
        self._P = aligned_empty((0, len(self._rows), WIDTH), dtype)
        self._H = aligned_empty((0, 0), dtype)
        self._size = 0

    def extend(self, columns: Array) -> Array:
        """Append those columns, and return the Gram matrix of all so far."""
        old, k = self._size, self._size + len(columns)
        self._reserve(panel_count(k))
        # The kernel works in whole panels, and stray bits beyond k could be slow subnormals.
        self._P[k // WIDTH : panel_count(k), :, k % WIDTH :] = 0
        team, kernels, m = self._X.context.team, self._X.context.kernels.gram, len(self._rows)

        def gather(at: slice) -> None:
            rows, roots, P = self._rows[at], self._roots[at], self._P[:, at]
            pack(self._X, rows, columns, roots, self._center, self._scale, P, old)

        def multiply(at: slice) -> None:
            start, stop = first + at.start, first + at.stop
            end = panel_count(stop) * WIDTH
            self._H[start:end, :end] = 0
            kernels.multiply(self._P[: panel_count(stop)], start, stop, self._H)

        team.map(gather, team.split(m, GATHER_COST * m * len(columns)))
        first = old // WIDTH * WIDTH
        strips = team.split(k - first, m * k * (k - first) / PRODUCTS_PER_ENTRY, WIDTH)
        if len(strips) > 1:  # Later panels have more to do, so deal them out singly, last first.
            strips = [slice(i, min(i + WIDTH, k - first)) for i in range(0, k - first, WIDTH)][::-1]
        team.map(multiply, strips)
        kernels.mirror(self._H, first, k)
        self._size = k
        return self._H[:k, :k]

    def _reserve(self, panels: int) -> None:
        if panels > len(self._P):
            # An odd count keeps the rows of H from competing for the same cache sets.
            likely = panel_count(min(5 * len(self._rows) // 2, 2304))  # Untouched pages are free.
            capacity = min(max(3 * panels // 2, likely), panel_count(most_packed(self._X))) | 1
            P = aligned_empty((capacity, *self._P.shape[1:]), self._P.dtype)
            H = aligned_empty((capacity * WIDTH, capacity * WIDTH), P.dtype)
            k = self._size
            P[: panel_count(k)], H[:k, :k] = self._P[: panel_count(k)], self._H[:k, :k]
            self._P, self._H = P, H
