"""Choose a start and a direction rule for the objective's shape, and iterate."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.problems.certificate import Certificate, from_gap
from fastsearch.problems.smooth.gap import ROUNDING
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.newton.directions import choose, without_drift
from fastsearch.solvers.newton.dual_start import DualFirst, suits
from fastsearch.solvers.newton.iteration import Direction, Progress, advance, approach
from fastsearch.solvers.newton.proximal import Proximal
from fastsearch.solvers.newton.verdicts import judge_of
from fastsearch.solvers.newton.working_set import FIRST_COLUMNS, WorkingSet

STRIDE = 13  # A prime, which data with a period is unlikely to share.
LARGE = 1 << 18  # Rows times unknowns, below which neither a sketch nor threads save anything.
SKETCH_STEPS = 8


def minimise(
    objective: Objective,
    start: Array,
    tol: float,
    max_iter: int,
    history: History | None = None,
    solver: str = "auto",
) -> tuple[Array, Certificate, int]:
    """The best theta, its certificate and the number of steps.

    Without an L1 term, `solver` is "newton" for Cholesky, "cg", or "auto" for the cheaper.
    """
    m = objective.samples.shape[0]
    large = m * start.size > LARGE
    if large:
        objective.samples.context.team.limit_blas()
    start = without_drift(objective, start.copy())
    if large and _is_tall(objective, start) and max_iter and not start[:-1].any():
        estimate = _from_parts if objective.samples.is_remote else _from_sketch
        start = estimate(objective, start, solver)
    point, direction = _no_worse_than_zero(objective, start), _direction(objective, solver, tol)
    if solver == "auto" and not objective.has_l1 and suits(objective, point.theta):
        direction = DualFirst(objective, point.theta, direction)
    judge = judge_of(objective, direction, tol)
    point, proof, steps = approach(objective, point, direction, judge, tol, max_iter, history)
    return point.theta, proof, steps


def assess(objective: Objective, theta: Array, tol: float) -> Certificate:
    """The certificate of any point. If its dual point proves too little, the optimum's serves."""
    point = objective.at(theta)
    proof = judge_of(objective, choose(objective, "auto"), tol)(point, Progress(0.0))[0]
    if proof.converged or not objective.is_penalised:
        return proof
    best = minimise(objective, theta, min(tol, proof.gap / proof.primal) / 100, 100)[1]
    gap = min(proof.gap, proof.primal - best.dual)
    return from_gap(proof.primal, gap, proof.kkt_violation, tol, ROUNDING * proof.primal)


def _direction(objective: Objective, solver: str, tol: float) -> Direction:
    if not objective.has_l1:
        return choose(objective, solver)
    if len(objective.norms) <= 2 * FIRST_COLUMNS:
        return Proximal(objective)
    return WorkingSet(objective, tol)


def _no_worse_than_zero(objective: Objective, start: Array) -> Point:
    """Where scores are large and wrong the curvature vanishes, and Newton's steps are lost."""
    point, mild = objective.at(start), not start[:-1].any() and np.abs(start[-1]).max() < 20
    if mild or point.value <= objective.loss_at_zero():
        return point
    return objective.at(objective.zeros())


def _from_sketch(objective: Objective, start: Array, solver: str) -> Array:
    """The answer for a few of the rows, to about its statistical error."""
    sketch = replace(objective, samples=objective.samples.transform(_every, STRIDE))
    return _roughly(sketch, start, solver)


def _roughly(objective: Objective, start: Array, solver: str) -> Array:
    point, progress = _no_worse_than_zero(objective, start), Progress()
    direction = _direction(objective, solver, 1e-2)
    for _ in range(SKETCH_STEPS):
        if progress.decrease < 0.02 or objective.samples.context.expired:
            break
        point, progress = advance(objective, point, direction(point, progress))
    return point.theta


def _from_parts(objective: Objective, start: Array, solver: str) -> Array:
    """The mean of the parts' own answers, which takes one round where a sketch takes many."""
    terms = {f.name: getattr(objective, f.name) for f in fields(objective) if f.name != "samples"}
    m = objective.samples.shape[0]
    moves, weight = objective.samples.total(_own_move, terms, m, start, solver)
    return start + moves / (weight or 1)


def _own_move(
    part: Samples, terms: dict[str, Any], m: int, start: Array, solver: str
) -> tuple[Array, float]:
    """The part stands for all m rows. One with few rows would only fit its noise."""
    weight = part.weights.sum()
    if part.shape[0] < 20 * start.size or not weight:
        return 0 * start, 0.0
    whole = Objective(replace(part, weights=part.weights * (m / part.shape[0])), **terms)
    near = _from_sketch(whole, start, solver) if _is_tall(whole, start) else start
    return weight * (_roughly(whole, near, solver) - start), weight


def _is_tall(objective: Objective, theta: Array) -> bool:
    return objective.samples.shape[0] > 20 * STRIDE * theta.size


def _every(part: Samples, stride: int) -> Samples:
    rows = np.arange(0, part.shape[0], stride)
    in_place = isinstance(part.X.array, np.ndarray) and part.X.array.flags.c_contiguous
    X = part.X.take_rows(slice(None, None, stride) if in_place else rows)
    return Samples(X, part.y[rows], part.weights[rows] * stride)
