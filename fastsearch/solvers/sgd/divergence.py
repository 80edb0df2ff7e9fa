"""Telling a run that diverged from one that is only noisy."""

from collections.abc import Sequence
from math import isfinite

import numpy as np

from fastsearch.problems.risk import Diverged, Risk
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.sgd.curvature import inverse_curvature
from fastsearch.solvers.sgd.state import Outcome, Settings, State

# A textbook rate may overshoot for a few updates and still settle, so a short run gets more room.
TRANSIENT = 100
SHORT_MARGIN = 1000.0
MARGIN = 2.0


def ceiling(risk: Risk, coef: Array, intercept: float, scale: float, margin: float) -> float:
    """The model's objective, plus `margin` times the part of it that descent could hope to remove.

    Measuring that part by the slopes lets a loss have any constant added to it. `scale` is
    the loss's inverse curvature.
    """
    context = risk.rows.context
    p = risk.rows.X.matvec(coef) + intercept if coef.any() else np.full(len(risk.y), intercept)
    values, slopes = np.where(risk.weights > 0, risk.loss.evaluate(context.kernels, risk.y, p), 0)
    with np.errstate(all="ignore"):
        level = np.mean(risk.weights * values)
        excess = np.mean(risk.weights * slopes**2)
    if not isfinite(level + excess):
        row = np.argmin(np.isfinite(values + slopes))
        try:
            risk.fail(risk.y[row], float(p[row]))
        except Diverged as error:
            raise ValueError(f"Descent cannot start, because {error}.") from None
    penalty = risk.penalty(coef)
    return float(level + penalty + margin * (scale * excess / 2 + penalty) + 1e-9 * abs(level))


def check_ceilings(outcome: Outcome, ceilings: Sequence[float]) -> None:
    for bounds, top in zip(outcome.bounds, ceilings, strict=True):
        if bounds.primal > top:
            raise Diverged(f"the objective ended at {bounds.primal:.3g}, far above where it began")


def automatic_ceiling(
    risk: Risk, coef: Array, intercept: float, constant: float, scale: float
) -> float:
    """Far above both the start and the constant model."""
    top = ceiling(risk, coef, intercept, scale, MARGIN)
    if coef.any():
        top = max(top, ceiling(risk, 0 * coef, constant, scale, MARGIN))
    return top


def check_given_rate(
    risks: Sequence[Risk], state: State, outcome: Outcome, settings: Settings
) -> list[float]:
    """Raise if the run from `state` diverged. Return the ceilings, which a stream keeps."""
    brief = settings.streaming or (outcome.state.updates < TRANSIENT and not outcome.stalled)
    ceilings = _given_ceilings(risks, state, SHORT_MARGIN if brief else MARGIN)
    check_ceilings(outcome, ceilings)
    if not brief and _runs_away(outcome, noisy=settings.batch < len(settings.training)):
        raise Diverged("the objective rises faster with every epoch")
    return ceilings


def _given_ceilings(risks: Sequence[Risk], state: State, margin: float) -> list[float]:
    """Far above the zero model and above where the fit, or the whole stream, began."""
    ceilings = []
    for k, (risk, coef, intercept) in enumerate(
        zip(risks, state.coef, state.intercept, strict=True)
    ):
        scale = inverse_curvature(risk, 0.0) or 1.0
        top = ceiling(risk, 0 * coef, 0.0, scale, margin)
        if "ceilings" in state.memory:
            top = max(top, state.memory["ceilings"][k])
        elif intercept or coef.any():
            top = max(top, ceiling(risk, coef, intercept, scale, margin))
        ceilings.append(top)
    return ceilings


def _runs_away(outcome: Outcome, noisy: bool) -> bool:
    """The stopping rule takes a climb for a stall, and may end it while it is still low."""
    path = np.array([*outcome.history["objective"][-4:], sum(b.primal for b in outcome.bounds)])
    rises = np.diff(path)
    speeding = len(rises) == 4 and rises[0] > 0 and (np.diff(rises) > 0).all()
    return bool(speeding and rises.sum() > abs(path[0]) * (0.5 if noisy else 1e-6))
