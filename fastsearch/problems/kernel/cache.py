"""Columns of a costly kernel matrix, computed once and kept.

The solver returns to its columns in cycles, where evicting the oldest would evict the next one
needed. So the first columns stay, and once memory is full the others are computed each time.
"""

import numpy as np

from fastsearch.problems.kernel.matrices import (
    TILE,
    KernelMatrix,
    LinearMatrix,
    StoredMatrix,
    sum_of_lines,
)
from fastsearch.runtime.arrays import Array

# In multiply-adds, the time of reading a kept value in sequence, and of storing it in new memory.
READ_COST = 40
WRITE_COST = 200
FEWEST_ROWS = 512


def cached(K: KernelMatrix, ids: Array, memory: float, fits: int = 1) -> KernelMatrix:
    """K, with `memory` bytes for its rows and columns `ids` if that pays within so many fits."""
    if len(ids) <= FEWEST_ROWS or isinstance(K, LinearMatrix | StoredMatrix):
        return K
    return CachedMatrix(K, ids, memory) if (K.cost - READ_COST) * fits > WRITE_COST else K


class CachedMatrix(KernelMatrix):
    """Line `lines[j]` of `store` is K[ids, j], and row i of K is at `places[i]` in a line."""

    def __init__(self, K: KernelMatrix, ids: Array, memory: float) -> None:
        super().__init__(K.context)
        self.K, self.ids = K, ids
        self.dtype, self.cost, self.threaded = K.dtype, K.cost, K.threaded
        self.places, self.lines = np.full((2, ids.max() + 1), -1)
        self.places[ids] = np.arange(len(ids))
        room = memory // (len(ids) * np.dtype(K.dtype).itemsize)
        self.store, self.used = np.empty((int(min(room, len(ids))), len(ids)), K.dtype), 0
        self._kernels = K.context.kernels.pairwise

    def fill(self, rows: Array, cols: Array, out: Array) -> None:
        self.K.fill(rows, cols, out)

    def largest_diagonal(self, ids: Array) -> float:
        return self.K.largest_diagonal(ids)

    def square(self, ids: Array) -> Array:
        """By symmetry, only the values between two columns that are not kept need computing."""
        lines, places = self.lines[ids], self.places[ids]
        new = np.flatnonzero(lines < 0)
        if len(new) == len(ids) or self.cost < WRITE_COST:  # Scattered reads are slow too.
            return self.K.square(ids)
        out = self._padded(len(ids))

        def read(at: slice) -> None:
            self._kernels.stored_block(self.store, lines[at].clip(0), places, out[at, : len(ids)])

        team = self.context.team
        team.map(read, team.split(len(ids), len(ids) * len(self.ids)))
        if len(new):
            out[new, : len(ids)] = out[:, new].T
            out[np.ix_(new, new)] = self.K.square(ids[new])[:, : len(new)]
        return out

    def product(self, rows: Array, cols: Array, coef: Array) -> Array:
        if len(rows) * self.cost < len(self.ids) * READ_COST:
            return self.K.product(rows, cols, coef)
        if 4 * len(rows) > len(self.ids):
            self._keep(cols[self.lines[cols] < 0][: len(self.store) - self.used])
        kept = self.lines[cols] >= 0
        sums = sum_of_lines(self.store, self.lines[cols[kept]], coef[kept], self.context)
        return sums[self.places[rows]] + self.K.product(rows, cols[~kept], coef[~kept])

    def _keep(self, cols: Array) -> None:
        for first in range(0, len(cols), TILE):
            chunk = cols[first : first + TILE]
            self.K.write(self.ids, chunk, self.store[self.used : self.used + len(chunk)].T)
            self.lines[chunk] = self.used + np.arange(len(chunk))
            self.used += len(chunk)
