"""Choose a start and a direction rule for a smooth objective, and iterate."""

from dataclasses import fields, replace
from typing import Any

from fastsearch.data.samples import Samples
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.smooth.objective import Objective, Point, require_finite_start
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers import tuning
from fastsearch.solvers.newton.directions import choose
from fastsearch.solvers.newton.dual_start import DualFirst, suits
from fastsearch.solvers.newton.iteration import Direction, Progress, advance, approach
from fastsearch.solvers.newton.verdicts import judge_of
from fastsearch.solvers.plan import takes_sketch
from fastsearch.solvers.solution import Effort, Solution

SKETCH_STEPS = 8
SKETCH_DECREASE = 0.02  # Smaller steps are within a sketch's statistical error.


def minimize(
    objective: Objective, start: Array | None, effort: Effort, history: History | None = None
) -> Solution:
    """The solution's alpha is left at 0."""
    tol, max_iter = effort.tol, effort.max_iter
    null = objective.null_model()
    if is_large(objective):
        objective.samples.context.team.limit_blas()
    if start is None or not start[:-1].any():
        start = first_guess(objective, null) if max_iter else null
    point = _no_worse_than(objective, objective.without_drift(start.copy()), null)
    directions = choose(objective, effort.solver)
    direction: Direction = directions
    if effort.solver == "auto" and suits(objective, point.theta):
        direction = DualFirst(objective, point.theta, directions)
    judge = judge_of(objective, directions, tol)
    point, proof, steps = approach(objective, point, direction, judge, tol, max_iter, history)
    plan = direction.plan if isinstance(direction, DualFirst) else directions.plan
    values = point.theta.ravel()
    return Solution(0.0, slice(None), values, proof, steps, point.loss, plan)


def assess(objective: Objective, theta: Array, tol: float) -> Certificate:
    """The certificate of any point."""
    judge = judge_of(objective, choose(objective, "auto"), tol)
    return judge(objective.at(theta), Progress(0.0)).certificate


def is_large(objective: Objective) -> bool:
    return objective.samples.shape[0] * objective.zeros().size > tuning.LARGE_FIT


def first_guess(objective: Objective, null: Array) -> Array:
    """For many rows, the answer from a few of them; otherwise the null model."""
    tall = takes_sketch(objective.samples.shape[0], null.size)
    if not (is_large(objective) and tall and objective.loss.is_separable):
        return null
    return (_from_parts if objective.samples.is_remote else _from_sketch)(objective, null)


def _no_worse_than(objective: Objective, start: Array, null: Array) -> Point:
    """Where scores are large and wrong the curvature vanishes, and Newton's steps are lost."""
    point = objective.at(start)
    if start[:-1].any() and not point.value <= objective.loss_at(null):
        point = objective.at(null)
    require_finite_start(point.value)
    return point


def _from_sketch(objective: Objective, start: Array) -> Array:
    """The answer for a few of the rows, to about its statistical error."""
    rows = objective.samples.transform(_every, tuning.SKETCH_STRIDE)
    return _roughly(replace(objective, samples=rows), start)


def _roughly(objective: Objective, start: Array) -> Array:
    point, progress = objective.at(start), Progress()
    directions = choose(objective, "auto")
    for _ in range(SKETCH_STEPS):
        if progress.decrease < SKETCH_DECREASE or objective.samples.context.expired:
            break
        point, progress = advance(objective, point, directions(point, progress))
    return point.theta


def _from_parts(objective: Objective, start: Array) -> Array:
    """The mean of the parts' own answers, which takes one round where a sketch takes many."""
    terms = {f.name: getattr(objective, f.name) for f in fields(objective) if f.name != "samples"}
    moves, weight = objective.samples.total(_own_move, terms, objective.samples.shape[0], start)
    return start + moves / (weight or 1)


def _own_move(part: Samples, terms: dict[str, Any], m: int, start: Array) -> tuple[Array, float]:
    """The part stands for all m rows."""
    weight = part.weights.sum()
    if part.shape[0] < tuning.SKETCH_ROWS * start.size or not weight:
        return 0 * start, 0.0
    whole = Objective(replace(part, weights=part.weights * (m / part.shape[0])), **terms)
    near = _from_sketch(whole, start) if takes_sketch(part.shape[0], start.size) else start
    return weight * (_roughly(whole, near) - start), weight


def _every(part: Samples, stride: int) -> Samples:
    offset = None if part.offset is None else part.offset[::stride].copy()
    weights = part.weights[::stride] * stride
    return Samples(part.X.every(stride), part.y[::stride].copy(), weights, offset=offset)
