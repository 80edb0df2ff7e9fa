"""From the user's data to the rows that solvers take, and the layout of its columns."""

from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from fastsearch.data.coded import Coded
from fastsearch.data.frames import Frame, column_labels, is_instance, read_frame
from fastsearch.data.layout import Layout
from fastsearch.data.levels import Census, StrayText
from fastsearch.data.samples import (
    Parts,
    Samples,
    as_matrix,
    as_numbers,
    as_offset,
    as_targets,
    as_weights,
    is_dask,
    refuse_masked,
    with_real_targets,
)
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

Rows = TypeVar("Rows", bound=Parts)


@dataclass(frozen=True)
class Reading:
    """How to read X. `fitted` is the layout that a fit found; without it, X settles its own."""

    fitted: Layout | None = None
    categorical: Any = None
    unseen: str = "error"
    keep_unused: bool = False  # Whether categories that no row has are levels, as in a stream.
    unpenalised: bool = False  # Whether each factor needs a reference level.
    intercept: bool = True

    def columns(self, X: Any) -> Layout:
        """What is known before any row is read."""
        if self.fitted is not None:
            return self.fitted
        labels = column_labels(X)
        return Layout(X.shape[1]) if labels is None else Layout(len(labels), column_names(labels))

    def factors(self, layout: Layout) -> set[int]:
        """The columns that are factors whatever they hold."""
        return set(layout.levels) if self.fitted else layout.positions(self.categorical)

    @property
    def names_factors(self) -> bool:
        if self.fitted is not None:
            return bool(self.fitted.levels)
        return self.categorical is not None and len(self.categorical) > 0

    def read(self, X: Any) -> tuple[Any, Layout]:
        """X in memory as an array, a sparse matrix or `Coded`. Its numbers are not checked yet."""
        if isinstance(X, Coded):  # A fold's rows, on their way through a scorer.
            return X, Layout(X.shape[1])
        if column_labels(X) is None:
            refuse_masked(X, "X")
            is_sparse = is_instance(X, "scipy.sparse", "sparray", "spmatrix")
            if not self.names_factors:
                X = _two_dimensional(X if is_sparse else as_numbers(X, "X"))
                return X, self.columns(X)
            if is_sparse:
                raise TypeError("A sparse X cannot hold factors; pass a data frame or an array.")
            X = np.asarray(X, None if isinstance(X, np.ndarray) else object)
        _two_dimensional(X)
        layout = self.columns(X)
        named = self.factors(layout)
        frame = read_frame(X, named)
        if self.fitted is None and frame.labels:
            try:
                layout = layout.with_levels(censuses(frame), named, self.keep_unused)
            except StrayText as error:
                j = next(j for j in frame.labels if layout.label(j) == error.label)
                raise error.at(frame.labels[j]) from None
        return layout.encode(frame, self.unseen), layout

    def with_references(self, parts: Rows, layout: Layout) -> tuple[Rows, Layout]:
        """The rows with zeros in the reference levels' columns, which every solver leaves at 0."""
        if self.fitted is None and self.unpenalised and layout.levels:
            layout = layout.with_references(parts.total(_column_totals), self.intercept)
        if len(layout.references):
            parts = cast(Rows, parts.without_levels(np.asarray(layout.references)))
        return parts, layout


def read_parts(
    X: Any, y: Any, sample_weight: Any, context: Context, reading: Reading, offset: Any = None
) -> tuple[Parts, Layout]:
    """Rows with real targets, in memory or on Dask, for the functions that keep no model."""
    if is_dask(X):
        from fastsearch.data.distributed import read

        remote, layout = read(X, y, sample_weight, context, reading, offset)
        return remote.transform(with_real_targets), layout
    values, layout = reading.read(X)
    matrix, m = as_matrix(values, context), values.shape[0]
    weights = as_weights(sample_weight, m)
    parts = Samples(matrix, as_targets(y, m), weights, offset=as_offset(offset, m))
    if parts.X.is_sparse:  # Otherwise SciPy need not load.
        from fastsearch.data.one_hot import with_factors_found

        parts = with_factors_found(parts)
    return reading.with_references(parts, layout)


def column_names(labels: list[Any]) -> Any:
    """A table's labels as names, by scikit-learn's rule: they count only if all are strings."""
    texts = sum(isinstance(label, str) for label in labels)
    if 0 < texts < len(labels):
        raise TypeError(
            "Feature names are only supported if all input features have string names. Convert "
            "them with X.columns = X.columns.astype(str)."
        )
    if texts and len(set(labels)) < texts:
        twice = next(label for label in labels if labels.count(label) > 1)
        raise ValueError(f"X needs unique column names, but has {twice!r} twice.")
    return np.array(labels, object) if texts else None


def censuses(frame: Frame) -> dict[int, Census]:
    return {j: Census.of(column) for j, column in frame.labels.items()}


def _two_dimensional(X: Any) -> Any:
    """scikit-learn's tests, and its users, know these messages."""
    if len(X.shape) != 2:
        raise ValueError(
            f"Expected 2D array, got {len(X.shape)}D array instead: X must be 2-D, but its shape "
            f"is {X.shape}. Reshape your data with X.reshape(-1, 1) if it has a single feature, or "
            "X.reshape(1, -1) if it is a single sample."
        )
    if 0 in X.shape:
        lacking = "sample(s)" if X.shape[0] == 0 else "feature(s)"
        raise ValueError(
            f"Found array with 0 {lacking} (shape={X.shape}) while a minimum of 1 is required: X "
            "needs at least one row and column."
        )
    return X


def _column_totals(part: Samples) -> Array:
    with np.errstate(invalid="ignore"):
        return part.X.rmatvec(part.weights)
