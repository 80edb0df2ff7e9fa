"""Mehrotra's predictor-corrector method on a `Program`: Portnoy and Koenker's Frisch-Newton."""

from typing import NamedTuple

import numpy as np

from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.quantile.program import Program, Solution
from fastsearch.solvers.quantile.vertex import nearby_vertex

MAX_STEPS = 200  # Ten to fifty are usual.
TO_BOUNDARY = 0.9995  # The share of the way to the boundary that a step may go.
START_MARGIN = 0.25  # How far inside the residuals' parts start, in typical residuals.
EXACT = 1e-13  # A relative gap that is all rounding error.
NEAR = 1e-7  # From this relative gap on, the rows with residual 0 can mostly be told.
EXHAUSTED = 1e-3  # Once the complementarity is this share of the gap wanted, steps gain nothing.


class Iterate(NamedTuple):
    """The residual is `positive` - `negative`, and u is low + `above` = high - `below`."""

    theta: Array
    positive: Array
    negative: Array
    above: Array
    below: Array

    @property
    def complementarity(self) -> float:
        return float(self.above @ self.negative + self.below @ self.positive)

    def moved(self, step: "Iterate") -> "Iterate":
        primal = min(_length(self.positive, step.positive), _length(self.negative, step.negative))
        dual = min(_length(self.above, step.above), _length(self.below, step.below))
        lengths = primal, primal, primal, dual, dual
        return Iterate(*(x + t * dx for x, t, dx in zip(self, lengths, step, strict=True)))


def minimise(
    program: Program, theta: Array, rough: float, rounding: float, context: Context
) -> tuple[Solution, int]:
    """The best point and the best bound that were met, and the number of steps.

    It ends at a vertex, or with `rough` above 0 as soon as the relative gap is within that.
    """
    residuals = program.residuals(theta)
    best = Solution(theta, program.value(residuals), np.zeros(len(residuals)), 0.0)
    if best.primal <= rounding:
        return best, 0
    point = _start(program, theta, residuals)
    for steps in range(1, MAX_STEPS + 1):
        previous = point
        moved = None if context.expired else _step(program, point, residuals)
        if moved is None:
            break
        point = moved
        residuals = program.residuals(point.theta)
        if (primal := program.value(residuals)) < best.primal:
            best = best._replace(theta=point.theta, primal=primal)
        gap = point.complementarity
        context.report(best.primal, gap)
        if gap > max(rough, NEAR) * best.primal + rounding and not context.expired:
            continue
        u = np.minimum(program.low + point.above, program.high)
        if (dual := float(u @ residuals)) > best.dual and program.is_feasible(u):
            best = best._replace(u=u, dual=dual)
        if rough:
            break
        wanted = EXACT * best.primal + rounding
        vertex = nearby_vertex(program, point.theta, u, _vanishing(previous, point), context)
        if vertex is not None and vertex.primal - vertex.dual <= wanted:
            return vertex, steps
        if not EXHAUSTED * wanted < gap < previous.complementarity:
            break
    return best, steps


def _start(program: Program, theta: Array, residuals: Array) -> Iterate:
    """u = 0 is feasible. Each row's margin gives it a like share of the complementarity."""
    width = program.high - program.low
    margin = START_MARGIN * np.mean(width * np.abs(residuals)) / width
    parts = np.maximum(residuals, 0) + margin, np.maximum(-residuals, 0) + margin
    return Iterate(theta, *parts, -program.low, program.high)


def _step(program: Program, point: Iterate, residuals: Array) -> Iterate | None:
    _, positive, negative, above, below = point
    if (solve := program.A.newton_system(1 / (positive / below + negative / above))) is None:
        return None
    u = program.low + above

    def newton(lower_target: Array | float, upper_target: Array | float) -> Iterate:
        """Towards above * negative = `lower_target` and below * positive = `upper_target`."""
        pull = residuals + lower_target / above - upper_target / below
        d_theta, du = solve(pull, u)
        d_positive = (upper_target + positive * du) / below - positive
        d_negative = (lower_target - negative * du) / above - negative
        return Iterate(d_theta, d_positive, d_negative, du, -du)

    affine = newton(0.0, 0.0)
    gap = point.complementarity
    target = (point.moved(affine).complementarity / gap) ** 3 * gap / (2 * len(u))
    corrected = target - affine.above * affine.negative, target - affine.below * affine.positive
    return point.moved(newton(*corrected))


def _length(x: Array, dx: Array) -> float:
    """The longest step up to 1 that keeps x positive."""
    return TO_BOUNDARY / max(-float((dx / x).min()), TO_BOUNDARY)


def _vanishing(before: Iterate, after: Iterate) -> Array:
    """Tapia's indicator of the rows whose residual tends to 0: it shrinks faster than u's distance
    from its bounds. That holds in any units."""
    residual = (after.positive + after.negative) / (before.positive + before.negative)
    distance = np.minimum(after.above, after.below) / np.minimum(before.above, before.below)
    return residual < distance
