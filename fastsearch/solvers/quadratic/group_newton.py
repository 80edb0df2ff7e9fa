"""The quadratic on a Gram matrix under a group penalty: sweeps, and Newton steps between them.

Off 0 the penalty is smooth, with the curvature l1 / |z_g| across z_g and none along it. Once sweeps
have cost as much as factoring the Hessian on the nonzero groups, that is done. The factor then
serves later steps and solves, while sweeps look after the groups that come and go.
"""

from math import ceil, inf

import numpy as np

from fastsearch.penalties.group import GroupPenalty
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers import plan
from fastsearch.solvers.line_search import halvings
from fastsearch.solvers.quadratic.groups import CALL_NANOSECONDS, CYCLE, MAX_SWEEPS, Spectra

SLOW = 0.15  # A step that promises more than this share of what the last did is slow.
TRIALS = 8  # Of a step's length.
PLAIN_FACTORS = 8  # Most solves end within these. Dropping groups costs a factor for each.
MOST_FAILURES = 3  # Each doubles the wait for the next factor.
STEPS_PER_SOLVE = 4  # On a kept factor.


class GramGroups:
    """Each of H's columns may have a coordinate for each of several targets."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._spectra = Spectra()
        self._hessian: _Hessian | None = None
        self._credit = 0.0  # Nanoseconds that a new factor might have saved.
        self._failures = 0  # Of new factors in a row. Repeated groups make their steps wild.

    def follow(
        self, H: Array, Z: Array, corr: Array, penalty: GroupPenalty, alphas: Array, tol: float
    ) -> int:
        """As `Subproblem.follow`, while sweeps alone are the quickest way."""
        sweep, step, factor = _costs(H, Z[0])
        allowed = factor if self._hessian is None else STEPS_PER_SOLVE * step
        limits = ceil(min(allowed, CALL_NANOSECONDS) / sweep), ceil(CALL_NANOSECONDS / sweep)
        return self._sweep(H, Z, corr, penalty, alphas, tol, *limits)

    def minimize(self, H: Array, z: Array, corr: Array, penalty: GroupPenalty, tol: float) -> bool:
        left = MAX_SWEEPS
        factors = 0
        promise = inf
        while left > 0 and not self._context.expired:
            sweep, step, factor = _costs(H, z)
            sweeps = max(ceil(step / sweep / 2), 1)
            if self._hessian is None:
                sweeps = max(ceil(min(factor / 4, CALL_NANOSECONDS) / sweep), CYCLE)
            if self._sweep(H, z[None], corr, penalty, np.ones(1), tol, sweeps, sweeps):
                return True
            left -= sweeps
            before = promise
            promise = inf if self._hessian is None else self._step(H, z, corr, penalty, False)
            if not promise < SLOW * before:
                self._credit += sweeps * sweep + step * (self._hessian is not None)
            if self._credit > factor * 2**self._failures:
                self._credit = 0.0
                factors += 1
                drops = factors > PLAIN_FACTORS or left < MAX_SWEEPS / 2
                promise = -inf
                while promise == -inf and not self._context.expired:
                    self._hessian = _Hessian(H, z, penalty, self._context)
                    promise = self._step(H, z, corr, penalty, drops)
                self._failures = min(self._failures + 1, MOST_FAILURES) if promise == inf else 0
        return False

    def _sweep(
        self, H: Array, Z: Array, corr: Array, penalty: GroupPenalty, *settings: Array | float
    ) -> int:
        by_target = corr.reshape(len(H), -1).T.copy()
        sizes = penalty.groups.sizes // len(by_target)
        self._spectra.extend(sizes, lambda places: H[places[..., None], places[:, None]])
        follow = self._context.kernels.groups.follow
        done = follow(H, self._spectra.blocks, Z, by_target, penalty.terms, *settings)
        corr[:] = by_target.T.ravel()
        return done

    def _step(self, H: Array, z: Array, corr: Array, penalty: GroupPenalty, drops: bool) -> float:
        """Returns what the step promised. One that `drops` stops where a group reaches 0, if that
        is better, and returns -inf: more groups may be in use than the rows can determine."""
        assert self._hessian is not None
        lengths = penalty.pull(z)
        downhill = (corr - penalty.slope(z)) * (lengths > 0)
        d = self._hessian.solve(downhill) * (lengths > 0)
        value = penalty.value(z)

        def product(move: Array) -> Array:
            return (H @ move.reshape(len(H), -1).astype(H.dtype)).ravel()

        def offer(move: Array, change: Array) -> bool:
            better = penalty.value(z + move) - value < (corr - change / 2) @ move
            if better:
                z[:] += move
                corr[:] -= change
            return bool(better)

        if drops:
            growth = penalty.groups.sums(z * d)[penalty.groups.labels]
            shrinkage = -growth / (lengths + (lengths == 0)) ** 2 * (penalty.l1 > 0)
            if (most := shrinkage.max()) > 1:
                move = np.where(shrinkage == most, -z, d / most)
                if offer(move, product(move)):
                    return -inf
        change = product(d)
        taken = any(offer(t * d, t * change) for t in halvings(TRIALS))
        return downhill @ d if taken else inf


class _Hessian:
    """On the nonzero groups. With several targets it is one small matrix A for them all, less a
    term of rank one for each group, which Woodbury's identity handles."""

    def __init__(self, H: Array, z: Array, penalty: GroupPenalty, context: Context) -> None:
        from fastsearch.linalg import jittered_cholesky  # It loads SciPy, which the Lasso does not.

        K, lengths = len(z) // len(H), penalty.pull(z)
        S = self._places = np.flatnonzero(lengths)
        columns, labels = S[::K] // K, penalty.groups.labels[S[::K]]
        across = penalty.l1[S] / lengths[S]
        U = self._U = (np.sqrt(across) * z[S] / lengths[S]).reshape(-1, K)
        starts = self._starts = np.flatnonzero(np.diff(labels, prepend=-1))
        self._sizes = np.diff(starts, append=len(U))
        A = H[columns].take(columns, axis=1).astype(float)
        A.flat[:: len(A) + 1] += (across + penalty.l2[S])[::K]
        if K == 1:
            for own in map(slice, starts.tolist(), (starts + self._sizes).tolist()):
                A[own, own] -= U[own] * U[own].T
        jitter = 16 * float(np.finfo(H.dtype).eps)
        self._factor = jittered_cholesky(A, context, jitter) if len(S) else None
        if K > 1 and self._factor is not None:
            self._inverse = self._factor.inverse()
            coupling = np.add.reduceat(self._inverse * (U @ U.T), starts)
            coupling = np.add.reduceat(coupling, starts, axis=1)
            self._factor = jittered_cholesky(np.eye(len(starts)) - coupling, context)

    def solve(self, b: Array) -> Array:
        x, U = np.zeros(len(b)), self._U
        if self._factor is not None and U.shape[1] == 1:
            x[self._places] = self._factor.solve(b[self._places])
        elif self._factor is not None:
            d = self._inverse @ b[self._places].reshape(U.shape)
            along = self._factor.solve(np.add.reduceat((U * d).sum(axis=1), self._starts))
            x[self._places] = (d + self._inverse @ (U * along.repeat(self._sizes)[:, None])).ravel()
        return x


def _costs(H: Array, z: Array) -> tuple[float, float, float]:
    width = len(z) // len(H)
    return plan.group_costs(len(H), int(np.count_nonzero(z)) // width, width)
