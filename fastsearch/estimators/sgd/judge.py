"""The objectives that an SGD model's parameters stand for, and the certificates of its fit."""

from typing import Any

import numpy as np

from fastsearch.data.rows import Rows
from fastsearch.data.samples import Samples
from fastsearch.estimators.labels import class_factors
from fastsearch.problems.certificate import Certificate, from_gap, without_bound
from fastsearch.problems.least_squares import LeastSquares
from fastsearch.problems.risk import Risk
from fastsearch.problems.row_loss import row_loss
from fastsearch.problems.user_loss import Loss
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import ParameterError
from fastsearch.selection.path import Regulariser
from fastsearch.solvers.engine import solve
from fastsearch.solvers.sgd.curvature import best_constant, inverse_curvature
from fastsearch.solvers.sgd.state import Outcome, Settings
from fastsearch.solvers.solution import Effort

STEP_TOL = 1e-8  # The least squares behind a certificate with no dual are solved to this,
STEP_ITERATIONS = 100  # or else their own gap counts against the model.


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
    if round(relative, 2) >= 1:
        return f"The relative gap is {relative:.2g}, which proves nothing about the optimum."
    return (
        f"The relative gap is {relative:.2g}, which proves that no model lowers the objective by "
        f"more than {100 * relative:.3g}%."
    )


def certificate(risk: Risk, coef: Array, intercept: float, tol: float) -> Certificate:
    """Judge the relative gap of a model against tol."""
    bounds = risk.bounds(coef, intercept)
    if not np.isnan(bounds.dual):
        return from_gap(bounds.primal, bounds.primal - bounds.dual, bounds.kkt_violation, tol)
    measure = "share of the slopes that the columns together explain"
    share = _explained_share(risk, coef, intercept)
    return without_bound(bounds.primal, bounds.kkt_violation, measure, share, tol)


def _explained_share(risk: Risk, coef: Array, intercept: float) -> float:
    """What a Newton step would gain, were each row's loss a square with its slope, over the most
    that those squares could fall. Unlike a gradient, no scaling or mixing of columns changes it."""
    X = risk.rows.X
    scores = X.matvec(coef) + intercept
    slopes = risk.loss.evaluate(X.context.kernels, risk.y, scores)[1]
    scale = inverse_curvature(risk, best_constant(risk)) or 1.0
    residuals = scale * np.where(risk.weights > 0, slopes, 0)
    loss = float(np.average(residuals**2, weights=risk.weights)) / 2
    if loss <= np.finfo(float).eps ** 2 * np.average(scores**2, weights=risk.weights):
        return 0.0
    strength = risk.l1 + risk.l2
    unit = scale / float(risk.weights.mean())  # Of the objective, in that of the least squares.
    squares = LeastSquares(Samples(X, scores - residuals, risk.weights), risk.fit_intercept)
    problem = Regulariser(risk.l1 / (strength or 1)).problem(squares)
    best = solve(problem, unit * strength, Effort(STEP_TOL, STEP_ITERATIONS)).certificate
    return max(loss + unit * risk.penalty(coef) - best.dual, 0.0) / loss
