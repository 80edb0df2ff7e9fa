"""What makes the coefficients of columns in different units comparable."""

from typing import Any

import numpy as np

from fastsearch.data.samples import as_matrix, as_weights
from fastsearch.estimators.base import read_features
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context


def deviations(model: Any, X: Any, sample_weight: Any = None) -> Array:
    """The standard deviation of each coefficient's column; for a level, of its indicator."""
    with Context() as context:
        matrix = as_matrix(read_features(model, X), context)
        moments = matrix.moments(as_weights(sample_weight, matrix.shape[0]))
    return np.sqrt(moments.squares / moments.weight)


def ranking(coef: Array, scales: Array | float = 1.0) -> Array:
    """The columns whose coefficients, times `scales`, are not 0, from the largest. Of several
    classes or targets, each column's largest counts."""
    sizes = np.abs(np.atleast_2d(coef)).max(axis=0) * scales
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
