"""What every estimator shares: checking its input, running a fit, and linear prediction."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, ClassVar, cast

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fastsearch.data.features import Reading, column_names
from fastsearch.data.frames import column_labels
from fastsearch.data.layout import Layout
from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import (
    Samples,
    as_matrix,
    as_numbers,
    as_offset,
    as_targets,
    as_weights,
    in_memory,
    is_dask,
)
from fastsearch.estimators import ESTIMATORS
from fastsearch.estimators.labels import encode_labels
from fastsearch.estimators.sklearn_bases import BaseEstimator
from fastsearch.problems.certificate import Certificate, warn_unless_converged
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.runtime.docstrings import inherit_sections
from fastsearch.runtime.rules import COMMON, Rule, check_all

# A product of fewer terms is over before the kernels could be set up for it.
TINY_PRODUCT = 1 << 14


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):
    """A subclass is a dataclass of its parameters. It lists their `_rules`, and fits inside
    `with self._fitting()`. Its docstring gains the entries of its private bases.

    Parameters
    ----------
    categorical : list of column names or positions, optional
        Columns that are factors although they hold numbers, dates or mostly unique text. A data
        frame's category and text columns are factors without it.
    unseen : {"error", "ignore"}, default="error"
        Whether a level that the fit did not see is an error, or has no effect.
    backend : {"auto", "compiled", "numpy"}, default="auto"
        Which kernels to run.
    max_time : float, optional
        Seconds after which the fit stops, warns and keeps its best point.
    verbose : int, default=0
        If positive, show a progress bar.
    n_jobs : int, optional
        Threads; by default one for each core that the process may use.

    Attributes
    ----------
    backend_ : "compiled" or "numpy"
    n_features_in_, feature_names_in_ : the columns seen in `fit`
    categories_ : list, if X has factors
        For each column, its levels, or None if it holds numbers. The missing level is None.
    references_ : array of int, if X has factors
        The coefficients of the reference levels, which an unpenalised fit holds at 0.
    coef_names_ : array of str
        A linear model's name for each coefficient: `column`, or `column[level]`.
    column_norms_ : array of shape (n_features_in_,)
        The norm of each column's coefficients, by which a selector can choose whole factors.
    """

    _rules: ClassVar[dict[str, Rule]] = {}

    categorical: Any = None
    unseen: str = "error"
    backend: str = "auto"
    max_time: float | None = None
    verbose: int = 0
    n_jobs: int | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        inherit_sections(cls, public=ESTIMATORS)

    @contextmanager
    def _fitting(self) -> Iterator[Context]:
        """Check the parameters and open a context. A fit that raises leaves the model as it was,
        provided that it binds new arrays to the attributes and writes into no old one."""
        before = dict(vars(self))
        rules, defaults = _rules_and_defaults(cast(type, type(self)))
        check_all(rules, {k: v for k, v in before.items() if v is not defaults.get(k, ...)})
        name = type(self).__name__
        tol = getattr(self, "tol", None)
        try:
            with Context(
                self.backend, self.n_jobs, self.max_time, self.verbose, name, tol
            ) as context:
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
        require_fitted(self)
        return Context(self.backend, self.n_jobs)

    @property
    def _resumes(self) -> bool:
        """Whether a fit starts from the last one's coefficients."""
        return getattr(self, "warm_start", False) and hasattr(self, "coef_")

    def _is_unpenalised(self) -> bool:
        """Whether nothing but reference levels would make the factors' coefficients unique."""
        bounds = getattr(self, "lower_bounds", None), getattr(self, "upper_bounds", None)
        bounded = getattr(self, "positive", False) or any(b is not None for b in bounds)
        penalised = getattr(self, "penalty", "") is not None and np.any(getattr(self, "alpha", 1))
        return not (bounded or penalised)

    @property
    def coef_names_(self) -> Array:
        if not hasattr(self, "coef_"):
            raise AttributeError("Only a fitted linear model has coef_names_.")
        return layout_of(self).coef_names()

    @property
    def column_norms_(self) -> Array:
        if not hasattr(self, "coef_"):
            raise AttributeError("Only a fitted linear model has column_norms_.")
        coef = np.atleast_2d(coefficients_of(self)[0])
        return np.sqrt(np.bincount(layout_of(self).owners, np.square(coef).sum(axis=0)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@cache
def _rules_and_defaults(kind: type[Estimator]) -> tuple[dict[str, Rule], dict[str, Any]]:
    """The defaults are those that keep their rules, so that no fit need check them again."""
    rules, given = COMMON | kind._rules, inspect.signature(kind.__init__).parameters
    sound = (name for name in rules.keys() & given if rules[name].accepts(given[name].default))
    return rules, {name: given[name].default for name in sound}


def require_fitted(model: Any) -> None:
    if "n_features_in_" not in vars(model):  # scikit-learn's check takes as long as a prediction.
        check_is_fitted(model)


def layout_of(model: Any) -> Layout:
    """The columns that a model, ours or scikit-learn's, was fitted to."""
    fitted = vars(model)
    levels = {j: c.tolist() for j, c in enumerate(fitted.get("categories_", ())) if c is not None}
    names, references = fitted.get("feature_names_in_"), fitted.get("references_", ())
    return Layout(model.n_features_in_, names, levels, references)


def coefficients_of(model: Any) -> tuple[Array, Array]:
    """A linear model's coef_ and intercept_, ours or scikit-learn's, as finite float64 arrays."""
    coef = model.coef_.toarray() if issparse(model.coef_) else model.coef_
    w, b = np.array(coef, np.float64), np.array(getattr(model, "intercept_", 0.0), np.float64)
    if not (np.isfinite(w).all() and np.isfinite(b).all()):
        raise ValueError("The model's coef_ or intercept_ holds NaN or infinity.")
    return w, b


def names_of(model: Any) -> Array | None:
    """The coefficients' names for a solver's messages, if the columns have any."""
    named = "feature_names_in_" in vars(model) or "categories_" in vars(model)
    return layout_of(model).coef_names() if named else None


def record_layout(model: Any, layout: Layout) -> None:
    for stale in ("feature_names_in_", "categories_", "references_"):
        vars(model).pop(stale, None)
    model.n_features_in_ = layout.width
    if layout.names is not None:
        model.feature_names_in_ = layout.names
    if layout.levels:
        _refuse_selection_by_coef(model)
        found = map(layout.levels.get, range(layout.width))
        model.categories_ = [None if own is None else np.array(own, object) for own in found]
        model.references_ = np.array(layout.references, np.intp)


def _refuse_selection_by_coef(model: Any) -> None:
    """scikit-learn's selectors take `coef_` for one entry a column, and tell the model nothing of
    themselves. So only the call stack shows that one is about to choose the wrong columns."""
    frame = inspect.currentframe() if "sklearn.feature_selection" in sys.modules else None
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("sklearn.feature_selection"):
            selector = frame.f_locals.get("self")
            if getattr(selector, "importance_getter", None) in ("auto", "coef_"):
                raise ValueError(
                    f"{type(selector).__name__} needs one coefficient for each column, but X has "
                    f"factors, and {type(model).__name__} has one for each level. Give it "
                    "importance_getter='column_norms_' to choose whole columns."
                )


def reading_of(model: Any, X: Any, reset: bool, streaming: bool = False) -> Reading:
    """How a model reads X: afresh (`reset`), or as it did in the fit, whose columns X must have."""
    unseen = getattr(model, "unseen", "error")
    if reset:
        categorical, intercept = (
            getattr(model, "categorical", None),
            getattr(model, "fit_intercept", hasattr(model, "_ignores_constants")),
        )
        may_have_factors = categorical is not None or column_labels(X) is not None
        unpenalised = may_have_factors and model._is_unpenalised()
        return Reading(None, categorical, unseen, streaming, unpenalised, intercept)
    if not hasattr(model, "n_features_in_"):  # Its user has set the coefficients by hand.
        return Reading()
    _check_columns(model, X)
    return Reading(layout_of(model), unseen=unseen)


def _check_columns(model: Any, X: Any) -> None:
    """Where they differ from the fit's, scikit-learn gives the warning or error that users know."""
    labels, fitted = column_labels(X), vars(model).get("feature_names_in_")
    if labels is None:
        shape = X.shape if hasattr(X, "shape") else np.shape(np.array(X, object))
        if len(shape) != 2 or (fitted is None and shape[1] == model.n_features_in_):
            return
        X = np.empty((1, shape[1]))
    elif fitted is None:
        if len(labels) == model.n_features_in_ and column_names(labels) is None:
            return
    elif labels == fitted.tolist():
        return
    validate_data(
        model, X._meta.reindex([0]) if is_dask(X) else X, reset=False, skip_check_array=True
    )


def per_column(model: Any, name: str, default: float = 1.0) -> Array | None:
    """The parameter of that name with an entry for each coefficient, or None if it is not set.

    `Layout.spread` says what it may be. Call this after X has been read.
    """
    value = getattr(model, name, None)
    return None if value is None else layout_of(model).spread(value, name, default)


def column_groups(model: Any) -> Array | None:
    """Each coefficient's group by `feature_groups`, numbered from 0, or None if it is not set."""
    labels = getattr(model, "feature_groups", None)
    return None if labels is None else layout_of(model).groups(labels)


def read_features(model: Any, X: Any, reset: bool = False) -> Any:
    """X as an array, a sparse matrix or `Coded`, with its columns recorded in the model (`reset`)
    or checked against it. The numbers are not checked yet."""
    refuse_dask(model, X)
    values, layout = reading_of(model, X, reset).read(X)
    if reset:
        record_layout(model, layout)
    return values


def read_samples(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    context: Context,
    reset: bool = False,
    *,
    offset: Any = None,
    groups: Any = None,
    streaming: bool = False,
) -> Samples:
    """A linear model's rows, with y as it is given. A stream's first rows (`streaming`) fix its
    levels, so a category is one even if they lack it."""
    refuse_dask(model, X)
    reading = reading_of(model, X, reset, streaming)
    values, layout = reading.read(X)
    matrix, m = as_matrix(values, context), values.shape[0]
    weights, groups = as_weights(sample_weight, m), in_memory(groups, "groups")
    samples = Samples(matrix, y, weights, offset=as_offset(offset, m), groups=groups)
    samples, layout = reading.with_references(samples, layout)
    if reset:
        record_layout(model, layout)
    return samples


def regression_samples(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    context: Context,
    reset: bool = False,
    **options: Any,
) -> Samples:
    """y keeps a second axis only if the model's tags allow several targets. The options are those
    of `read_samples`."""
    require_target(model, y)
    samples = read_samples(model, X, y, sample_weight, context, reset, **options)
    y = as_numbers(y.toarray() if issparse(y) else y, "y")
    if y.ndim != 1 and not model.__sklearn_tags__().target_tags.multi_output:
        y = column_or_1d(y, warn=True)
    return samples.with_targets(as_targets(y, samples.shape[0]))


def classification_samples(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    context: Context,
    classes: Array | None = None,
    **options: Any,
) -> tuple[Samples, Array]:
    """Samples whose y indexes the classes, and those classes. Class weights are not applied.

    Without `classes` this starts a fit: it finds them, and records X's columns in the model.
    """
    require_target(model, y)
    samples = read_samples(model, X, y, sample_weight, context, classes is None, **options)
    labels, classes = encode_labels(y, samples.shape[0], classes)
    return samples.with_targets(labels), classes


def as_sparse(values: Any) -> Any:
    """A fitted attribute as CSR, of the kind that scikit-learn's `sparse_interface` asks for."""
    kind = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
    return kind(values if issparse(values) else np.atleast_2d(values))


def refuse_dask(model: Any, X: Any) -> None:
    if is_dask(X):
        raise TypeError(
            f"{type(model).__name__} cannot be fitted or certified on Dask input, and will not "
            "gather X unasked. Pass X.compute(), or use a model such as Lasso, Ridge, GLM or "
            "LogisticRegression."
        )


def require_target(model: Any, y: Any) -> None:
    if y is None:
        name = type(model).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def linear_scores(model: Any, X: Any) -> Array:
    """X coef_' + intercept_, with one column per row of a 2-D coef_."""
    require_fitted(model)
    values, intercept = read_features(model, X), getattr(model, "intercept_", 0.0)
    coef = model.coef_ if issparse(model.coef_) else np.asarray(model.coef_)
    dense = type(values) is np.ndarray and type(coef) is np.ndarray
    if dense and len(values) * coef.size <= TINY_PRODUCT and np.isfinite(values).all():
        scores = np.einsum("ij,...j->i...", values, coef, dtype=np.float64, casting="same_kind")
        return scores + intercept
    if issparse(values) and _has_few_entries(values, coef):
        return _few_entries_product(values, coef) + intercept
    with model._predicting() as context:
        return _product(as_matrix(values, context), coef) + intercept


def _product(X: Matrix, coef: Any) -> Array:
    coef = coef.toarray() if issparse(coef) else coef
    single = coef.ndim == 2 and len(coef) == 1
    with np.errstate(invalid="ignore"):
        scores = X.matvec(coef[0])[:, None] if single else X.matvec(coef.T)
    # A NaN or infinity shows in its row's score, unless the product skipped its column.
    if not ((X.by_rows or coef.all()) and np.isfinite(scores).all()):
        X.check_finite()
    return scores


def _has_few_entries(A: Any, coef: Any) -> bool:
    """Whether it is CSR with fewer entries than columns, or very few; and with no fault to name."""
    if A.format != "csr" or A.dtype.kind not in "biuf":
        return False
    count, n, starts = len(A.data), A.shape[1], A.indptr
    if count >= n and count * prod(coef.shape[:-1]) > TINY_PRODUCT // 8:
        return False
    shaped = (
        len(starts) == A.shape[0] + 1 and starts[0] == 0 and starts[-1] == count == len(A.indices)
    )
    if not (shaped and (starts[1:] >= starts[:-1]).all() and np.isfinite(A.data).all()):
        return False
    return not count or 0 <= A.indices.min() <= A.indices.max() < n == coef.shape[-1]


def _few_entries_product(A: Any, coef: Any) -> Array:
    """In a time that follows the entries."""
    met = coef[:, A.indices].toarray() if issparse(coef) else coef[..., A.indices]
    filled = (A.indptr[1:] > A.indptr[:-1]).nonzero()[0]
    scores = np.zeros((A.shape[0], *coef.shape[:-1]))
    if len(filled):
        terms = np.multiply(met, A.data, dtype=np.float64)
        scores[filled] = np.add.reduceat(terms, A.indptr[filled], axis=-1).T
    return scores
