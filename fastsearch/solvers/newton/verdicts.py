"""When to stop: on the duality gap or, with no penalty to give one, on Newton's decrement."""

from dataclasses import replace

import numpy as np

from fastsearch.losses.base import Expansion, Loss
from fastsearch.penalties.base import Penalty
from fastsearch.problems.certificate import (
    NO_BOUND,
    NOT_CONVEX,
    Certificate,
    from_gap,
    without_bound,
)
from fastsearch.problems.gap import ROUNDING
from fastsearch.problems.smooth.dual_point import (
    SlopeDual,
    free_step,
    proves_an_optimum,
    stepped_dual,
)
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.newton.directions import Directions
from fastsearch.solvers.newton.iteration import Judge, Progress, Verdict, advance

FAR = 0.01  # After a step that lowered F by this share, the next point is seldom the last.
FLAT = 1e-10  # A relative decrement this small, from a step that is not small, is an asymptote.
STALLED = 1e-4  # Of tol. If a step promised less, the open gap is the dual point's fault.
VANISHED = 1e-200  # Below this the steps underflow, and then crawl.
POLISHED = 1e-22  # A relative decrement below this is rounding error.
ESCAPE_STEPS = 60  # Each divides a receding loss by e or more.
NAMED = 8  # Columns in a message.


def judge_of(objective: Objective, directions: Directions, tol: float) -> Judge:
    def by_gap(point: Point, progress: Progress) -> Verdict:
        proof = _far_certificate(objective, point, tol) if progress.decrease > FAR else None
        proof = proof or ridge_certificate(objective, point, tol)
        if not proof.converged and progress.decrease < STALLED * tol:
            proof = ridge_certificate(objective, point, tol, stalled=True)
        ended = proof.converged or progress.decrease < FLAT or point.value < VANISHED
        if ended and (escape := receding_direction(objective, point, objective.free)) is not None:
            return Verdict(without_optimum(objective, proof, escape), True)
        return Verdict(proof, proof.converged)

    def by_decrement(point: Point, progress: Progress) -> Verdict:
        """Such a fit is read for its coefficients, whose error is the decrement's square root. So
        it goes on beyond tol, for the step or two that bring them many more digits."""
        step = directions(point, progress)
        if _decrement(objective, point, step) <= max(tol, FLAT):
            step = directions.exact(point, step)
        decrement = _decrement(objective, point, step)
        proof = _by_decrement(objective, point, decrement + directions.unexplained, tol)
        if not (objective.is_penalised or point.rows.total(_count_unfitted, objective.loss)):
            return Verdict(without_optimum(objective, proof, point.theta), True)
        blocked = progress.damped and not progress.decrease  # As at the edge of float64's range.
        if blocked and not proves_an_optimum(objective, point, step):
            return Verdict(without_optimum(objective, proof, step), True)
        if decrement > max(tol, FLAT) or proves_an_optimum(objective, point, step):
            directions.polishing = proof.converged
            return Verdict(proof, proof.converged and decrement <= max(tol**3, POLISHED), step)
        if decrement < FLAT:
            return Verdict(without_optimum(objective, proof, step), True)
        message = f"Not converged: the steps are still long, as they are if {_reason(objective)}."
        return Verdict(replace(proof, converged=False, message=message), False, step)

    return by_gap if objective.is_penalised and objective.loss.is_convex else by_decrement


def ridge_certificate(
    objective: Objective, point: Point, tol: float, stalled: bool = False
) -> Certificate:
    """`problems.gap` for a smooth penalty, where one compiled pass over theta is all it needs."""
    dual = SlopeDual(objective, point, objective.free, whole=True)
    gap, violation = _ridge_gap(objective, point, dual.radius - ROUNDING * dual.size)
    gap += dual.loss_gap(1.0)
    if stalled:
        gap = np.fmin(gap, _stepped_gap(objective, point))
    gap = gap if gap < point.value else point.value  # u = 0 is always feasible.
    C, rounding = objective.factor, ROUNDING * point.value + objective.noise
    return from_gap(C * point.value, C * gap, C * violation, tol, C * rounding)


def receding_direction(
    objective: Objective, point: Point, free: Array, bounds: Penalty | None = None
) -> Array | None:
    """A step in the free rows of theta along which the loss falls for ever, if there is one."""
    if objective.loss.no_optimum is None or not (free < len(objective.norms) - 1).any():
        return None
    direction = _unbounded_direction(objective, point, free)
    if direction is None or bounds is None:
        return direction
    # A coefficient that is heading for a bound will stop there, but the others may not need it.
    stopped = (_leading(objective, direction) & ~bounds.is_open(direction.ravel())).reshape(
        len(direction), -1
    )
    kept = free[~stopped[free].any(axis=1)]
    return (
        direction if len(kept) == len(free) else receding_direction(objective, point, kept, bounds)
    )


def _unbounded_direction(objective: Objective, point: Point, free: Array) -> Array | None:
    for _ in range(ESCAPE_STEPS):
        step = free_step(objective, point, free)[0]
        if point.value < VANISHED:
            return point.theta * objective.by_row(np.isin(np.arange(len(step)), free))
        if proves_an_optimum(objective, point, step) or objective.samples.context.expired:
            return None
        point, progress = advance(objective, point, step)
        if progress.decrease < FLAT:
            break
    return step


def without_optimum(objective: Objective, proof: Certificate, direction: Array) -> Certificate:
    return replace(proof, converged=False, message=no_optimum(objective, direction))


def no_optimum(objective: Objective, direction: Array) -> str:
    leading = _leading(objective, direction).reshape(len(direction), -1)[:-1]
    columns = np.flatnonzero(leading.any(axis=1)).tolist()
    names = [repr(j if objective.names is None else str(objective.names[j])) for j in columns]
    listed = ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" * (len(names) > NAMED))
    remedy = objective.loss.remedy.format(listed)
    return f"Not converged: no optimum exists, since {_reason(objective)}. {remedy}"


def _leading(objective: Objective, direction: Array) -> Array:
    """The entries that carry a direction, beside those that are still settling."""
    size = np.abs(direction * objective.by_row(objective.norms)).ravel()
    return size > 1e-3 * size.max()


def _reason(objective: Objective) -> str:
    return objective.loss.no_optimum or "the loss can fall for ever"


def _far_certificate(objective: Objective, point: Point, tol: float) -> Certificate | None:
    """That of u = 0, if a glance at the gradient shows that the slope would prove no more."""
    gap, violation = _ridge_gap(objective, point, np.zeros(point.theta[0].size))
    if not gap > point.value:
        return None
    value = objective.factor * point.value
    return from_gap(value, value, objective.factor * violation, tol)


def _stepped_gap(objective: Objective, point: Point) -> float:
    whole = point._replace(gradient=objective.full_gradient(point))
    dual, free = stepped_dual(objective, whole, np.flatnonzero(objective.norms)), objective.free
    if dual is None or not np.all(np.abs(dual.corr[free].T) <= dual.radius * objective.norms[free]):
        return np.inf
    error = np.full(point.theta[0].size, -dual.radius)
    return _ridge_gap(objective, point._replace(gradient=-dual.corr), error)[0] + dual.loss_gap(1.0)


def _ridge_gap(objective: Objective, point: Point, error: Array) -> tuple[float, float]:
    w, g = (a.reshape(len(a), -1) for a in (point.theta, point.gradient))
    kernel = objective.samples.context.kernels.slack.ridge_gap
    return kernel(w, np.ascontiguousarray(g), objective.l2, objective.norms, error)


def _decrement(objective: Objective, point: Point, step: Array) -> float:
    promise = -float(np.vdot(objective.full_gradient(point), step))
    return max(promise, 0) / (2 * (point.value + objective.noise) or 1)


def _by_decrement(objective: Objective, point: Point, decrement: float, tol: float) -> Certificate:
    violation = np.abs(objective.full_gradient(point)).max()
    why = NO_BOUND if objective.loss.is_convex else NOT_CONVEX
    measure = "relative Newton decrement", decrement, max(tol, ROUNDING**2)
    return without_bound(objective.factor * point.value, violation, *measure, why)


def _count_unfitted(part: Expansion, loss: Loss) -> int:
    return loss.count_unfitted(part)
