"""Gradient descent on the same objective, to compare with Newton's method."""

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.problems.certificate import Certificate, without_bound
from fastsearch.problems.schedule import InverseTime
from fastsearch.problems.smooth.gap import certificate
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.first_order import descend
from fastsearch.solvers.newton.directions import choose
from fastsearch.solvers.newton.iteration import Progress
from fastsearch.solvers.newton.verdicts import judge_of


def gradient_descent(
    objective: Objective,
    start: Array,
    tol: float,
    max_iter: int,
    history: History,
    learning_rate: float | InverseTime | None,
) -> tuple[Array, Certificate, int]:
    """As `minimise`. The rate multiplies the gradient of F / sum(s) in the uncentred (w, b)."""
    weight = objective.samples.total(_weight)
    center = np.zeros(len(start) - 1) if objective.center is None else objective.center
    squares = np.where(objective.norms > 0, objective.norms**2 / 4 + objective.l2, np.inf)
    inverse = objective.by_row(weight / squares)  # 1/4 is the largest logistic curvature.

    def evaluate(v: Array) -> tuple[Array, Certificate]:
        point = objective.at(objective.join(v[:-1], v[-1]))
        g = objective.smooth_gradient(point) / weight
        proof = _judge(objective, point, np.vdot(g, inverse * g) * weight, tol)
        g[:-1] += np.multiply.outer(center * (objective.norms[:-1] > 0), g[-1])
        return g, proof

    def precondition(g: Array) -> Array:
        return _raw(objective, inverse * (g - np.multiply.outer(np.append(center, 0), g[-1])))

    first = _raw(objective, start)
    v, proof, steps = descend(evaluate, first, learning_rate, precondition, max_iter, history)
    return objective.join(v[:-1], v[-1]), proof, steps


def _raw(objective: Objective, theta: Array) -> Array:
    w, intercept = objective.split(theta)
    return np.concatenate([w, [intercept]])


def _weight(part: Samples) -> float:
    return part.weights.sum()


def _judge(objective: Objective, point: Point, estimate: float, tol: float) -> Certificate:
    """Newton's decrement costs a Newton step, so it waits until its diagonal estimate is small."""
    if objective.is_penalised and np.isfinite(point.value):
        return certificate(objective, point, tol)
    relative = estimate / (2 * point.value or 1)
    if relative <= tol:
        return judge_of(objective, choose(objective, "auto"), tol)(point, Progress(0.0)).certificate
    violation, measure = np.abs(point.gradient).max(), "relative squared gradient"
    return without_bound(objective.factor * point.value, violation, measure, relative, tol)
