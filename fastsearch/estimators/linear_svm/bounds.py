"""Where an L1 penalty's path begins."""

from typing import Any

import numpy as np

from fastsearch.data.features import Reading
from fastsearch.data.samples import as_matrix, as_weights
from fastsearch.estimators.labels import encode_labels
from fastsearch.runtime import rules
from fastsearch.runtime.context import Context

# At the best constant, a row's slope is this many times its class's indicator less their mean.
SLOPES = {"squared_hinge": 4.0, "log": 1.0}


def l1_min_c(
    X: Any,
    y: Any,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
    sample_weight: Any = None,
) -> float:
    """The largest C at which an L1 penalty holds every coefficient at 0.

    The intercept is free, as in `LinearSVC` and `LogisticRegression`. scikit-learn's function
    penalises it, so the two agree on two classes that are equally large or have no intercept.

    Parameters
    ----------
    X, y, sample_weight : the data, as for `LinearSVC.fit`.
    loss : {"squared_hinge", "log"}
        That of `LinearSVC`, or of `LogisticRegression`.
    fit_intercept : bool
        Whether the model has an intercept.
    intercept_scaling : float
        Accepted for scikit-learn's sake.

    Examples
    --------
    >>> from fastsearch import l1_min_c
    >>> l1_min_c([[-1], [1]], [0, 1])
    0.25
    """
    rules.one_of(*SLOPES).check("loss", loss)
    rules.BOOLEAN.check("fit_intercept", fit_intercept)
    rules.POSITIVE.check("intercept_scaling", intercept_scaling)
    with Context("auto", None) as context:
        matrix = as_matrix(Reading().read(X)[0], context)
        labels, classes = encode_labels(y, matrix.shape[0])
        weights = as_weights(sample_weight, len(labels))
        center = matrix.moments(weights).mean * fit_intercept
        Y = labels[:, None] == np.arange(len(classes))
        # LogisticRegression is multinomial, and LinearSVC fits each class against the rest.
        chance = 1 / len(classes) if loss == "log" else 0.5
        base = np.average(Y, axis=0, weights=weights) if fit_intercept else chance
        slope = SLOPES[loss] * np.abs(matrix.rmatvec((Y - base) * weights[:, None], center)).max()
    if not slope:
        raise ValueError(
            "Ill-posed l1_min_c: at any C, the L1 penalty holds every coefficient at 0."
        )
    return float(1 / slope)
