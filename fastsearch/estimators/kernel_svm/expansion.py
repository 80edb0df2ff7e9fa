"""A fitted kernel machine's scores, from its support vectors and its table of multipliers."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from fastsearch.estimators.kernel_svm.data import dense
from fastsearch.problems.kernel.functions import Kernel
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context


@cache
def class_pairs(k: int) -> tuple[Array, Array]:
    """The two classes of each machine."""
    first, second = np.triu_indices(k, 1)
    return first, second


def scores_of(model: Any, X: Any, context: Context) -> Array:
    """f(x), with a column for each machine."""
    rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
    if model.kernel == "linear":
        scores = X @ linear_coef(model).T
    elif len(model.support_) == 0:
        scores = np.zeros((len(rows), len(model.intercept_)))
    else:
        kernel = Kernel(model.kernel, model._gamma, model.degree, model.coef0, model._centre)
        B = model.support_ if model.kernel == "precomputed" else model.support_vectors_
        K = kernel.matrix(X, B, context)
        scores = expand(model, lambda cols, coef: K.product(rows, cols, coef))
    return finite_scores(scores) + model.intercept_


def expand(model: Any, product: Callable[[Array, Array], Array]) -> Array:
    """Each machine's sum over its support vectors, given product(those vectors, coefficients)."""
    table = dense(model.dual_coef_)
    if len(table) == 1:
        return product(np.arange(table.shape[1]), np.ascontiguousarray(table[0]))[:, None]
    edges = [0, *np.cumsum(model.n_support_)]
    sums = [product(np.arange(a, b), table[:, a:b].T) for a, b in pairwise(edges)]
    return pair_sums(np.stack(sums, axis=-2))


def pair_sums(sums: Array) -> Array:
    """From sums whose last two axes are the classes and the table's lines, to each machine's."""
    first, second = class_pairs(sums.shape[-2])
    return sums[..., first, second - 1] + sums[..., second, first]


def finite_scores(scores: Array) -> Array:
    if not np.isfinite(scores).all():
        raise ValueError("The kernel's values overflow float64 on this X.")
    return scores


def linear_coef(model: Any) -> Array:
    if (weights := getattr(model, "_weights", None)) is not None:
        return weights.copy()
    return expand(model, lambda cols, coef: model.support_vectors_[cols].T @ coef).T


def origin_scores(model: Any, kernel: Kernel) -> Array | float:
    """What centring X takes from each machine's scores, and so adds to its intercept."""
    if kernel.function != "linear" or kernel.centre is None:
        return 0.0
    return linear_coef(model) @ kernel.centre
