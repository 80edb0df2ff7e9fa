"""What a solver may ask of a working set's columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.matrix import Matrix
from fastsearch.runtime.arrays import Array

COPIED_BYTES = 1 << 25  # Dense columns may take these, or a sixteenth of X in float64.


class WeightedColumns(NamedTuple):
    """A = diag(roots) (Z + offset), where the offset is what keeps a sparse column sparse."""

    descend: Callable[..., tuple[float, float]]  # A kernel of `sweeps`, with A bound to it.
    correlate: Callable[[Array], Array]  # u -> A'u
    sums: Array  # <A_j, roots>
    squares: Array  # <A_j, A_j>


class ColumnBlock(ABC):
    """Its values are stored as `dtype`, and its products are summed in float64."""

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
        """Z z. Zeros of z cost nothing."""

    @abstractmethod
    def rmatvec(self, u: Array) -> Array:
        """Z' u."""

    @abstractmethod
    def columns(self, places: Array) -> Array:
        """A new array whose rows are those columns of Z."""

    @abstractmethod
    def cross(self, places: Array, V: Array) -> Array:
        """Z[:, places]' V', to about the precision of `dtype`."""

    @abstractmethod
    def reweight(self, weights: Array) -> WeightedColumns:
        """The columns as sweeps need them, until the next call. Dense ones must be float32."""

    @abstractmethod
    def sweep_cost(self, k: int) -> float:
        """Rough nanoseconds for a sweep of k of the columns."""

    @abstractmethod
    def gram_cost(self, k: int) -> float:
        """The same for their Gram matrix."""

    def group_sweep(self, weights: Array) -> Callable[..., float]:
        """The kernel `sweep_dense_groups`, with the A of `reweight` bound to it, if X is dense."""
        raise NotImplementedError

    def group_grams(self, weights: Array, places: Array) -> Array:
        """A'A on each row of places, if X is dense."""
        raise NotImplementedError

    def weighted_cross(self, weights: Array, places: Array, new: Array) -> tuple[Array, Array]:
        """Z[:, places]' diag(weights) Z[:, new], and the weighted sums of the new columns, which
        are the last of the places."""
        V = self.columns(new)
        V *= weights.astype(V.dtype)
        return self.cross(places, V), V.sum(axis=1)

    def gram(self, weights: Array, places: Array) -> Array | None:
        """Z' diag(weights) Z on those places, if the storage has a quicker way than `cross`."""
        return None


def most_gathered(X: Matrix, dtype: DTypeLike = np.float32) -> int:
    """How many columns a block of X may hold."""
    m, n = X.shape
    entries = max(COPIED_BYTES, X.size // 2) // np.dtype(dtype).itemsize
    return n if X.is_sparse else min(entries // m, n)
