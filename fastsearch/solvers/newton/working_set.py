"""With an L1 term most columns stay at 0, so a round minimises over those that seem to matter."""

from dataclasses import replace

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.newton.iteration import Progress, approach
from fastsearch.solvers.newton.proximal import choose_proximal
from fastsearch.solvers.newton.verdicts import judge_of

FIRST_COLUMNS = 100
ROUND_STEPS = 30
COPIED_ENTRIES = 1 << 22  # A copy of dense columns may take this many, or a twelfth of X's.


class WorkingSet:
    """A direction rule: the step to the minimum over the support and the worst violators."""

    def __init__(self, objective: Objective, tol: float) -> None:
        self.objective, self.tol = objective, tol

    def __call__(self, point: Point, progress: Progress) -> Array:
        columns, crowded = self._columns(point)
        part, rows = self._restricted(columns)
        tol = max(self.tol / 2, progress.gap * (0.3 if crowded else 0.003))
        direction = choose_proximal(part)
        judge = judge_of(part, direction, tol)
        end = approach(part, part.at(point.theta[rows]), direction, judge, tol, ROUND_STEPS)[0]
        step = np.zeros_like(point.theta)
        step[rows] = end.theta - point.theta[rows]
        return step

    def _columns(self, point: Point) -> tuple[Array, bool]:
        """The columns to work on, and whether some violators had to wait."""
        objective, n = self.objective, len(point.theta) - 1
        norms, used = objective.norms[:-1], point.theta[:-1].reshape(n, -1).any(axis=1)
        pull = np.abs(point.gradient[:-1].reshape(n, -1)).max(axis=1) - objective.l1[:-1]
        excess = np.divide(pull, norms, out=np.full(n, -np.inf), where=(norms > 0) & ~used)
        support, violators = np.count_nonzero(used), np.count_nonzero(excess > 0)
        quota = max(support, FIRST_COLUMNS, int(2 * n**0.5))
        count = min(quota, 2 * violators + quota // 8, np.count_nonzero(excess > -np.inf))
        used[np.argpartition(-excess, min(count, n - 1))[:count]] = True
        return np.flatnonzero(used), bool(violators > count)

    def _restricted(self, columns: Array) -> tuple[Objective, Array | slice]:
        """The objective on those columns, and which rows of theta are its own."""
        objective, rows = self.objective, np.append(columns, -1)
        if len(columns) and not objective.samples.total(_too_large_to_copy, len(columns)):
            return objective.restricted(columns), rows
        kept = np.zeros(len(objective.norms))
        kept[rows] = 1
        terms = {name: getattr(objective, name) * kept for name in ("norms", "l1", "l2")}
        return replace(objective, **terms), slice(None)


def _too_large_to_copy(part: Samples, k: int) -> bool:
    dense = isinstance(part.X.array, np.ndarray)
    return dense and part.shape[0] * k > max(COPIED_ENTRIES, part.X.size // 12)
