"""The one-class SVM at the automatic rate, as a quantile regression.

With c = sum_i s_i x_i / m, v = c - w and the offset r, its objective is, up to a constant,

    sum_i s_i pinball(<x_i, v> + r - <x_i, c>) / m + nu |v|^2 / 2,

where pinball(e) = max(e, 0) - nu e. That has a free intercept and a plain penalty, so its columns
may be centred and scaled. On the raw columns the offset would take many epochs to reach the scores.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from fastsearch.kernels.reference.stochastic import RESIDUAL
from fastsearch.problems.risk import Risk
from fastsearch.problems.row_loss import RowLoss
from fastsearch.runtime.arrays import EPS, Array
from fastsearch.solvers.sgd import narrow
from fastsearch.solvers.sgd.methods import descend_automatically
from fastsearch.solvers.sgd.state import Outcome, Settings, State


def descend_as_quantile(risks: Sequence[Risk], state: State, settings: Settings) -> Outcome:
    (risk,) = risks
    X = risk.rows.X
    nu = risk.l2
    with np.errstate(all="ignore"):
        center = _center(risk, state)
        y = X.matvec(center)
    if not np.abs(y).max() < inf:
        X.check_finite()
        raise ValueError("X is too large to square in float64; rescale it.")
    start = _mirrored(state, center)
    if risk.fit_intercept and not (state.updates or state.coef.any()):
        start = replace(start, coef=state.coef)  # w = c is nearer than w = 0.
    pinball = RowLoss(RESIDUAL, cap=0.5, tilt=0.5 - nu)
    quantile = Risk(risk.rows, y, risk.weights, pinball, 0.0, nu, risk.fit_intercept, None)
    outcome = narrow.descend(descend_automatically, [quantile], start, settings)
    end = _mirrored(outcome.state, center)
    end = replace(end, memory=end.memory | {"center": center})
    if risk.fit_intercept and not settings.streaming:
        # The best offset for these coefficients puts exactly the share nu outside.
        scores = X.matvec(end.models()[0][0])
        offset = np.quantile(scores, [nu], weights=risk.weights, method="inverted_cdf")
        offset -= np.sqrt(EPS) * np.abs(scores).max()  # Else rounding decides the row on the edge.
        if end.averaged:
            end.total[:, -1] = end.count * (1 - offset)
        else:
            end = replace(end, intercept=1 - offset)
    coef, intercept = end.models()
    constant = risk.intercept_cost - risk.penalty(center)
    objectives = [objective + constant for objective in outcome.history["objective"]]
    history = outcome.history | {"objective": objectives}
    return outcome._replace(state=end, bounds=[risk.bounds(coef[0], intercept[0])], history=history)


def _center(risk: Risk, state: State) -> Array:
    """c, over all the rows of a stream so far."""
    m = len(risk.y)
    center = risk.rows.X.rmatvec(risk.weights / m)
    if "center" not in state.memory:
        return center
    earlier = state.memory["center"]
    return earlier + m / (m + state.updates) * (center - earlier)


def _mirrored(state: State, center: Array) -> State:
    """From w and b = 1 - r to v and r, or back."""
    total = state.total
    if total is not None:
        total = np.outer(state.count, np.append(center, 1)) - total
    return replace(state, coef=center - state.coef, intercept=1 - state.intercept, total=total)
