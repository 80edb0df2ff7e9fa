"""The loss of one prediction p, in the form that the stochastic kernels read.

All the built-in losses but the logistic are one function of an excess e:

    loss = max over 0 <= g <= cap of g e - g^2 / (2 curvature),

where e = |p - y| - offset for a residual and e = offset - y p for a margin. So the loss is 0 for
e <= 0, then quadratic, then linear with the slope `cap`.
"""

from math import inf, isnan, nan
from typing import Any, NamedTuple

import numpy as np

from fastsearch.kernels import Kernels
from fastsearch.kernels.reference.stochastic import LOGISTIC, MARGIN, RESIDUAL, USER
from fastsearch.problems.user_loss import Loss
from fastsearch.runtime.arrays import Array

REGRESSION = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
CLASSIFICATION = ("hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron")


class RowLoss(NamedTuple):
    """For a classifier y holds labels: `positive` counts as 1, times `boost`; the others as -1."""

    kind: int
    curvature: float = inf  # A bound on the second derivative.
    cap: float = inf  # A bound on the first.
    offset: float = 0.0
    positive: float = nan
    boost: float = 1.0
    tilt: float = 0.0  # The loss of a residual gains this times p - y, which makes it a quantile's.
    function: Any = None

    def target(self, y: float) -> float:
        return float(y) if isnan(self.positive) else 1.0 if y == self.positive else -1.0

    def evaluate(self, kernels: Kernels, y: Array, p: Any) -> Array:
        """Two rows: the losses and their slopes. p is a vector or one number."""
        out = np.empty((2, len(y)))
        with np.errstate(all="ignore"):
            kernels.stochastic.evaluate(self, y, np.zeros(len(y)) + p, out)
        return out


def row_loss(loss: str | Loss, epsilon: float, kernels: Kernels) -> RowLoss:
    if isinstance(loss, Loss):
        function = loss._interpreted if kernels.backend == "numpy" else loss._compiled
        return RowLoss(USER, function=function)
    forms: dict[str, tuple[Any, ...]] = {
        "squared_error": (RESIDUAL, 1.0, inf),
        "huber": (RESIDUAL, 1.0, float(epsilon)),
        "epsilon_insensitive": (RESIDUAL, inf, 1.0, float(epsilon)),
        "squared_epsilon_insensitive": (RESIDUAL, 2.0, inf, float(epsilon)),
        "hinge": (MARGIN, inf, 1.0, 1.0),
        "perceptron": (MARGIN, inf, 1.0, 0.0),
        "squared_hinge": (MARGIN, 2.0, inf, 1.0),
        "modified_huber": (MARGIN, 2.0, 4.0, 1.0),
        "log_loss": (LOGISTIC, 0.25, 1.0),
    }
    return RowLoss(*forms[loss])
