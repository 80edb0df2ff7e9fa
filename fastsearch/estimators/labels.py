"""Class labels as indices, and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from fastsearch.data.frames import is_missing
from fastsearch.data.samples import in_memory
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import NONNEGATIVE


def encode_labels(y: Any, m: int, classes: Array | None = None) -> tuple[Array, Array]:
    """Each label's index among the sorted classes, which come from y unless they are given."""
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"):
        y = column_or_1d(in_memory(y, "y"), warn=True)
    if len(y) != m:
        raise ValueError(f"X has {m} rows, but y has {len(y)}: inconsistent numbers of samples.")
    found, labels = _unique(y)
    if classes is None:
        return labels, found
    unknown = found[~np.isin(found, classes)]
    if len(unknown):
        raise ValueError(f"y holds the labels {unknown[:5]}, which are not among {classes}.")
    return np.searchsorted(classes, found)[labels], classes


def _unique(y: Array) -> tuple[Array, Array]:
    if y.dtype.kind in "biuf":
        # Two classes are the common case, and need no sort.
        ends = np.array([y.min(), y.max()])
        upper = y == ends[1]
        if ends[0] < ends[1] and (upper | (y == ends[0])).all() and _whole(ends):
            return ends, upper.astype(np.intp)
        found = np.unique(y)
        if 2 * len(found) <= len(y) and _whole(found):  # scikit-learn's slow check would pass.
            return found, found.searchsorted(y)
    if y.dtype.hasobject and (missing := [v for v in set(y.tolist()) if is_missing(v)]):
        row = next(k for k, label in enumerate(y) if is_missing(label))
        raise ValueError(f"Input y contains NaN at row {row}: the label {missing[0]} is missing.")
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)


def _whole(values: Array) -> bool:
    return all(float(value).is_integer() for value in values.tolist())


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """Each class's weight, given each one's total sample weight.

    "balanced" counts sample weight and only the classes that have some, as if rows were repeated.
    """
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.ones(len(classes)), where=totals > 0)
    names = classes.tolist()
    strangers = [key for key in class_weight if key not in names]
    if strangers and any(name not in class_weight for name in names):
        raise ValueError(
            f"class_weight names {strangers}, which are not among the classes {names}."
        )
    for name, factor in class_weight.items():
        NONNEGATIVE.check(f"class_weight[{name!r}]", factor)
    return np.array([class_weight.get(name, 1.0) for name in names], np.float64)


def require_some_class(totals: Array) -> None:
    """y must name two classes, but bagging may leave only one of them any weight."""
    require_two_classes(np.full(len(totals), totals.any()))


def require_two_classes(totals: Array) -> None:
    """`totals` is each class's weight in all."""
    if np.count_nonzero(totals) < 2:
        raise ValueError(
            "A classifier needs at least two classes of positive weight, but the data has only "
            f"{'one class' if totals.any() else 'classes of weight zero'}."
        )
