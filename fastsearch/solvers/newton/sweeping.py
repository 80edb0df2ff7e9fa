"""Proximal Newton on a working set whose Gram matrix would cost more than sweeping its columns.

The columns are kept in float32. They give only the gradient's change since the round began, so
their rounding slows the rounds, as in iterative refinement, but does not move the answer.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from fastsearch.data.matrix import Matrix
from fastsearch.problems.smooth.gap import ROUNDING
from fastsearch.problems.smooth.objective import Expansion, Objective, Point, derivatives
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.lasso.sweeps import Columns, Descent
from fastsearch.solvers.newton.proximal import pending_move, scaled_penalty

ROUND_STEPS = 8
RELAXATION = 1.3  # On dense columns, coordinate steps this much too long converge the sooner.
CYCLES = 200  # Of several sweeps and an extrapolation, after which sweeps have failed.
SMALL_GRAM = 1 << 25  # Multiply-adds, up to which a Gram matrix is the better way.

Sweep = Callable[..., float]


class SupportDescent(Descent):
    """One sweep lets columns in, and the rest visit only the support. No sweep checks the others
    afterwards, since the next Newton step will."""

    def __init__(self, columns: Columns, *state: Any) -> None:
        super().__init__(columns._replace(curvature=columns.curvature / RELAXATION), *state)

    def run(self, context: Context) -> bool:
        self.sweep(np.arange(len(self.z)))
        for _ in range(CYCLES):
            if self.solved or context.expired:
                break
            self.accelerate(np.flatnonzero(self.z))
        return self.solved

    def sweep(self, chosen: Array) -> bool:
        self.solved = super().sweep(chosen)
        return self.solved


class DenseColumns:
    """(X - center) / norms, with each column gathered only once."""

    descent = SupportDescent
    forcing = 0.1  # What a step's sweeps leave of the KKT violation.

    def __init__(self, X: Matrix, objective: Objective, capacity: int) -> None:
        self.X, self.norms, self.kernels = X, objective.norms, X.context.kernels.columns
        self.store = np.empty((capacity, X.shape[0]), np.float32)
        self.slot, self.count, self.offset = np.full(X.shape[1], -1), 0, np.zeros(X.shape[1])
        self.center = self.offset if objective.center is None else objective.center

    def suits(self, k: int) -> bool:
        return k <= len(self.store) and self.X.shape[0] * k * k > SMALL_GRAM

    def select(self, columns: Array) -> None:
        new = columns[self.slot[columns] < 0]
        if self.count + len(new) > len(self.store):
            self.slot[:], self.count, new = -1, 0, columns
        X, terms = self.X, (new, self.center[new], 1 / self.norms[new])
        out, team = self.store[self.count : self.count + len(new)], X.context.team
        pieces = team.split(X.shape[0], 8 * out.size, 16)
        team.map(lambda at: self.kernels.gather(X.array[at], *terms, out[:, at]), pieces)
        self.slot[new], self.count = self.count + np.arange(len(new)), self.count + len(new)
        self.slots, self.cost = self.slot[columns], np.full(len(columns), X.shape[0])

    def weigh(self, roots: Array, r: Array) -> tuple[Array, Sweep]:
        sums = np.empty((3, len(self.slots)))
        team, weigh = self.X.context.team, partial(self.kernels.weigh_dense, self.store)
        pieces = team.split(len(self.slots), len(self.slots) * len(r))
        team.map(lambda at: weigh(self.slots[at], roots, r, sums[:, at]), pieces)
        return sums, partial(self.kernels.sweep_dense, self.store, self.slots, roots)


class SparseColumns:
    """X / norms, read where it lies. X exceeds the centred columns by `offset`."""

    descent = Descent
    forcing = 0.2

    def __init__(self, X: Any, objective: Objective) -> None:
        self.X, self.norms, self.context = (
            csc_array(X.sparse_columns(np.arange(X.shape[1])), X.shape),
            objective.norms,
            X.context,
        )
        self.offset = np.zeros(X.shape[1]) if objective.center is None else objective.center
        self.weighted = np.empty(self.X.size, np.float32), np.empty_like(self.X.indices)

    def suits(self, k: int) -> bool:
        return k > 0

    def select(self, columns: Array) -> None:
        self.starts, self.scale = self.X.indptr[columns], 1 / self.norms[columns]
        self.cost = self.X.indptr[columns + 1] - self.starts
        self.indptr = np.append(0, np.cumsum(self.cost)).astype(self.starts.dtype)

    def weigh(self, roots: Array, r: Array) -> tuple[Array, Sweep]:
        sums, rows = np.empty((3, len(self.cost))), np.column_stack([roots, r])
        X, kernels, team = self.X, self.context.kernels, self.context.team

        def task(at: slice) -> None:
            source = X.data, X.indices, self.starts[at], self.scale[at]
            target = *self.weighted, self.indptr[at.start : at.stop + 1]
            kernels.columns.weigh_sparse(*source, rows, *target, sums[:, at])

        team.map(task, team.split(len(self.cost), 8 * float(self.indptr[-1])))
        return sums, partial(kernels.coordinate.sweep_columns, *self.weighted, self.indptr)


class Round:
    """Damped steps in z = w * norms on some columns, and in the stored columns' intercept b."""

    def __init__(
        self, objective: Objective, store: DenseColumns | SparseColumns, point: Point, j: Array
    ) -> None:
        assert isinstance(point.rows, Expansion)
        store.select(j)
        self.objective, self.store, self.point, self.columns = objective, store, point, j
        self.first, self.penalty = point.rows, scaled_penalty(objective, j)
        self.z, self.b = point.theta[j] * objective.norms[j], 0.0
        self.scores, self.value = self.first.scores, point.loss + self.penalty.value(self.z)
        self.slope, self.curvature = self.first.slope, self.first.curvature
        gradient = point.gradient[j] + store.offset[j] * point.gradient[-1]
        self.first_gradient = gradient / objective.norms[j]

    def run(self, reduction: float) -> Array | None:
        """The step that cuts the KKT violation by that factor; None if the sweeps fail to."""
        target, forcing = 0.0, self.store.forcing
        for _ in range(ROUND_STEPS):
            self._linearise()
            violation = pending_move(self.z, self.g, self.model.curvature, self.penalty)
            target = target or reduction * violation
            if not (np.isfinite(violation) and self._step(max(forcing * violation, target))):
                if self.first.context.expired:
                    break
                return None
            if forcing * violation <= target:
                break
        step, j = self.objective.zeros(), self.columns
        step[j] = self.z / self.objective.norms[j] - self.point.theta[j]
        step[-1] = self.b + self.store.offset[j] @ step[j]
        return step

    def _linearise(self) -> None:
        """The quadratic model, with the intercept removed by centring under the curvature."""
        weights = self.curvature + 1e-10 * self.first.weights
        self.roots = np.sqrt(weights).astype(np.float32)
        change = (self.slope - self.first.slope).astype(np.float32)
        (sums, squares, cross), sweep = self.store.weigh(self.roots, change)
        inverse = 1 / weights.sum() if self.objective.norms[-1] else 0.0
        self.means, self.own_step = sums * inverse, -self.slope.sum() * inverse
        center = sums * inverse**0.5
        diagonal = np.maximum(squares - center**2, 1e-6 * squares + 1e-30)
        self.model = Columns(sweep, self.store.cost, center, diagonal)
        self.g = -(self.first_gradient + cross + sums * self.own_step)

    def _step(self, tol: float) -> bool:
        z, u = self.z.copy(), np.zeros(len(self.roots) + 1, np.float32)
        descent = self.store.descent(self.model, z, u, self.g, self.penalty, tol)
        if not descent.run(self.first.context):
            return False
        dz = z - self.z
        db = self.own_step - self.means @ dz
        change = np.divide(u[:-1], self.roots, out=np.zeros(len(u) - 1), where=self.roots > 0) + db
        noise = 1e-6 * (np.abs(self.slope) @ np.abs(change))  # From float32's scores.
        for t in 0.5 ** np.arange(30):
            scores, z = self.scores + t * change, self.z + t * dz
            slope, curvature, value = derivatives(self.first, self.objective.loss, scores)
            value += self.penalty.value(z)
            if value <= self.value * (1 + ROUNDING) + t * noise:
                self.z, self.b, self.scores, self.value = z, self.b + t * db, scores, value
                self.slope, self.curvature = slope, curvature
                return True
        return False
