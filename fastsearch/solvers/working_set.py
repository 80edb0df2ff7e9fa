"""The working-set loop, for any `LinearProblem` at one alpha or along a path of them.

A round admits the coordinates that violate their KKT conditions most, minimises over the working
set, and makes one pass over X for the exact gradient. That pass gives the duality gap, the next
violators, and the point that the next round refines. On a path, one pass serves a window of alphas.
"""

from dataclasses import dataclass
from math import inf

import numpy as np

from fastsearch.penalties.base import Penalty
from fastsearch.problems.linear import Assessment, LinearProblem
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.loop import Stopping
from fastsearch.solvers.solution import Solution
from fastsearch.solvers.subproblem import Subproblem
from fastsearch.solvers.trail import LONGEST_GUESS, Trail

ROUGH = 0.03  # The share of its violation that a rough solve leaves.
PATIENCE = 4  # Rounds without progress before rounding error takes the blame.
SAME = 1e-13  # Objectives that differ by less than this share are equal.
GAP_SHARE = 0.2  # Of tol, for what the inner solver's violations add to the gap.
FAR = 3.5  # A lone alpha is approached by continuation from more than this many times itself.
FORESEEN_SHARE = 0.75  # Of the coordinates that seem bound to enter, about this share does.
MOMENTUM = 0.85  # The share of their recent course that correlations keep.
EXHAUSTED = 0.5  # Once this share of its spare coordinates has entered, a working set lacks others.
RETRIES = 2  # On a path, a point that meets tol but lacks a coordinate gets these rounds more.


@dataclass
class _Task:
    """An alpha in progress, and its best point so far."""

    alpha: float
    solution: Solution
    stopping: Stopping
    primal: float = inf
    gap: float = inf
    violation: float = inf


class WorkingSet:
    """Row b of Z is the point for `open[b]`, on the subproblem's coordinates.

    A lone alpha with more violators than a round admits is approached by continuation, through
    larger ones: solved at once, it would overfit the small set and rank the other columns badly.
    """

    def __init__(
        self,
        problem: LinearProblem,
        subproblem: Subproblem,
        alphas: Array,
        tol: float,
        max_iter: int,
        window: int,
    ) -> None:
        self.problem = problem
        self.subproblem = subproblem
        self.tol = tol
        self.window = window
        self.context = problem.datafit.context
        self.tasks = [
            _Task(alpha, Solution(alpha), Stopping(self.context, max_iter, PATIENCE))
            for alpha in alphas.tolist()
        ]
        self.open = self.tasks[:1]
        self.waiting = self.tasks[1:]
        self.continuation = 0.0  # The alpha that stands in for a lone one.
        self.trail = Trail()

    def run(self, start: Array | None, history: History | None) -> list[Solution]:
        """`start` is a point z, by default the null model's."""
        datafit, penalty = self.problem.datafit, self.problem.penalty
        self.null_point = penalty.project(datafit.null_point)
        z = self.null_point if start is None else penalty.project(start)
        nonzero = (z != 0) | (self.null_point != 0)
        nonzero[datafit.intercepts] = False
        self.subproblem.add(datafit.intercepts)
        if _count(nonzero):
            self.subproblem.add(penalty.with_companions(nonzero.nonzero()[0]))
        self.Z = z[None, self.subproblem.coordinates]
        while True:
            found = self._assess()
            if self._retreat(found):
                found = self._assess()
            pending = self._review(found)
            if history is not None and (
                self.subproblem.records_start or self.open[0].stopping.steps
            ):
                kept = self.open[0].solution.certificate
                history.record(kept.primal, kept.gap)
            elif history is None:
                self.context.advance(len(self.open) - len(pending))
            if not (pending or self.waiting):
                return [task.solution for task in self.tasks]
            self._admit(found)
            self._improve(pending, found)

    def _alphas(self) -> Array:
        return np.array([task.alpha for task in self.open])

    def _assess(self) -> Assessment:
        stalled = [b for b, task in enumerate(self.open) if task.stopping.idle]
        found = self.problem.assess(self._alphas(), self.subproblem.coordinates, self.Z, stalled)
        found.excess[self.subproblem.coordinates] = -inf
        return found

    def _retreat(self, found: Assessment) -> bool:
        """Restart from the null model any point that is far worse. Rounding can leave a float32
        Hessian of nearly dependent columns indefinite, and then its minimiser runs away."""
        datafit = self.problem.datafit
        if found.primal.max() <= 2 * datafit.null_loss:
            return False
        feasible = np.array_equal(self.null_point, datafit.null_point)
        lost = ~(found.primal <= (2 * datafit.null_loss if feasible else np.finfo(float).max))
        if lost.any():
            self.Z[lost] = self.null_point[self.subproblem.coordinates]
            self.subproblem.refine()
            self.trail = Trail()
        return bool(lost.any())

    def _review(self, found: Assessment) -> list[int]:
        """Keep each alpha's best point, and return the places of those that go on."""
        coordinates, complete = self.subproblem.coordinates, not found.excess.max() > 0
        W, pending = self.Z * self.problem.datafit.scale[coordinates], []
        lacking = [False] * len(W) if complete or len(self.tasks) == 1 else self._lacking(found)
        proofs, losses = self.problem.certificates(found, self.tol), found.losses.tolist()
        errors = np.where(np.isnan(found.gap), found.violation, found.gap).tolist()
        for b, (task, primal) in enumerate(zip(self.open, found.primal.tolist(), strict=True)):
            proof, gap, best = proofs[b], errors[b], task.solution
            closer = gap < task.gap / 3 or found.violation[b] < task.violation / 10
            if complete and not (proof.converged or closer):
                self.subproblem.refine()
            progressed = not complete or primal < task.primal * (1 - SAME) or gap < task.gap / 2
            task.gap = min(task.gap, gap)
            task.violation = min(task.violation, found.violation[b])
            if proof.converged or primal <= task.primal * (1 + SAME):
                task.primal = primal
                best.coordinates, best.values = coordinates, W[b]
                best.loss = losses[b]
                best.certificate = proof
            retry = lacking[b] and 0 < task.stopping.steps <= RETRIES
            final = task.stopping.ended(best.certificate, proof.converged and not retry, progressed)
            if final is None:
                pending.append(b)
            else:
                best.certificate = final
                best.n_iter = task.stopping.steps
                best.plan = self.subproblem.plan
        return pending

    def _lacking(self, found: Assessment) -> list[bool]:
        """Which points should use a coordinate that the working set lacks."""
        outside = self.problem.penalty.with_companions(np.flatnonzero(found.excess > 0))
        penalty = self.problem.penalty.take(outside).times(found.alphas[:, None])
        return list(np.any(penalty.pull(found.corr[outside].T) > penalty.l1, axis=1).flat)

    def _admit(self, found: Assessment) -> None:
        """Add the coordinates nearest to entering, and set the continuation by those that wait."""
        penalty, subproblem = self.problem.penalty, self.subproblem
        coordinates, alpha = subproblem.coordinates, self.open[-1].alpha
        used = self.Z.any(axis=0) | (self.null_point[coordinates] != 0)
        used[: len(self.problem.datafit.intercepts)] = True
        excess = found.excess
        violators, quota = _count(excess > 0), subproblem.quota(penalty, used, alpha)
        count = min(quota, 2 * violators + quota // 4, _count(excess > -inf))
        previous, self.continuation = self.continuation, 0.0
        if not (count and (violators or self.waiting)) or self.context.expired:
            return
        kept = used
        if self.waiting:
            foreseen = self._foreseen(found)
            kept = _with_next_entrants(used, foreseen[coordinates])
            foreseen[coordinates] = -inf
            count = min(violators + int(FORESEEN_SHARE * _count(foreseen > 0)) + quota // 4, quota)
            count = min(count, _count(excess > -inf))
            excess = np.where(excess > 0, inf, np.where(excess > -inf, foreseen, -inf))
        crowded = subproblem.is_too_large(len(used) + count, _count(used))
        if crowded and 3 * _count(kept) < 2 * len(used):
            self._keep(np.isin(coordinates, penalty.with_companions(coordinates[kept])))
        ranked = np.argpartition(excess, -count)[-count:]
        new = penalty.with_companions(ranked)
        subproblem.add(new)
        self.Z = np.concatenate([self.Z, np.zeros((len(self.Z), len(new)))], axis=1)
        if violators > count and len(self.tasks) == 1 and subproblem.gains_by_continuation:
            l1 = penalty.l1[ranked[0]]
            level = min(alpha + (excess[ranked[0]] / l1 if l1 else 0), previous or inf)
            self.continuation = level / 2 if level > FAR * alpha else 0.0

    def _foreseen(self, found: Assessment) -> Array:
        """The excess at the next window's end, if the correlations keep their recent course."""
        last, earlier = found.alphas[-1], found.alphas[len(self.open) // 2 - 1]
        end = self.waiting[: self.window][-1].alpha
        ahead = (
            MOMENTUM * min((last - end) / (earlier - last), LONGEST_GUESS) if earlier > last else 0
        )
        corr = (1 + ahead) * found.corr[:, -1] - ahead * found.corr[:, len(self.open) // 2 - 1]
        return self.problem.penalty.excess(corr[:, None], np.array([end]))

    def _keep(self, kept: Array) -> None:
        self.subproblem.keep(kept)
        self.Z = np.ascontiguousarray(self.Z[:, kept])
        self.trail.keep(kept)

    def _tolerances(self, found: Assessment) -> tuple[Array, float]:
        """How small the violations must get: for each open alpha, and for new ones."""
        gaps = GAP_SHARE * self.tol * found.primal
        coordinates, strict = self.subproblem.coordinates, self.subproblem.has_cheap_digits()
        enough = self.problem.allowed_violation(found, coordinates, self.Z, gaps, strict)
        floor = 1e-16 * self.problem.datafit.slope_norm
        for_new, share = max(float(enough[-1]), floor), 0.25
        if len(self.tasks) == 1:
            accuracy = self.subproblem.accuracy(_count(self.Z), _count(found.excess > 0))
            if self.continuation or accuracy is None:
                enough = np.maximum(enough, ROUGH * found.violation)
            else:
                share = min(share, accuracy)
        if self.open[0].stopping.idle:
            # A very weak penalty on one column makes the gap far more sensitive than foreseen.
            enough = np.fmin(enough, found.violation * gaps / (found.gap + 1e-300))
        return np.maximum(np.minimum(enough, share * found.violation), floor), for_new

    def _improve(self, pending: list[int], found: Assessment) -> None:
        """Refine the pending points, and fill the window with new alphas, each from the last."""
        subproblem = self.subproblem
        tols, new_tol = self._tolerances(found)
        count = min(self.window - len(pending), len(self.waiting))
        source = pending + [len(self.open) - 1] * count
        self.open = [self.open[b] for b in pending] + self.waiting[:count]
        self.waiting = self.waiting[count:]
        Z = self.Z = self.Z[source]
        if self.context.expired or not len(subproblem.coordinates):
            return
        C = found.corr[subproblem.coordinates].T[source[: len(pending) + 1]]
        penalty = self.problem.penalty.take(subproblem.coordinates)
        support = _count(Z[-1])
        outside = subproblem.has_dear_solves() and found.excess.max() > -inf
        self.trail.crowded = support + EXHAUSTED * (Z.shape[1] - support) if outside else inf
        for b, task in enumerate(self.open[: len(pending)]):
            self._solve(task, Z[b], C[b], penalty, tols[source[b]], None)
            self.trail.revise(task.alpha, Z[b])
        if count:
            first = len(pending)
            if first and source[first] == source[first - 1]:
                Z[first], C[first] = Z[first - 1], C[first - 1]
            self._advance(first, C[first], penalty, new_tol)

    def _advance(self, b: int, corr: Array, penalty: Penalty, tol: float) -> None:
        """Solve the new alphas from place b on, until a point's support crowds the working set."""
        Z, alphas, trail = self.Z, self._alphas(), self.trail
        while b < len(Z):
            if b and (_count(Z[b - 1]) > trail.crowded or self.subproblem.wants_a_verdict):
                self.waiting = self.open[b:] + self.waiting
                self.open, self.Z = self.open[:b], Z[:b]
                return
            if done := self.subproblem.follow(Z[b:], corr, penalty, alphas[b:], tol, trail):
                for task in self.open[b : b + done]:
                    task.stopping.steps += 1
            else:
                task, done = self.open[b], 1
                self._solve(task, Z[b], corr, penalty, tol, trail.guess(Z[b], task.alpha, penalty))
                Z[b + 1 : b + 2] = Z[b]
            for last in range(b, b + done)[-2:]:
                trail.add(self.open[last].alpha, Z[last])
            b += done
            if self.context.expired:
                Z[b:] = Z[b : b + 1]
                return

    def _solve(
        self, task: _Task, z: Array, corr: Array, penalty: Penalty, tol: float, guess: Array | None
    ) -> None:
        own = penalty.times(max(task.alpha, self.continuation))
        if not self.subproblem.minimize(z, corr, own, tol, guess):
            self.subproblem.refine()
        task.stopping.steps += 1


def _with_next_entrants(used: Array, foreseen: Array) -> Array:
    """The coordinates in use, those foreseen to enter, and at least half as many idle ones."""
    nearness = np.where(used, inf, foreseen)
    return nearness >= np.sort(nearness)[-(3 * _count(used) // 2 + 1) :].min(initial=0)


def _count(values: Array) -> int:
    return int(np.count_nonzero(values))
