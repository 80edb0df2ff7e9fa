"""Step rules: how far to go along a direction. Each gives the next point, or None if stuck."""

from math import inf, isfinite, nan
from typing import NamedTuple

import numpy as np

from fastsearch.optimize.box import EPS
from fastsearch.optimize.objective import Objective, Point
from fastsearch.optimize.progress import rate_at
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array

_MAX_TRIALS = 50


class Scheduled:
    """x + eta_t d, whatever it does to f. Only a value that is not finite shortens the step."""

    def __init__(self, objective: Objective, learning_rate: float | InverseTime) -> None:
        self.objective, self.learning_rate, self.t = objective, learning_rate, 0

    def __call__(self, start: Point, d: Array) -> Point | None:
        self.t += 1
        return _finite_step(self.objective, start, rate_at(self.learning_rate, self.t) * d)


class TargetLevel:
    """Polyak's step for a subgradient, aimed at a level below the best value seen.

    The margin widens when the level is met and narrows when it is not.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, self.best, self.margin = objective, inf, nan

    def __call__(self, start: Point, d: Array) -> Point | None:
        if not d.any():
            return None
        if np.isnan(self.margin):
            self.margin = 0.1 * d.dot(d) / self.objective.box.length(start.x, d)
        self.margin *= 1.5 if start.f <= self.best - self.margin / 2 else 0.98
        self.best = min(self.best, start.f)
        rate = (start.f - self.best + self.margin) / d.dot(d)
        return _finite_step(self.objective, start, rate * d)


class LineSearch:
    """A Wolfe search that starts at t = 1, or where the last search's curvature suggests."""

    def __init__(self, objective: Objective, flatness: float, unit: bool = False) -> None:
        self.objective, self.flatness, self.unit = objective, flatness, unit
        self.curvature = nan

    def __call__(self, start: Point, d: Array) -> Point | None:
        slope = self.objective.slope(start, d)
        if not -inf < slope < 0:
            return None
        origin = _Trial(0.0, start, slope)
        if self.unit:
            end = self._search(origin, d, 1.0)
            return None if end is origin else end.point
        dd = d.dot(d)
        t = -slope / (self.curvature * dd)
        if not 0 < t < inf:
            t = 0.1 / self.objective.box.length(start.x, d)
        end = self._search(origin, d, float(t))
        if end is origin:
            self.curvature = nan
            return None
        self.curvature = (end.slope - slope) / (end.t * dd)
        return end.point

    def _search(self, origin: "_Trial", d: Array, t: float) -> "_Trial":
        """Keep a minimiser between `low`, where f still falls, and `high`, which is beyond it."""
        wall = self.objective.box.wall(origin.point.x, d)
        behind = low = best = origin
        high = None
        for count in range(_MAX_TRIALS):
            trial = self._try(origin, d, t, wall)
            # A search for a close minimum interpolates once, which makes it exact on a quadratic.
            flatness = self.flatness if count or self.flatness >= 0.5 else 1e-9
            if abs(trial.slope) <= -flatness * origin.slope or (t >= wall and trial.slope <= 0):
                return trial
            if isfinite(trial.slope) and trial.point.f < best.point.f:
                best = trial
            if trial.slope < 0 and trial.point.f <= low.point.f:
                behind, low = low, trial
            else:
                high = trial
            t = _beyond(behind, low) if high is None else _between(low, high, count)
            if high is not None and low.t < wall < high.t and t < wall:
                t = wall
            elif high is not None and count > 1 and self._is_spent(low, high, origin.slope):
                break
        self.objective.take_care(best.point)  # Slopes that disagree with values may be too rough.
        return best

    def _is_spent(self, low: "_Trial", high: "_Trial", slope: float) -> bool:
        """Whether the ends of the interval differ only by rounding, in f or in x."""
        x, invisible = low.point.x, EPS * abs(low.point.f)
        length = self.objective.box.length(x, high.point.x - x)
        return (high.t - low.t) * -slope <= invisible or length <= 4 * EPS

    def _try(self, origin: "_Trial", d: Array, t: float, wall: float) -> "_Trial":
        """The trial at t. Its slope is NaN unless it meets Armijo's condition."""
        start = origin.point
        x = self.objective.box.advance(start.x, t, d)
        point = Point(x, self.objective.value(x))
        if t < wall:
            enough = point.f <= start.f + 1e-4 * t * origin.slope
        else:  # The path has bent. A step onto a bound counts even if it is too short to show in f.
            d = (point.x - start.x) / t
            enough = point.f <= start.f + 4 * EPS * abs(start.f) if t == wall else point.f < start.f
        if point.f == -inf:
            return _Trial(t, point, 0.0)
        return _Trial(t, point, self.objective.slope(point, d) if enough else nan)


class _Trial(NamedTuple):
    t: float
    point: Point
    slope: float


def _beyond(behind: _Trial, low: _Trial) -> float:
    """Where the slope, drawn through two trials, reaches zero."""
    rise = low.slope - behind.slope
    ahead = -low.slope * (low.t - behind.t) / rise if rise > 0 else 3 * low.t
    return low.t + min(ahead, 100 * low.t)


def _between(low: _Trial, high: _Trial, count: int) -> float:
    """The minimiser of a parabola through the two trials, kept ever further from the ends."""
    width = high.t - low.t
    if high.slope > 0:
        fraction = low.slope / (low.slope - high.slope)
    else:
        bend = high.point.f - low.point.f - low.slope * width
        fraction = -low.slope * width / (2 * bend) if 0 < bend < inf else 0.25
    margin = 0.1 if count > 1 or not high.slope > 0 else 1e-6
    return low.t + width * min(max(fraction, margin), 1 - margin)


def _finite_step(objective: Objective, start: Point, step: Array) -> Point | None:
    if not np.isfinite(step).all():
        return None
    for halvings in range(_MAX_TRIALS):
        point = objective.at(start.x + step / 2**halvings)
        if point.f < inf:
            return point
    return None
