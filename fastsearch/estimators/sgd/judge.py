"""The objectives that an SGD model's parameters stand for, and the certificates of its fit."""

from typing import Any

import numpy as np

from fastsearch.data.matrix import Moments
from fastsearch.data.rows import Rows
from fastsearch.data.samples import Samples
from fastsearch.estimators.labels import class_factors
from fastsearch.problems.certificate import Certificate, from_gap, without_bound
from fastsearch.problems.risk import Bounds, Risk
from fastsearch.problems.row_loss import row_loss
from fastsearch.problems.user_loss import Loss
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import ParameterError
from fastsearch.solvers.sgd.state import Outcome, Settings

DEFAULT_TOL = 1e-3


def risks_of(model: Any, samples: Samples, classes: Array | None = None) -> list[Risk]:
    """One problem for each row of coef_, for our model or scikit-learn's.

    With more than two classes, a class's weight counts only in its own problem against the rest.
    """
    loss = row_loss(model.loss, model.epsilon, samples.context.kernels)
    losses = [loss]
    weights = samples.weights
    if classes is not None:
        factors = np.ones(len(classes))
        if model.class_weight is not None:
            totals = np.bincount(samples.y, weights, len(classes))
            factors = class_factors(model.class_weight, classes, totals)
        if len(classes) > 2:
            losses = [loss._replace(positive=k, boost=float(f)) for k, f in enumerate(factors)]
        else:
            losses = [loss._replace(positive=1)]
            weights = weights if model.class_weight is None else weights * factors[samples.y]
    if not weights.any():
        raise ValueError("Every row has weight zero, once class_weight is applied.")
    rows = Rows(samples.X)
    y = np.asarray(samples.y, np.float64)
    source = model.loss if isinstance(model.loss, Loss) else None
    terms = *_strengths(model), bool(model.fit_intercept), source
    return [Risk(rows, y, weights, each, *terms) for each in losses]


def _strengths(model: Any) -> tuple[float, float]:
    if model.penalty is None:
        return 0.0, 0.0
    ratio = {"l1": 1.0, "l2": 0.0}.get(model.penalty, model.l1_ratio)
    if ratio is None:
        raise ParameterError("l1_ratio must be set when penalty is 'elasticnet'.")
    return float(model.alpha * ratio), float(model.alpha * (1 - ratio))


def verdict(outcome: Outcome, settings: Settings, finished: bool) -> Certificate:
    """A fit's certificate. `converged` follows scikit-learn's rule, so the message says what that
    rule saw, and apart from it what the gap proves."""
    primal = sum(each.primal for each in outcome.bounds)
    dual = sum(each.dual for each in outcome.bounds)
    violation = max(each.kkt_violation for each in outcome.bounds)
    message = f"{_reason(outcome, settings, finished)} {_proof(primal, dual)}"
    return Certificate(primal, dual, primal - dual, violation, outcome.stalled, message)


def _reason(outcome: Outcome, settings: Settings, finished: bool) -> str:
    if outcome.stalled:
        measure = "running objective" if settings.score is None else "validation score"
        return (
            f"Stopped by the rule of no improvement: {settings.patience} epochs in a row bettered "
            f"the {measure} by less than tol={settings.tol:g}."
        )
    if not finished:
        return "Not converged: the time ran out; raise max_time or go on with warm_start."
    if settings.tol is None:
        return "The epochs are done; no test of convergence was asked for."
    return f"Not converged: the epochs ran out before tol={settings.tol:g} was met; raise max_iter."


def _proof(primal: float, dual: float) -> str:
    if np.isnan(dual):
        return "No dual bound exists without a penalty or for a user's loss, so nothing is proved."
    gap = primal - dual
    relative = gap / abs(primal) if primal else gap
    if relative >= 1:
        return f"The relative gap is {relative:.2g}, which proves nothing about the optimum."
    return (
        f"The relative gap is {relative:.2g}, which proves that no model lowers the objective by "
        f"more than {100 * relative:.3g}%."
    )


def certificate(
    risk: Risk, coef: Array, intercept: float, moments: Moments, tol: float
) -> Certificate:
    """Judge the relative gap of a model against tol."""
    bounds = risk.bounds(coef, intercept)
    if not np.isnan(bounds.dual):
        return from_gap(bounds.primal, bounds.primal - bounds.dual, bounds.kkt_violation, tol)
    share = _explained_share(risk, bounds, coef, moments)
    measure = "largest share of the slopes that one column explains"
    return without_bound(bounds.primal, bounds.kkt_violation, measure, share, tol)


def _explained_share(risk: Risk, bounds: Bounds, coef: Array, moments: Moments) -> float:
    """The KKT residuals as squared cosines between the slopes and the columns: free of units."""
    center = moments.mean * risk.fit_intercept
    squares = moments.squares + moments.weight * (moments.mean - center) ** 2
    pull = bounds.gradient[:-1] - center * bounds.gradient[-1]
    residuals = np.append(risk.regulariser.violation(coef, -pull), bounds.gradient[-1])
    sizes = np.append(squares, moments.weight) / len(risk.y) * bounds.noise
    return float(np.max(residuals[sizes > 0] ** 2 / sizes[sizes > 0], initial=0))
