"""The working-set loop, for one alpha or a path of them.

A round admits the columns that violate their KKT conditions most, minimises over the working set,
and makes one pass over X for the exact gradient. That pass gives the duality gap, the next
violators, and the point that the next round refines. On a path, one pass serves a window of alphas.
"""

from dataclasses import dataclass, field
from math import inf

import numpy as np

from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.lasso import Assessment, LassoProblem
from fastsearch.problems.penalty import Penalty
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.lasso.working_set import WorkingSet

WINDOW = 16  # Alphas per pass over X.
ROUGH = 0.03  # The share of its violation that a rough solve leaves.
PATIENCE = 4  # Rounds without progress before rounding error takes the blame.
UNJUDGED = Certificate(inf, -inf, inf, inf, False, "Not converged: no objective was finite.")


@dataclass
class Solution:
    """The best point so far at one alpha: coefficients w on `columns`, and 0 elsewhere."""

    alpha: float
    n_iter: int = 0
    primal: float = inf
    gap: float = inf
    idle: int = 0
    columns: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    w: Array = field(default_factory=lambda: np.zeros(0))
    certificate: Certificate = UNJUDGED


def coefficient_matrix(solutions: list[Solution], n: int) -> Array:
    """The solutions as the columns of an array with n rows."""
    W = np.zeros((len(solutions), n))
    for row, solution in zip(W, solutions, strict=True):
        row[solution.columns] = solution.w
    return W.T


def solve_path(
    problem: LassoProblem,
    alphas: Array,
    tol: float,
    max_iter: int,
    start: Array | None = None,
    history: History | None = None,
) -> list[Solution]:
    """Minimise at each of the falling alphas, from the coefficients `start`."""
    return _Window(problem, alphas, tol, max_iter, start).run(history)


class _Window:
    """The alphas in progress. Row b of Z is the point for `open[b]`, on the working set.

    A lone alpha with more violators than a round admits is approached through larger ones, its
    waypoints: solved at once, it would overfit the small set and rank the other columns badly.
    """

    def __init__(
        self, problem: LassoProblem, alphas: Array, tol: float, max_iter: int, start: Array | None
    ) -> None:
        self.problem, self.tol, self.max_iter = problem, tol, max_iter
        self.context, self.working = problem.loss.context, WorkingSet(problem.loss)
        self.width = WINDOW if problem.loss.samples else 8 * WINDOW
        self.waypoint = 0.0
        self.solutions = [Solution(alpha) for alpha in alphas.tolist()]
        self.open, self.waiting = self.solutions[:1], self.solutions[1:]
        z = np.zeros(len(problem.loss.scale)) if start is None else start * problem.loss.norms
        z = np.where(np.isinf(problem.penalty.l1) | (problem.penalty.positive & (z < 0)), 0, z)
        self.working.add(np.flatnonzero(z))
        self.Z = z[None, self.working.columns]

    def run(self, history: History | None) -> list[Solution]:
        while True:
            found, G = self._assess()
            if self._retreat(found):
                found, G = self._assess()
            pending = self._review(found, complete=found.excess.max() <= 0)
            if history is not None:
                history.record(found.primal[0], found.gap[0])
            else:
                self.context.advance(len(self.open) - len(pending))
            if not (pending or self.waiting):
                return self.solutions
            self._admit(found.excess)
            self._improve(pending, G[self.working.columns].T.copy(), found)

    def _assess(self) -> tuple[Assessment, Array]:
        columns, alphas = self.working.columns, np.array([s.alpha for s in self.open])
        with np.errstate(over="ignore", invalid="ignore"):
            L, G = self.problem.loss.evaluate(columns, self.Z)
            found = self.problem.assess(alphas, columns, self.Z, L, G)
        found.excess[columns] = -inf
        return found, G

    def _retreat(self, found: Assessment) -> bool:
        """Restart from 0 any point that is far worse than 0. Rounding can leave a float32 Hessian
        of nearly dependent columns indefinite, and then its minimiser runs away."""
        lost = ~(found.primal <= 2 * self.problem.loss.null_loss)
        if lost.any():
            self.Z[lost] = 0
            self.working.sharpen()
        return bool(lost.any())

    def _review(self, found: Assessment, complete: bool) -> list[int]:
        """Keep each alpha's best point, and return the places of those that go on."""
        converged, expired = self.problem.converged(found, self.tol), self.context.expired
        W, pending = self.Z * self.problem.loss.scale[self.working.columns], []
        for b, s in enumerate(self.open):
            primal, gap = float(found.primal[b]), float(found.gap[b])
            if complete and not converged[b] and not gap < s.gap / 3:
                self.working.sharpen()
            s.idle = 0 if primal < s.primal * (1 - 1e-13) or gap < s.gap / 2 else s.idle + complete
            s.gap = min(s.gap, gap)
            if converged[b] or primal <= s.primal * (1 + 1e-13):
                s.primal, s.columns, s.w = primal, self.working.columns, W[b]
                s.certificate = self.problem.certificate(found, b, self.tol)
            spent = s.n_iter >= self.max_iter
            if converged[b] or expired or spent or s.idle >= PATIENCE:
                s.certificate = explain(s.certificate, expired, spent)
            else:
                pending.append(b)
        return pending

    def _admit(self, excess: Array) -> None:
        """Add the columns nearest to entering, and set the waypoint by those that must wait."""
        used = np.asarray(self.Z.any(axis=0))
        self.working.observe(
            self.open[-1].alpha * self.problem.penalty.l2[self.working.columns[used]]
        )
        violators, quota = _count(excess > 0), self.working.quota(_count(used))
        count = min(quota, 2 * violators + quota // 4, _count(excess > -inf))
        previous, self.waypoint = self.waypoint, 0.0
        if not (count and (violators or self.waiting)) or self.context.expired:
            return
        if self.working.too_large(len(used) + count) and 2 * _count(used) < len(used):
            self.working.keep(used)
            self.Z = self.Z[:, used]
        ranked = np.argpartition(excess, -count)[-count:]
        self.working.add(np.sort(ranked))
        self.Z = np.hstack([self.Z, np.zeros((len(self.Z), count))])
        l1 = self.problem.penalty.l1[ranked[0]]
        if violators > count and len(self.solutions) == 1:
            level = self.open[0].alpha + (excess[ranked[0]] / l1 if l1 else 0)
            level = min(level, previous or inf)
            self.waypoint = level / 2 if level > 3.5 * self.open[0].alpha else 0.0

    def _tolerances(self, found: Assessment) -> Array:
        """How small the violations must get. A violation v adds up to about v |z|_1 to the gap."""
        reach = np.abs(self.Z).sum(axis=1) + self.problem.y_norm
        enough = 0.1 * self.tol * found.primal / (reach + 1e-300)
        if len(self.solutions) == 1:
            support, violators = _count(self.Z), _count(found.excess > 0)
            exact = not self.waypoint and self.working.worth_solving(support, violators)
            enough = np.clip(enough, 0 if exact else ROUGH * found.violation, found.violation / 4)
            if exact and self.working.is_cheap:  # More digits now may save a pass over X.
                enough = np.minimum(enough, 1e-6 * found.violation)
        return np.maximum(enough, 1e-16 * reach)

    def _improve(self, pending: list[int], G: Array, found: Assessment) -> None:
        """Refine the pending points, and fill the window with new alphas, each from the last."""
        last, count = len(self.open) - 1, min(self.width - len(pending), len(self.waiting))
        source, tols = pending + [last] * count, self._tolerances(found)
        self.open = [self.open[b] for b in pending] + self.waiting[:count]
        self.waiting, Z, G = self.waiting[count:], self.Z[source], G[source]
        self.Z = Z
        if self.context.expired or not len(self.working.columns):
            return
        quadratic, alphas = self.working.quadratic(), np.array([[s.alpha] for s in self.open])
        h = self.problem.penalty.take(self.working.columns).times(np.maximum(alphas, self.waypoint))
        for b, solution in enumerate(self.open):
            if b and source[b] == source[b - 1]:
                Z[b], G[b] = Z[b - 1], G[b - 1]
            penalty = Penalty(h.l1[b], h.l2[b], h.positive)
            if not quadratic.minimize(Z[b], G[b], penalty, tols[source[b]]):
                self.working.sharpen()
            solution.n_iter += 1


def _count(values: Array) -> int:
    return int(np.count_nonzero(values))
