"""Decide whether a point is a local minimum, and offer a better one if it is not.

No test compares a value or a gradient with a fixed number, so the units of f do not matter.
"""

from math import inf

import numpy as np

from fastsearch.optimize.box import generic_direction
from fastsearch.optimize.model import MAX_DENSE, Model, quadratic_model
from fastsearch.optimize.nonnegative import nonnegative_least_squares
from fastsearch.optimize.objective import SMALL, Objective, Point
from fastsearch.optimize.probe import Probe, Verdict, finer_point, idle_variables
from fastsearch.optimize.progress import Status
from fastsearch.optimize.steps import LineSearch
from fastsearch.runtime.arrays import Array

# Beside a kink, values of f cannot place the smooth variables much more closely than this.
_KINK_TOL = 1e-6
_POLISH = 1e-5  # What a Newton step this short leaves of the error is far below tol.


class Verifier:
    """With `polish`, Newton steps too small to show in f are offered for as long as they shrink."""

    def __init__(
        self, objective: Objective, start: Point, tol: float, gtol: float, polish: bool
    ) -> None:
        self.objective, self.box, self.tol = objective, objective.box, tol
        self.gtol = gtol
        self.first_value = start.f
        self.last_length = inf if polish else 0.0

    def __call__(self, point: Point) -> Verdict:
        self.objective.take_care(point)
        if not np.isfinite(self.objective.gradient(point)).all():
            return Verdict(Status.NOT_FINITE)
        noise = 10 * self.objective.noise(point)
        verdict = self._smooth(point, noise)
        if verdict == Verdict(Status.STALLED) and self.objective.functions.jac:
            verdict = self._kinked(point, noise)
        ends = verdict.better is None or verdict.status is Status.CONVERGED
        if ends and (finer := finer_point(self.objective, point, self.first_value)):
            self.last_length = self.last_length and inf
            return Verdict(Status.STALLED, finer)
        return verdict

    def _smooth(self, point: Point, noise: float) -> Verdict:
        """Newton's step must be within tol, or promise less than the rounding error of f."""
        model = self._model(point, noise)
        step = self.box.inward(point.x, model.step)
        length = self.box.length(point.x, step)
        gain = -point.g.dot(step) / 2
        far = length > self.tol or gain > noise + self.tol * (self.first_value - point.f)
        steep = self.gtol < inf and np.abs(self.box.inward(point.x, -point.g)).max() > self.gtol
        # A short step that f cannot show is taken on the way out, with no second check.
        last_step = self.last_length > 0 and model.convex and gain <= noise and length <= _POLISH
        follows = steep or (far and not last_step)
        if follows and (better := self._follow(point, step, length, gain > noise, noise)):
            return Verdict(Status.STALLED, better)
        close = length <= self.tol or gain <= noise
        verdict = self._look_around(point, model.weakest, min(10 * length, 1e-2) * close, noise)
        if not (close and (verdict.better or verdict.idle or self._trusts(model, point))):
            return Verdict(Status.STALLED, verdict.better)
        worthwhile = gain > noise + self.tol * abs(point.f)  # One value buys many digits.
        if verdict.status is Status.CONVERGED and (worthwhile or (far and last_step)):
            last = self.objective.at(point.x + step)
            return Verdict(Status.CONVERGED, last if last.f <= point.f + noise else None)
        return verdict

    def _model(self, point: Point, noise: float) -> Model:
        free = self._free(point, noise)
        model = quadratic_model(self.objective, point, free, self.tol)
        # In a variable that f ignores, the step is one rounding error over another.
        wild = self.box.length(point.x, model.step) > 1
        if wild and (found := idle_variables(self.objective, point, noise)) and found.idle:
            free[list(found.idle)] = False
            return quadratic_model(self.objective, point, free, self.tol)
        return model

    def _trusts(self, model: Model, point: Point) -> bool:
        """Negative curvature that no lower value bears out is a kink, unless a bound blocks it."""
        blocked = any((self.box.touches(point.x) & (v != 0)).any() for v in model.weakest)
        return model.convex or (blocked and not model.step.any())

    def _free(self, point: Point, noise: float) -> Array:
        """A bound holds a variable only if the gradient pushes on it by more than its own error."""
        if not self.box.bounded:
            return np.ones(len(point.x), bool)
        firm = np.abs(point.g) * self.box.size(point.x) > 1e3 * noise
        held = self.box.blocks(point.x, -point.g) & firm
        return ~held & (self.box.lower < self.box.upper)

    def _follow(
        self, point: Point, step: Array, length: float, visible: bool, noise: float
    ) -> Point | None:
        if visible:
            better = LineSearch(self.objective, 0.9, unit=True)(point, step)
            return better if better and has_progressed(self.objective, point, better) else None
        if length < self.last_length / 2:
            self.last_length = length
            better = self.objective.at(point.x + step)
            return better if better.f <= point.f + noise else None
        return None

    def _kinked(self, point: Point, noise: float) -> Verdict:
        """At a kink, zero must lie in the convex hull of the subgradients within tol of x."""
        x, size, tol = point.x, self.box.size(point.x), max(self.tol, _KINK_TOL)
        if self.box.bounded and len(x) > MAX_DENSE:
            return Verdict(Status.STALLED)
        normals = self.box.normals(x, tol * size)
        bundle = [point.g * size]
        for _ in range(min(10 * len(x) + 10, 300)):
            v = _shortest(np.array(bundle), normals)
            if np.abs(v).max() <= tol * np.abs(bundle).max():
                axes = list(np.eye(min(len(x), SMALL), len(x)))
                return self._look_around(point, axes, 10 * tol, noise)
            step = self.box.inward(x, -tol * size * v / np.abs(v).max())
            nearby = self.objective.at(x + step)
            if nearby.f < point.f - noise + 0.1 * v.dot(step / size):
                return Verdict(Status.STALLED, self._probe(point, noise).run_on(nearby))
            if not np.isfinite(self.objective.gradient(nearby)).all():
                break
            bundle.append(nearby.g * size)
        return Verdict(Status.STALLED)

    def _look_around(self, point: Point, lines: list[Array], near: float, noise: float) -> Verdict:
        """Values of f have the last word: they show saddles, inflections and plateaus."""
        probe = self._probe(point, noise)
        rises = []
        for v in [*lines, self.box.size(point.x) * generic_direction(len(point.x))]:
            for side in (v, -v):
                end = probe.walk(side, near)
                if end and end.f < point.f:
                    return Verdict(Status.SADDLE, probe.run_on(end))
                rises.append(end is not None or self.box.wall(point.x, side) <= probe.reach(side))
        # Level both ways is a valley of minima; level one way, or every way, may be a plateau.
        plateau = rises[::2] != rises[1::2] or not any(rises)
        verdict = Verdict(Status.FLAT if plateau else Status.CONVERGED)
        return idle_variables(self.objective, point, noise) or verdict

    def _probe(self, point: Point, noise: float) -> Probe:
        return Probe(self.objective.at, self.box, point, noise)


class KinkVerifier(Verifier):
    """For a function that is expected to have kinks, where a quadratic model means nothing."""

    def _smooth(self, point: Point, noise: float) -> Verdict:
        given = self.objective.functions.jac
        return Verdict(Status.STALLED) if given else super()._smooth(point, noise)


def has_progressed(objective: Objective, start: Point, end: Point) -> bool:
    """Whether f fell, or a variable reached a bound."""
    touches = objective.box.touches
    return end.f < start.f or bool((touches(end.x) & ~touches(start.x)).any())


def _shortest(vectors: Array, rays: Array) -> Array:
    """The shortest vector in the convex hull of `vectors` plus the cone of `rays`."""
    scale = np.abs(vectors).max() or 1.0
    columns = np.vstack([vectors / scale, rays]).T
    in_hull = np.arange(columns.shape[1]) < len(vectors)
    w = nonnegative_least_squares(np.vstack([columns, in_hull]), np.append(0 * vectors[0], 1.0))
    return scale * columns @ w / w[in_hull].sum()
