"""The damped iteration: a direction from a quadratic model, then a step length on the line."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.smooth.gap import ROUNDING
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History

PATIENCE = 3  # Steps in a row that lower neither F nor its error before rounding is blamed.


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
    progress, steps, idle, least = Progress(), 0, 0, np.inf
    while True:
        proof, final, step = judge(point, progress)
        if steps and history is not None:
            history.record(proof.primal, proof.gap)
        error = proof.gap if proof.gap >= 0 else proof.kkt_violation
        idle = 0 if error < 0.9 * least or progress.decrease > ROUNDING else idle + 1
        least, expired = min(least, error), objective.samples.context.expired
        if final or expired or steps == max_iter or idle == PATIENCE:
            return point, proof if final else explain(proof, expired, steps == max_iter), steps
        if step is None:
            gap = proof.gap / proof.primal
            step = direction(point, progress._replace(gap=gap, wanted=tol / gap))
        point, progress = advance(objective, point, step)
        steps += 1


def advance(objective: Objective, point: Point, step: Array) -> tuple[Point, Progress]:
    """Take the whole step if F fell by about half the first-order promise, as a quadratic does."""
    promise = _promise(objective, point, step)
    if not -ROUNDING * point.value < promise < np.inf:
        return point, Progress(0.0, True)
    end = objective.at(point.theta + step, point)
    fall, noise = point.value - end.value, ROUNDING * point.value
    short = fall > 0.55 * promise + noise and not objective.has_l1  # More would undo L1's zeros.
    long = not fall >= 0.2 * promise - noise
    if short or long:
        t = _step_length(objective, point, step, end, 1.5 if short else 0.5)
        if t == 0:
            return point, Progress(0.0, True)
        end = end if t == 1 else objective.along(end, t, point.theta + t * step)
    return end, Progress(max(promise, 0) / (point.value or 1), long)


def _promise(objective: Objective, point: Point, step: Array) -> float:
    """The fall in F if the smooth part were linear."""
    promise = -float(np.vdot(objective.smooth_gradient(point), step))
    if objective.has_l1:
        moved = (step != 0).nonzero()
        before = point.theta[moved]
        promise += objective.l1[moved[0]] @ (np.abs(before) - np.abs(before + step[moved]))
    return float(promise)


def _step_length(
    objective: Objective, point: Point, step: Array, end: Point, ratio: float
) -> float:
    """The best of 1, ratio, ratio^2, ..., since F is convex on the line; 0 if none lowers F."""
    t, value = 1.0, end.value
    while 1e-30 < t < 5:
        trial = t * ratio
        next_value = objective.loss_along(end, trial) + objective.penalty(
            point.theta + trial * step
        )
        if value < point.value and not next_value < value:
            break
        t, value = trial, next_value
    return t if value < point.value else 0.0
