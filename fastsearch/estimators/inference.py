"""The `summary` method: from a fitted model and its data to what `fastsearch.inference` takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastsearch.data.samples import Samples, is_dask
from fastsearch.estimators.base import coefficients_of, layout_of, per_column, require_fitted
from fastsearch.estimators.glm.problem import codes_of
from fastsearch.inference import glm
from fastsearch.inference.optimum import Fitted
from fastsearch.inference.sandwich import Errors
from fastsearch.inference.summary import Summary
from fastsearch.losses.deviance import Deviance
from fastsearch.runtime.context import Context
from fastsearch.selection.fitted_path import require_offset


class Summarised:
    """A model whose loss is half a deviance. It says which, and reads its rows."""

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        cov_type: str = "nonrobust",
        clusters: Any = None,
    ) -> Summary:
        """Standard errors, tests and intervals, for a fit with no penalty and no bounds.

        Parameters
        ----------
        X, y, sample_weight, offset
            The data that the model was fitted to, in memory. A row of weight s counts as s rows.
        cov_type : {"nonrobust", "HC0", "HC1", "HC3"}, default="nonrobust"
            The classical errors, or those that allow the variance to differ from the model's.
        clusters : array of labels, optional
            One for each row. It selects errors that allow rows of a cluster to be correlated.
        """
        with summarising(self, X) as context:
            has_offset = getattr(self, "has_offset_", False)
            require_offset(has_offset, offset)
            if offset is not None and not has_offset:
                raise ValueError("This model was fitted without an offset, so summary takes none.")
            family, loss, rows = self._likelihood(X, y, sample_weight, offset, context)
            errors = errors_of(cov_type, clusters, rows.shape[0])
            return glm.summarise(family, loss, rows, fitted_of(self), errors)

    def _likelihood(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, context: Context
    ) -> tuple[str, Deviance, Samples]:
        """The family's name, its loss, and the rows with the targets that it takes."""
        raise NotImplementedError


@contextmanager
def summarising(model: Any, X: Any) -> Iterator[Context]:
    require_fitted(model)
    name = type(model).__name__
    if not model._is_unpenalised():
        remedy = "C=numpy.inf" if hasattr(model, "C") else "alpha=0 and no bounds"
        remedy = "positive=False" if getattr(model, "positive", False) else remedy
        plain = name.removesuffix("CV")
        raise ValueError(
            f"This {name} is penalised or bounded, so the usual standard errors and p-values do "
            f"not hold for it. Refit a {plain} with {remedy}, and call summary on that."
        )
    if is_dask(X):
        raise TypeError("summary needs the rows in memory, or memory-mapped. Pass X.compute().")
    with model._predicting() as context:
        yield context


def errors_of(cov_type: str, clusters: Any, m: int) -> Errors:
    return Errors.of(cov_type, None if clusters is None else codes_of(clusters, m, "clusters")[1])


def fitted_of(model: Any) -> Fitted:
    layout = layout_of(model)
    names = layout.coef_names()
    free = np.ones(len(names), bool)
    free[list(layout.references)] = False
    if (weights := per_column(model, "penalty_weights")) is not None:
        free &= np.isfinite(weights)
    coef = np.append(*coefficients_of(model))
    return Fitted(coef, names, free, getattr(model, "fit_intercept", False), model.tol)
