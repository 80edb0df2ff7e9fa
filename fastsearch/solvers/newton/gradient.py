"""Gradient descent on the same objective, to compare with Newton's method."""

import numpy as np

from fastsearch.data.samples import weight as total_weight
from fastsearch.problems.certificate import Certificate, without_bound
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.first_order import descend
from fastsearch.solvers.newton.driver import assess
from fastsearch.solvers.newton.verdicts import ridge_certificate
from fastsearch.solvers.plan import asked_for
from fastsearch.solvers.solution import Effort, Solution


def gradient_descent(
    objective: Objective, start: Array | None, effort: Effort, history: History
) -> Solution:
    """The rate multiplies the gradient of F / sum(s) in the uncentred (w, b)."""
    start = objective.zeros() if start is None else start
    weight = objective.samples.total(total_weight)
    center = np.zeros(len(start) - 1) if objective.center is None else objective.center
    squares = np.where(objective.norms > 0, objective.norms**2 / 4 + objective.l2, np.inf)
    inverse = objective.by_row(weight / squares)  # 1/4 is the largest logistic curvature.

    def evaluate(v: Array) -> tuple[Array, Certificate]:
        point = objective.at(objective.join(v[:-1], v[-1]))
        g = objective.full_gradient(point) / weight
        proof = _judge(objective, point, np.vdot(g, inverse * g) * weight, effort.tol)
        g[:-1] += np.multiply.outer(center * (objective.norms[:-1] > 0), g[-1])
        return g, proof

    def precondition(g: Array) -> Array:
        return _raw(objective, inverse * (g - np.multiply.outer(np.append(center, 0), g[-1])))

    first = _raw(objective, start)
    v, proof, steps = descend(
        evaluate, first, effort.learning_rate, precondition, effort.max_iter, history
    )
    values = objective.join(v[:-1], v[-1]).ravel()
    return Solution(0.0, slice(None), values, proof, steps, plan=asked_for("gradient descent"))


def _raw(objective: Objective, theta: Array) -> Array:
    w, intercept = objective.split(theta.ravel())
    return np.concatenate([w, [intercept]])


def _judge(objective: Objective, point: Point, estimate: float, tol: float) -> Certificate:
    """Newton's decrement costs a Newton step, so it waits until its diagonal estimate is small."""
    if objective.is_penalised and np.isfinite(point.value):
        return ridge_certificate(objective, point, tol)
    relative = estimate / (2 * point.value or 1)
    if relative <= tol:
        return assess(objective, point.theta, tol)
    violation, measure = np.abs(point.gradient).max(), "relative squared gradient"
    return without_bound(objective.factor * point.value, violation, measure, relative, tol)
