"""A loss on data, as a function of the coordinates z = w * norms, whose columns have norm 1.

The units of X then drop out. A model with K scores for each row has K coordinates for each column,
side by side.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastsearch.data.samples import Parts
from fastsearch.penalties.base import Penalty
from fastsearch.problems.gap import DualPoint
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context


class Evaluation(ABC):
    """A datafit at B points."""

    losses: Array  # (B,)
    corr: Array  # (n, B): minus the gradients.

    @abstractmethod
    def dual_points(self, free: Sequence[Array], aims: Sequence[Any]) -> DualPoint:
        """For each point, one whose correlations on its list of free coordinates are its aims,
        which are 0 if the loss has a conjugate. Its `radius` is a column of one number for each."""

    @abstractmethod
    def stepped_dual(self, b: int, pinned: Array, aim: Array) -> DualPoint | None:
        """For point b, the slope after the Newton step that takes those coordinates' correlations
        to their `aim`. They are measured by a pass, and the `radius` is their rounding error."""


class Datafit(ABC):
    context: Context
    samples: Parts | None = None  # The rows, unless only a summary of them is kept.
    width = 1  # Coordinates for each column.
    vectors = 1  # Of rows, that `evaluate` keeps for each point.
    is_convex = True
    has_conjugate = True
    intercepts = np.zeros(0, np.int64)  # Those that are coordinates.

    spread: Array  # Of each column, as `standardize` means it.
    norms: Array
    scale: Array  # 1 / norms, or 0 for a coordinate that cannot move.
    null_point: Array  # z for the model with no column.
    null_loss: float
    slope_norm: float  # Of the loss's slope at that point, which bounds any correlation there.

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return len(self.spread) * self.width

    @abstractmethod
    def evaluate(self, coordinates: Array, Z: Array) -> Evaluation:
        """At the rows of Z, which are 0 but on those coordinates."""

    @abstractmethod
    def with_norms_for(self, penalty: Penalty) -> "Datafit":
        """With the norms that a penalty on the columns has `pooled`."""

    def lift(self, penalty: Penalty) -> Penalty:
        """A penalty on the columns, as one on all their coordinates."""
        return (
            penalty.take(np.arange(len(penalty.l1)).repeat(self.width))
            if self.width > 1
            else penalty
        )

    @abstractmethod
    def join(self, w: Array, intercept: Any) -> Array:
        """The model X w + intercept as z * scale: a value in the units of X for each coordinate."""

    @abstractmethod
    def split(self, values: Array) -> tuple[Array, Any]:
        """The inverse of `join`. Any axes before the last run over models."""

    @abstractmethod
    def rounding(self, primal: float) -> float:
        """The least gap that float64 can resolve at that objective."""
