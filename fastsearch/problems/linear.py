"""Any datafit plus alpha times any penalty: its value, its KKT conditions and its certificate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan
from typing import Any

import numpy as np

from fastsearch.penalties.base import Penalty
from fastsearch.problems.certificate import NOT_CONVEX, Certificate, from_gap, without_bound
from fastsearch.problems.datafit import Datafit, Evaluation
from fastsearch.problems.gap import MOST_PINNED, DualPoint, duality_gap
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.problems.smooth.objective import Objective
from fastsearch.runtime.arrays import Array

# A penalty that is weaker than these drowns in the gradient's rounding error, so it counts as none.
LEAST_L1 = 1e-11  # Relative to the largest correlation,
LEAST_LINEAR_L1 = 1e-6  # or this, if the loss has no conjugate and its gap is linear in the error.
LEAST_L2 = 1e-20  # Relative to the curvature.
# A bound holds nothing back against less than this share of the slope, whose sign may be rounding
# error. So it is for a level at its bound, if the factor's other levels and the intercept are free.
WEAK_PUSH = 1e-7
NEWCOMERS = 10  # Coordinates that a solve may add to the support.
RIDGE_SHARE = 0.2  # Of what a ridge allows. The rest buys the coefficients most of a digit.


@dataclass(frozen=True)
class Assessment:
    """Figures for the B points of a batch."""

    alphas: Array
    losses: Array
    corr: Array  # (n, B)
    primal: Array
    gap: Array  # NaN where the loss is not convex.
    kkt_violation: Array  # In the units of X and y.
    violation: Array  # On columns of norm 1.
    excess: Array  # By how much each coordinate's pull passes its threshold, at worst.


class LinearProblem:
    """datafit(z) + alpha h(z) for any alpha. `penalty` is given on w and kept on z.

    With `over_alpha`, certificates report that divided by alpha: C times the loss plus the penalty.
    """

    def __init__(self, datafit: Datafit, penalty: Penalty, over_alpha: bool = False) -> None:
        self.datafit = datafit.with_norms_for(penalty)
        self.penalty_on_columns = penalty
        self._over_alpha = over_alpha

    @cached_property
    def penalty(self) -> Penalty:
        fit = self.datafit
        return fit.lift(self.penalty_on_columns).rescaled(fit.scale).on(fit.context.kernels)

    @cached_property
    def _free_below(self) -> Array:
        """The alpha below which each coordinate counts as unpenalised."""
        least = LEAST_L1 if self.datafit.has_conjugate else LEAST_LINEAR_L1
        l1, least_l1 = self.penalty.l1, least * self.datafit.slope_norm or 1
        with np.errstate(divide="ignore", over="ignore"):
            limits = 1 / np.maximum(l1 / least_l1, self.penalty.l2 / LEAST_L2)
        return np.where(np.isinf(l1), -1, limits)

    def factor(self, alpha: float) -> float:
        return 1 / alpha if self._over_alpha and alpha else 1.0

    def has_free(self, alpha: float) -> bool:
        return alpha <= self._free_below.max()

    def is_smooth(self, alpha: float) -> bool:
        penalty = self.penalty_on_columns
        return penalty.is_smooth if alpha else penalty.times(0.0).is_smooth

    def smooth_objective(self, alpha: float) -> Objective:
        assert isinstance(self.datafit, SmoothFit)
        return self.datafit.objective.penalised(self.penalty_on_columns, alpha, self.factor(alpha))

    def model(self, values: Array) -> tuple[Array, Any]:
        """As `Datafit.split`, but rescaling must not take a coefficient off its bound."""
        if self.penalty_on_columns.bounded:
            values = self.datafit.lift(self.penalty_on_columns).onto_bounds(values)
        return self.datafit.split(values)

    def allowed_violation(
        self, found: Assessment, coordinates: Array, Z: Array, gap: Array, strict: bool
    ) -> Array:
        """The KKT violation v that would leave each point about that gap.

        It adds up to v |z|_1 by Holder's inequality, and under a ridge at most sum v^2 / (2 l2).
        If `strict`, only the first counts, which gives the coefficients more digits.
        """
        fit, own = self.datafit, slice(len(self.datafit.intercepts), None)
        reach = np.abs(Z[:, own]).sum(axis=1) + 2 * fit.null_loss / (fit.slope_norm or 1) + 1e-300
        if not fit.has_conjugate:  # The loss's share is then linear too.
            primal = found.primal + 1e-300  # It is 0 for a target that is all zeros.
            reach *= primal / np.maximum(primal - found.losses, 0.01 * primal)
        l2 = self.penalty.l2[coordinates[own]]
        if strict or not (len(l2) and l2.min() > LEAST_L2):
            return gap / reach
        softness = np.einsum("bj,j", Z[:, own] != 0, 1 / l2) + NEWCOMERS / l2.min()
        return np.maximum(gap / reach, RIDGE_SHARE * np.sqrt(2 * gap * found.alphas / softness))

    @np.errstate(over="ignore", invalid="ignore")
    def assess(
        self, alphas: Array, coordinates: Array, Z: Array, stalled: Sequence[int] = ()
    ) -> Assessment:
        """Judge the rows of Z, which are 0 but on those coordinates, by one pass over X.
        The `stalled` ones also try a dual point that costs a Newton step."""
        at = self.datafit.evaluate(coordinates, Z)
        found = self.judge(alphas, coordinates, Z, at)
        for b in stalled if self.datafit.is_convex else ():
            z = np.zeros(self.datafit.size)
            z[coordinates] = Z[b]
            found.gap[b] = np.fmin(found.gap[b], self._stepped_gap(float(alphas[b]), z, at, b))
        return found

    def _stepped_gap(self, alpha: float, z: Array, at: Evaluation, b: int) -> float:
        penalty = self.penalty.times(alpha)
        slope = penalty.slope(z)
        moves = ((z != 0) | penalty.free) & ~penalty.is_blocked(z, at.corr[:, b] - slope)
        pinned = np.sort(penalty.with_companions(np.flatnonzero(moves)))
        dual = at.stepped_dual(b, pinned, slope[pinned]) if 0 < len(pinned) <= MOST_PINNED else None
        if dual is None or not np.abs(dual.corr - slope)[pinned].max() <= dual.radius:
            return np.inf
        dual.corr[pinned] = slope[pinned]
        return duality_gap(penalty, z, dual._replace(radius=0.0))

    def judge(self, alphas: Array, coordinates: Array, Z: Array, at: Evaluation) -> Assessment:
        free = self._refitted(alphas, coordinates, Z, at.corr, WEAK_PUSH)
        found = self._judge(alphas, coordinates, Z, at, free)
        if self.penalty.bounded:  # Between near-equal columns a weak push is no rounding error.
            fewer = self._refitted(alphas, coordinates, Z, at.corr, 0.0)
            if sum(map(len, fewer)) < sum(map(len, free)):
                other = self._judge(alphas, coordinates, Z, at, fewer)
                return replace(found, gap=np.fmin(found.gap, other.gap))
        return found

    def _judge(
        self, alphas: Array, coordinates: Array, Z: Array, at: Evaluation, free: list[Array]
    ) -> Assessment:
        excess = self.penalty.excess(at.corr, alphas)
        aimed = not self.datafit.has_conjugate
        aims = [
            self._aim(alpha, own, at.corr[own, b]) if aimed and len(own) else 0.0
            for b, (alpha, own) in enumerate(zip(alphas, free, strict=True))
        ]
        dual = at.dual_points(free, aims) if self.datafit.is_convex else None
        # Only coordinates that are in use, or may be past their threshold, add to the gap.
        outside = excess > 0
        if dual is not None and any(map(len, free)):
            same = np.may_share_memory(dual.corr, at.corr)
            nearest = excess if same else self.penalty.excess(dual.corr.T, alphas)
            outside |= nearest > -np.max(dual.radius) * self.penalty.largest_group**0.5
        outside[coordinates[Z.any(axis=0)]] = True
        relevant = self.penalty.with_companions(outside.nonzero()[0])
        places = np.empty(len(outside), np.int64)
        places.fill(len(relevant))
        places[relevant] = np.arange(len(relevant))
        z = np.zeros((len(Z), len(relevant) + 1))
        z[:, places[coordinates]] = Z
        z, penalty = z[:, :-1], self.penalty.take(relevant).times(alphas[:, None])
        primal = at.losses + penalty.value(z)
        violation = penalty.violation(z, at.corr[relevant].T)
        gap = np.full(len(Z), np.nan)
        if dual is not None:  # u = 0 is always feasible.
            gap = np.fmin(
                duality_gap(penalty, z, _restricted(dual, free, aims, relevant, places)), primal
            )
        kkt = (violation * self.datafit.norms[relevant]).max(axis=1, initial=0)
        worst = violation.max(axis=1, initial=0)
        return Assessment(alphas, at.losses, at.corr, primal, gap, kkt, worst, excess)

    def certificates(self, found: Assessment, tol: float) -> list[Certificate]:
        fit, proofs = self.datafit, []
        figures = found.alphas, found.primal, found.gap, found.kkt_violation, found.violation
        for alpha, primal, gap, kkt, violation in np.transpose(figures).tolist():
            factor = self.factor(alpha)
            if isnan(gap):
                measure = "relative gradient", violation / (fit.slope_norm or 1)
                proof = without_bound(factor * primal, factor * kkt, *measure, tol, NOT_CONVEX)
            else:
                rounding = factor * fit.rounding(primal)
                proof = from_gap(factor * primal, factor * gap, factor * kkt, tol, rounding)
            proofs.append(proof)
        return proofs

    def certify(self, alpha: float, values: Array, tol: float, extra: float = 0.0) -> Certificate:
        """The certificate of any point, whose loss exceeds the datafit's by `extra`."""
        fit = self.datafit
        coordinates = np.flatnonzero(values * fit.scale)
        z = self.penalty.onto_bounds(values * fit.norms)
        point = np.array([alpha]), coordinates, z[None, coordinates]
        found = self.assess(*point)
        if not self.certificates(found, tol)[0].converged:
            found = self.assess(*point, stalled=[0])
        penalty = fit.lift(self.penalty_on_columns).times(alpha)
        # z cannot express a coefficient on a constant column, which should be as near 0 as it may.
        best = penalty.project(np.where(fit.scale > 0, values, 0))
        if not np.array_equal(penalty.project(values), values):
            extra = np.inf
        elif not np.array_equal(best, values):
            extra += penalty.value(values) - penalty.value(best)
        found = replace(found, primal=found.primal + extra, gap=found.gap + extra)
        return self.certificates(found, tol)[0]

    def _aim(self, alpha: float, free: Array, corr: Array) -> Any:
        """The correlations that a dual point should have there, for a loss with no conjugate.
        Forcing a weakly penalised one to 0 would disturb the others by more than its gap bears."""
        limit = alpha * self.penalty.l1[free] / self.penalty.largest_group**0.5
        return corr.clip(-limit, limit)

    def _refitted(
        self, alphas: Array, coordinates: Array, Z: Array, C: Array, weak: float
    ) -> list[Array]:
        """For each point, the free coordinates that no bound holds back by more than `weak`."""
        candidates = (alphas.min() <= self._free_below).nonzero()[0]
        if len(candidates) == len(self.datafit.intercepts):
            return [candidates] * len(Z)
        z = np.zeros((len(Z), len(candidates)))
        present = alphas.min() <= self._free_below[coordinates]
        z[:, np.searchsorted(candidates, coordinates[present])] = Z[:, present]
        corr = C[candidates].T
        blocked = self.penalty.take(candidates).is_blocked(z, corr)
        if blocked.any():
            blocked &= np.abs(corr) > weak * self.datafit.slope_norm
        return [
            candidates[own] for own in (alphas[:, None] <= self._free_below[candidates]) & ~blocked
        ]


def _restricted(
    dual: DualPoint, free: list[Array], aims: list[Any], relevant: Array, places: Array
) -> DualPoint:
    corr = dual.corr[:, relevant]
    if not any(map(len, free)):
        return dual._replace(corr=corr)
    kept = np.ones((len(corr), len(relevant) + 1))
    aimed = np.zeros(kept.shape)
    points = np.arange(len(free)).repeat(list(map(len, free)))
    entries = points, places[np.concatenate(free)]
    kept[entries] = 0
    if aimed_at := [aim for aim in aims if isinstance(aim, np.ndarray)]:
        aimed[entries] = np.concatenate(aimed_at)
    return DualPoint(corr * kept[:, :-1] + aimed[:, :-1], dual.radius * kept[:, :-1], dual.loss_gap)
