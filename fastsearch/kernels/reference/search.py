"""The vector work in each iteration of a search for the minimum of the user's function."""

from collections import deque
from collections.abc import Callable

import numpy as np

from fastsearch.kernels import Array

FLAT = 1e-14  # A pair whose s and y are this near to a right angle shows only rounding error.
ARMIJO = 1e-4
STEEP = 0.9  # A step that ends with this share of its first slope was too short.
TRIALS = 4
INVISIBLE = 1e-14


def length(x: Array, step: Array, floor: Array) -> float:
    """The largest |step| / max(|x|, floor); NaN if any is."""
    return float((np.abs(step) / np.maximum(np.abs(x), floor)).max())


def wall(x: Array, d: Array, lower: Array, upper: Array) -> float:
    """The least t at which x + t d meets a bound."""
    moving = d != 0
    return float(((np.where(d > 0, upper, lower) - x)[moving] / d[moving]).min(initial=np.inf))


def advance(x: Array, t: float, d: Array, lower: Array, upper: Array) -> Array:
    """x + t d, clipped to the bounds."""
    return np.minimum(np.maximum(x + t * d, lower), upper)


class Memory:
    """The last `capacity` steps s and changes of gradient y of a limited-memory BFGS search."""

    def __init__(self, lower: Array, upper: Array, capacity: int) -> None:
        self.lower = lower
        self.upper = upper
        self.kept: deque[tuple[Array, Array]] = deque(maxlen=capacity)
        self.last: tuple[Array, Array] | None = None

    def pairs(self) -> tuple[Array, Array]:
        """The s and the y, as rows, oldest first."""
        steps, changes = np.reshape(list(self.kept), (-1, 2, len(self.lower))).transpose(1, 0, 2)
        return steps, changes

    def direction(self, x: Array, g: Array) -> tuple[Array, bool]:
        """Remember the step to x, and give -Hg in the variables that no bound holds.

        H estimates the inverse Hessian from those variables' parts of the pairs. Also gives whether
        any pair served: if none did, H is the identity.
        """
        if self.last is not None and _is_curved(x - self.last[0], g - self.last[1]):
            self.kept.append((x - self.last[0], g - self.last[1]))
        self.last = x.copy(), g.copy()
        free = ~self._blocks(x, -g)
        d = -g * free
        pairs = [(s * free, y * free) for s, y in self.kept if _is_curved(s * free, y * free)]
        weights = []
        for s, y in reversed(pairs):
            weights.append(s @ d / (s @ y))
            d -= weights[-1] * y
        if pairs:
            s, y = pairs[-1]
            d *= s @ y / (y @ y)
        for s, y in pairs:
            d += (weights.pop() - y @ d / (s @ y)) * s
        return np.where(self._blocks(x, d), 0.0, d), bool(pairs)

    def descend(
        self,
        value: Callable[[Array], float],
        gradient: Callable[[Array, float], Array],
        state: list,
        floor: Array,
        negligible: float,
        count: int,
    ) -> str:
        """Take up to `count` plain iterations: the whole step, or what a few parabolas leave of it.

        `state` is [x, f, g, iterations], and is kept up to date in case a function raises. Gives
        what should come next: more "plain" iterations, a full line "search", or, where the step is
        `negligible` or too short to show in f, the "check".
        """
        for _ in range(count):
            x, f, g, iterations = state
            d, informed = self.direction(x, g)
            slope = float(g @ d)
            if not (informed and -np.inf < slope < 0):
                return "search"
            if length(x, d, floor) <= negligible or -slope <= INVISIBLE * abs(f):
                return "check"
            t = 1.0
            for _ in range(TRIALS):
                end = advance(x, t, d, self.lower, self.upper)
                f_end = value(end)
                if -np.inf < f_end < f + ARMIJO * min(g @ (end - x), 0):
                    break
                excess = f_end - f - t * slope
                t *= min(max(-t * slope / (2 * excess), 0.1), 0.5) if 0 < excess < np.inf else 0.25
            else:
                return "search"
            state[:] = end, f_end, gradient(end, f_end), iterations + 1
            if not state[2] @ (end - x) > STEEP * (g @ (end - x)):
                return "search"
        return "plain"

    def _blocks(self, x: Array, d: Array) -> Array:
        return ((x <= self.lower) & (d < 0)) | ((x >= self.upper) & (d > 0))


def _is_curved(s: Array, y: Array) -> bool:
    return bool(s @ y > FLAT * np.sqrt(s @ s) * np.sqrt(y @ y) and y @ y > 0)
