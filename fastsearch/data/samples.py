"""A user's X, y and sample weights, checked and wrapped for the solvers."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from fastsearch.data.coded import Coded
from fastsearch.data.dense import SMALL, DenseMatrix, is_native
from fastsearch.data.frames import TIME_TYPES, is_missing
from fastsearch.data.levels import as_number, time_error
from fastsearch.data.matrix import LARGEST_SQUARE, SMALLEST_SQUARE, Matrix
from fastsearch.data.stacked import coded_matrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

R = TypeVar("R")


class Parts(Protocol):
    """Rows in one part or in many. A solver that asks no more of them also runs on Dask.

    A task takes the `Samples` of one part, and must not change them. Its results combine with +.
    """

    is_remote: ClassVar[bool]  # Whether each total is a round of messages, so that few are wanted.

    @property
    def context(self) -> Context: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def target_shape(self) -> tuple[int, ...]:
        """The shape of one row's y."""

    @property
    def has_offset(self) -> bool: ...

    @property
    def groups(self) -> Array | None:
        """The user's groups for a splitter: all of them, in this process."""

    def total(self, task: Callable[..., R], *args: Any) -> R:
        """The sum of task(part, *args) over the parts."""

    def totals(self, task: Callable[["Samples"], R], row_sets: Sequence[Array]) -> list[R]:
        """`on_rows(rows).total(task)` for each set of rows."""

    def transform(self, task: Callable[..., "Samples"], *args: Any) -> "Parts":
        """Each part replaced by task(part, *args), which keeps the shapes of its X and y."""

    def on_rows(self, rows: Array) -> "Parts":
        """Only those rows, such as a fold. The others get weight 0, so nothing is copied."""

    def on_columns(self, columns: Array) -> "Parts":
        """A copy of those columns of X."""

    def on_targets(self, which: list[int] | int) -> "Parts":
        """Those columns of y."""

    def without_levels(self, columns: Array) -> "Parts":
        """With zeros in those columns, which are factors' levels. For rows just read."""


@dataclass(frozen=True)
class Samples:
    """Rows of X with their targets and weights: `Parts` with one part, in this process."""

    is_remote: ClassVar[bool] = False

    X: Matrix
    y: Array
    weights: Array
    offset: Array | None = field(default=None, kw_only=True)  # Added to each row's score.
    groups: Array | None = field(default=None, kw_only=True)

    @property
    def context(self) -> Context:
        return self.X.context

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @property
    def target_shape(self) -> tuple[int, ...]:
        return self.y.shape[1:]

    @property
    def has_offset(self) -> bool:
        return self.offset is not None

    def total(self, task: Callable[..., R], *args: Any) -> R:
        return task(self, *args)

    def totals(self, task: Callable[["Samples"], R], row_sets: Sequence[Array]) -> list[R]:
        return [task(self.on_rows(rows)) for rows in row_sets]

    def transform(self, task: Callable[..., "Samples"], *args: Any) -> "Samples":
        return task(self, *args)

    def on_rows(self, rows: Array) -> "Samples":
        return self.repeated(row_counts(rows, len(self.y)))

    def with_targets(self, y: Array) -> "Samples":
        return Samples(self.X, y, self.weights, offset=self.offset, groups=self.groups)

    def repeated(self, counts: Array) -> "Samples":
        """With each row's weight multiplied by its count."""
        return Samples(self.X, self.y, self.weights * counts, offset=self.offset)

    def on_columns(self, columns: Array) -> "Samples":
        return Samples(self.X.take_columns(columns), self.y, self.weights, offset=self.offset)

    def on_targets(self, which: list[int] | int) -> "Samples":
        return replace(self, y=np.ascontiguousarray(self.y[:, which]))

    def without_levels(self, columns: Array) -> "Samples":
        return replace(self, X=coded_matrix(self.X.array.without(columns), self.context))


def row_counts(rows: Array, m: int) -> Array:
    """How often each of m rows occurs among those indices, or in that mask."""
    return np.bincount(np.arange(m)[rows], minlength=m)


def weight(part: Samples) -> float:
    return part.weights.sum()


def with_real_targets(part: Samples) -> Samples:
    return replace(part, y=as_targets(part.y, part.shape[0]))


def is_dask(values: Any) -> bool:
    """Whoever holds a Dask object has loaded Dask, so this never needs to."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(values)


def as_matrix(X: Any, context: Context) -> Matrix:
    """Wrap X. Its values are checked by the first pass over it: `moments` or `check_finite`."""
    if isinstance(X, Coded):
        return coded_matrix(X, context)
    is_sparse = "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)
    X = X if is_sparse else as_numbers(X, "X")
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be 2-D with at least one row and column; its shape is {X.shape}.")
    if is_sparse:
        from fastsearch.data.sparse import canonical

        as_numbers(np.empty(0, X.dtype), "X")
        return canonical(X, context)
    if X.size <= SMALL and not (is_native(X) or is_native(X.T)):
        X = np.array(X, np.float64)
    return DenseMatrix(X, context)


def as_targets(y: Any, m: int) -> Array:
    """Real targets of shape (m,) or (m, k)."""
    y = np.asarray(as_numbers(y, "y"), np.float64, order="C")
    y = y if y.flags.aligned else y.copy()
    if y.ndim not in (1, 2) or len(y) != m or y.size == 0:
        raise ValueError(
            f"X has {m} rows, but y has shape {y.shape}: inconsistent numbers of samples."
        )
    _check_square(_largest(y, "y"), "y")
    return y


def as_weights(sample_weight: Any, m: int) -> Array:
    """A new array of m weights: finite, nonnegative and not all zero."""
    if sample_weight is None:
        return np.ones(m)
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(m, weights)
    if weights.shape != (m,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {m} rows.")
    largest = _largest(weights, "sample_weight")
    if largest == 0:
        raise ValueError("Every sample_weight is zero; at least one must be positive.")
    _check_square(largest, "sample_weight")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {np.argmin(weights)}.")
    return weights.astype(np.float64)


def as_offset(offset: Any, m: int) -> Array | None:
    """A finite number for each of m rows, or None."""
    if offset is None:
        return None
    values = np.asarray(as_numbers(offset, "offset"), np.float64)
    if values.shape not in ((), (m,), (m, 1)):
        raise ValueError(f"offset has shape {values.shape}, but X has {m} rows.")
    values = np.require(np.broadcast_to(values.ravel(), m), np.float64, ["C", "A", "W"])
    _largest(values, "offset")
    return values


def in_memory(values: Any, name: str) -> Any:
    """A vector of the user's, computed if it is Dask's, and with no value masked."""
    if type(values) is not np.ndarray:
        values = values.compute() if is_dask(values) else values
        refuse_masked(values, name)
    return values


def refuse_masked(values: Any, name: str) -> None:
    """Conversion would drop the mask, and use whatever lies under it."""
    if "numpy.ma" in sys.modules and isinstance(values, np.ma.MaskedArray) and values.mask.any():
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        raise ValueError(f"Input {name} has a masked value at row {row}; drop or fill it.")


def as_numbers(values: Any, name: str) -> Array:
    array = np.asarray(in_memory(values, name))
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    types = set(map(type, array.flat)) if array.dtype.hasobject else {array.dtype.type}
    if any(issubclass(kind, TIME_TYPES) for kind in types):
        first = next(k for k, value in enumerate(array.flat) if isinstance(value, TIME_TYPES))
        raise time_error(first % array.shape[-1] if name == "X" and array.ndim else None, name)
    if any(issubclass(kind, str) for kind in types):  # Python would read 2020_01 as a number.
        strays = [v for v in array.flat if isinstance(v, str) and as_number(v) is None]
        if strays:
            raise ValueError(f"{name} must hold numbers, but has the string {str(strays[0])!r}.")
    if any(kind.__name__ == "NAType" for kind in types):
        array = np.where(np.frompyfunc(is_missing, 1, 1)(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except ValueError as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None


def _check_square(largest: float, name: str) -> None:
    if largest and not SMALLEST_SQUARE**0.5 < largest < LARGEST_SQUARE**0.5:
        size = "large" if largest > 1 else "small"
        raise ValueError(f"{name} is too {size} to square in float64; rescale it.")


def _largest(values: Array, name: str) -> float:
    largest = max(float(values.max()), -float(values.min()))
    if not isfinite(largest):
        row = np.argwhere(~np.isfinite(values))[0, 0]
        kind = "NaN" if np.isnan(values[row]).any() else "infinity"
        raise ValueError(f"Input {name} contains {kind} at row {row}.")
    return largest
