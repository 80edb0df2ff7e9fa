"""Step lengths along a line on which the objective is convex."""

from collections.abc import Callable, Iterator
from math import inf

SHORTEST = 1e-30
LONGEST = 5.0
MOST_HALVINGS = 100
FLAT = 1e-2  # A slope within this share of the first counts as 0.
NARROWEST = 1e-14  # A bracket of this relative width is rounding error.


def halvings(count: int = MOST_HALVINGS) -> Iterator[float]:
    """1, 1/2, 1/4, ..."""
    return (0.5**k for k in range(count))


def best_step(
    value_at: Callable[[float], float], start: float, whole: float, ratio: float
) -> float:
    """The best of 1, ratio, ratio^2, ..., from the values at 0 and 1; or 0 if none gains."""
    t, value = 1.0, whole
    while SHORTEST < t < LONGEST:
        next_value = value_at(t * ratio)
        if value < start and not next_value < value:
            break
        t, value = t * ratio, next_value
    return t if value < start else 0.0


def slope_root(
    slope_at: Callable[[float], tuple[float, float]], descent: float, least: float
) -> float:
    """Where a piecewise linear slope that rises from -descent is near 0, by guarded Newton steps.

    `slope_at(t)` also gives the curvature, which is `least` where no loss adds to it.
    """
    low, high, t = 0.0, inf, 1.0
    for _ in range(2 * MOST_HALVINGS):
        slope, curvature = slope_at(t)
        if abs(slope) <= FLAT * descent and (curvature > least or slope <= 0):
            return t
        low, high = (t, high) if slope < 0 else (low, t)
        t = t - slope / curvature if curvature else inf
        if not low < t < high:
            t = 2 * low if high == inf else (low + high) / 2 if low else high / 8
        if not high - low > NARROWEST * low:
            break
    return low
