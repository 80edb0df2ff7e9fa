"""Least squares on a working set: one quadratic, in the form that the plan chooses."""

from math import inf, prod
from typing import Any

import numpy as np

from fastsearch.data.blocks import column_block, most_gathered
from fastsearch.data.samples import Samples
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.penalties.group import GroupPenalty
from fastsearch.problems.least_squares import LeastSquares, SquaredLoss
from fastsearch.runtime.arrays import Array
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.quadratic import Quadratic
from fastsearch.solvers.quadratic.accelerated import MatrixFreeQuadratic
from fastsearch.solvers.quadratic.gram import GramQuadratic
from fastsearch.solvers.quadratic.sweeps import SweptQuadratic
from fastsearch.solvers.subproblem import Subproblem
from fastsearch.solvers.trail import Trail

GRAM_ROUTES = plan.PACKED_GRAM, plan.STREAMED_GRAM
CHEAP_DIGITS = 0.1  # On a small support, another digit costs little beside the calls around it.
SPARE_DIGITS = 1e-6  # Where a solve is cheap, these may save a pass over X.


class LeastSquaresSubproblem(Subproblem):
    """`loss` speaks for the columns. Each has `width` coordinates, which are admitted together.

    Before a dear Gram matrix is formed, sweeps get as long as it would take. For the short rounds
    of a `small` fit, more of them count as dear.
    """

    def __init__(
        self, loss: SquaredLoss, width: int, penalty: Penalty, on_path: bool, small: bool = False
    ) -> None:
        rows = loss.samples
        self._loss = loss
        self._width = width
        self._on_path = on_path  # Only then does a solve start from the last one's correlations.
        self._penalty = penalty
        self._X = rows.X if isinstance(rows, Samples) else None
        super().__init__(plan.starts_precise(rows, width, penalty, small))
        self._trial_from = inf  # Columns.
        if self._X is not None and width == 1 and isinstance(penalty, ElasticNetPenalty):
            self._trial_from = plan.first_trial(self._X, small)
        self._crowded = False  # Whether the support outnumbers the rows.
        self._may_crowd = True
        self.forget()

    def forget(self) -> None:
        self._quadratic: Any = None
        self._store: Any = None  # Of gathered columns.
        self._built = 0  # How many of the columns the quadratic has.

    def quota(self, penalty: Penalty, used: Array, alpha: float) -> int:
        self._observe(alpha * penalty.l2[self.coordinates[used]])
        rows, width = self._loss.samples, self._width
        if rows is None:  # The Gram matrix of all the columns is at hand.
            return 4 * width * len(self._loss.scale)
        support = int(used.sum()) // width
        held = len(self.coordinates) // width
        route = self._route(2 * tuning.FEW_COLUMNS)
        quota = plan.column_quota(rows, self._penalty, width, support, held, route, self._crowded)
        return width * quota

    def is_too_large(self, k: int, used: int) -> bool:
        return self._route(k // self._width) == plan.MATRIX_FREE

    def has_cheap_digits(self) -> bool:
        return self.precise or self.has_newton_steps()

    def has_newton_steps(self) -> bool:
        return self._route(len(self.coordinates) // self._width) in GRAM_ROUTES

    def accuracy(self, support: int, violators: int) -> float | None:
        k, rows = len(self.coordinates) // self._width, self._loss.samples
        if not self.has_newton_steps():
            return None  # Without Newton steps each digit costs the same, so rounds come free.
        if not (rows is None or 4 * violators < support or support**2 * k < 2 * prod(rows.shape)):
            return None
        return SPARE_DIGITS if self._X is not None and k**3 < 2 * self._X.size else 1.0

    def follow(
        self, Z: Array, corr: Array, penalty: Penalty, alphas: Array, tol: float, trail: Trail
    ) -> int:
        quadratic = self._current()
        if isinstance(quadratic, GramQuadratic):
            # Sweeps stop at tol, which the first alpha has set, and Newton's steps go beyond it.
            if isinstance(penalty, GroupPenalty):
                tol *= max(alphas[-1] / (alphas[0] or 1), CHEAP_DIGITS**2) ** 0.5
            return quadratic.follow(Z, corr, penalty, alphas, tol)
        return 0

    def minimize(
        self, z: Array, corr: Array, penalty: Penalty, tol: float, guess: Array | None
    ) -> bool:
        quadratic = self._current()
        # `follow` has made its own guess, and so do the groups' multipliers.
        factored = self.plan.route in (*GRAM_ROUTES, plan.GROUP_NEWTON)
        if guess is not None and not factored:
            corr -= quadratic.product(guess - z)
            z[:] = guess
        if self.plan is plan.SWEEPS_FIRST:
            support = None if guess is None else int(np.count_nonzero(z))
            sweeps = plan.trial_sweeps(self._store, support)
            if self._quadratic.minimize(z, corr, penalty, tol, sweeps):
                return True
            self._trial_from = 2 * len(z)
        elif self.plan.route == plan.DUAL_NEWTON and self.precise:
            if quadratic.minimize(z, corr, penalty, tol):
                return True
            self._crowded = self._may_crowd = False  # Columns of very unequal units defeat it.
        elif guess is not None and not factored and np.count_nonzero(z) < tuning.CHEAP_SUPPORT:
            tol *= CHEAP_DIGITS
        return self._current().minimize(z, corr, penalty, tol)

    def _observe(self, l2: Array) -> None:
        """Take the l2 penalties of the support. Where it outnumbers the rows, its Gram matrix is
        larger than its columns. Going back takes half the threshold, since each change costs."""
        if self._X is None or not self._may_crowd:
            return
        m = self._X.shape[0]
        if isinstance(self._penalty, GroupPenalty):  # A group's own curvature serves as a ridge.
            self._crowded |= self._penalty.largest_group > 1 and len(l2) > m * self._width
        elif isinstance(self._penalty, ElasticNetPenalty) and self._width == 1 and len(l2) > m:
            total = np.median(l2) * len(l2) * (1 + self._crowded)
            self._crowded = bool(total > (0 if m <= tuning.DUAL_ROWS else tuning.RIDGE_FOR_SWEEPS))

    def _plan_for(self, k: int) -> plan.Plan:
        swept = self._width == 1 or isinstance(self._penalty, GroupPenalty)
        penalty, X = self._penalty if swept else None, self._X
        usual = plan.for_least_squares(self._loss.samples, k, penalty, self.precise, self._crowded)
        if X is None or k < self._trial_from or usual.route not in GRAM_ROUTES:
            return usual
        fits = plan.can_sweep(self._penalty, X, self.precise) and k <= most_gathered(X)
        return plan.SWEEPS_FIRST if fits else usual

    def _route(self, k: int) -> str:
        return self._plan_for(k).route

    def _current(self) -> Quadratic:
        k = len(self.coordinates) // self._width
        before, self.plan = self.plan, self._plan_for(k)
        if k > self._built or self.plan.route != before.route:
            if self.plan.route != before.route:
                self.forget()
            self._extend(self.coordinates[:: self._width] // self._width)
            self._built = k
        return self._quadratic

    def _extend(self, columns: Array) -> None:
        loss, route, new = self._loss, self.plan.route, columns[self._built :]
        dtype = np.float64 if self.precise else np.float32
        rows: Any = loss.samples
        if route == plan.MATRIX_FREE:
            self._quadratic = MatrixFreeQuadratic(lambda d: self._product(columns, d), loss.context)
        elif route in (plan.SWEEPS, plan.DUAL_NEWTON, plan.GROUP_NEWTON):
            if self._store is None:
                self._store = column_block(rows.X, loss.center, loss.scale, dtype)
            self._store.extend(new)
            if self._quadratic is None:
                self._quadratic = self._on_columns(rows.weights)
            else:
                self._quadratic.refresh()
        else:
            if route == plan.PACKED_GRAM and self._store is None:
                self._store = rows.X.growing_gram(rows.weights, loss.center, loss.scale, dtype)
            H = loss.gram(columns, dtype) if self._store is None else self._store.extend(new)
            self._quadratic = self._quadratic or GramQuadratic(H, loss.context)
            self._quadratic.H = H

    def _on_columns(self, weights: Array) -> Quadratic:
        if self.plan.route == plan.SWEEPS:
            centred = bool(self._loss.center.any())
            return SweptQuadratic(self._store, weights, centred, self._on_path, self._width)
        # These load SciPy.
        from fastsearch.solvers.quadratic.dual_groups import GroupNewtonQuadratic
        from fastsearch.solvers.quadratic.dual_newton import DualNewtonQuadratic

        if self.plan.route == plan.DUAL_NEWTON:
            return DualNewtonQuadratic(self._store, weights)
        return GroupNewtonQuadratic(self._store, weights, self._width)

    def _product(self, columns: Array, d: Array) -> Array:
        assert isinstance(self._loss, LeastSquares)
        full = np.zeros((self._width, len(self._loss.scale)))
        full[:, columns] = d.reshape(len(columns), -1).T
        return np.array([self._loss.hessian_product(z)[columns] for z in full]).T.ravel()
