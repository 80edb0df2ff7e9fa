"""What a solver may ask of X, whatever its storage. Every result is float64 unless it says so.

`center` is a row that is subtracted from every row of X, implicitly; None subtracts nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

# Squares beyond these leave no room for the sums and products that the solvers form from them.
LARGEST_SQUARE = 1e290
SMALLEST_SQUARE = 1e-290
FAR = 300  # A column whose mean is this many deviations costs its products two or three digits.
FEW_OF = 10  # One column in this many is quicker to copy than the others are to multiply by 0.
GATHERED = 32  # Columns at a time, where a storage has no quicker way than a product.
ROW_GRAM_TILE = 1 << 17  # Entries gathered at a time, which stay in cache,
ROW_GRAM_DEPTH = 512  # but enough columns to outweigh adding up the products.


@dataclass(frozen=True)
class Moments:
    """Weighted statistics of each column x, with weights s and a target y."""

    weight: float  # sum s
    mean: Array
    squares: Array  # sum s (x - mean)^2: exactly 0 for a constant column
    cross: Array  # sum s (x - mean) y
    target: float  # sum s y

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together, by the update of Chan, Golub and LeVeque."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, step = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        return Moments(
            weight,
            self.mean + share * step,
            self.squares + other.squares + self.weight * share * step**2,
            self.cross + other.cross + step * ((1 - share) * other.target - share * self.target),
            self.target + other.target,
        )


class Matrix(ABC):
    """X with m rows and n columns, which is never written.

    A new storage needs only the abstract methods. It may override the others for speed.
    """

    array: Any  # The NumPy or SciPy object, if there is one. Solvers do not read it.
    by_rows = False  # Whether it is stored a row at a time.
    rows_in_place = False  # Whether `dense_rows` copies nothing.
    is_sparse = False  # Whether a pass skips the zeros, so that gathered columns should too.
    is_mapped = False  # Whether it may lie on disk, and be too large to copy.
    # Whether its columns are mostly factors' levels. Methods that move one coordinate at a time are
    # then slow, since each factor sums to a constant, while Gram matrices come cheaply.
    has_factors = False
    has_normal_equations = False  # Whether it forms them in one pass.
    base: Any = 0.0  # A row that `sparse_columns` leaves out of every row.

    def __init__(self, shape: tuple[int, int], size: int, context: Context) -> None:
        self.shape = shape
        self.size = size  # Entries stored, which is the work of one pass.
        self.context = context

    @abstractmethod
    def matvec(self, w: Array, center: Array | None = None) -> Array:
        """X w, for w of shape (n,) or (n, k)."""

    @abstractmethod
    def rmatvec(self, v: Array, center: Array | None = None) -> Array:
        """X' v, for v of shape (m,) or (m, k)."""

    def product_on(self, columns: Array, W: Array, center: Array) -> Array:
        """(X - center)[:, columns] @ W. They are copied only if they are a small part of X."""
        if not len(columns):
            return np.zeros((self.shape[0], W.shape[1]))
        if FEW_OF * len(columns) <= self.shape[1]:
            return self.take_columns(columns).matvec(W, center[columns])
        full = np.zeros((self.shape[1], W.shape[1]))
        full[columns] = W
        return self.matvec(full, center)

    def residual(
        self, w: Array, y: Array, weights: Array, center: Array | None = None
    ) -> tuple[Array, Array]:
        """r = y - X w and X' (weights r), in one pass where the storage allows."""
        r = y - self.matvec(w, center)
        return r, self.rmatvec((r.T * weights).T, center)

    @abstractmethod
    def gram(
        self, weights: Array, columns: Array, center: Array, scale: Array, dtype: DTypeLike = float
    ) -> Array:
        """Z' diag(weights) Z, computed in `dtype`, for Z = ((X - center) * scale)[:, columns].

        Rows of weight 0 cost nothing. float32 needs a scale that brings the columns near norm 1.
        """

    def bordered_gram(
        self,
        weights: Array,
        columns: Array,
        center: Array,
        scale: Array,
        constant: float,
        dtype: DTypeLike = float,
    ) -> Array:
        """`gram`, where Z has one more column, all `constant`, which stands for the intercept."""
        k = len(columns)
        G = np.empty((k + 1, k + 1), dtype)
        if k:
            G[:k, :k] = self.gram(weights, columns, center, scale, dtype)
            G[k, :k] = G[:k, k] = (self.rmatvec(weights, center) * scale)[columns] * constant
        G[k, k] = weights.sum() * constant**2
        return G

    def normal_equations(
        self, weights: Array, Y: Array, intercept: bool, dtype: DTypeLike
    ) -> tuple[Array, Array]:
        """Z' diag(weights) Z for Z = [X - x0, 1, Y - y0], and the origin [x0, y0], which is near
        the data. With no intercept it is 0, and the ones are left out. No value is checked."""
        raise NotImplementedError

    def row_gram(self, center: Array, scale: Array, dtype: DTypeLike = float) -> Array:
        """Z Z' for Z = (X - center) * scale, as a new array, which may be computed in `dtype`."""
        m = self.shape[0]
        columns = np.flatnonzero(scale)

        def share(some: Array) -> Array:
            self.context.checkpoint()
            Z = np.empty((len(some), m))
            self.gather(some, center, scale, Z)
            return Z.T @ Z

        count = len(columns) // max(ROW_GRAM_TILE // m, ROW_GRAM_DEPTH) + 1
        return self.context.team.total(share, np.array_split(columns, count))

    def row_product(self, rows: slice, W: Array, center: Array) -> Array:
        """(X - center)[rows] W, for a W of many columns."""
        return self.take_rows(rows).matvec(W, center)

    def preconditioner(
        self, weights: Array, ridge: Array, center: Array | None
    ) -> Callable[[Array], Array] | None:
        """Roughly the inverse of Z' diag(weights) Z + diag(ridge), for Z = [X - center, 1], if the
        storage knows a much better one than the diagonal's. It costs about ten products.

        An infinite ridge leaves that coordinate out. The last is the intercept's, which a nonzero
        centre needs.
        """
        return None

    def compressed(self, shift: bool) -> "Matrix":
        """The same matrix, in a storage that is quicker for many passes if there is one. Only with
        `shift` may that have a `base`."""
        return self

    def without_base(self) -> "Matrix":
        """X - base, for a model whose intercept makes up for that."""
        return self

    def with_base(self, base: Array) -> "Matrix":
        """The same matrix, stored less that row if its products would otherwise lose digits."""
        return self

    def cancellation(self, offsets: Array) -> float:
        """The factor that centring adds to a product's rounding error, for centres that are so many
        deviations from 0. A pass that skips the zeros can only subtract them afterwards."""
        return float(np.abs(offsets).max(initial=0)) if self.is_sparse else 0.0

    def most_packed(self) -> int:
        """How many columns a `growing_gram` may hold."""
        return 0

    def growing_gram(self, weights: Array, center: Array, scale: Array, dtype: DTypeLike) -> Any:
        """An object whose `extend(columns)` returns the `gram` of all the columns so far."""
        raise NotImplementedError

    def product_cost(self, width: int = 1) -> float:
        """Rough nanoseconds for a `matvec` and an `rmatvec` of that many vectors."""
        if self.is_sparse:
            return 4e4 + self.size * (1 + width / 4)
        return 3e4 + self.size * (0.25 + width / 32) + 2 * self.shape[0] * width

    def gram_cost(self, k: int, rows: int) -> float:
        """Rough nanoseconds for a `gram` of k columns, where that many rows have weight."""
        m = self.shape[0]
        if self.is_sparse:
            return 1e6 + self.size * (15 + self.size * rows / m**2 / 2)
        return 6e4 + 12 * m + rows * (20 + k * (0.7 + k / 200))

    def gather(self, columns: Array, center: Array, scale: Array, out: Array) -> None:
        """Write ((X - center) * scale)[:, columns] to the rows of `out`."""
        for start in range(0, len(columns), GATHERED):
            some = columns[start : start + GATHERED]
            Z = self.take_columns(some).matvec(np.eye(len(some)))
            out[start : start + GATHERED] = ((Z - center[some]) * scale[some]).T

    def sparse_columns(self, columns: Array) -> tuple[Array, Array, Array]:
        """The values, rows and starts of those columns as CSC. They must not be written."""
        n = self.shape[1]
        Z = np.empty((len(columns), self.shape[0]))
        self.gather(columns, np.zeros(n), np.ones(n), Z)
        starts = np.append(0, np.count_nonzero(Z, axis=1).cumsum())
        return Z[Z != 0], np.ascontiguousarray(Z.nonzero()[1]), starts

    def column_lines(self, columns: Array) -> tuple[Array, Array, Array, Array]:
        """As `sparse_columns`, but among any others, to spare a copy; then where each is."""
        return *self.sparse_columns(columns), np.arange(len(columns))

    def sparse_rows(self) -> tuple[Array, Array, Array] | None:
        """The values, columns and starts of X as CSR, for row kernels; None if X is not sparse."""
        return None

    def unsorted_rows(self) -> tuple[Array, Array, Array] | None:
        """The same, for kernels that take a row's entries in any order."""
        return self.sparse_rows()

    def dense_rows(self, rows: Array | slice) -> Array:
        """Those rows as float32 or float64, each contiguous. They must not be written."""
        taken, n = self.take_rows(rows), self.shape[1]
        out = np.empty((n, taken.shape[0]))
        taken.gather(np.arange(n), np.zeros(n), np.ones(n), out)
        return np.ascontiguousarray(out.T)

    def row_blocks(self, width: int = 1) -> list[slice] | None:
        """Ranges for the team's threads, if a pass that multiplies X by `width` vectors does well
        to read it by `dense_rows`."""
        return None

    def every(self, stride: int) -> "Matrix":
        """The rows 0, stride, 2 stride, ..."""
        return self.take_rows(np.arange(0, self.shape[0], stride))

    @abstractmethod
    def take_rows(self, rows: Array | slice) -> "Matrix":
        """Those rows: a copy, unless a slice of a dense X."""

    @abstractmethod
    def take_columns(self, columns: Array) -> "Matrix":
        """A copy of those columns, each one contiguous."""

    @abstractmethod
    def check_finite(self) -> None:
        """Raise if X holds NaN or infinity. `moments` does so too, at no extra cost."""

    def moments(self, weights: Array, y: Array | None = None) -> Moments:
        """The columns' statistics. This pass also refuses values that no solver could use."""
        y = np.zeros(len(weights)) if y is None else y
        with np.errstate(all="ignore"):
            origin, (first, second, cross) = self._power_sums(weights, y)
        self._check_range(first, second, cross)
        weight, target = float(weights.sum()), float((weights * y).sum())
        shift = first / (weight or 1)
        squares = np.maximum(second - first * shift, 0)
        return Moments(weight, origin + shift, squares, cross - shift * target, target)

    @abstractmethod
    def _power_sums(self, weights: Array, y: Array) -> tuple[Array, Array]:
        """An origin near each column, and the sums of s d, s d^2 and s d y for d = x - origin."""

    def _check_range(self, first: Array, second: Array, cross: Array) -> None:
        if not second.max() < LARGEST_SQUARE:
            self.check_finite()
            column = np.argmin(second < LARGEST_SQUARE)
            raise ValueError(f"Column {column} of X is too large to square in float64; rescale it.")
        lost = (second < SMALLEST_SQUARE) & ((first != 0) | (cross != 0))
        if lost.any():
            column = np.argmax(lost)
            raise ValueError(f"Column {column} of X is too small to square in float64; rescale it.")


class NonFinite(ValueError):
    """Its arguments are the value, its row and its column."""

    def __str__(self) -> str:
        value, row, column = self.args
        kind = "NaN" if np.isnan(value) else "infinity"
        return f"Input X contains {kind} at row {row}, column {column}."
