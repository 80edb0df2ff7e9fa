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
from fastsearch.solvers.sgd.descent import Outcome


def risks_of(model: Any, samples: Samples, classes: Array | None = None) -> list[Risk]:
    """One problem for each row of coef_, for our model or scikit-learn's.

    With more than two classes, a class's weight counts only in its own problem against the rest.
    """
    loss = row_loss(model.loss, model.epsilon, samples.context.kernels)
    losses, weights = [loss], samples.weights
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
    rows, y = Rows(samples.X), np.asarray(samples.y, np.float64)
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


def verdict(outcome: Outcome, tol: float | None, patience: int, finished: bool) -> Certificate:
    """A fit's certificate: `converged` follows scikit-learn's rule, and the gap is reported."""
    primal = sum(each.primal for each in outcome.bounds)
    dual = sum(each.dual for each in outcome.bounds)
    if outcome.stalled:
        message = f"Converged: {patience} epochs in a row improved by less than tol={tol:g}."
    elif not finished:
        message = "Not converged: the time ran out; raise max_time or go on with warm_start."
    elif tol is None:
        message = "The epochs are done; no test of convergence was asked for."
    else:
        message = f"Not converged: the epochs ran out before tol={tol:g} was met; raise max_iter."
    if np.isnan(dual):
        message += " No dual bound exists without a penalty or for a user's loss."
    else:
        message += f" The relative gap is {(primal - dual) / (primal or 1):.2g}."
    violation = max(each.kkt_violation for each in outcome.bounds)
    return Certificate(primal, dual, primal - dual, violation, outcome.stalled, message)


def certificate(risk: Risk, model: Array, moments: Moments, tol: float) -> Certificate:
    """Judge the relative gap of a model, whose intercept is last, against tol."""
    bounds = risk.bounds(model[:-1], model[-1])
    if not np.isnan(bounds.dual):
        return from_gap(bounds.primal, bounds.primal - bounds.dual, bounds.kkt_violation, tol)
    share = _explained_share(risk, bounds, model[:-1], moments)
    measure = "largest share of the slopes that one column explains"
    return without_bound(bounds.primal, bounds.kkt_violation, measure, share, tol)


def _explained_share(risk: Risk, bounds: Bounds, coef: Array, moments: Moments) -> float:
    """The KKT residuals as squared cosines between the slopes and the columns: free of units."""
    center = moments.mean * risk.fit_intercept
    squares = moments.squares + moments.weight * (moments.mean - center) ** 2
    pull = bounds.pull[:-1] - center * bounds.pull[-1]
    residuals = np.append(risk.regulariser.violation(coef, -pull), bounds.pull[-1])
    sizes = np.append(squares, moments.weight) / len(risk.y) * bounds.noise
    return float(np.max(residuals[sizes > 0] ** 2 / sizes[sizes > 0], initial=0))
