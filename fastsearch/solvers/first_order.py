"""Gradient and subgradient descent on a linear model's objective: w <- w - eta_t g(w).

With the user's rate this is the textbook's method, step for step. Without one, the step is taken
in coordinates that suit the columns, at a rate read from the objective itself.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from math import isfinite, sqrt
from typing import NamedTuple

import numpy as np

from fastsearch.problems.certificate import Certificate
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.rules import NONE, POSITIVE, instance
from fastsearch.solvers.loop import Stopping

LEARNING_RATE = NONE | POSITIVE | instance("an InverseTime", InverseTime)
MEMORY = 10  # A spectral step must beat the worst of this many earlier objectives.


class Point(NamedTuple):
    w: Array
    gradient: Array  # Any subgradient, where the objective has a kink.
    certificate: Certificate

    @property
    def objective(self) -> float:
        return self.certificate.primal


def descend(
    evaluate: Callable[[Array], tuple[Array, Certificate]],
    start: Array,
    learning_rate: float | InverseTime | None,
    precondition: Callable[[Array], Array],
    max_iter: int,
    history: History,
    smooth: bool = True,
) -> tuple[Array, Certificate, int]:
    """The best point seen, its certificate (which says why it stopped) and the steps taken.

    `evaluate(w)` gives a subgradient and the certificate at w, which may have any shape.
    `precondition(g)` serves only when there is no rate. It applies a rough inverse of the Hessian,
    such as that of its diagonal for centred columns, so that 1 is the right order for a rate.
    """
    first = best = point = Point(start, *evaluate(start))
    safe = _SpectralRate if smooth else _FallingRate
    move = safe(first, precondition) if learning_rate is None else _GivenRate(learning_rate)
    stopping = Stopping(history.context, max_iter, patience=1)
    while not (certificate := stopping.ended(best.certificate, best.certificate.converged, True)):
        stopping.steps += 1
        with np.errstate(over="ignore", invalid="ignore"):
            w = move(point, stopping.steps)
            point = Point(w, *evaluate(w))
        history.record(point.objective, point.certificate.gap)
        if point.objective <= best.objective or point.certificate.converged:
            best = point
    if learning_rate is not None and not point.objective <= first.objective:
        certificate = replace(certificate, message=f"{certificate.message} {_rose(learning_rate)}")
    return best.w, certificate, stopping.steps


def _rose(rate: float | InverseTime) -> str:
    return f"The descent diverged with learning_rate={rate}; lower it, or leave it out."


class _GivenRate:
    def __init__(self, rate: float | InverseTime) -> None:
        self.rate = rate

    def __call__(self, point: Point, t: int) -> Array:
        if not isfinite(point.objective):
            raise ValueError(_rose(self.rate))
        eta = self.rate(t) if isinstance(self.rate, InverseTime) else self.rate
        return point.w - eta * point.gradient


class _SpectralRate:
    """Barzilai and Borwein's rate: one over the curvature that the last step met.

    Their steps need not descend, so only one that is worse than all the recent points is redone.
    """

    def __init__(self, first: Point, precondition: Callable[[Array], Array]) -> None:
        self.precondition, self.base, self.eta = precondition, first, 1.0
        self.recent = deque([first.objective], MEMORY)

    def __call__(self, point: Point, t: int) -> Array:
        if point.objective <= max(self.recent) * (1 + 1e-12):  # The slack is for rounding.
            step, g = point.w - self.base.w, self.base.gradient
            curvature = np.vdot(step, point.gradient - g)
            if curvature > 0:
                self.eta *= -np.vdot(step, g) / curvature
            self.base = point
            self.recent.append(point.objective)
        else:
            self.eta /= 4
        return self.base.w - self.eta * self.precondition(self.base.gradient)


class _FallingRate:
    """Steps across a kink shrink only if the rate does: as 1 / sqrt(rises of the objective).

    A step that is worse than the start is redone at half the rate.
    """

    def __init__(self, first: Point, precondition: Callable[[Array], Array]) -> None:
        self.precondition, self.base, self.ceiling = precondition, first, first.objective
        self.eta, self.rises = 1.0, 0

    def __call__(self, point: Point, t: int) -> Array:
        if point.objective <= self.ceiling:
            self.rises += point.objective > self.base.objective
            self.base = point
        else:
            self.eta /= 2
        eta = self.eta / sqrt(1 + self.rises)
        return self.base.w - eta * self.precondition(self.base.gradient)
