"""Gram matrices of a dense X, from columns packed 32 to a panel."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.runtime.arrays import Array, aligned_zeros

if TYPE_CHECKING:
    from fastsearch.data.dense import DenseMatrix

WIDTH = 32
TILE_BYTES = 1 << 19  # Half of a typical L2.
PRODUCTS_PER_ENTRY = 32  # Multiply-adds that take as long as reading one entry of X.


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
        whole_rows = len(columns) * 4 > X.shape[1]  # They are much the quicker to gather.
        A = A[rows].take(columns, axis=1) if whole_rows else A[np.ix_(rows, columns)]
        A, rows, columns = A.astype(np.float64), np.arange(len(rows)), np.arange(len(columns))
    X.context.kernels.gram.pack(A, rows, columns, roots, center, scale, P, first)


def streamed_gram(
    X: "DenseMatrix", weights: Array, columns: Array, center: Array, scale: Array, dtype: DTypeLike
) -> Array:
    """`Matrix.gram`, packing one cache-sized tile of rows at a time."""
    kernels, k, panels = X.context.kernels.gram, len(columns), panel_count(len(columns))
    rows = np.flatnonzero(weights)
    depth = max(TILE_BYTES // (max(panels, 1) * WIDTH * np.dtype(dtype).itemsize) // 128, 2) * 128

    def partial(block: slice) -> Array:
        H = aligned_zeros((panels * WIDTH, panels * WIDTH), dtype)
        P = aligned_zeros((panels, min(depth, block.stop - block.start), WIDTH), dtype)
        for start in range(block.start, block.stop, depth):
            tile = rows[start : min(start + depth, block.stop)]
            pack(X, tile, columns, np.sqrt(weights[tile]), center, scale, P[:, : len(tile)])
            kernels.multiply(P[:, : len(tile)], 0, k, H)
        return H

    if k == 0 or len(rows) == 0:
        return np.zeros((k, k), dtype)
    # Each block pays for its own H, so blocks are long even where that makes them slow.
    work = len(rows) * min(k * (1 + k / (2 * PRODUCTS_PER_ENTRY)), 2048)
    H = X.context.team.total(partial, X.context.team.split(len(rows), work))
    kernels.mirror(H, 0, k)
    return H[:k, :k]
