"""Solve a quadratic program: try a guess, follow the central path, then make the answer exact."""

from enum import Enum, auto
from math import inf
from typing import NamedTuple

import numpy as np

from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, OutOfTime
from fastsearch.solvers.qp.active_set import active_set
from fastsearch.solvers.qp.interior import InteriorPoint
from fastsearch.solvers.qp.program import FLOOR, Candidate, Equilibrated, Errors, QuadraticProgram
from fastsearch.solvers.qp.proofs import descent_ray, least_violation

MAX_ITERATIONS = 300
# The gap is pressed this far below tol while that is cheap: x's error may be its square root, and
# the user's objective may hold a constant that cancels most of ours.
AIM = 1e-3
GUESS_ROUNDS = 20
FEW_LIMITS = 30
COLD_ROUNDS = 5
POLISH_ROUNDS = 2
PATIENCE = 50  # Steps that fail to halve the error before the iteration has stalled.
SUSPICION = 30  # As many, before a proof is sought that there is no solution.
PATIENCE_WITHIN_TOL = 4
RUNAWAY = 1e7  # Growth in x or the multipliers that suggests that there is no solution.
PROOF_TOL = 1e-10

SYMMETRY_ROUNDING = 1e-6  # As single precision leaves.
ENTRY_ROUNDING = 2e-6  # As a matrix written to six digits has.


class Outcome(Enum):
    CONVERGED = auto()
    INFEASIBLE = auto()
    UNBOUNDED = auto()
    MAXITER = auto()
    MAX_TIME = auto()
    STALLED = auto()


class Solution(NamedTuple):
    outcome: Outcome
    x: Array
    multipliers: Array  # Of the bounds, then of the rows. Positive on an upper limit.
    errors: Errors  # With the gap and the objective in the program's own units.
    values: Array  # (x, Ax)
    gradient: Array  # Px + q
    residual: Array  # The Lagrangian's gradient.
    iterations: int
    proof: Array | None


def solve(
    program: QuadraticProgram,
    context: Context,
    tol: float = 1e-8,
    maxiter: int = MAX_ITERATIONS,
    *,
    guess: Array | None = None,
    trusted: bool = False,
    prove: bool = True,
) -> Solution:
    """`guess` has the signs that the multipliers probably have. P is checked unless `trusted`."""
    search = _Search(program, context, tol, prove)
    try:
        if not trusted:
            _check_convex(search.scaled)
        outcome = Outcome.CONVERGED if maxiter and search.guess(guess) else search.follow(maxiter)
    except OutOfTime:
        outcome = Outcome.MAX_TIME
    return search.solution(outcome)


def _check_convex(program: Equilibrated) -> None:
    system = program.system
    if system.asymmetry > SYMMETRY_ROUNDING:
        raise ValueError(
            "P is not symmetric. If it holds one triangle, pass P + P.T - diag(P); if x'Px is "
            "meant as it stands, pass (P + P.T) / 2."
        )
    if system.diagonal.min() < 0 or not system.is_semidefinite(ENTRY_ROUNDING):
        raise ValueError(
            "P is indefinite: it is not positive semidefinite, so the program is not convex. "
            "minimize finds a local minimum of such a program."
        )


class _Search:
    def __init__(
        self, program: QuadraticProgram, context: Context, tol: float, prove: bool
    ) -> None:
        self.program = program
        self.context = context
        self.tol = tol
        self.may_prove = prove
        self.scaled = Equilibrated(program, context)
        self.best: Candidate | None = None
        self.proof: Array | None = None
        self.iterations = 0

    def guess(self, signs: Array | None) -> bool:
        """With no guess, try from nothing where rounds are few or soon become small."""
        scaled = self.scaled
        size = len(scaled.scale)
        rounds = GUESS_ROUNDS
        if signs is None:
            if not (scaled.system.dense and 4 * (size - scaled.n) < scaled.n):
                lower, upper = scaled.limits
                if (
                    np.count_nonzero((lower < upper) & ((lower > -inf) | (upper < inf)))
                    > FEW_LIMITS
                ):
                    return False
                rounds = COLD_ROUNDS
            signs = np.zeros(size)
        sides = np.sign(signs).astype(np.int8)
        self.best = active_set(scaled, sides, np.zeros(size), rounds, AIM * self.tol)
        return self.best is not None

    def follow(self, maxiter: int) -> Outcome:
        scaled = self.scaled
        path = InteriorPoint(scaled, self.tol)
        scaled.least_size = FLOOR * (np.abs(path.u[: scaled.n]).max() or path.iterate.mu**0.5)
        first_sizes = None
        record = inf
        idle = 0
        while (errors := scaled.measure(path.u, path.z)).worst < inf:
            idle = 0 if errors.worst < record / 2 else idle + 1
            record = record if idle else errors.worst
            self.context.report_error(errors.worst)
            if self._keep(path, errors):
                return Outcome.CONVERGED
            if idle >= (PATIENCE_WITHIN_TOL if self._is_within_tol() else PATIENCE):
                break
            if self.iterations >= maxiter or self.context.expired:
                cut = Outcome.MAX_TIME if self.context.expired else Outcome.MAXITER
                return Outcome.CONVERGED if self._is_within_tol() else cut
            sizes = path.step(errors)
            self.iterations += 1
            first_sizes = first_sizes or sizes
            runs_away = sizes[0] > RUNAWAY * first_sizes[0] or sizes[1] > RUNAWAY * first_sizes[1]
            if (runs_away or idle > SUSPICION) and (verdict := self._seek_proof()):
                return verdict
        if self._is_within_tol():
            return Outcome.CONVERGED
        return self._seek_proof() or Outcome.STALLED

    def solution(self, outcome: Outcome) -> Solution:
        scaled, n = self.scaled, self.scaled.n
        u, z = self.best[:2] if self.best else (np.zeros_like(scaled.scale), np.zeros(n))
        u, z, errors = scaled.within_bounds(u, z)
        self.context.report_error(errors.worst)
        products, unit, cost = scaled.products, scaled.unit, scaled.cost
        lower, upper = self.program.lower[:n], self.program.upper[:n]
        x = np.where(u[:n] >= scaled.limits[1, :n], upper, u[:n] / unit[:n])
        x = np.where(u[:n] <= scaled.limits[0, :n], lower, x)
        gradient = products[0, :n] + scaled.q
        return Solution(
            outcome,
            x,
            np.concatenate([z, u[n:]]) * (unit / cost),
            Errors(*errors[:3], errors.absolute_gap / cost, errors.objective / cost, errors.worst),
            np.concatenate([x, products[1, n:] / unit[n:]]),
            gradient * unit[:n] / cost,
            (gradient + products[1, :n] + z) * unit[:n] / cost,
            self.iterations,
            self.proof,
        )

    def _is_within_tol(self) -> bool:
        return self.best is not None and self.best.errors.worst <= self.tol

    def _keep(self, path: InteriorPoint, errors: Errors) -> bool:
        """Store the iterate if it is the best so far. Whether the search is over."""
        if errors.worst > self.tol:
            if self.best is None or errors.worst < self.best.errors.worst:
                self.best = Candidate(path.u.copy(), path.z.copy(), errors)
            return False
        scaled = self.scaled
        products = scaled.products.copy()
        found = None
        if path.iterate.pairs and not self._is_within_tol():
            sides = path.iterate.active_sides()
            found = active_set(scaled, sides, path.u.copy(), POLISH_ROUNDS, AIM * self.tol)
        found = found or scaled.within_bounds(path.u, path.z)
        scaled.products[:] = products
        passes = found.errors.worst <= self.tol
        if self.best is None or (passes and self._improves(found.errors, self.best.errors)):
            self.best = found
        return passes and found.errors.gap <= AIM * self.tol

    def _improves(self, new: Errors, old: Errors) -> bool:
        return old.worst > self.tol or new.gap < old.gap

    def _seek_proof(self) -> Outcome | None:
        """Once only, since what it finds does not depend on the iterate."""
        if not self.may_prove or self._is_within_tol():
            return None
        self.may_prove = False
        scaled = self.scaled
        x, self.proof = least_violation(self.program, scaled.scale, self._solve_auxiliary)
        u = np.zeros_like(scaled.scale)
        u[: scaled.n] = x / scaled.scale[: scaled.n]
        products = scaled.products.copy()
        nearest = scaled.within_bounds(u, np.zeros(scaled.n))
        scaled.products[:] = products
        outcome = Outcome.INFEASIBLE
        if self.proof is None and nearest.errors.primal <= self.tol:
            self.proof = descent_ray(self.program, scaled.scale, self._solve_auxiliary)
            outcome = Outcome.UNBOUNDED
        if self.proof is None:
            return None
        self.best = nearest
        return outcome

    def _solve_auxiliary(self, program: QuadraticProgram) -> tuple[Array, Array]:
        found = solve(program, self.context, PROOF_TOL, trusted=True, prove=False)
        if found.outcome is Outcome.MAX_TIME:
            raise OutOfTime
        return found.x, found.multipliers
