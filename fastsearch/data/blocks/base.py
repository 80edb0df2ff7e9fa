"""What a solver may ask of a working set's columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.matrix import Matrix
from fastsearch.runtime.arrays import Array

COPIED_BYTES = 1 << 25  # Dense columns may take these, or a sixteenth of X in float64.
CHUNK = 512  # Columns that are copied at a time.


class WeightedColumns(NamedTuple):
    """A = diag(roots) (Z + offset), where the offset is what keeps a sparse column sparse."""

    descend: Callable[..., tuple[float, float]]  # A kernel of `sweeps`, with A bound to it.
    sums: Array  # <A_j, roots>
    squares: Array  # <A_j, A_j>


class ColumnBlock(ABC):
    """Its values are stored as `dtype`, and its products are summed in float64."""

    cross_dtype: DTypeLike = np.float64  # That of `cross`.
    crosses_at_once = False  # Whether `weighted_cross` costs as much for one new column as for all.

    def __init__(self, X: Matrix, center: Array, scale: Array, dtype: DTypeLike) -> None:
        self.X = X
        self.center = center
        self.scale = scale
        self.dtype: Any = np.dtype(dtype)
        self.offset = np.zeros(0)

    def __len__(self) -> int:
        return len(self.offset)

    @property
    @abstractmethod
    def size(self) -> int:
        """Entries stored."""

    @abstractmethod
    def extend(self, columns: Array) -> None:
        """Append those columns of X."""

    @abstractmethod
    def matvec(self, z: Array) -> Array:
        """Z z. Zeros of z cost nothing. If X is dense, z may have several rows, and then so has the
        result, to the precision of `dtype`."""

    @abstractmethod
    def rmatvec(self, u: Array) -> Array:
        """Z' u, likewise."""

    @abstractmethod
    def columns(self, places: Array) -> Array:
        """A new array whose rows are those columns of Z."""

    @abstractmethod
    def cross(self, places: Array, V: Array) -> Array:
        """Z[:, places]' V', to about the precision of `dtype`."""

    @abstractmethod
    def gram(self, weights: Array, places: Array) -> Array:
        """Z' diag(weights) Z on those places."""

    @abstractmethod
    def reweight(self, weights: Array) -> WeightedColumns:
        """The columns as sweeps need them, until the next call. Dense ones must be float32."""

    @abstractmethod
    def sweep_cost(self, k: int) -> float:
        """Rough nanoseconds for a sweep of k of the columns."""

    @abstractmethod
    def gram_cost(self, k: int) -> float:
        """The same for their Gram matrix."""

    @property
    def lines(self) -> Array:
        """The columns as the rows of one array, if X is dense."""
        raise NotImplementedError

    def group_descent(self, weights: Array) -> Callable[..., bool]:
        """`groups.descend_dense`, with the A of `reweight` bound to it, if X is dense."""
        raise NotImplementedError

    def group_grams(self, weights: Array, places: Array) -> Array:
        """A'A on each row of places, if X is dense."""
        raise NotImplementedError

    def mixes(self, places: Array, factors: Array, sizes: Array) -> Array:
        """For each run of so many places, the sum of its columns times their factors, if X is
        dense."""
        raise NotImplementedError

    def outer(self, roots: Array, factors: Array) -> Array:
        """A diag(factors) A', for A = diag(roots) Z and factors >= 0."""
        used, total = np.flatnonzero(factors), np.zeros((self.X.shape[0],) * 2)
        for some in np.array_split(used, len(used) // CHUNK + 1):
            B = self.columns(some) * np.outer(np.sqrt(factors[some]), roots)
            total += B.T @ B
        return total

    def weighted_cross(self, weights: Array, places: Array, new: Array) -> tuple[Array, Array]:
        """Z[:, places]' diag(weights) Z[:, new], and the weighted sums of the new columns, which
        are the last of the places."""
        V = self.columns(new)
        V *= weights.astype(V.dtype)
        return self.cross(places, V), V.sum(axis=1)


def most_gathered(X: Matrix, dtype: DTypeLike = np.float32) -> int:
    """How many columns a block of X may hold."""
    m, n = X.shape
    entries = max(COPIED_BYTES, X.size // 2) // np.dtype(dtype).itemsize
    return n if X.is_sparse else min(entries // m, n)
