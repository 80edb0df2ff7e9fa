"""With an L1 term most columns stay at 0, so a round minimises over those that seem to matter."""

from dataclasses import replace

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.samples import Samples
from fastsearch.problems.smooth.objective import Objective, Point
from fastsearch.problems.smooth.passes import most_copied
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.newton.iteration import PATIENCE, Progress, approach
from fastsearch.solvers.newton.proximal import Proximal
from fastsearch.solvers.newton.sweeping import DenseColumns, Round, SparseColumns
from fastsearch.solvers.newton.verdicts import judge_of

FIRST_COLUMNS = 100
ROUND_STEPS = 30


class WorkingSet:
    """A direction rule: the step to the minimum over the support and the worst violators.

    A round sweeps the columns if that is the cheaper way, until sweeps fail or stop paying.
    """

    def __init__(self, objective: Objective, tol: float) -> None:
        self.objective, self.tol, self.store = objective, tol, _store(objective)
        self.least, self.idle = np.inf, 0

    def __call__(self, point: Point, progress: Progress) -> Array:
        columns, crowded = self._columns(point)
        self.idle += not (crowded or progress.gap > 0.5 or progress.gap < self.least / 2)
        self.least = min(self.least, progress.gap)
        if self.store is not None and self.idle < PATIENCE and self.store.suits(len(columns)):
            reduction = 0.05 if crowded else min(max(progress.wanted / 4, 0.01), 0.1)
            with np.errstate(all="ignore"):  # Whatever float32 cannot hold fails the round.
                step = Round(self.objective, self.store, point, columns).run(reduction)
            if step is not None and progress.decrease > 0:
                return step
            self.store = None
        tol = max(self.tol / 2, progress.gap * (0.3 if crowded else 0.003))
        return self._by_newton(point, columns, tol)

    def _by_newton(self, point: Point, columns: Array, tol: float) -> Array:
        part, rows = self._restricted(columns)
        direction, step = Proximal(part), self.objective.zeros()
        judge = judge_of(part, direction, tol)
        end = approach(part, part.at(point.theta[rows]), direction, judge, tol, ROUND_STEPS)[0]
        step[rows] = end.theta - point.theta[rows]
        return step

    def _columns(self, point: Point) -> tuple[Array, bool]:
        """The columns to work on, and whether some violators had to wait."""
        (m, n), norms = self.objective.samples.shape, self.objective.norms[:-1]
        used: Array = np.asarray(point.theta[:-1].reshape(n, -1).any(axis=1))
        pull = np.abs(point.gradient[:-1].reshape(n, -1)).max(axis=1) - self.objective.l1[:-1]
        waiting = (norms > 0) & ~used
        excess = np.divide(pull, norms, out=np.full(n, -np.inf), where=waiting)
        violators = int(np.count_nonzero(excess > 0))
        quota = max(int(used.sum()), FIRST_COLUMNS, int(min(8 * n**0.5, m / 2)))
        count = min(quota, 2 * violators + quota // 8, int(waiting.sum()))
        used[np.argpartition(-excess, min(count, n - 1))[:count]] = True
        return np.flatnonzero(used), violators > count

    def _restricted(self, columns: Array) -> tuple[Objective, Array | slice]:
        """The objective on those columns, and which rows of theta are its own."""
        objective, rows = self.objective, np.append(columns, -1)
        if len(columns) and not objective.samples.total(_too_large_to_copy, len(columns)):
            return objective.restricted(columns), rows
        kept = np.zeros(len(objective.norms))
        kept[rows] = 1
        terms = {name: getattr(objective, name) * kept for name in ("norms", "l1", "l2")}
        return replace(objective, **terms), slice(None)


def _store(objective: Objective) -> DenseColumns | SparseColumns | None:
    """Where to keep columns for sweeping. Rows on other machines cannot be swept."""
    X = getattr(objective.samples, "X", None)
    if X is None or objective.loss.outputs:
        return None
    if not isinstance(X, DenseMatrix):
        return SparseColumns(X, objective)
    capacity = min(2 * most_copied(X) // X.shape[0], X.shape[1])
    return DenseColumns(X, objective, capacity) if X.native else None


def _too_large_to_copy(part: Samples, k: int) -> bool:
    dense = isinstance(part.X.array, np.ndarray)
    return dense and part.shape[0] * k > most_copied(part.X)
