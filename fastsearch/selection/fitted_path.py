"""The result of `glm_path`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastsearch.data.features import Reading
from fastsearch.data.frames import column_labels
from fastsearch.data.layout import Layout
from fastsearch.data.samples import Samples, as_matrix, as_offset, is_dask
from fastsearch.problems.certificate import Certificate
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.selection.deviance import path_scores
from fastsearch.solvers.plan import Plan


@dataclass(frozen=True, eq=False)
class Path:
    """The models that `glm_path` fitted. The first axis of each array runs over the alphas.

    Attributes
    ----------
    alphas : array, falling
    coefs : array of shape (n_alphas, n), or (n_alphas, n_classes, n) for the multinomial family
    intercepts : array of shape (n_alphas,) or (n_alphas, n_classes)
    deviance_ratio : array
        The share of the null model's deviance that each model explains.
    certificates : list of Certificate
    family : str
    classes : array, or None unless the family is multinomial
    plan : Plan
        The route at the last alpha, and why.
    coef_names : array of str

    Examples
    --------
    >>> from fastsearch import glm_path
    >>> path = glm_path([[0.0], [1.0], [2.0]], [1, 2, 4], family="poisson", alphas=[1.0, 0.0])
    >>> path.predict([[3.0]]).round(2).tolist()
    [[2.33], [8.0]]
    """

    alphas: Array
    coefs: Array = field(repr=False)
    intercepts: Array = field(repr=False)
    deviance_ratio: Array = field(repr=False)
    certificates: list[Certificate] = field(repr=False)
    family: str
    classes: Array | None
    plan: Plan
    _mean: Callable[[Array], Array] = field(repr=False)
    _reading: Reading = field(repr=False)
    _has_offset: bool = field(repr=False)

    @property
    def coef_names(self) -> Array:
        assert self._reading.fitted is not None
        return self._reading.fitted.coef_names()

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Every model's means, of shape (n_alphas, m). For the multinomial family they are class
        probabilities, along a last axis; for Cox's they are log hazard ratios."""
        require_offset(self._has_offset, offset)
        require_in_memory(X, "Path.predict")
        _require_same_columns(X, self._reading.fitted)
        with Context("auto", None) as context:
            matrix = as_matrix(self._reading.read(X)[0], context)
            matrix.check_finite()
            m = matrix.shape[0]
            rows = Samples(matrix, np.zeros(m), np.ones(m), offset=as_offset(offset, m))
            return self._mean(path_scores(rows, np.moveaxis(self.coefs, -1, 1), self.intercepts))


def require_offset(needed: bool, offset: Any) -> None:
    if needed and offset is None:
        raise ValueError(
            "This model was fitted with an offset, so it needs one here too. Pass offset=0 for "
            "the prediction at an offset of 0, such as the rate for each unit of exposure."
        )


def require_in_memory(X: Any, what: str) -> None:
    if is_dask(X):
        raise TypeError(
            f"{what} needs X in memory, and will not gather it unasked; pass X.compute()."
        )


def _require_same_columns(X: Any, layout: Layout | None) -> None:
    assert layout is not None
    labels = column_labels(X)
    width = np.shape(X)[-1] if labels is None else len(labels)
    if width != layout.width:
        raise ValueError(f"X has {width} columns, but the path was fitted to {layout.width}.")
    if labels is not None and layout.names is not None and labels != layout.names.tolist():
        raise ValueError(f"X must have the fit's columns, in its order: {layout.names.tolist()}.")
