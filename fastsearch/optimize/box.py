"""Where the variables may go, and the scale on which a change in each is measured."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from fastsearch.kernels import select
from fastsearch.optimize.inputs import real_array
from fastsearch.runtime.arrays import EPS, Array


@lru_cache(maxsize=4)
def generic_direction(n: int) -> Array:
    """A fixed vector with entries of size 1/2 to 1 that no structure of a problem lines up with."""
    draws = np.random.default_rng(0).uniform(-0.5, 0.5, n)
    return draws + np.copysign(0.5, draws)


@dataclass
class Box:
    lower: Array
    upper: Array
    floor: Array  # The size of a variable that is near zero.
    relative_step: Any = EPS**0.5
    absolute_step: Any = 0.0
    bounded: bool = field(init=False)

    def __post_init__(self) -> None:
        self.bounded = bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())
        self.kernels = select("auto")

    @classmethod
    def around(cls, x0: Array, bounds: Any = None) -> "Box":
        """A start below 1 shows that its variable lives on a small scale; zero shows nothing."""
        lower, upper = limits_of(bounds, len(x0))
        start = np.abs(np.clip(x0, lower, upper))
        return cls(lower, upper, np.where(start > EPS, np.minimum(start, 1.0), 1.0))

    def size(self, x: Array) -> Array:
        return np.maximum(np.abs(x), self.floor)

    def length(self, x: Array, step: Array) -> float:
        """The largest relative change that `step` makes in a variable."""
        return self.kernels.search.length(x, step, self.floor)

    def clip(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, self.lower), self.upper) if self.bounded else x

    def advance(self, x: Array, t: float, d: Array) -> Array:
        return self.kernels.search.advance(x, t, d, self.lower, self.upper)

    def blocks(self, x: Array, d: Array) -> Array:
        """Which variables lie on a bound that d points through."""
        return ((x <= self.lower) & (d < 0)) | ((x >= self.upper) & (d > 0))

    def inward(self, x: Array, d: Array) -> Array:
        return np.where(self.blocks(x, d), 0.0, d) if self.bounded else d

    def free(self, x: Array, g: Array) -> Array:
        """Which variables the gradient g does not press against a bound."""
        return ~self.blocks(x, -g) if self.bounded else np.ones(len(x), bool)

    def touches(self, x: Array) -> Array:
        return (x <= self.lower) | (x >= self.upper)

    def normals(self, x: Array, slack: Array) -> Array:
        """One row for each bound within `slack` of x: its outward unit normal."""
        sides, axes = np.nonzero([x - self.lower <= slack, self.upper - x <= slack])
        normals = np.zeros((len(axes), len(x)))
        normals[np.arange(len(axes)), axes] = 2 * sides - 1
        return normals

    def wall(self, x: Array, d: Array) -> float:
        """The least t at which x + t d meets a bound, rounded up so that clipping lands on it."""
        if not self.bounded:
            return np.inf
        return self.kernels.search.wall(x, d, self.lower, self.upper) * (1 + 4 * EPS)

    def generic_move(self, x: Array, share: float) -> Array:
        """A move of each free variable by about `share` of its size, with room to make it twice."""
        reach = np.minimum(share * self.size(x), (self.upper - self.lower) / 4)
        return reach * np.abs(generic_direction(len(x))) * self.roomy_side(x)

    def forward_steps(self, x: Array) -> Array:
        """By default, those that keep half the digits of a well-scaled float64 function."""
        size = self.size(x)
        return np.maximum(self.relative_step * size, self.absolute_step)

    def roomy_side(self, x: Array) -> Any:
        """+1 or -1 for each variable: towards its farther bound."""
        return np.where(self.upper - x >= x - self.lower, 1.0, -1.0) if self.bounded else 1.0


def limits_of(bounds: Any, n: int) -> tuple[Array, Array]:
    if bounds is None or (isinstance(bounds, list | tuple) and not bounds):
        return np.full(n, -np.inf), np.full(n, np.inf)
    sides = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else _unzip(bounds)
    lower, upper = (real_array("bounds", side) for side in sides)
    if lower.shape not in ((1,), (n,)):
        raise ValueError(f"bounds has {lower.size} entries, but there are {n} variables.")
    check_room("bounds", lower, upper)
    return np.full(n, lower), np.full(n, upper)


def check_room(name: str, lower: Array, upper: Array) -> None:
    if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        raise ValueError(f"{name} leave no room: each needs lower <= upper, and neither NaN.")


def _unzip(pairs: Any) -> tuple[Any, Any]:
    pairs = list(pairs) if np.iterable(pairs) else [pairs]
    if not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in pairs):
        raise ValueError("bounds must be a Bounds or one (lower, upper) pair for each variable.")
    return [_limit(low, -np.inf) for low, _ in pairs], [_limit(high, np.inf) for _, high in pairs]


def _limit(value: Any, absent: float) -> Any:
    """A number, from itself or from an array that holds one."""
    if isinstance(value, (np.ndarray, list)):
        if np.size(value) != 1:
            raise ValueError(f"Each of the bounds must be one number; got {value!r}.")
        value = np.ravel(value)[0]
    return absent if value is None else value
