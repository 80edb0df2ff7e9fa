"""What every estimator shares: checking its input, running a fit, and linear prediction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import (
    Samples,
    as_matrix,
    as_targets,
    as_weights,
    is_dask,
    refuse_masked,
)
from fastsearch.estimators.labels import encode_labels
from fastsearch.problems.certificate import Certificate, warn_unless_converged
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.runtime.rules import COMMON, Rule, check_all


class Estimator(BaseEstimator):
    """A subclass lists its parameters' `_rules`, and fits inside `with self._fitting()`."""

    _rules: ClassVar[dict[str, Rule]] = {}

    backend: str
    max_time: float | None
    verbose: int
    n_jobs: int | None

    @contextmanager
    def _fitting(self) -> Iterator[Context]:
        """Check the parameters and open a context. A fit that raises leaves the model as it was,
        provided that it binds new arrays to the attributes and writes into no old one."""
        before = dict(vars(self))
        check_all(COMMON | self._rules, before)
        name = type(self).__name__
        try:
            with Context(self.backend, self.n_jobs, self.max_time, self.verbose, name) as context:
                yield context
        except BaseException:
            self.__dict__ = before
            raise
        self.backend_ = context.kernels.backend

    def _conclude(self, certificate: Certificate) -> None:
        """Store the certificate, and warn if it falls short. Call it last, after `_fitting`."""
        self.certificate_ = certificate
        warn_unless_converged(certificate, type(self).__name__)

    def _predicting(self) -> Context:
        check_is_fitted(self)
        return Context(self.backend, self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def read_matrix(model: Any, X: Any, context: Context, reset: bool = False) -> Matrix:
    """Wrap X, and record its columns in the model (`reset`) or check them against it.

    The values are not checked yet: call `moments` or `check_finite` before anything else.
    """
    refuse_dask(model, X)
    refuse_masked(X, "X")
    values = X
    if not (issparse(X) or (type(X) is np.ndarray and X.ndim == 2 and X.size)):
        values = check_array(
            X, accept_sparse=True, ensure_all_finite=False, estimator=model, input_name="X"
        )
    matrix = as_matrix(values, context)
    validate_data(model, X, reset=reset, skip_check_array=True)
    return matrix


def regression_samples(
    model: Any, X: Any, y: Any, sample_weight: Any, context: Context, reset: bool = False
) -> Samples:
    """y keeps a second axis only if the model's tags allow several targets."""
    require_target(model, y)
    matrix = read_matrix(model, X, context, reset)
    y = y.toarray() if issparse(y) else y
    if np.asarray(y).ndim != 1 and not model.__sklearn_tags__().target_tags.multi_output:
        y = column_or_1d(y, warn=True)
    m = matrix.shape[0]
    return Samples(matrix, as_targets(y, m), as_weights(sample_weight, m))


def classification_samples(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    context: Context,
    classes: Array | None = None,
) -> tuple[Samples, Array]:
    """Samples whose y indexes the classes, and those classes. Class weights are not applied.

    Without `classes` this starts a fit: it finds them, and records X's columns in the model.
    """
    require_target(model, y)
    matrix = read_matrix(model, X, context, reset=classes is None)
    m = matrix.shape[0]
    labels, classes = encode_labels(y, m, classes)
    return Samples(matrix, labels, as_weights(sample_weight, m)), classes


def refuse_dask(model: Any, X: Any) -> None:
    if is_dask(X):
        raise TypeError(
            f"{type(model).__name__} cannot be fitted or certified on Dask input, and will not "
            "gather X unasked. Pass X.compute(), or use Lasso, ElasticNet, their CV forms, "
            "LinearRegression, Ridge or LogisticRegression."
        )


def require_target(model: Any, y: Any) -> None:
    if y is None:
        name = type(model).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    refuse_masked(y, "y")


def linear_scores(model: Any, X: Any) -> Array:
    """X coef_' + intercept_, with one column per row of a 2-D coef_."""
    with model._predicting() as context:
        matrix = read_matrix(model, X, context)
        coef = model.coef_.toarray() if issparse(model.coef_) else np.asarray(model.coef_)
        single = coef.ndim == 2 and len(coef) == 1
        with np.errstate(invalid="ignore"):
            scores = matrix.matvec(coef[0])[:, None] if single else matrix.matvec(coef.T)
        # A NaN or infinity shows in its row's score, unless the product skipped its column.
        if not ((matrix.by_rows or coef.all()) and np.isfinite(scores).all()):
            matrix.check_finite()
    return scores + model.intercept_
