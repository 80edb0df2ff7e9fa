"""Decide whether a point is a local minimum within the constraints, and offer a better one if not.

It must meet the KKT conditions, and pass the tests of `verify.py` on the surface of its active
limits: a short Newton step, no negative curvature, and no lower value along the weakest directions.
"""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from fastsearch.optimize.box import EPS, generic_direction
from fastsearch.optimize.differences import measure_noise
from fastsearch.optimize.kkt import Conditions, KKTReport
from fastsearch.optimize.lagrangian import Linearisation, Program
from fastsearch.optimize.manifold import Manifold
from fastsearch.optimize.model import SAME_HESSIAN, Model, krylov_model
from fastsearch.optimize.objective import SMALL, Point
from fastsearch.optimize.probe import MAX_SCANS, Probe, Verdict, finer_point, idle_variables
from fastsearch.optimize.progress import Status
from fastsearch.optimize.subproblem import Step
from fastsearch.runtime.arrays import Array

FIRM = 1e3  # A multiplier holds its limit if it outweighs the gradient's error this many times.
LEVEL = 1e-9  # Curvature below this share of the gradient's terms counts as this much.
NEGATIVE = 1e-4  # Negative curvature beyond this share of the largest is no error of differences.
HALVINGS = 20


@dataclass(slots=True)
class _Landing(Point):
    """A point of the surface. Its f is the Lagrangian, which a small violation does not move."""

    plain: Any = None  # The same point, with the objective's own value.
    blocked: bool = False  # Whether another limit was in the way.


class Check:
    """`at` and `report` describe the point that was checked last."""

    report: KKTReport

    def __init__(self, program: Program, tol: float, first_value: float) -> None:
        self.program = program
        self.objective = program.objective
        self.box = program.box
        self.tol = tol
        self.first_value = first_value
        self.at: Linearisation | None = None
        self.last_length = inf
        self.is_constant = False  # Whether f was taken for a constant.
        self.hessian: tuple[Array, Array, Array] | None = None  # Its x and active rows, and itself.

    def settle(self, point: Point, nearby: Linearisation, step: Step | None) -> Point:
        """Move onto the rows that held the last step, before any costly derivative is taken."""
        active = self.program.rows.equality | (False if step is None else step.multipliers > 0)
        x = Manifold(self.program, nearby, active, self.box.touches(point.x)).retract(point.x)[0]
        settled = point if (x == point.x).all() else self.objective.at(x)
        return settled if np.isfinite(settled.f) else point

    def __call__(self, point: Point) -> Verdict:
        self.is_constant = False
        self.objective.take_care(point)
        at = self.program.linearise(point)
        conditions = Conditions(self.program, point, at, self.tol)
        multipliers = conditions.fit(conditions.size) if at.finite else None
        report = conditions.report(multipliers)
        self.at, self.report = at, report
        if multipliers is None:
            return Verdict(Status.NOT_FINITE)
        if report.relative["primal_feasibility"] > self.tol:
            return Verdict(Status.STALLED)
        self.multipliers = multipliers
        self.value_noise = 10 * self.objective.noise(point)
        self.noise = self.value_noise + 10 * np.abs(multipliers) @ self._row_noise(at)
        self.manifold = self._firm_limits(at, report)
        here = _Landing(at.x, at.f + multipliers @ at.c, plain=point)
        verdict = self._judge(Probe(self._land, self.box, here, self.noise), point, at)
        finer = None if verdict.better else finer_point(self.objective, point, self.first_value)
        if finer and (end := self._land(finer.x)).f < here.f - (at.f - finer.f) / 2:
            self.last_length = inf
            verdict = Verdict(Status.STALLED, end)
        better = verdict.better
        return verdict._replace(better=better.plain) if isinstance(better, _Landing) else verdict

    def _judge(self, probe: Probe, point: Point, at: Linearisation) -> Verdict:
        gradient = at.g + self.multipliers @ at.J
        model = self._model(point, at, gradient)
        length = self.box.length(at.x, model.step)
        gain = -gradient @ model.step / 2
        visible = gain > self.noise
        far = length > self.tol or gain > self.noise + self.tol * abs(self.first_value - at.f)
        if (far or not self.report.satisfied) and (better := self._follow(probe, model.step, gain)):
            return Verdict(Status.STALLED, better)
        close = self.report.satisfied and not (far and visible)
        verdict, blocked = self._look_around(probe, model.weakest, min(10 * length, 1e-2) * close)
        if verdict.better or not (close and (model.convex or blocked)):
            return Verdict(Status.STALLED, verdict.better)
        return self._idle(probe, point, at) or verdict

    def _row_noise(self, at: Linearisation) -> Array:
        if not self.multipliers.any():
            return 0 * at.c
        measured = measure_noise(self.program.rows.values, at.x, at.c, self.box)
        return np.maximum(measured, EPS * at.row_sizes(np.abs(at.x)))

    def _firm_limits(self, at: Linearisation, report: KKTReport) -> Manifold:
        size = self.box.size(at.x)
        firm = FIRM * max(self.noise, (at.g_error * size).max())
        active = self.program.rows.equality | (self.multipliers * at.row_sizes(size) > firm)
        held = (np.abs(report.bound_multipliers) * size > firm) | (self.box.lower == self.box.upper)
        return Manifold(self.program, at, active, held)

    def _land(self, x: Array) -> _Landing:
        x, c, violation, blocked = self.manifold.retract(x)
        if not violation <= self.tol:
            return _Landing(x, inf, blocked=True)
        plain = self.objective.at(x)
        value = plain.f + (self.multipliers * self.manifold.active) @ c
        return _Landing(x, value, plain=plain, blocked=blocked)

    def _model(self, point: Point, at: Linearisation, gradient: Array) -> Model:
        """The Lagrangian's quadratic model along the surface."""
        manifold, n = self.manifold, len(at.x)
        if manifold.is_point:
            return Model(np.zeros(n), [], True)
        size = manifold.size
        g = manifold.project(gradient * size)
        level = LEVEL * np.abs(at.g * size).max()
        curvature = self.program.curvature(point, self.multipliers)
        product = self._matrix(curvature, at).dot if n <= SMALL else curvature.product()
        if n > SMALL:

            def along(v: Array) -> Array:
                return manifold.project(size * product(size * v)) + level * v

            budget = 10 * n if manifold.solver.rank is None else 2 * len(manifold.free)
            probe = manifold.project(generic_direction(n))
            if np.abs(probe).max() <= 1e-6:
                return Model(np.zeros(n), [], True)
            model = krylov_model(along, g, probe, budget, self.tol)
            model = Model(size * model.step, [size * v for v in model.weakest], model.convex)
            if model.convex or (tangents := manifold.basis()) is None:
                return model
        else:
            tangents = manifold.basis()
        moves = tangents * size
        H = moves @ np.array([product(move) for move in moves]).T
        if not np.isfinite(H).all():
            return Model(np.zeros(n), [], False)
        bends, vectors = np.linalg.eigh((H + H.T) / 2)
        largest = np.abs(bends).max()
        slopes = vectors.T @ (tangents @ g)
        lines = vectors.T @ moves
        step = -(slopes / np.maximum(np.abs(bends), level + 10 * EPS * largest + 1e-300)) @ lines
        weakest = list(lines[:SMALL])
        if len(lines) > 1:  # A function such as xyz is level along each of them, but not between.
            weakest.append(generic_direction(len(lines)) @ lines)
        return Model(step, weakest, bool(bends[0] >= -NEGATIVE * (largest + level / LEVEL)))

    def _matrix(self, curvature: Any, at: Linearisation) -> Array:
        """The last Hessian if a short Newton step led here, which saves most of a second check."""
        active = self.manifold.active
        if self.hessian is not None and (self.hessian[1] == active).all():
            x, _, H = self.hessian
            self.hessian = None
            if self.box.length(x, at.x - x) <= SAME_HESSIAN:
                return H
        self.hessian = at.x, active, curvature.matrix()
        return self.hessian[2]

    def _follow(self, probe: Probe, step: Array, gain: float) -> Point | None:
        here = probe.point
        length = self.box.length(here.x, step)
        if not gain > self.noise:  # Values cannot judge it, so it must be shorter than the last.
            if not 0 < length < min(self.last_length / 2, 1e-3):
                return None
            self.last_length = length
            end = self._land(here.x + step)
            return end if end.f <= here.f + self.noise else None
        t = min(1.0, 2 * probe.reach(step))
        for _ in range(HALVINGS):
            end = self._land(here.x + t * step)
            if end.f < here.f:
                # More gain than promised is the mark of a quartic, whose minimum is three steps on.
                return probe.run_on(end, 3) if here.f - end.f > 1.1 * t * gain + self.noise else end
            t /= 4
            if t * gain < self.noise / 10:
                break
        return None

    def _look_around(self, probe: Probe, lines: list[Array], near: float) -> tuple[Verdict, bool]:
        """Also whether a limit blocked a walk, which excuses negative curvature along it."""
        plateau = blocked = False
        level = []
        for v in lines:
            ends: list[Any] = []
            for side in (v, -v):
                ends.append(probe.walk(side, near))
                if ends[-1] and ends[-1].f < probe.point.f:
                    return Verdict(Status.SADDLE, probe.run_on(ends[-1])), blocked
            blocked = blocked or any(end and end.blocked for end in ends)
            if not any(ends):
                level.append(v)
            elif not all(ends):  # Level one way only is a plateau, unless a limit explains it.
                side, end = (-v, ends[0]) if ends[0] else (v, ends[1])
                way = self._land(probe.point.x + probe.reach(side) * side)
                plateau = plateau or not (end.blocked or way.blocked)
        if lines and len(level) == len(lines):
            for v in level[-MAX_SCANS:]:
                if lower := self._scan(probe, v):
                    return Verdict(Status.FLAT, lower), blocked
        return Verdict(Status.FLAT if plateau else Status.CONVERGED), blocked or bool(level)

    def _scan(self, probe: Probe, v: Array) -> Point | None:
        here: Any = probe.point
        lower = Probe(self.objective.at, self.box, here.plain, self.value_noise).scan(v)
        return self._if_lower(probe, lower)

    def _if_lower(self, probe: Probe, point: Point | None) -> Point | None:
        end = point and self._land(point.x)
        return end if end and end.f < probe.point.f - self.noise else None

    def _idle(self, probe: Probe, point: Point, at: Linearisation) -> Verdict | None:
        """A variable that f ignores is accounted for if it is in an active row, or in a row with
        another variable; or if f ignores them all, as in a search for a feasible point."""
        pattern = (at.J != 0) * 1.0
        telling = self.manifold.active | (pattern.sum(axis=1) > 1)
        verdict = idle_variables(self.objective, point, self.value_noise, (telling @ pattern) > 0)
        if verdict and (lower := self._if_lower(probe, verdict.better)):
            return Verdict(Status.FLAT, lower)
        flat = Verdict(Status.FLAT, None, verdict.idle if verdict else ())
        x = point.x + self.box.generic_move(point.x, 1.0)
        if not at.g.any() and self.objective.at(x).f == at.f:
            if self.objective.is_out_of_range(point.x):
                return flat
            self.is_constant = True
            return None
        return flat if flat.idle else None
