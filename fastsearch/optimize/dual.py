"""The dual function g = min_x L(x, multipliers) over the box, and its maximum by cutting planes."""

from math import inf
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint

from fastsearch.optimize.descent import Descent, choose_method
from fastsearch.optimize.inputs import Function
from fastsearch.optimize.lagrangian import Program
from fastsearch.optimize.objective import Functions, Objective
from fastsearch.optimize.progress import Progress, Status
from fastsearch.optimize.quadratic import solve_qp
from fastsearch.runtime.arrays import Array

_RANDOM_STARTS = 8
_SETTLED = (Status.CONVERGED, Status.FLAT, Status.UNBOUNDED)


class DualValue(NamedTuple):
    multipliers: Array
    value: float
    x: Array  # Where the Lagrangian is least, or a far point on its way down.
    checked: bool


def dual_value(program: Program, multipliers: Array, x0: Array) -> DualValue:
    """One search settles a convex problem. Otherwise take the least of several, with no proof."""
    lagrangian = program.lagrangian(multipliers)
    functions = _tethered(lagrangian, program, multipliers, x0)
    lowest = DualValue(multipliers, inf, x0, False)
    for start in [x0] if program.convex else _starts(program, x0):
        if not np.isfinite(lagrangian.fun(start)):
            continue
        objective = Objective(functions, program.box, careful=False)
        descent = Descent(objective, start, choose_method(functions, len(x0)), 1e-8)
        status, x = descent.run(Progress(2000)), descent.answer.x
        if status is Status.UNBOUNDED and _still_falls(lagrangian.fun, start, x):
            return DualValue(multipliers, -inf, x, True)
        if (value := lagrangian.fun(x)) < lowest.value:
            lowest = DualValue(multipliers, value, x, status in _SETTLED)
    return lowest


def maximise_dual(
    program: Program, multipliers: Array, x0: Array, ceiling: float, tol: float, progress: Progress
) -> tuple[Status, DualValue]:
    """Every x gives a plane L(x, .) above g. Maximise the lowest plane near the best multipliers,
    add the plane found there, and stop when g meets the planes or the primal value `ceiling`."""
    best = latest = dual_value(program, multipliers, x0)
    at = program.linearise_at(x0)
    unit = abs(at.f) + np.abs(multipliers) @ np.abs(at.c) + np.abs(at.g) @ program.box.size(x0)
    radius = max(np.abs(multipliers).max(initial=0), 1.0)
    planes = [np.append(at.f, at.c)]
    while not (status := progress.halt):
        allowed = tol * (unit or 1.0)
        if best.value >= ceiling - allowed or not len(multipliers):
            return Status.CONVERGED, best
        planes += _planes(program, x0, latest)
        trial, promise = _highest(np.array(planes), best.multipliers, radius, program.rows.equality)
        at_edge = np.abs(trial - best.multipliers).max() >= 0.99 * radius
        if promise <= best.value + allowed:
            return Status.CONVERGED, best
        lowest = (np.array(planes) @ np.append(1, latest.multipliers)).min()
        if best.value == -inf and lowest >= promise - tol * abs(promise):
            return Status.STALLED, best  # The new planes did not cut off the last trial.
        latest = dual_value(program, trial, x0)
        if latest.value > best.value or best.value == -inf:
            best, radius = latest, radius * (4 if at_edge else 1)
        progress.advance(best.multipliers, best.value)
        if radius > 1e12 * max(np.abs(multipliers).max(), 1.0):
            unbounded = best.value > -inf
            return (
                (Status.UNBOUNDED, best._replace(value=inf))
                if unbounded
                else (Status.STALLED, best)
            )
    return status, best


def _tethered(lagrangian: Functions, program: Program, multipliers: Array, x0: Array) -> Functions:
    """The Lagrangian plus a faint pull towards x0, of bounded slope.

    Where its terms cancel along a line, rounding leaves a slope that would make g = -inf.
    """
    at, size = program.linearise_at(x0), np.maximum(np.abs(x0), 1)
    pull = 1e-9 * (np.abs(at.g) + np.abs(multipliers) @ abs(at.J))
    fun, jac = lagrangian.fun, lagrangian.jac
    return Functions(
        lambda x: fun(x) + pull @ np.hypot(x - x0, size),
        jac and (lambda x: jac(x) + pull * (x - x0) / np.hypot(x - x0, size)),
    )


def _still_falls(f: Function, start: Array, end: Array) -> bool:
    """A run to infinity may also end at a finite limit, as that of 1 / x does."""
    first, middle, last = f(start), f(start + 1e-3 * (end - start)), f(end)
    return not abs(middle - last) < 1e-9 * (first - last) < inf


def _starts(program: Program, x0: Array) -> list[Array]:
    """x0, two opposite corners and seeded random points of the box, cut off where it is open."""
    box, reach = program.box, 3 * np.maximum(np.abs(x0), 1)
    lower = np.where(np.isfinite(box.lower), box.lower, x0 - reach)
    upper = np.where(np.isfinite(box.upper), box.upper, x0 + reach)
    scattered = np.random.default_rng(0).uniform(lower, upper, (_RANDOM_STARTS, len(x0)))
    return [x0, lower, upper, *scattered]


def _planes(program: Program, x0: Array, found: DualValue) -> list[Array]:
    """Rows (f0, constraints). A run to infinity gives planes at moderate distances on its way."""
    points = [found.x]
    if found.value == -inf:
        way = (found.x - x0) / program.box.length(x0, found.x - x0)
        points = [program.box.clip(x0 + distance * way) for distance in (1e1, 1e3, 1e6)]
    planes = [np.append(program.objective.value(x), program.rows.values(x)) for x in points]
    return [plane for plane in planes if np.isfinite(plane).all()]


def _highest(planes: Array, centre: Array, radius: float, equality: Array) -> tuple[Array, float]:
    """The linear program: maximise z, with z below every plane and multipliers near `centre`."""
    heights, slopes = planes[:, 0], planes[:, 1:]
    lower = np.where(equality, centre - radius, np.maximum(centre - radius, 0))
    down = np.append(np.zeros_like(centre), -1.0)
    top = solve_qp(
        None,
        down,
        LinearConstraint(np.column_stack([-slopes, np.ones(len(planes))]), ub=heights),
        Bounds(np.append(lower, -inf), np.append(centre + radius, inf)),
    )
    return top.x[:-1], top.x[-1] if top.success else inf
