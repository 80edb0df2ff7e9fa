"""An estimator's rows as `Parts`, in memory or on Dask, and predictions and scores from either.

A fit leaves Dask's rows on the workers, and a prediction is computed only when it is asked for.
Dask loads only once it is passed.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast
from uuid import uuid4

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import column_or_1d

from fastsearch.data.features import column_names
from fastsearch.data.one_hot import with_factors_found
from fastsearch.data.samples import (
    Parts,
    Samples,
    as_numbers,
    as_offset,
    in_memory,
    is_dask,
    with_real_targets,
)
from fastsearch.estimators.base import (
    classification_samples,
    layout_of,
    linear_scores,
    reading_of,
    record_layout,
    regression_samples,
    require_fitted,
    require_target,
)
from fastsearch.estimators.labels import encode_labels
from fastsearch.estimators.sklearn_bases import ClassifierMixin, RegressorMixin
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

if TYPE_CHECKING:
    from fastsearch.data.distributed import DaskSamples

Model = TypeVar("Model")


def regression_parts(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    context: Context,
    reset: bool = False,
    find_factors: bool = True,
    **vectors: Any,
) -> Parts:
    """`regression_samples`, for a model that can fit on Dask. The vectors: `offset`, `groups`."""
    if not is_dask(X):
        samples = regression_samples(model, X, y, sample_weight, context, reset, **vectors)
        return with_factors_found(samples) if find_factors else samples
    return _read(model, X, y, sample_weight, context, reset, vectors).transform(with_real_targets)


def classification_parts(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    context: Context,
    classes: Array | None = None,
    find_factors: bool = True,
    **vectors: Any,
) -> tuple[Parts, Array]:
    """`classification_samples`, for a model that can fit on Dask."""
    if not is_dask(X):
        samples, classes = classification_samples(
            model, X, y, sample_weight, context, classes, **vectors
        )
        return with_factors_found(samples) if find_factors else samples, classes
    parts = _read(model, X, y, sample_weight, context, classes is None, vectors)
    classes = np.unique(np.concatenate(parts.total(_classes))) if classes is None else classes
    return parts.transform(_encoded, classes), classes


def split_input(X: Any, parts: Parts, cv: Any) -> tuple[Any, Array | None]:
    """The X and y for a splitter. From Dask it gets no columns, and y only if it may look at it."""
    if isinstance(parts, Samples):
        return X, parts.y
    plain = cv is None or isinstance(cv, int)
    return np.empty((parts.shape[0], 0)), None if plain else cast("DaskSamples", parts).targets()


def lazy_on_dask(method: Callable[[Model, Any], Array]) -> Callable[[Model, Any], Array]:
    """Let a method that predicts row by row take Dask input, and return a Dask array for it."""

    @wraps(method)
    def dispatch(self: Model, X: Any) -> Array:
        return _by_chunks(self, method.__name__, X) if is_dask(X) else method(self, X)

    return dispatch


def predicted_with(model: Any, method: str, X: Any, **vectors: Any) -> list[Any]:
    """[model.method(X), *vectors], in memory. From Dask they come by one computation, so that
    their rows stay together. This is what a score needs."""
    if is_dask(X):
        from fastsearch.data.distributed import gather

        frozen, empty = _frozen(model, method, X)
        predicted, *rest = gather(partial(_predict, method, empty, model=frozen), X, vectors)
    else:
        predicted, rest = getattr(model, method)(X), list(vectors.values())
    return [predicted, *map(_checked, rest, vectors)]


def _checked(values: Any, name: str) -> Any:
    numeric = name in ("sample_weight", "offset") and values is not None
    return as_numbers(values, name) if numeric else in_memory(values, name)


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of the rows whose class is predicted."""
        predicted, y, weights = predicted_with(self, "predict", X, y=y, sample_weight=sample_weight)
        if weights is None and _are_plain(y, predicted, "biu"):
            return float((y == predicted).mean())
        return accuracy_score(y, predicted, sample_weight=weights)


class LinearClassifier(Classifier):
    classes_: Array

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """The scores X coef_' + intercept_; for two classes, only that of the second."""
        scores = linear_scores(self, X)
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The class of highest score or, after a multilabel fit, 1 for each positive score."""
        return self._classes_of(self.decision_function(X))

    def _classes_of(self, scores: Array) -> Array:
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R^2."""
        predicted, y, weights = predicted_with(self, "predict", X, y=y, sample_weight=sample_weight)
        y = y if y is None else as_numbers(y, "y")
        if weights is None and _are_plain(y, predicted, "f"):
            with np.errstate(all="ignore"):
                spread = np.square(y - y.mean(dtype=np.float64), dtype=np.float64).sum()
                unexplained = np.square(y - predicted).sum() / spread
            if np.isfinite(unexplained) and np.isfinite(spread):
                return float(1 - unexplained)
        return r2_score(y, predicted, sample_weight=weights)


class LinearRegressor(Regressor):
    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """X coef_' + intercept_."""
        return linear_scores(self, X)


def _are_plain(y: Any, predicted: Array, kinds: str) -> bool:
    """Whether a metric can do without scikit-learn's checks, which take longer than a small fit."""
    vectors = type(y) is np.ndarray and y.ndim == 1 and y.shape == predicted.shape
    return vectors and y.dtype.kind in kinds and predicted.dtype.kind in kinds


def _frozen(model: Any, method: str, X: Any) -> tuple[Any, Array]:
    """A copy of the model for the workers, and its answer for no rows. X's columns are checked."""
    from fastsearch.data.chunks import by_rows, is_frame

    require_fitted(model)
    reading_of(model, X if is_frame(X) else by_rows(X, "X"), reset=False)
    frozen = copy(model)  # A later fit must not change an answer that is still to be computed.
    frozen.n_jobs = 1  # The threads are Dask's.
    vars(frozen).pop("feature_names_in_", None)
    row = np.ones((1, X.shape[1]))
    if "categories_" in vars(model):
        row = row.astype(object)
        for j, levels in layout_of(model).levels.items():
            row[0, j] = levels[0]
    empty = getattr(frozen, method)(row)[:0]
    if is_frame(X) and (names := column_names(X.columns.tolist())) is not None:
        frozen.feature_names_in_ = names
    return frozen, empty


def lazy_with_offset(model: Any, method: str, X: Any, offset: Any) -> Any:
    """model.method(X) + offset for Dask's X, as a Dask array."""
    from fastsearch.data.chunks import is_frame

    if is_frame(X) and is_frame(offset) and X.npartitions == offset.npartitions:
        return _by_chunks(model, method, X, offset)  # One expression, with one order of rows.
    scores = _by_chunks(model, method, X)
    if offset is None or not (is_dask(offset) or np.ndim(offset)):
        return scores if offset is None else scores + as_offset(offset, 1)
    if not is_dask(offset):
        return scores + as_offset(offset, len(scores.compute_chunk_sizes()))
    offset = offset.to_dask_array() if is_frame(offset) else offset
    if offset.numblocks != scores.numblocks:
        scores, offset = scores.compute_chunk_sizes(), offset.copy().compute_chunk_sizes()
    return scores + offset


def _by_chunks(model: Any, method: str, X: Any, *offset: Any) -> Any:
    from dask import delayed

    from fastsearch.data.chunks import by_rows, is_frame

    frozen, empty = _frozen(model, method, X)
    task, held = partial(_predict, method, empty), delayed(frozen, traverse=False)
    if is_frame(X):
        return X.map_partitions(task, held, *offset, meta=empty, align_dataframes=False)
    array = by_rows(X, "X")
    return array.map_blocks(
        task,
        held,
        name=f"fastsearch-{method}-{uuid4().hex}",
        chunks=(array.chunks[0], *empty.shape[1:]),
        drop_axis=[1] if empty.ndim == 1 else [],
        meta=empty,
    )


def _read(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    context: Context,
    reset: bool,
    vectors: dict[str, Any],
) -> Parts:
    from fastsearch.data.chunks import by_rows, is_frame
    from fastsearch.data.distributed import read

    require_target(model, y)
    reading = reading_of(model, X if is_frame(X) else by_rows(X, "X"), reset)
    parts, layout = read(X, y, sample_weight, context, reading, **vectors)
    if reset:
        record_layout(model, layout)
    if parts.target_shape and not model.__sklearn_tags__().target_tags.multi_output:
        column_or_1d(np.ones((1, *parts.target_shape)), warn=True)
        return parts.on_targets(0)
    return parts


def _predict(method: str, empty: Array, chunk: Any, model: Any, offset: Any = None) -> Array:
    if not chunk.shape[0]:
        return empty
    if is_dask(model):  # Older releases of Dask pass a frame's task the Delayed itself.
        model = model.compute(scheduler="synchronous")
    predicted = getattr(model, method)(chunk)
    return predicted if offset is None else predicted + as_offset(offset, len(predicted))


def _classes(part: Samples) -> list[Array]:
    return [encode_labels(part.y, part.shape[0])[1]]


def _encoded(part: Samples, classes: Array) -> Samples:
    return replace(part, y=encode_labels(part.y, part.shape[0], classes)[0])
