"""When to stop: on the duality gap or, with no penalty to give one, on Newton's decrement."""

from dataclasses import replace

import numpy as np

from fastsearch.problems.certificate import Certificate, without_bound
from fastsearch.problems.smooth.gap import (
    ROUNDING,
    certificate,
    far_certificate,
    free_step,
    proves_an_optimum,
)
from fastsearch.problems.smooth.objective import Expansion, Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.newton.directions import Iterative
from fastsearch.solvers.newton.iteration import Direction, Judge, Progress, Verdict

SEPARABLE = (
    "Not converged: the classes are separable, wholly or in part, along unpenalised columns, so "
    "no optimum exists and the coefficients would grow without limit. Penalise them, with a "
    "finite C."
)
FAR = 0.01  # After a step that lowered F by this share, the next point is seldom the last.
FLAT = 1e-10  # A relative decrement this small, from a step that is not small, is an asymptote.
VANISHED = 1e-200  # Below this the steps underflow, and then crawl.


def judge_of(objective: Objective, direction: Direction, tol: float) -> Judge:
    def by_gap(point: Point, progress: Progress) -> Verdict:
        far = progress.decrease > FAR and objective.has_l2
        proof = far_certificate(objective, point, tol) if far else None
        proof = proof or certificate(objective, point, tol)
        ended = progress.decrease < FLAT or point.value < VANISHED
        if ended and not proof.converged and _escapes(objective, point):
            return Verdict(_separable(proof), True)
        return Verdict(proof, proof.converged)

    def by_decrement(point: Point, progress: Progress) -> Verdict:
        step = direction(point, progress)
        if isinstance(direction, Iterative) and _decrement(point, step) <= max(tol, FLAT):
            step = direction(point, Progress(0.0))  # A rough solve proves nothing.
        decrement = _decrement(point, step)
        value, violation = point.value, np.abs(point.gradient).max()
        name, limit = "relative Newton decrement", max(tol, ROUNDING**2)
        proof = without_bound(objective.factor * value, violation, name, decrement, limit)
        if not point.rows.total(_count_errors):
            return Verdict(_separable(proof), True)
        if decrement > max(tol, FLAT) or proves_an_optimum(objective, point, step):
            return Verdict(proof, proof.converged, step)
        if decrement < FLAT:
            return Verdict(_separable(proof), True)
        message = "Not converged: the steps are still long, as they are if classes are separable."
        return Verdict(replace(proof, converged=False, message=message), False, step)

    return by_gap if objective.is_penalised else by_decrement


def _decrement(point: Point, step: Array) -> float:
    return max(-float(np.vdot(point.gradient, step)), 0) / (2 * point.value or 1)


def _separable(proof: Certificate) -> Certificate:
    return replace(proof, converged=False, message=SEPARABLE)


def _escapes(objective: Objective, point: Point) -> bool:
    """Whether unpenalised columns drive the loss down for ever, or until it underflows."""
    if not (objective.free < len(objective.norms) - 1).any():
        return False
    step = free_step(objective, point)[0]
    return point.value < VANISHED or not proves_an_optimum(objective, point, step)


def _count_errors(part: Expansion) -> int:
    """At least the rows whose own class has a probability of about a half or less."""
    return int(np.count_nonzero(np.abs(part.slope.T) > 0.49 * part.weights))
