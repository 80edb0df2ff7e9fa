"""Block coordinate descent under a group penalty. Each group's coordinates lie side by side."""

from collections.abc import Callable, Iterator

import numpy as np

from fastsearch.kernels.reference.sweeps import MEMORY
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

CYCLE = MEMORY + 1  # Sweeps from one extrapolation to the next.
MAX_SWEEPS = 200 * CYCLE
CALL_NANOSECONDS = 5e7  # After these, a compiled call returns for a look at the clock.


def bounded_calls(sweeps: float, cost: float, context: Context) -> Iterator[int]:
    """So many sweeps of that cost, in whole cycles for each call, while there is time."""
    cycles = int(sweeps) // CYCLE
    most = int(CALL_NANOSECONDS / cost) // CYCLE + 1
    for done in range(0, cycles, most):
        if context.expired:
            return
        yield min(most, cycles - done) * CYCLE


class Spectra:
    """The eigenvalues and eigenvectors of each group's own block of a Hessian that grows."""

    def __init__(self) -> None:
        self.layout = np.zeros((1, 2), np.int64)
        self.values = np.zeros(0)
        self.vectors = np.zeros(0)

    @property
    def blocks(self) -> tuple[Array, Array, Array]:
        return self.layout, self.values, self.vectors

    def extend(self, sizes: Array, blocks: Callable[[Array], Array]) -> None:
        """`sizes` counts the columns of all the groups. blocks(places) stacks the blocks of some
        equal groups, given a row of places for each."""
        known = len(self.layout) - 1
        if known == len(sizes):
            return
        self.layout = np.vstack([[0, 0], np.column_stack([sizes, sizes**2]).cumsum(axis=0)])
        self.values = np.resize(self.values, self.layout[-1, 0])
        self.vectors = np.resize(self.vectors, self.layout[-1, 1])
        for size in np.unique(sizes[known:]):
            first, start = self.layout[known:-1][sizes[known:] == size].T
            places = first[:, None] + np.arange(size)
            H = blocks(places)
            values, vectors = np.linalg.eigh(H.astype(float))
            floor = 4 * np.finfo(H.dtype).eps * values[:, -1:].clip(0) + 1e-290
            self.values[places] = np.maximum(values, floor)
            entries = start[:, None] + np.arange(size**2)
            self.vectors[entries] = vectors.swapaxes(1, 2).reshape(entries.shape)
