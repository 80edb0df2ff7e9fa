"""Proximal Newton on a working set: each step minimises a quadratic model plus the true penalty.

A Gram matrix, with its Cholesky factor, serves from step to step and from alpha to alpha until the
steps slow down. It covers only the support and the coordinates nearest to joining it.
"""

from functools import partial

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.gap import ROUNDING
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.arrays import Array
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.line_search import halvings
from fastsearch.solvers.newton.compiled import CompiledSteps
from fastsearch.solvers.newton.restricted import (
    GatheredLoss,
    Linearisation,
    PassLoss,
    RestrictedLoss,
)
from fastsearch.solvers.quadratic import Quadratic
from fastsearch.solvers.quadratic.accelerated import MatrixFreeQuadratic
from fastsearch.solvers.quadratic.gram import GramQuadratic
from fastsearch.solvers.subproblem import Subproblem
from fastsearch.solvers.trail import Trail

MAX_STEPS = 30  # In one round.
SLOW = 0.5  # A step that leaves more of the KKT violation than this calls for a new Hessian.
SLOW_WHOLE = 0.25  # On factors, where rare levels' curvature drifts and a Hessian costs few steps.
WHOLE_ACCURACY = 3e-4  # For a first round with every column in play, which may then be the last.
GRAM_FORCING = 0.03  # What the inner solve leaves of that violation,
SWEEP_FORCING = 0.15  # and where each digit costs as much as the last.
ARMIJO = 0.1  # The least share of its first-order promise that a step must keep.
SURE = 1e-9  # A step that promises less of the objective is too short to judge by its value.
DAMPING = 1e-10, 0.1  # The range of the share of the mean curvature that is added to each row's.
UNSEEN = 1.1  # Each step that goes unchecked is taken to converge this much more slowly.
DEAR = 50  # Steps that one solve's Gram matrices may cost before it is judged alone.
STEPS_PER_SPECTRA = 4  # They take as long as the groups' eigenvectors do.
SPARE = 0.04  # Of the support's size, for coordinates that may soon join a Gram matrix,
FIXED_SPARE = 0.25  # and on a path where that cannot grow.


class ProximalNewton(Subproblem):
    records_start = False  # As under a smooth penalty.

    def __init__(self, fit: SmoothFit, on_path: bool) -> None:
        samples = fit.objective.samples
        self._local = samples if isinstance(samples, Samples) and fit.width == 1 else None
        X = None if self._local is None else self._local.X
        super().__init__(X is not None and plan.proximal_starts_precise(X))
        self.gains_by_continuation = X is None or plan.gains_by_continuation(X)
        self._fit = fit
        self._on_path = on_path
        self._few = min(tuning.FEW_COLUMNS, samples.shape[0] // 8)
        self._takes_all = X is not None and plan.gram_covers_all(X)
        self._spare = FIXED_SPARE if on_path and X is None else SPARE
        self._sweeps_work = True
        self._damping = DAMPING[0]
        self._reached = float(np.finfo(float).max)  # The loss where the last solve ended.
        self.forget()

    def forget(self) -> None:
        self._loss: RestrictedLoss | None = None
        self._compiled: CompiledSteps | None = None
        self._built = 0
        self._model: Quadratic | None = None
        self._chosen = np.zeros(0, np.int64)  # The places that the model covers.
        self._rate = 1.0  # The share of the violation that recent steps left.
        self._steps_left = -1.0  # Beyond the first at each alpha, until a new model would pay.

    def quota(self, penalty: Penalty, used: Array, alpha: float) -> int:
        m, n = self._fit.objective.samples.shape
        X = None if self._local is None else self._local.X
        light = self._on_path and X is not None and plan.is_light_path(X)
        if light or self._takes_all or n * self._fit.width <= 2 * tuning.FEW_COLUMNS:
            return 4 * self._fit.size  # A quarter of the quota is always admitted.
        return max(int(used.sum()), tuning.FEW_COLUMNS, int(min(8 * n**0.5, m / 2)))

    def is_too_large(self, k: int, used: int) -> bool:
        return k > max(4 * used, 8 * tuning.FEW_COLUMNS) and k < self._fit.size - 1

    def has_dear_solves(self) -> bool:
        return True

    def accuracy(self, support: int, violators: int) -> float | None:
        if self._takes_all and support <= len(self._fit.intercepts):
            return WHOLE_ACCURACY
        return 1.0 if self._takes_all or 8 * violators < support else None

    def follow(
        self, Z: Array, corr: Array, penalty: Penalty, alphas: Array, tol: float, trail: Trail
    ) -> int:
        if (steps := self._compiled_steps(penalty)) is None:
            return 0
        assert isinstance(penalty, ElasticNetPenalty)
        done = steps.follow(Z, corr, penalty, alphas, tol, trail)
        self.plan = plan.for_proximal_newton(steps.size, None, False, self._on_path)
        self._reached = -np.inf  # A guess from a point that is half solved would overshoot.
        return done

    def minimize(
        self, z: Array, corr: Array, penalty: Penalty, tol: float, guess: Array | None
    ) -> bool:
        if guess is None and (steps := self._compiled_steps(penalty)) is not None:
            assert isinstance(penalty, ElasticNetPenalty)
            solved = steps.minimize(z, corr, penalty, tol)
            self.plan = plan.for_proximal_newton(steps.size, None, False, self._on_path)
            if solved:
                return True
        return self._by_steps(z, corr, penalty, tol, guess)

    def _compiled_steps(self, penalty: Penalty) -> CompiledSteps | None:
        """Once they have failed, the steps in Python go on, with their safeguards and routes."""
        block, loss = self._current().block, self._fit.objective.loss
        if block is None or self._local is None or not loss.is_convex:
            return None
        if not loss.is_separable and len(self._fit.intercepts):
            return None
        if self._compiled is None:
            limit = plan.compiled_proximal_limit(block, penalty, self.precise, self._on_path)
            self._compiled = CompiledSteps(self._fit, self._local, block, limit) if limit else None
        return None if self._compiled is None or self._compiled.failed else self._compiled

    @np.errstate(over="ignore", invalid="ignore")  # A step that is too long is then shortened.
    def _by_steps(
        self, z: Array, corr: Array, penalty: Penalty, tol: float, guess: Array | None
    ) -> bool:
        loss = self._current()
        at = loss.at(z if guess is None else guess)
        defect, self.wants_a_verdict = None, False
        if guess is None:
            if loss.block is not None and not self.precise:
                defect = corr - at.corr  # From rounding the columns to float32.
        elif at.value + penalty.value(guess) <= self._reached + penalty.value(z):
            z[:] = guess
        else:
            at = loss.at(z)
        previous, stalls, spent = np.inf, 0, 0.0
        for count in range(MAX_STEPS):
            self._reached = at.value
            corr[:] = at.corr if defect is None else at.corr + defect
            violation = penalty.violation(z, corr)
            worst = violation.max()
            if 0 < previous < np.inf:
                self._rate = max(worst / previous, self._rate / 2)
            if worst <= tol or self._fit.context.expired:
                break
            slow = worst > (SLOW_WHOLE if self._takes_all else SLOW) * previous
            self._steps_left -= count > 0
            fresh = slow or self._steps_left < 0
            if not fresh and not self._covers(violation, max(tol, worst * SLOW / 4)):
                fresh = not self._grow(loss, z, corr, penalty)
            if fresh:
                self._renew(loss, at, z, corr, penalty)
                spent += self._steps_left
            self.wants_a_verdict = spent > DEAR
            end = self._model_minimiser(z, corr, penalty, tol, worst)
            if guess is not None and worst * self._rate <= tol:
                # The last of a path's steps goes unchecked, since the pass over X will judge it.
                self._reached -= corr @ (end - z)
                self._rate *= UNSEEN
                z[:] = end
                break
            before = at.value + penalty.value(z)
            t, at, after = self._advance(loss, at, z, end, corr, penalty, before, defect)
            stalls = stalls + 1 if slow and not after < before * (1 - ROUNDING) else 0
            if stalls > 1 or (fresh and t == 0):
                return False
            self._damping = min(
                max(self._damping * (0.1 if t == 1 else 2 / (t or 1)), DAMPING[0]), DAMPING[1]
            )
            previous = worst if t == 1 else 0.0
        return True

    def _current(self) -> RestrictedLoss:
        if self._loss is None:
            fit, local = self._fit, self._local
            self._loss = PassLoss(fit) if local is None else GatheredLoss(fit, local, self.precise)
        if len(self.coordinates) > self._built and not self._loss.extend(self.coordinates):
            self._loss = PassLoss(self._fit)
            self._loss.extend(self.coordinates)
        self._built = len(self.coordinates)
        return self._loss

    def _covers(self, violation: Array, level: float) -> bool:
        """Whether the model has every coordinate that is violated by more than that."""
        return np.count_nonzero(violation[self._chosen] > level) == np.count_nonzero(
            violation > level
        )

    def _renew(
        self, loss: RestrictedLoss, at: Linearisation, z: Array, corr: Array, penalty: Penalty
    ) -> None:
        intercepts, block, context = (
            np.arange(len(self._fit.intercepts)),
            loss.block,
            self._fit.context,
        )
        chosen = np.concatenate([intercepts, self._choose(z, corr, penalty, intercepts)])
        self.plan = self._plan_for(len(chosen), loss, penalty)
        self._chosen, self._steps_left = np.arange(len(z)), -1.0
        if self.plan.route == plan.PROXIMAL_GRAM:
            self._chosen = chosen
            grouped = penalty.largest_group > 1
            self._steps_left = plan.steps_per_gram(len(chosen), block, self._fit.samples, grouped)
            self._model = GramQuadratic(
                loss.gram(at, chosen, self._damping, not self.precise), context
            )
        elif self.plan.route == plan.PROXIMAL_SWEEPS:
            self._model = loss.swept(at, self._damping)
            if penalty.largest_group > 1:
                self._steps_left = STEPS_PER_SPECTRA
        else:
            self._model = MatrixFreeQuadratic(partial(loss.product, at), context)

    def _plan_for(self, k: int, loss: RestrictedLoss, penalty: Penalty) -> plan.Plan:
        block, sweeps = loss.block, False
        if block is not None and len(block) and self._sweeps_work:
            sweeps = plan.can_sweep(penalty, block.X, self.precise)
        return plan.for_proximal_newton(k, block, sweeps, self._on_path)

    def _grow(self, loss: RestrictedLoss, z: Array, corr: Array, penalty: Penalty) -> bool:
        chosen = np.concatenate([self._chosen, self._choose(z, corr, penalty, self._chosen)])
        suits = self._plan_for(len(chosen), loss, penalty).route == plan.PROXIMAL_GRAM
        H = loss.extended_gram(chosen) if suits else None
        if H is not None:
            assert isinstance(self._model, GramQuadratic)
            self._chosen, self._model.H = chosen, H
        return H is not None

    def _choose(self, z: Array, corr: Array, penalty: Penalty, known: Array) -> Array:
        """Beside the `known` places: the support, the worst violators and a few more."""
        nearness = np.where(z != 0, np.inf, penalty.pull(corr) - penalty.l1)
        nearness[known] = -np.inf
        support, violators = np.count_nonzero(z), np.count_nonzero(nearness > 0)
        count = min(violators, 2 * support + self._few) + int(self._spare * support) + 4
        unknown = np.count_nonzero(nearness > -np.inf)
        count = unknown if self._takes_all else min(count, unknown)
        return penalty.with_companions(np.argpartition(-nearness, count - 1)[:count])

    def _model_minimiser(
        self, z: Array, corr: Array, penalty: Penalty, tol: float, worst: float
    ) -> Array:
        assert self._model is not None
        chosen = self._chosen
        own = z[chosen]
        factored = self.plan.route == plan.PROXIMAL_GRAM and penalty.largest_group == 1
        inner_tol = max((GRAM_FORCING if factored else SWEEP_FORCING) * worst, tol / 2)
        solved = self._model.minimize(own, corr[chosen], penalty.take(chosen), inner_tol)
        self._sweeps_work &= solved or self.plan.route != plan.PROXIMAL_SWEEPS
        end = z.copy()
        end[chosen] = own
        return end

    def _advance(
        self,
        loss: RestrictedLoss,
        at: Linearisation,
        z: Array,
        end: Array,
        corr: Array,
        penalty: Penalty,
        before: float,
        defect: Array | None,
    ) -> tuple[float, Linearisation, float]:
        """Move z towards `end` by Armijo's rule. Returns the step's length, and the new point's
        linearisation and objective."""
        d = end - z
        end_penalty = penalty.value(end)
        promise = max(corr @ d + (before - at.value) - end_penalty, 0)
        tilt = 0.0 if defect is None else defect @ d
        noise = self._fit.rounding(before) + (promise < SURE * before) * SURE * before
        for t in halvings() if np.isfinite(promise) else ():
            new = end if t == 1 else z + t * d
            there = loss.at(new)
            after = there.value + (end_penalty if t == 1 else penalty.value(new))
            if after - t * tilt <= before - ARMIJO * t * promise + noise:
                z[:] = new
                return t, there, after
            if self._fit.context.expired:
                break
        return 0.0, at, before
