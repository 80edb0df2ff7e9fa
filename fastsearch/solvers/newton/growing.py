"""A loss's Hessian at one point, on a list of a block's columns that grows along a path."""

import numpy as np

from fastsearch.data.blocks import ColumnBlock
from fastsearch.losses.base import Expansion, Loss
from fastsearch.runtime.arrays import Array

FLOAT32_RANGE = 1e15  # Of the mean curvature, either side of 1.
CHUNK = 64  # Columns that are multiplied at a time,
CHUNK_ENTRIES = 1 << 20  # unless they would have more entries than this.
HEADROOM = 1.5


class GrowingHessian:
    """A nonzero `constant` is the intercept's column, which comes first. `damping` adds that share
    of the `mean` curvature to each row's."""

    def __init__(
        self,
        block: ColumnBlock,
        loss: Loss,
        at: Expansion,
        constant: float,
        mean: float,
        damping: float,
    ) -> None:
        self._block = block
        self._loss = loss
        self._at = at
        self._constant = constant
        self._mean = mean
        self._damping = damping
        self._weights = at.curvature / mean + damping * at.weights  # Near 1, as float32 needs.
        narrow = 1 / FLOAT32_RANGE < mean < FLOAT32_RANGE
        self._H = np.zeros((1, 1), block.cross_dtype if narrow else np.float64)
        self._H[0, 0] = mean * self._weights.sum() * constant**2
        self._first = int(constant != 0)
        self._count = 0

    def extend(self, places: Array) -> Array:
        """The Hessian on all those places, of which the first are the ones that it has."""
        size = self._first + len(places)
        if size > len(self._H):
            known = self._first + self._count
            H = np.empty(
                (int(HEADROOM * size) // 16 * 16 + 24,) * 2, self._H.dtype
            )  # No power of 2.
            H[:known, :known] = self._H[:known, :known]
            self._H = H
        if not self._count and self._loss.is_separable and len(places):
            self._all_at_once(places)
        step = min(CHUNK, max(CHUNK_ENTRIES // self._block.X.shape[0], 4))
        if self._block.crosses_at_once and self._loss.is_separable:
            step = max(len(places), 1)
        for start in range(self._count, len(places), step):
            self._append(places[: start + step])
        return self._H[:size, :size]

    def _all_at_once(self, places: Array) -> None:
        own = slice(self._first, self._first + len(places))
        np.multiply(self._block.gram(self._weights, places), self._mean, out=self._H[own, own])
        self._border(own, self._block.rmatvec(self._weights)[places])
        self._count = len(places)

    def _append(self, places: Array) -> None:
        added = places[self._count :]
        if self._loss.is_separable:
            cross, sums = self._block.weighted_cross(self._weights, places, added)
        else:
            V = self._loss.hessian_product(
                self._at, self._block.columns(added).T.astype(float, "C")
            )
            cross, sums = self._block.cross(places, V.T / self._mean), V.sum(axis=0) / self._mean
        first, H = self._first, self._H
        own, new = (
            slice(first, first + len(places)),
            slice(first + self._count, first + len(places)),
        )
        cross = np.multiply(cross, self._mean, dtype=H.dtype)
        corner = cross[self._count :]
        corner += corner.T
        corner /= 2
        if not self._loss.is_separable:
            corner.flat[:: len(corner) + 1] += self._damping * self._mean
        H[own, new] = cross
        H[new, own] = cross.T
        self._border(new, sums)
        self._count = len(places)

    def _border(self, places: slice, sums: Array) -> None:
        if self._first:
            self._H[0, places] = self._H[places, 0] = sums * (self._mean * self._constant)
