"""The damped iteration: a direction from a quadratic model, then a step length on the line."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsearch.problems.certificate import Certificate
from fastsearch.problems.gap import ROUNDING
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.line_search import best_step
from fastsearch.solvers.loop import Stopping

PATIENCE = 3  # Steps in a row that lower neither F nor its error before rounding is blamed.
# A quadratic falls by half of a Newton step's first-order promise. Outside these shares of it, the
# line is searched.
TOO_LONG = 0.2
TOO_SHORT = 0.55


class Progress(NamedTuple):
    """What a direction rule may use to decide how accurate to be."""

    decrease: float = 1.0  # What the last step promised, relative to F.
    damped: bool = False  # Whether that step was too long.
    gap: float = 1.0  # Relative to F.
    wanted: float = 0.0  # The factor by which that has yet to fall.


class Verdict(NamedTuple):
    certificate: Certificate
    final: bool  # Whether more steps are pointless.
    step: Array | None = None  # The next direction, if judging needed it.


Direction = Callable[[Point, Progress], Array]
Judge = Callable[[Point, Progress], Verdict]


def approach(
    objective: Objective,
    point: Point,
    direction: Direction,
    judge: Judge,
    tol: float,
    max_iter: int,
    history: History | None = None,
) -> tuple[Point, Certificate, int]:
    """The last point, which is the best; its certificate, which says why it is the last; and the
    number of steps."""
    stopping = Stopping(objective.samples.context, max_iter, PATIENCE)
    progress, least = Progress(), np.inf
    while True:
        proof, final, step = judge(point, progress)
        if stopping.steps and history is not None:
            history.record(proof.primal, proof.gap)
        error = proof.gap if proof.gap >= 0 else proof.kkt_violation
        ended = stopping.ended(proof, final, error < 0.9 * least or progress.decrease > ROUNDING)
        if ended is not None:
            return point, ended, stopping.steps
        least = min(least, error)
        if step is None:
            gap = proof.gap / proof.primal
            step = direction(point, progress._replace(gap=gap, wanted=tol / gap))
        point, progress = advance(objective, point, step)
        stopping.steps += 1


def advance(objective: Objective, point: Point, step: Array) -> tuple[Point, Progress]:
    """Take the whole step if F falls by about as much as a quadratic would."""
    promise = -float(np.vdot(objective.full_gradient(point), step))
    noise = ROUNDING * point.value + objective.noise
    if not -noise < promise < np.inf:
        return point, Progress(0.0, True)
    end = objective.at(point.theta + step, point)
    fall = point.value - end.value
    long = not fall >= TOO_LONG * promise - noise
    if long or fall > TOO_SHORT * promise + noise:

        def value_at(t: float) -> float:
            return objective.loss_along(end, t) + objective.penalty(point.theta + t * step)

        t = best_step(value_at, point.value, end.value, 0.5 if long else 1.5)
        if t == 0:
            return point, Progress(0.0, True)
        if t > 2:  # Scores along the line would multiply the last point's rounding error by t - 1.
            end = objective.at(point.theta + t * step)
        elif t != 1:
            end = objective.along(end, t, point.theta + t * step)
    return end, Progress(max(promise, 0) / (point.value + objective.noise or 1), long)
