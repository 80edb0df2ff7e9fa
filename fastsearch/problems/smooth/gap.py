"""The duality gap. For any u with 1'u = 0, and x_j'u = 0 on each unpenalised column,

    F(theta) - optimum <= [loss(z) + loss*(u) - u'z] + [penalty(w) + penalty*(-X'u) + u'X w].

At the optimum u is the loss's slope. Elsewhere we take the slope, correct it by a Newton step in
the unpenalised variables so that it meets those constraints, and shrink it into the L1 bounds.
Cauchy and Schwarz bound what the correction does to X'u, so X is not read again.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.problems.certificate import Certificate, from_gap
from fastsearch.problems.smooth.hessian import hessian, newton_step, solve_semidefinite
from fastsearch.problems.smooth.loss import SmoothLoss
from fastsearch.problems.smooth.objective import Expansion, Objective, Point
from fastsearch.problems.smooth.passes import scores
from fastsearch.runtime.arrays import Array

ROUNDING = 1e-13  # How well x'u is known, relative to |x| |u|; and so is F, relative to itself.


@dataclass(frozen=True)
class _Dual(Samples):
    scores: Array
    slope: Array
    correction: Array


def far_certificate(objective: Objective, point: Point, tol: float) -> Certificate | None:
    """That of u = 0, if a glance at the gradient shows that the slope would prove no more."""
    w, g = (a.reshape(len(a), -1) for a in (point.theta, point.gradient))
    terms = w, g, objective.l1, objective.l2, objective.norms, np.zeros(w.shape[1]), 1.0
    gap, violation = objective.samples.context.kernels.slack.penalty_gap(*terms)
    if not gap > point.value:
        return None
    value = objective.factor * point.value
    return from_gap(value, value, objective.factor * violation, tol)


def certificate(objective: Objective, point: Point, tol: float) -> Certificate:
    step, solved = free_step(objective, point)
    dual = point.rows.transform(_correct, objective.loss, step, objective.center)
    # Only L1 bounds shrink the dual point, so without them one total serves.
    squares, rest = dual.total(_measure, None if objective.has_l1 else objective.loss)
    size, moved = np.sqrt(squares)
    w, g = (a.reshape(len(a), -1) for a in (point.theta, point.gradient))
    terms = g, objective.l1, objective.l2, objective.norms, moved - ROUNDING * size
    slack = objective.samples.context.kernels.slack
    t = slack.feasible_scale(*terms)
    gap, violation = slack.penalty_gap(w, *terms, t)
    if objective.has_l1:
        rest = dual.total(_conjugate_less_product, objective.loss, t)
    gap += point.loss + rest
    if not (gap < point.value and solved <= 1e-9 * size.max()):
        gap = point.value  # u = 0 is always feasible.
    C = objective.factor
    return from_gap(C * point.value, C * gap, C * violation, tol, ROUNDING * C * point.value)


def free_step(objective: Objective, point: Point) -> tuple[Array, float]:
    """Newton's step in the unpenalised variables alone, and the residual of its equations."""
    free = objective.free
    if not len(free):
        return objective.zeros(), 0.0
    if free[0] == len(objective.norms) - 1:
        return _intercept_step(objective, point)
    roomy = point._replace(rows=point.rows.transform(_with_room, objective.loss))
    H, norms = hessian(objective, roomy, free), objective.by_row(objective.norms[free])
    step = newton_step(objective, H.copy(), free, point.gradient)
    residual = H @ (step[free] * norms).ravel() + (point.gradient[free] / norms).ravel()
    return step, np.abs(residual).max()


def _intercept_step(objective: Objective, point: Point) -> tuple[Array, float]:
    """The usual case of `free_step`, which small fits spend much of their time in."""
    H, g = point.rows.total(_summed_room, objective.loss), point.gradient[-1:].ravel()
    step, v = objective.zeros(), objective.loss.invariant()
    if v is None:
        step[-1] = -g[0] / H[0, 0] if H[0, 0] > 1e-280 else 0
    else:
        step[-1] = -solve_semidefinite(H + H.trace() / len(v) * v * v[:, None], g)
    return step, np.abs(H @ step[-1:].ravel() + g).max() / objective.norms[-1]


def _summed_room(part: Expansion, loss: SmoothLoss) -> Array:
    return loss.summed(part.context.kernels, loss.room(part.slope, part.curvature, part.weights))


def proves_an_optimum(objective: Objective, point: Point, step: Array) -> bool:
    """Whether the dual point that a Newton step in the unpenalised variables gives lies well
    inside the conjugate's domain. If the loss only tends to its infimum, there is no such point."""
    dual = point.rows.transform(_correct, objective.loss, 2 * step, objective.center)
    return bool(np.isfinite(dual.total(_conjugate_less_product, objective.loss, 1.0)))


def _with_room(part: Expansion, loss: SmoothLoss) -> Expansion:
    return replace(part, curvature=loss.room(part.slope, part.curvature, part.weights))


def _correct(part: Expansion, loss: SmoothLoss, step: Array, center: Array | None) -> _Dual:
    room = loss.room(part.slope, part.curvature, part.weights)
    correction = loss.bend(part.context.kernels, room, scores(part.X, step, center))
    return _Dual(part.X, part.y, part.weights, part.scores, part.slope, correction)


def _measure(part: _Dual, loss: SmoothLoss | None) -> tuple[Array, float]:
    return _squared_norms(part), 0.0 if loss is None else _conjugate_less_product(part, loss, 1.0)


def _squared_norms(part: _Dual) -> Array:
    """Of the slope and its correction, for each score, in the norm dual to that of the columns."""
    squares = part.context.kernels.slack.dual_squares
    return np.array(
        [squares(a.reshape(len(a), -1), part.weights) for a in (part.slope, part.correction)]
    )


def _conjugate_less_product(part: _Dual, loss: SmoothLoss, t: float) -> float:
    u = part.slope + part.correction
    u *= t
    return loss.conjugate(part.context.kernels, u, part.y, part.weights) - np.vdot(u, part.scores)
