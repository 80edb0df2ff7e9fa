"""The linear SVM with an L1 penalty, by proximal Newton steps.

Where the classes can be separated, the loss vanishes long before w is sparse, and a weak penalty
then takes very long to thin it. So a fit from zero comes down from stronger penalties.
"""

from dataclasses import replace
from math import log10

import numpy as np

from fastsearch.problems.certificate import Certificate
from fastsearch.problems.smooth.objective import Objective
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.newton import minimise

ROWS_PER_COLUMN = 5  # With more, the classes can seldom be separated.
MOST_STAGES = 16
STAGE_TOL, STAGE_STEPS = 0.1, 10


def solve_l1(
    objective: Objective, theta: Array, tol: float, max_iter: int, history: History
) -> tuple[Array, Certificate, int]:
    m, n = objective.samples.shape
    if max_iter and m < ROWS_PER_COLUMN * n and not theta.any():
        for factor in _stages(objective, theta):
            stronger = replace(objective, l1=factor * objective.l1)
            theta = minimise(stronger, theta, STAGE_TOL, STAGE_STEPS)[0]
    return minimise(objective, theta, tol, max_iter, history)


def _stages(objective: Objective, zero: Array) -> Array:
    """Factors on the penalty, about tenfold apart, between 1 and the least that keeps w at 0."""
    pull = float(abs(objective.at(zero).gradient[:-1]).max())
    top = min(max(pull / float(objective.l1.max() or np.inf), 1), 10.0**MOST_STAGES)
    return np.geomspace(top, 1, round(log10(top)) + 1)[1:-1]
