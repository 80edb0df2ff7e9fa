"""Columns of a costly kernel matrix, computed once and kept.

The solver returns to its columns in cycles, where evicting the oldest would evict the next one
needed. So the first columns stay, and once memory is full the others are computed each time.
"""

import numpy as np

from fastsearch.problems.kernel.matrices import (
    PADDING,
    DotMatrix,
    KernelMatrix,
    LinearMatrix,
    StoredMatrix,
    sum_of_lines,
)
from fastsearch.runtime.arrays import Array, aligned_empty

# In multiply-adds, the time of reading a kept value in sequence, of reading it out of order, and
# of storing it in new memory.
READ_COST = 10
GATHER_COST = 120
WRITE_COST = 80
USES = 4  # How often a free multiplier's column is needed again, at the least.
FEWEST_ROWS = 512
# From this many rows, the memory's speed and size limit the fit, and dense rbf values are kept in
# 16 bits. The solver then corrects the residuals that matter, at the price of their columns once.
QUANTISED_ROWS = 8000
SUPPORT_SHARE = 0.5  # A guess at how many variables' columns will be needed.
WORTH_REORDERING = 0.55  # The rows in play, as a share of those that a product would read.
WORTH_STORING = 0.25  # The same share, below which a new column is computed for them alone.


def cached(K: KernelMatrix, ids: Array, memory: float, fits: int = 1) -> KernelMatrix:
    """K, with `memory` bytes for its rows and columns `ids` if that pays. They serve `fits`."""
    if len(ids) <= FEWEST_ROWS or isinstance(K, LinearMatrix | StoredMatrix):
        return K
    # Shrinking leaves about half of a line unread.
    pays = (K.cost - 2 * READ_COST) * USES > WRITE_COST
    return CachedMatrix(K, ids, memory, fits) if pays else K


def _suits_16_bits(K: KernelMatrix, m: int) -> bool:
    rbf = isinstance(K, DotMatrix) and K.form[0] == "exp" and isinstance(K.left[0], np.ndarray)
    return rbf and K.dtype == np.float32 and m >= QUANTISED_ROWS and K.cost < GATHER_COST


class CachedMatrix(KernelMatrix):
    """Line `lines[j]` of `store` is K[ids, j], and row i of K is at `places[i]` in a line."""

    def __init__(self, K: KernelMatrix, ids: Array, memory: float, fits: int = 1) -> None:
        super().__init__(K.context)
        self.K = K
        self.dtype = K.dtype
        self.cost = K.cost
        self.threaded = K.threaded
        self._kernels = K.context.kernels.stored
        self._keeps_all = K.cost * fits > 2 * WRITE_COST
        self._size = ids.max() + 1
        whole = (len(ids) + 1) * (len(ids) + PADDING)
        dtype = np.dtype(np.uint16 if _suits_16_bits(K, len(ids)) else K.dtype)
        # The step to which the kept values are rounded.
        self.quantum = 1 / np.iinfo(dtype).max if dtype == np.uint16 else 0.0
        self._memory = aligned_empty((int(min(memory // dtype.itemsize, whole)),), dtype)
        self._begin(ids)

    def _begin(self, ids: Array) -> None:
        self.ids = ids.copy()
        self.places = np.full(self._size, -1)
        self.places[ids] = np.arange(len(ids))
        self.lines = np.full(self._size, -1)
        width = -(-len(ids) // PADDING) * PADDING
        count = len(self._memory) // width
        self.store = self._memory[: count * width].reshape(count, width)
        self.used = 0
        self._span = len(ids)  # The rows in play lie within this many places of a line's start.

    def fill(self, rows: Array, cols: Array, out: Array) -> None:
        self.K.fill(rows, cols, out)

    def largest_diagonal(self, ids: Array) -> float:
        return self.K.largest_diagonal(ids)

    def product_cost(self, m: int) -> float:
        share = min(len(self._memory) / (m * m * SUPPORT_SHARE), 1)
        return share * READ_COST + (1 - share) * self.cost

    def focus(self, ids: Array) -> None:
        """Move those rows to the start of each line, or start again if the lines lack some or
        shorter ones would hold many more columns."""
        places = self.places[ids]
        narrower = len(ids) < WORTH_REORDERING * len(self.ids)
        if places.min() < 0 or (narrower and self.used == len(self.store) < len(ids) / 2):
            return self._begin(ids)
        self._span = int(places.max()) + 1
        if len(ids) >= WORTH_REORDERING * self._span:
            return
        late = np.sort(places[places >= len(ids)])
        early = np.setdiff1d(np.arange(len(ids)), places, assume_unique=True)
        team = self.context.team
        shares = team.split(self.used, self.used * self._span)
        team.map(lambda at: self._kernels.swap(self.store[at], early, late), shares)
        self.ids[early], self.ids[late] = self.ids[late], self.ids[early]
        self.places[self.ids] = np.arange(len(self.ids))
        self._span = len(ids)

    def keep(self, cols: Array, free: Array) -> None:
        cols = cols if self._keeps_all else cols[free]
        cols = cols[self.lines[cols] < 0][: len(self.store) - self.used]
        if len(cols) and self._span > WORTH_STORING * len(self.ids):
            lines = self.store[self.used : self.used + len(cols), : len(self.ids)]
            self.K.write_columns(self.ids, cols, lines)
            self.lines[cols] = self.used + np.arange(len(cols))
            self.used += len(cols)

    def square(self, ids: Array) -> Array:
        """By symmetry, only the values between two columns that are not kept need computing."""
        lines = self.lines[ids]
        places = self.places[ids]
        new = np.flatnonzero(lines < 0)
        if len(new) == len(ids) or self.cost < GATHER_COST or places.min() < 0:
            return self.K.square(ids)
        out = self._lines(len(ids))
        out[:, len(ids) :] = 0

        def read(at: slice) -> None:
            self._kernels.block(self.store, lines[at].clip(0), places, out[at, : len(ids)])

        team = self.context.team
        team.map(read, team.split(len(ids), len(ids) * self._span))
        if len(new):
            out[new, : len(ids)] = out[:, new].T
            out[np.ix_(new, new)] = self.K.square(ids[new])[:, : len(new)]
        return out

    def product(self, rows: Array, cols: Array, coef: Array) -> Array:
        places = self.places[rows]
        kept = self.lines[cols] >= 0
        if not (len(rows) and kept.any()) or places.min() < 0:
            return self.K.product(rows, cols, coef)
        span = slice(places.min(), places.max() + 1)
        if len(rows) * self.cost < (span.stop - span.start) * READ_COST:
            return self.K.product(rows, cols, coef)
        sums = sum_of_lines(self.store, self.lines[cols[kept]], coef[kept], span, self.context)
        return sums[places - span.start] + self.K.product(rows, cols[~kept], coef[~kept])
