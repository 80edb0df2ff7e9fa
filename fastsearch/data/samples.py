"""A user's X, y and sample weights, checked and wrapped for the solvers."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fastsearch.data.dense import DenseMatrix, is_native
from fastsearch.data.matrix import LARGEST_SQUARE, SMALLEST_SQUARE, Matrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

R = TypeVar("R")

SMALL = 1 << 20  # Up to this many entries, converting X once beats converting it in every pass.


@dataclass(frozen=True)
class Samples:
    """Rows of X with their targets and weights.

    A solver that reaches the rows only through `total` also runs on rows spread over machines.
    """

    X: Matrix
    y: Array
    weights: Array

    @property
    def context(self) -> Context:
        return self.X.context

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def total(self, task: Callable[..., R], *args: Any) -> R:
        """The sum of task(part, *args) over the parts of the rows. In memory there is one part."""
        return task(self, *args)

    def transform(self, task: Callable[..., "Samples"], *args: Any) -> "Samples":
        """These samples with each part replaced by task(part, *args), such as with new weights."""
        return task(self, *args)

    def on_rows(self, rows: Array) -> "Samples":
        """Only those rows, such as a fold. The others get weight 0, so nothing is copied."""
        counts = np.bincount(np.arange(len(self.y))[rows], minlength=len(self.y))
        return Samples(self.X, self.y, self.weights * counts)


def as_matrix(X: Any, context: Context) -> Matrix:
    """Wrap X. Its values are checked by the first pass over it: `moments` or `check_finite`."""
    is_sparse = "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)
    X = X if is_sparse else _numeric(X, "X")
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be 2-D with at least one row and column; its shape is {X.shape}.")
    if is_sparse:
        from fastsearch.data.sparse import canonical

        _numeric(np.empty(0, X.dtype), "X")
        return canonical(X, context)
    if X.size <= SMALL and not (is_native(X) or is_native(X.T)):
        X = np.array(X, np.float64)
    return DenseMatrix(X, context)


def as_targets(y: Any, m: int) -> Array:
    """Real targets of shape (m,) or (m, k)."""
    y = np.require(_numeric(y, "y"), np.float64, "CA")
    if y.ndim not in (1, 2) or len(y) != m or y.size == 0:
        raise ValueError(
            f"X has {m} rows, but y has shape {y.shape}: inconsistent numbers of samples."
        )
    largest = _largest(y, "y")
    if largest and not SMALLEST_SQUARE**0.5 < largest < LARGEST_SQUARE**0.5:
        size = "large" if largest > 1 else "small"
        raise ValueError(f"y is too {size} to square in float64; rescale it.")
    return y


def as_weights(sample_weight: Any, m: int) -> Array:
    """A new array of m weights: finite, nonnegative and not all zero."""
    weights = _numeric(1.0 if sample_weight is None else sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(m, weights)
    if weights.shape != (m,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {m} rows.")
    if _largest(weights, "sample_weight") == 0:
        raise ValueError("Every sample_weight is zero; at least one must be positive.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {np.argmin(weights)}.")
    return weights.astype(np.float64)


def _numeric(values: Any, name: str) -> Array:
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    if array.dtype.kind in "biuf":
        return array
    try:
        return array.astype(np.float64)
    except ValueError as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None


def _largest(values: Array, name: str) -> float:
    largest = max(float(values.max()), -float(values.min()))
    if not np.isfinite(largest):
        row = np.argwhere(~np.isfinite(values))[0, 0]
        kind = "NaN" if np.isnan(values[row]).any() else "infinity"
        raise ValueError(f"Input {name} contains {kind} at row {row}.")
    return largest
