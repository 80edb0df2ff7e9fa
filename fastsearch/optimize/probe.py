"""What values of f alone show near a point: saddles, inflections, plateaus and idle variables."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastsearch.optimize.box import Box, generic_direction
from fastsearch.optimize.objective import SMALL, Objective, Point
from fastsearch.optimize.progress import Status
from fastsearch.runtime.arrays import Array

NEAREST = 1e-5  # Relative to x's size. Closer in, the point's own error would outweigh curvature.
# Distances at which a level line is searched for a dip, in units of max(|x|, 1). A bell whose
# tail has underflowed is found up to some hundreds of its widths away.
SCAN = np.append(np.geomspace(2, 2e3, 70), np.geomspace(4e3, 1e6, 9))
MAX_SCANS = 4
SLOPE_NOISE = 1e4  # Differences magnify the noise of f by about this.
NEAR_ZERO = 1e-4  # Of its floor: below this, a variable's value says nothing of its size.
FINE = np.geomspace(1e-7, 1e-40, 67)  # The shares of that floor at which f is sampled.
CLEAR = 1e-5  # A share of f that even single precision shows.


class Verdict(NamedTuple):
    status: Status
    better: Point | None = None
    idle: tuple[int, ...] = ()  # Variables that f does not depend on.


class Probe:
    """`at` gives the allowed point nearest to x, and values within `noise` of each other tie."""

    def __init__(self, at: Callable[[Array], Point], box: Box, point: Point, noise: float) -> None:
        self.at = at
        self.box = box
        self.point = point
        self.noise = noise

    def walk(self, v: Array, near: float) -> Point | None:
        """The first point along v at which f clearly differs, if there is one within reach."""
        unit = self.box.length(self.point.x, v)
        level, t = 0.0, max(near, NEAREST) / unit
        while not (end := self.differs(t * v)):
            if not t < (reach := self.reach(v)):
                return None
            level, t = t, min(4 * t, reach)
        # After a long level stretch, a dip may hide just before the rise.
        for _ in range(8 if level * unit > 1e-2 else 0):
            if end.f < self.point.f:
                break
            middle = (level + t) / 2
            found = self.differs(middle * v)
            level, t, end = (level, middle, found) if found else (middle, t, end)
        return end

    def differs(self, move: Array) -> Point | None:
        end = self.at(self.point.x + move)
        return None if abs(end.f - self.point.f) <= self.noise else end

    def reach(self, v: Array) -> float:
        """How many times v a walk goes. A bound beyond that says nothing of the point."""
        return 2 / self.box.kernels.search.length(self.point.x, v, np.ones_like(v))

    def run_on(self, lower: Point, growth: float = 2) -> Point:
        """Lengthen a step for as long as f falls."""
        x = self.point.x
        for _ in range(40):
            further = self.at(x + growth * (lower.x - x))
            if not further.f < lower.f:
                break
            lower = further
        return lower

    def scan(self, v: Array) -> Point | None:
        """The lowest point far along a level line, if any is clearly lower.

        Any rise ends a side. A saturated f is level to the last bit, whereas terms that merely
        cancel soon show their rounding, which further out would pass for a dip.
        """
        unit = self.reach(v) / 2
        lowest = self.point
        for side in (v, -v):
            wall = self.box.wall(self.point.x, side) if np.count_nonzero(v) == 1 else np.inf
            # The search would not have gone this far, so a function need not be defined there.
            with suppress(ArithmeticError, ValueError):
                for t in np.unique(np.minimum(unit * SCAN, wall)):
                    end = self.at(self.point.x + t * side)
                    if not -np.inf < end.f <= self.point.f:
                        break
                    if end.f < min(lowest.f, self.point.f - self.noise * t / unit):
                        lowest = end
        return None if lowest is self.point else lowest


def idle_variables(
    objective: Objective, point: Point, noise: float, excused: Array | None = None
) -> Verdict | None:
    """The variables that f ignores near the point, or a lower point far along one of them.

    f may ignore a variable, or may only have underflowed or saturated in it. Those that
    `excused` marks are searched along, but not named.
    """
    box, x = objective.box, point.x
    size = box.size(x)
    level = (np.abs(objective.gradient(point)) * size <= SLOPE_NOISE * noise) & (
        box.lower < box.upper
    )
    if level.sum() > SMALL:  # One product rules out all that have curvature.
        change = objective.hessian_product(point)(size * generic_direction(len(x)))
        level &= np.abs(change) * size <= SLOPE_NOISE**2 * noise
    if not level.any():
        return None
    probe = Probe(objective.at, box, point, noise)
    nudge = box.generic_move(x, 1e-3)
    nudged = objective.at(x + nudge)
    aside = Probe(objective.at, box, nudged, max(noise, 1e-14 * abs(nudged.f)))
    idle: list[int] = []
    scans = 0
    excused = np.zeros_like(level) if excused is None else excused
    for j in np.append(
        np.flatnonzero(level & ~excused), np.flatnonzero(level & excused)[:MAX_SCANS]
    ).tolist():
        axis = np.zeros_like(x)
        axis[j] = 1.0
        # In x y at the origin, x matters as soon as y moves.
        if not (aside.differs(axis * nudge) or probe.walk(axis, 1) or probe.walk(-axis, 1)):
            idle += [] if excused[j] else [j]
            scans += 1
            if scans <= MAX_SCANS and (lower := probe.scan(axis)):
                return Verdict(Status.FLAT, lower, tuple(idle))
            if len(idle) == SMALL:
                break
    return Verdict(Status.FLAT, None, tuple(idle)) if idle else None


def finer_point(objective: Objective, point: Point, first_value: float) -> Point | None:
    """A clearly lower point that is too close for a test of x to see, with the floor cut to suit.

    A variable near zero has only a guess for its size. That is wrong if f bends sharply within a
    minute share of it, as (1e10 x - 3)^4 does.
    """
    box, x = objective.box, point.x
    small = (np.abs(x) < NEAR_ZERO * box.floor) & (box.lower < box.upper)
    if not small.any():
        return None
    clearly = CLEAR * max(abs(point.f), abs(first_value - point.f))
    move = box.generic_move(x, FINE[0]) * small
    far, near = (objective.at(x + share * move).f - point.f for share in (1, 0.1))
    if not abs(far - 10 * near) > clearly:
        return None
    for line in np.diag(move)[small] if len(x) <= SMALL else [move]:
        lowest, finest = point, 0.0
        for share in FINE / FINE[0]:
            ends = [objective.at(x + side * share * line) for side in (1, -1)]
            lowest = min(lowest, *ends, key=lambda end: end.f)
            finest = max(abs(end.f - point.f) for end in ends)
            if finest <= clearly / 100:
                break
        # Noise also gives lower values, but its changes do not shrink with the step.
        if point.f - lowest.f > max(clearly, 10 * finest):
            sizes = np.maximum(np.abs(lowest.x - x), np.abs(lowest.x))
            box.floor = np.where(line != 0, np.maximum(sizes, FINE[-1] * box.floor), box.floor)
            return lowest
    return None
