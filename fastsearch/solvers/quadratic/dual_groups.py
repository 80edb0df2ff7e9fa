"""The quadratic under a group penalty, by Newton's method on the groups' multipliers.

With A for the weighted columns, u for A (z - start) and c = corr - A'u, the optimum has
z_g = theta_g c_g, where theta_g >= 0 and |c_g| <= l1_g / (1 - l2_g theta_g) are complementary.
Eliminating u by K = I + A diag(theta) A' leaves one unknown for each group in use. Both systems
are far smaller than a support that outnumbers the rows, and their factors serve several alphas.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from fastsearch.data.blocks import ColumnBlock
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.penalties.group import GroupPenalty
from fastsearch.runtime.arrays import Array
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.quadratic.gram import GramQuadratic
from fastsearch.solvers.quadratic.sweeps import SweptQuadratic

MAX_STEPS = 40
STAGE = 1.2  # The most that the penalty falls by in one stage,
ROUGH = 0.01  # which leaves this share of a threshold as violation.
LONGEST_GUESS = 3  # In multiples of the last move.
PATIENCE = 3  # Failures in a row, after which only sweeps are tried.
FAR = 0.3  # A pull that misses its threshold by this share is beyond the steps' reach.
NEAR = 0.95  # A group whose pull is this share of its threshold may enter.
SPREAD = 0.15  # A group's correlation with the error in u is seldom more than this share of it.
FORCING = 0.03  # What the solve for the multipliers leaves of the error.
SLOW = 0.25  # Two steps that leave more of the error call for new factors,
STALE = 0.25  # and so does this relative change in theta, apart from its common growth.


class _Move(NamedTuple):
    """What a fall in the thresholds changed. The next is much the same."""

    fall: float
    z: Array
    u: Array
    corr: Array


class GroupNewtonQuadratic:
    """For least squares on a dense block. Sweeps bring a point near, and take over on failure."""

    def __init__(self, block: ColumnBlock, weights: Array, width: int) -> None:
        self._block = block
        self._roots = np.sqrt(weights)
        self._sweeps = SweptQuadratic(block, weights, False, width=width)
        self._factors: _Factors | None = None
        self._last: _Move | None = None
        self._trials = self._failures = 0

    def refresh(self) -> None:
        """Take in the columns that the block has gained."""
        self._sweeps.refresh()
        if (last := self._last) is not None:
            z = np.pad(last.z, (0, len(self._block) * self._sweeps.width - len(last.z)))
            self._last = last._replace(z=z, corr=-self._sweeps.correlate(last.u))

    def product(self, d: Array) -> Array:
        return self._sweeps.product(d)

    @np.errstate(all="ignore")  # Steps that run away leave z and corr as they were.
    def minimize(self, z: Array, corr: Array, penalty: Penalty, tol: float) -> bool:
        """The penalty falls by stages from where it would hold the point, as along a path."""
        assert isinstance(penalty, GroupPenalty)
        groups, (l1, l2) = penalty.groups, penalty.terms
        paying = l1 > 0
        above = (groups.norms(corr) / (l1 + l2 * groups.norms(z))).max(where=paying, initial=0)
        width = self._sweeps.width
        simple = (paying | (groups.sizes == 1)) & (width == 1 or groups.sizes == width)
        if not (0 < above < np.inf and simple.all()):
            return self._sweeps.minimize(z, corr, penalty, tol)
        if self._factors is None and above < tuning.SWEPT_PULL:
            self._trials += 1  # All these sweeps together cost no more than twice the factors.
            sweeps = self._trial(z, penalty) * 0.5 ** (self._trials - 1)
            if self._sweeps.minimize(z, corr, penalty, tol, sweeps):
                return True
        stages = int(np.log(max(above, 1)) / np.log(STAGE)) + 1
        for factor in np.geomspace(above, 1, stages + 1)[1:-1].tolist() if stages > 1 else ():
            rough = max(ROUGH * factor * l1[paying].min(), tol)
            if not self._stage(z, corr, penalty.times(factor), rough):
                break
        solved = self._stage(z, corr, penalty, tol)
        return solved or self._sweeps.minimize(z, corr, penalty, tol)

    def _trial(self, z: Array, penalty: GroupPenalty) -> float:
        used = penalty.groups.norms(z) > 0
        shape = len(self._roots), int(penalty.groups.sizes @ used), self._sweeps.width
        return plan.sweeps_per_multipliers(*shape, used.sum())

    def _stage(self, z: Array, corr: Array, penalty: GroupPenalty, tol: float) -> bool:
        if self._by_newton(z, corr, penalty, tol):
            return True
        self._last = None
        trial = self._trial(z, penalty)
        return any(
            self._sweeps.minimize(z, corr, penalty, tol, sweeps)
            or self._by_newton(z, corr, penalty, tol)
            for sweeps in (trial, 4 * trial)
        )

    def _by_newton(self, z: Array, corr: Array, penalty: GroupPenalty, tol: float) -> bool:
        A, groups, (l1, l2) = self._sweeps, penalty.groups, penalty.terms
        used = (groups.norms(z) > 0) & (l1 > 0)
        if self._failures >= PATIENCE or not used.any():
            return False
        fall = (groups.norms(corr) - l1 - l2 * groups.norms(z))[used].mean()
        last = self._last or _Move(np.inf, 0 * z, A.combine(0 * z), 0 * z)
        ratio = min(max(fall / last.fall, 0), LONGEST_GUESS)
        guess = penalty.stopped_at_kinks(z, z + ratio * last.z)
        at, u = _Multipliers(penalty, guess, corr + ratio * last.corr), ratio * last.u
        if not (at.fits(u.size) and (at.misses < FAR * at.level)[l1 > 0].all()):
            return False
        errors: list[float] = []
        w, move, renewals = z, 0 * u, 0
        for _ in range(MAX_STEPS):
            w, move = at.w, move + A.combine(at.w - w)  # Rounding then shrinks with the steps.
            errors.append(max(SPREAD * np.linalg.norm(u - move), at.misses.max()))
            if errors[-1] <= tol:
                exact = corr - A.correlate(move)
                if penalty.violation(at.w, exact).max() <= tol:
                    if fall > ROUGH * l1[used].mean():
                        self._last = _Move(fall, at.w - z, move, exact - corr)
                    z[:], corr[:], self._failures = at.w, exact, 0
                    return True
            if len(errors) > 2 and not errors[-1] <= SLOW * errors[-3]:
                self._factors, errors, renewals = None, errors[-1:], renewals + 1
            sound = errors[-1] < np.inf and at.theta.any() and renewals < PATIENCE
            if not (sound and at.fits(u.size)) or self._block.X.context.expired:
                break
            if self._factors is None or self._factors.follow(at) > STALE:
                self._factors = _Factors(self._block, self._roots, A.width, at)
            lengths, du = self._factors.step(at, u - move, FORCING * max(at.misses.max(), tol))
            u += du
            at.move(lengths, A.correlate(du))
        self._factors, self._failures = None, self._failures + 1
        return False


class _Multipliers:
    """theta and c, and what follows from them. A free group is one column. It has no theta, and
    its length and pull keep their signs."""

    def __init__(self, penalty: GroupPenalty, w: Array, c: Array) -> None:
        self.groups, (self._l1, self.l2) = penalty.groups, penalty.terms
        self.free, self._c = self._l1 == 0, c
        self.lengths = self._sizes(w)
        self.theta = np.where(self.free, 0, self.lengths / (self._l1 + self.l2 * self.lengths))
        self._derive()

    def move(self, lengths: Array, change: Array) -> None:
        """To those lengths |z_g|, and to c - change."""
        self.lengths, self._c = lengths, self._c - change
        # Under a ridge theta stays below 1 / l2, however long the step was.
        least = self.l2 * lengths + self._l1 / 2
        self.theta = np.where(
            self.free | (lengths == 0), 0, lengths / np.maximum(self._pull, least)
        )
        self._derive()

    def fits(self, rows: int) -> bool:
        """Whether the factors would be small enough, for so many entries of u."""
        return self.in_play.sum() <= min(tuning.GROUPS_PER_ROW * rows, tuning.MOST_GROUPS)

    def units(self, places: Array) -> Array:
        labels = self.groups.labels[places]
        return np.where(self.free[labels], 1, self._c[places] / self._pull[labels])

    def _sizes(self, x: Array) -> Array:
        return np.where(self.free, x[self.groups.starts], self.groups.norms(x))

    def _derive(self) -> None:
        free, theta, pull = self.free, self.theta, self._sizes(self._c)
        self._pull, self.lengths = pull, np.where(free, self.lengths, theta * pull)
        self.w = theta.repeat(self.groups.sizes) * self._c
        self.w[self.groups.starts[free]] = self.lengths[free]
        self.level = level = np.where(
            free, self.l2 * self.lengths, self._l1 / (1 - self.l2 * theta)
        )
        self.excess = pull - level
        self.misses = np.where(free | (theta > 0), np.abs(self.excess), self.excess)
        self.in_play = free | (theta > 0) | (pull > NEAR * level)


class _Factors:
    """K = R'R. A group's pull responds to u by its row of T, which is its columns' mix along that
    pull, times R^-1. With several targets a group is one column, and V holds the pull's direction.

    R is LAPACK's own float32 factor: `linalg`'s unpacks to float64, and takes 2.7 times as long at
    2,000 rows. If float32 cannot factor K, the steps are wild, and so they fail.
    """

    def __init__(self, block: ColumnBlock, roots: Array, width: int, at: _Multipliers) -> None:
        block.X.context.team.limit_blas()
        self._block, self._roots, self._theta = block, roots.astype(np.float32), at.theta
        self._width = width
        K = block.outer(roots, at.theta[at.groups.labels[::width]])
        K.flat[:: len(K) + 1] += 1
        self._R = lapack.spotrf(K.T, overwrite_a=True, clean=False)[0]
        self._scale = 1.0
        self._groups = np.zeros(0, np.int64)
        self._T = np.zeros((0, len(K)), np.float32)
        self._V = np.zeros((0, width), np.float32)
        self._lengths = GramQuadratic(np.zeros((0, 0), np.float32), block.X.context)

    def follow(self, at: _Multipliers) -> float:
        """Scale K to the trace that theta gives it, and return theta's relative change beyond."""
        m, sizes, old = len(self._R), at.groups.sizes // self._width, np.zeros(len(at.theta))
        old[: len(self._theta)] = self._theta
        trace = m + sizes @ at.theta
        self._scale = trace / (m + sizes @ old)
        return (sizes @ np.abs(at.theta - self._scale * old) + m * abs(self._scale - 1)) / trace

    def step(self, at: _Multipliers, error: Array, tol: float) -> tuple[Array, Array]:
        """The groups' next lengths, and the step in u, which is `error` above A (z - start)."""
        self._include(at)
        own, h = self._groups, self._divided(error, True).reshape(self._width, -1)
        moved, lengths = at.lengths[own], at.lengths.copy()
        excess = self._scale * at.excess[own] + np.einsum("gk,gk->g", self._T @ h.T, self._V)
        self._lengths.minimize(moved, excess, self._signs, tol)
        change = (self._V.T * (moved - lengths[own]).astype(np.float32)) @ self._T
        lengths[own] = moved
        return lengths, self._divided((change - h).reshape(error.shape), False) / self._scale

    def _divided(self, rows: Array, transposed: bool) -> Array:
        if rows.ndim == 1:
            return blas.strsv(self._R, rows, trans=transposed)
        return blas.strsm(1.0, self._R, rows.T, trans_a=transposed).T

    def _include(self, at: _Multipliers) -> None:
        wanted = at.in_play.copy()
        wanted[self._groups] = False
        if not len(new := np.flatnonzero(wanted)):
            return
        K, places = self._width, np.flatnonzero(wanted[at.groups.labels])
        units, ones = at.units(places), np.ones((len(new), 1))
        mix, V = (units, ones) if K == 1 else (ones[:, 0], units.reshape(-1, K))
        B = self._block.mixes(places[::K] // K, mix, at.groups.sizes[new] // K) * self._roots
        T, V = self._divided(B, True), V.astype(np.float32)
        cross, corner = T @ self._T.T, T @ T.T
        if K > 1:
            cross *= V @ self._V.T
            corner *= V @ V.T
        corner.flat[:: len(new) + 1] += (at.l2 / (1 - at.l2 * at.theta))[new]
        self._lengths.H = np.block([[self._lengths.H, cross.T], [cross, corner]])
        self._T, self._V = np.concatenate([self._T, T]), np.concatenate([self._V, V])
        self._groups = np.append(self._groups, new)
        none, lower = np.zeros(len(self._T)), np.where(at.free[self._groups], -np.inf, 0)
        self._signs = ElasticNetPenalty.of(none, none, lower)
