"""Gram matrices of a dense X, from columns packed 32 to a panel."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.runtime.arrays import Array, aligned_empty, aligned_zeros
from fastsearch.runtime.threads import MAX_CALL_WORK, MIN_SHARED_WORK

if TYPE_CHECKING:
    from fastsearch.data.dense import DenseMatrix

WIDTH = 32
DEPTH = 128  # Rows of a tile. Two panels' share of them stays in L1.
FEW_TILES = 32  # The sum of so many in float32 is about as accurate as each of them.
TILE = 1 << 16  # Entries converted at a time, which stay in L2.
CALL_PRODUCTS = 1 << 29  # Twice the multiply-adds of a call, which takes about 15 ms.
NOTHING = np.empty(0)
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
    targets: tuple[Array, Array] | None = None,
    shifts: Array = NOTHING,
) -> Array:
    """`Matrix.gram`, by cache-sized tiles of rows. Each row of X is less its entry of `shifts`.

    More columns follow: a nonzero `constant`, and then `targets` less their centre. With targets,
    the tiles' products are summed in float64, unless they are few.
    """
    m, kernels = X.shape[0], X.context.kernels.gram
    Y, y_center = targets or (np.empty((m, 0)), NOTHING)
    k = len(columns) + len(y_center) + bool(constant)
    panels = panel_count(k)
    terms = center[columns], scale[columns]
    in_place = X.native and X.context.kernels.backend == "compiled"
    step = max(CALL_PRODUCTS // (k * k + 1) if in_place else TILE // (k + 1), 2 * DEPTH)
    sums = np.float64 if targets and m > FEW_TILES * DEPTH else dtype

    def partial(block: slice) -> Array:
        H = aligned_zeros((panels * WIDTH, panels * WIDTH), sums)
        P = aligned_zeros((panels, DEPTH if k <= 2 * DEPTH else 2 * DEPTH, WIDTH), dtype)
        for start in range(block.start, block.stop, step):
            X.context.checkpoint()
            if X.context.team.cancelled:
                break
            at = slice(start, min(start + step, block.stop))
            A, chosen = (X.array[at], columns) if X.native else _converted(X.array[at], columns)
            kernels.stream(
                A, weights[at], shifts[at], chosen, *terms, Y[at], y_center, constant, P, H
            )
        return H

    if k == 0:
        return np.zeros((0, 0), dtype)
    work = m * k * (1 + k / (2 * PRODUCTS_PER_ENTRY))
    if work >= MIN_SHARED_WORK:
        work *= np.count_nonzero(weights != 0) / m
    # Each block pays for its own H, so a thread gets only one.
    H = X.context.team.total(partial, X.context.team.split(m, min(work, MAX_CALL_WORK)))
    kernels.mirror(H, 0, k)
    return H[:k, :k]


def _converted(A: Array, columns: Array) -> tuple[Array, Array]:
    return np.require(A.take(columns, axis=1), np.float64, ["C", "A"]), np.arange(len(columns))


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
