"""Where the automatic rate starts, and the curvature that it takes the loss to have.

The inverse curvature is how far a prediction should move for each unit of slope.
A kink has no curvature, so there the residuals give the scale.
"""

from math import inf, isnan

import numpy as np

from fastsearch.data.rows import spread_indices
from fastsearch.kernels.reference.stochastic import LOGISTIC, MARGIN, USER
from fastsearch.problems.risk import Risk
from fastsearch.runtime.arrays import Array

PROBES = 1024
RAREST_TAIL = 0.01  # Beyond this quantile, longer steps add only noise.
# Most rows of a fitted classifier lie where its loss is much flatter than at its worst, and with
# a bounded slope an overshoot does no lasting harm.
MARGIN_INVERSE_CURVATURE = {MARGIN: 4.0, LOGISTIC: 16.0}
LADDER = 2.0 ** np.arange(-2, 5.1, 0.25)


def _probes(risk: Risk) -> Array:
    """A few of the targets that count. The extremes keep a rare class or count among them."""
    y = risk.y[risk.weights > 0]
    if len(y) <= PROBES:
        return y
    return np.append(y[spread_indices(PROBES, len(y))], [y.min(), y.max()])


def best_constant(risk: Risk) -> float:
    """Roughly the best model that ignores X."""
    loss, kernels = risk.loss, risk.rows.context.kernels
    if not (risk.fit_intercept and isnan(loss.positive)):
        return 0.0
    if loss.kind != USER and loss.cap == inf:
        return float(np.einsum("i,i", risk.weights, risk.y) / risk.weights.sum())
    y = np.sort(_probes(risk))
    if loss.kind != USER:
        return float(y[min(int(len(y) * (0.5 - loss.tilt)), len(y) - 1)])
    # Predictions are either on y's scale or on that of a link function, such as the logarithm.
    trials = np.unique([0, *LADDER, *-LADDER, *y[:: len(y) // 32 + 1]])
    with np.errstate(all="ignore"):
        totals = np.array([loss.evaluate(kernels, y, b)[0].sum() for b in trials])
    best = trials[np.argmin(np.where(np.isfinite(totals), totals, inf))]
    return 0.0 if abs(best) == LADDER[-1] and best not in y else float(best)


def inverse_curvature(risk: Risk, constant: float) -> float:
    """Around that prediction; 0 if these rows do not tell."""
    loss = risk.loss
    if loss.kind == USER:
        with np.errstate(all="ignore"):
            return _measured_inverse_curvature(risk, constant)
    if loss.cap in (0, inf) or (loss.kind == MARGIN and loss.curvature < inf):
        return 1 / loss.curvature
    if loss.kind in MARGIN_INVERSE_CURVATURE:
        return MARGIN_INVERSE_CURVATURE[loss.kind]
    y = _probes(risk) if isnan(loss.positive) else np.ones(1)
    # A quantile's loss bends only at the rows near it, and those thin out towards the tails.
    odds = (0.5 + abs(loss.tilt)) / max(0.5 - abs(loss.tilt), RAREST_TAIL)
    return max(1 / loss.curvature, odds * float(np.abs(y - constant).mean()) / loss.cap)


def _measured_inverse_curvature(risk: Risk, b: float) -> float:
    """From the half-width over which the slopes change by half of their size."""
    y = _probes(risk)

    def slopes(p: float) -> Array:
        return risk.loss.evaluate(risk.rows.context.kernels, y, p)[1]

    def change(width: float) -> Array:
        return np.abs(slopes(b + width) - slopes(b - width))

    # Rows that sit on a kink change at any width, so they say nothing of the scale.
    y = y[change(max(abs(b) * 1e-12, 1e-100)) < np.abs(slopes(b)) / 2]
    goal = np.abs(slopes(b)).sum() / 2
    if not 0 < goal < inf:
        return 0.0
    low, high = -500, 500  # Bisect on the width's exponent. A loss that fails has gone too far.
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if change(2.0**middle).sum() < goal else (low, middle)
    return 2.0**high * len(y) / goal if high < 500 else 0.0
