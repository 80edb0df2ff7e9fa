"""Coordinate ascent on the linear SVM's dual: one row's multipliers at a time, keeping w current.

A free intercept ties the multipliers by sum a y = 0. The method of multipliers unties them:
b = b0 + rho sum a y acts as one more column, and b0 moves to b after each round.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fastsearch.data.lines import Lines
from fastsearch.kernels.reference.dual_ascent import HINGE, SQUARED_HINGE
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.hinge import Hinge, Judged, Pair, fresh_pairs
from fastsearch.runtime.arrays import Array, aligned_zeros
from fastsearch.runtime.threads import MAX_CALL_WORK
from fastsearch.solvers.dual.methods import Budget

MOST_RELAXATION = 1.7  # Approached as the rows' squares outweigh the loss's own curvature.
HINGE_RELAXATION = 1.35
REACH = 2.0  # Rows stay in play within this many typical violations of leaving their bound.
FOCUS = 1.3  # Rows beyond this many typical violations get extra sweeps.
INTERCEPT_SHARE = 0.1  # Of a row's square, which the intercept's column gets.
VISIT_WORK = 16  # Entries that take as long to read as a row's multiplier does to move.
GATHERED_WORK = 1 << 20  # Entries copied at a time, where the rows cannot be read in place.
MOST_PROGRESS = 1e-5  # A run of sweeps multiplies the gap by this at best, before it is judged,
LEAST_PROGRESS = 0.3  # and by this at worst.
SINGLE_TOL = 1e-5  # Down to this relative gap, w may be float32,
SINGLE_RANGE = 1e6  # provided that C |x|^2 and |x|^2 are within this factor of 1.


class Ascent:
    """K machines on the same rows. The signed `costs` and `a` have a column for each."""

    def __init__(
        self,
        lines: Lines,
        kind: int,
        costs: Array,
        goals: Array,
        fit_intercept: bool,
        seed: int,
    ) -> None:
        self.lines = lines
        self.seed = seed
        self.passes = 0.0  # The work so far, in sweeps over all of X.
        self._problem = goals, costs, kind
        total = np.abs(costs[:, 0]).sum()
        # Small beside a row's square, yet enough for the multipliers to move b by 1.
        rho = fit_intercept * (INTERCEPT_SHARE * lines.mean_square + 1 / total)
        self._stiffness = 2 * total / len(costs) * lines.mean_square
        relaxation = 1 + (MOST_RELAXATION - 1) * self._stiffness / (self._stiffness + 6)
        radius = fit_intercept * lines.mean_square
        self._settings = np.array(
            [
                rho,
                relaxation if kind == SQUARED_HINGE else HINGE_RELAXATION,
                REACH,
                FOCUS,
                radius,
                1,
            ]
        )

    def begin(
        self, a: Array, W: Array, b: Array, duals: Array, violations: Array, tol: float
    ) -> None:
        """From feasible multipliers, their W = X'(a y) and their dual values."""
        lines = self.lines
        n, K = W.shape
        moderate = min(self._stiffness, lines.mean_square) > 1 / SINGLE_RANGE and (
            max(self._stiffness, lines.mean_square) < SINGLE_RANGE
        )
        single = tol >= SINGLE_TOL and moderate and lines.gains_by_float32(K)
        dtype = np.dtype(np.float32 if single else np.float64)
        lanes = lines.X.context.kernels.dual_ascent.ROW_BYTES // dtype.itemsize if K > 1 else 1
        self._W = aligned_zeros((n, -(-K // lanes) * lanes), dtype)
        if a.any():
            self._W[:, :K] = W
        self.a = np.array(a, order="C")
        self._state = np.zeros((4, K))
        self._state[0], self._state[2] = b, np.maximum(duals, 0)
        self._violations = violations

    @property
    def W(self) -> Array:
        return self._W[:, : self.a.shape[1]].astype(np.float64)

    @property
    def b(self) -> Array:
        return self._state[0].copy()

    def run(self, tol: float, budget: float) -> None:
        """Until the gaps that a round meets are within tol, or `passes` reaches the budget."""
        X, m = self.lines.X, len(self.a)
        row_work = (X.size / X.shape[0] + VISIT_WORK) * (1 + self.a.shape[1] // 8)
        per_call = (MAX_CALL_WORK if self.lines.whole else GATHERED_WORK) / row_work
        pieces = min(int(m / per_call / 2) + 1, m)
        self._settings[-1] = 1 / pieces
        while self.passes < budget and not X.context.expired:
            gaps = 0
            for k in range(pieces):
                most = min(per_call, (budget - self.passes) * X.shape[0]) if pieces == 1 else 0
                self.passes += self._ascend(np.arange(k, m, pieces), tol, most) / X.shape[0]
                gaps = gaps + self._state[3]
                if X.context.expired:
                    break
            if not (gaps > tol * self._state[2]).any():
                break

    def _ascend(self, rows: Array, tol: float, most: float) -> int:
        lines, (goals, costs, kind) = self.lines, self._problem
        ascend = lines.X.context.kernels.dual_ascent.ascend
        self.seed += 1
        if packed := lines.single if self._W.dtype == np.float32 else lines.whole:
            whole = *packed, lines.squares, goals, costs, kind, self._settings, rows
            return ascend(
                *whole, tol, most, self.seed, self.a, self._W, self._state, self._violations
            )
        own = rows % lines.X.shape[0]
        a, violations = self.a[rows], self._violations[rows]
        problem = (
            *lines.some(own),
            lines.squares[own],
            goals[rows],
            costs[rows],
            kind,
            self._settings,
        )
        everyone = np.arange(len(rows))
        visits = ascend(
            *problem, everyone, tol, most, self.seed, a, self._W, self._state, violations
        )
        self.a[rows], self._violations[rows] = a, violations
        return max(visits, len(rows))


def _ascent_of(problems: Sequence[Hinge], lines: Lines, seed: int) -> Ascent:
    first = problems[0]
    costs = np.column_stack([p.costs * p.signs for p in problems])
    kind = SQUARED_HINGE if first.squared else HINGE
    return Ascent(lines, kind, costs, first.goals_of(slice(None)), first.fit_intercept, seed)


def goal_after(proof: Certificate, tol: float) -> float:
    """The relative gap at which the next run of sweeps ends."""
    gap = proof.gap / (proof.primal or 1)
    return min(max(tol, MOST_PROGRESS * gap), LEAST_PROGRESS * gap)


def coordinate_steps(
    problem: Hinge, lines: Lines, budget: Budget, start: Judged
) -> Iterator[Judged]:
    """Better and better pairs, until they have cost the budget's passes over X."""
    if not budget.passes:
        return
    ascent = _ascent_of([problem], lines, budget.seed)
    tol, step = budget.tol, start
    while ascent.passes < budget.passes:
        pair, proof, _ = step
        goal = goal_after(proof, tol)
        state = pair.a[:, None], pair.dual_w[:, None], np.array([pair.b]), np.array([proof.dual])
        ascent.begin(*state, _violations(problem, pair), min(goal, tol))
        ascent.run(goal, budget.passes)
        step = problem.judged(problem.pair(ascent.W[:, 0], ascent.b[0], ascent.a[:, 0]), tol)
        yield problem.mended(step, tol)


def side_by_side(
    problems: Sequence[Hinge], lines: Lines, budget: Budget
) -> tuple[list[Pair], float]:
    """Fresh pairs for machines that start from 0 and share every pass over X, and its cost."""
    (m, n), K = lines.X.shape, len(problems)
    ascent = _ascent_of(problems, lines, budget.seed)
    goal = max(budget.tol, MOST_PROGRESS)
    ascent.begin(
        np.zeros((m, K)), np.broadcast_to(0.0, (n, K)), np.zeros(K), np.zeros(K), np.ones(m), goal
    )
    ascent.run(goal, budget.passes)
    return fresh_pairs(problems, ascent.W.T, ascent.b, ascent.a.T.copy()), ascent.passes


def _violations(problem: Hinge, pair: Pair) -> Array:
    """The size of the dual's slope along each multiplier, negated where a bound stops it."""
    if not pair.a.any():
        return np.ones(len(pair.a))
    slope = pair.slack
    if problem.squared:
        slope = slope - pair.a / np.where(problem.costs > 0, 2 * problem.costs, 1)
    stopped = np.where(slope > 0, pair.a == problem.upper, pair.a == 0)
    return np.copysign(slope, 0.5 - stopped)
