"""What goes into a run of descent, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastsearch.problems.risk import Bounds
from fastsearch.runtime.arrays import Array


class Settings(NamedTuple):
    """`training` lists the rows to learn from, and `score` rates a model on the others."""

    training: Array
    batch: int
    epochs: int
    tol: float | None
    patience: int
    seed: int | None  # None keeps the rows in order.
    average_from: float
    score: Callable[..., float] | None
    streaming: bool
    narrowed: bool = False  # Whether the model has further columns, which these rows leave empty.


@dataclass(frozen=True)
class State:
    """All that one call hands to the next, with a row for each problem.

    `total` sums each problem's `count` averaged iterates, with the intercept last; both are None
    without averaging. `memory` belongs to the kind of rate.
    """

    coef: Array
    intercept: Array
    total: Any = None
    count: Any = None
    updates: int = 0
    memory: dict[str, Any] = field(default_factory=dict)

    @property
    def averaged(self) -> bool:
        return self.count is not None and bool(np.all(self.count))

    def models(self) -> tuple[Array, Array]:
        """The coefficients and the intercepts to predict with."""
        if not self.averaged:
            return self.coef, self.intercept
        return self.total[:, :-1] / self.count[:, None], self.total[:, -1] / self.count


class Outcome(NamedTuple):
    state: State
    bounds: list[Bounds]
    history: dict[str, list[float]]
    epochs: int
    stalled: bool
    iterates: list[Any]  # Each problem's kernel `Iterate`.
