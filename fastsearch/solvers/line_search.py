"""Step lengths along a line on which the objective is convex."""

from collections.abc import Callable, Iterator

SHORTEST = 1e-30
LONGEST = 5.0
MOST_HALVINGS = 100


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
