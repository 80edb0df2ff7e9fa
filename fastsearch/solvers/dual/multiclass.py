"""Crammer and Singer's SVM, by the two methods that serve a single machine.

Coordinate ascent moves all of a row's multipliers together. In the augmented Lagrangian the
shares are the projection of s0 + c M / width onto each row's simplex, and only the rows that are
split between classes have curvature.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fastsearch.data.lines import Lines
from fastsearch.data.matrix import Matrix
from fastsearch.kernels.reference.dual_ascent import CRAMMER_SINGER
from fastsearch.linalg import jittered_cholesky
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.crammer_singer import CrammerSinger, Joint
from fastsearch.problems.hinge import Judged
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.dual.augmented import (
    FIRST_WIDTH,
    FORCING,
    JACOBI_SHARE,
    JITTER,
    NARROWING,
    STAGES,
    is_stage_over,
)
from fastsearch.solvers.dual.coordinate import Ascent, goal_after
from fastsearch.solvers.dual.methods import Budget, Outcome, follow, for_judging
from fastsearch.solvers.krylov import solve_cg
from fastsearch.solvers.line_search import slope_root

UNSEEN = 1e-14  # A step that gains less than this share must shorten the gradient, to count.


def solve_joint(
    problem: CrammerSinger, lines: Lines, start: Joint, budget: Budget, history: History
) -> Outcome:
    def combine(best: Joint, bound: Joint) -> Judged:
        return problem.judged(best._replace(shares=bound.shares, dual_W=bound.dual_W), budget.tol)

    methods = [
        partial(_by_coordinates, problem, lines, budget),
        partial(_by_newton, problem, budget.tol),
    ]
    return follow(methods, problem.judged(start, budget.tol), combine, budget, history)


def assess_joint(
    problem: CrammerSinger, lines: Lines, joint: Joint, tol: float, passes: float
) -> Certificate:
    """The certificate of any point. If its multipliers prove too little, the optimum's serve."""
    if (certificate := problem.judged(joint, tol).certificate).converged:
        return certificate
    best = solve_joint(
        problem, lines, joint, for_judging(tol, passes), History(problem.X.context)
    ).pair
    return problem.judged(joint._replace(shares=best.shares, dual_W=best.dual_W), tol).certificate


def _by_coordinates(
    problem: CrammerSinger, lines: Lines, budget: Budget, step: Judged
) -> Iterator[Judged]:
    m, K = problem.Y.shape
    signed = (2 * problem.Y - 1) * problem.costs[:, None]
    ascent = Ascent(lines, CRAMMER_SINGER, signed, np.ones(m), problem.fit_intercept, budget.seed)
    while ascent.passes < budget.passes:
        joint, proof, _ = step
        goal = goal_after(proof, budget.tol)
        state = problem.upper - joint.shares, joint.dual_W, joint.b, proof.dual * np.eye(K)[0]
        ascent.begin(*state, np.ones(m), min(goal, budget.tol))
        ascent.run(goal, budget.passes)
        joint = problem.joint(ascent.W, ascent.b, np.maximum(problem.upper - ascent.a, 0))
        yield (step := problem.judged(joint, budget.tol))


def _by_newton(problem: CrammerSinger, tol: float, start: Judged) -> Iterator[Judged]:
    (W, b, margins, anchors, _), proof, _ = start
    width = min(10 * proof.gap / proof.primal, 1.0) ** 0.5
    if not W.any():
        anchors = np.outer(problem.costs / len(b), np.ones(len(b)))
        width = FIRST_WIDTH
    stage = _Stage(problem, W, b, margins, anchors, width)
    for _ in range(STAGES):
        yield from stage.minimise(tol)
        width /= NARROWING
        stage = _Stage(problem, stage.W, stage.b, stage.margins, stage.shares, width)


class _Stage:
    """One stage's objective, and the current point with the shares that it calls for."""

    def __init__(
        self,
        problem: CrammerSinger,
        W: Array,
        b: Array,
        margins: Array,
        anchors: Array,
        width: float,
    ) -> None:
        self.problem = problem
        self.W, self.b, self.margins = W, b, margins
        self.anchors = anchors
        self.rates = problem.costs[:, None] / width
        self.shares = self._shares(margins)

    def minimise(self, tol: float) -> Iterator[Judged]:
        p = self.problem
        G = self._gradient()
        while True:
            D = -self._solve(G)
            descent = -_dot(G, D)
            t = self._move(D, descent) if 0 < descent < np.inf else 0.0
            joint = p.joint(self.W, self.b, self.shares)
            self.margins = joint.margins
            yield (step := p.judged(joint, tol))
            before, G = _dot(G, G), self._gradient()
            error, primal = _dot(G, G) / 2, step.certificate.primal
            if t * descent < UNSEEN * primal and not error < before / 4:
                return
            gap = _dot(self.shares, self.margins.max(axis=1, keepdims=True) - self.margins)
            square = _dot(self.W, self.W)
            if is_stage_over(t * descent, min(descent, error), gap, square, primal, tol):
                return

    def _shares(self, margins: Array) -> Array:
        project = self.problem.X.context.kernels.dual_ascent.project
        return project(self.anchors + self.rates * margins, self.problem.costs)

    def _gradient(self) -> Array:
        """Its last row is the intercepts'."""
        p = self.problem
        excess = (self.shares - p.upper).sum(axis=0) * p.fit_intercept
        return np.vstack([self.W - p.dual_W(self.shares), excess])

    def _move(self, D: Array, descent: float) -> float:
        Q = self.problem.scores(D[:-1], D[-1])
        square = _dot(D[:-1], D[:-1])

        def slope_at(t: float) -> tuple[float, float]:
            shares = self._shares(self.margins + t * Q)
            curvature = _dot(Q, self.rates * _centred(Q, shares > 0))
            return t * square + _dot(Q, shares - self.shares) - descent, square + curvature

        t = slope_root(slope_at, descent, square)
        self.W, self.b = self.W + t * D[:-1], self.b + t * D[-1]
        self.shares = self._shares(self.margins + t * Q)
        return t

    def _solve(self, G: Array) -> Array:
        """H^-1 G, by conjugate gradient on the split rows."""
        p = self.problem
        rows = np.flatnonzero(np.count_nonzero(self.shares, axis=1) > 1)
        held, rates = self.shares[rows] > 0, self.rates[rows]
        # An intercept that no split row holds would otherwise be free to fly.
        ridge = np.append(np.ones(len(self.W)), self.rates.max() / len(self.shares))[:, None]
        if not len(rows):
            return G / ridge
        X = p.X.take_rows(rows) if plan.copies_split_rows(p.X, len(rows)) else p.X
        if X is p.X:
            held, rates = self.shares > 0, self.rates

        def multiply(D: Array) -> Array:
            U = rates * _centred(X.matvec(D[:-1], p.center) + D[-1], held)
            return ridge * D + np.vstack([X.rmatvec(U, p.center), U.sum(axis=0) * p.fit_intercept])

        precondition = _preconditioner(X, held, rates, p, ridge)
        most = 2 * min(G.size, held.sum()) + 20
        return solve_cg(multiply, G, FORCING, most, precondition, lambda *_: X.context.expired).x


def _centred(Q: Array, held: Array) -> Array:
    """Each row's held entries less their mean: the derivative of the projection."""
    Q = Q * held
    Q -= held * (Q.sum(axis=1) / np.maximum(held.sum(axis=1), 1))[:, None]
    return Q


def _preconditioner(
    X: Matrix, held: Array, rates: Array, problem: CrammerSinger, ridge: Array
) -> Callable[[Array], Array]:
    """The Hessian's inverse if that is small enough, and else its diagonal's.

    Adding one vector to every class changes no margin, so there only the penalty has curvature.
    """
    n, K = X.shape[1], held.shape[1]
    center = np.zeros(n) if problem.center is None else problem.center
    couplings = rates[:, 0] / np.maximum(held.sum(axis=1), 1)
    factor = None
    if (n + 1) * K <= tuning.LARGEST_HINGE_SYSTEM:
        H = np.zeros((K, n + 1, K, n + 1))
        for k, other in np.argwhere(np.tril(held.T @ held, -1)):
            weights = couplings * (held[:, k] & held[:, other])
            G = X.bordered_gram(weights, np.arange(n), center, np.ones(n), 1.0)
            G[-1] = G[:, -1] = G[-1] * problem.fit_intercept
            H[k, :, other] = -G
            H[k, :, k] += G
            H[other, :, other] += G
        flat = H.reshape(K * (n + 1), -1)
        flat.flat[:: len(flat) + 1] += np.tile(ridge[:, 0], K)
        factor = jittered_cholesky(flat, X.context, JITTER)
    if factor is None:
        moments = X.moments(couplings * (held.sum(axis=1) - 1) / K)
        squares = moments.squares + moments.weight * (moments.mean - center) ** 2
        diagonal = ridge + JACOBI_SHARE * np.append(squares, moments.weight)[:, None]

    def precondition(G: Array) -> Array:
        common = G.mean(axis=1, keepdims=True)
        G = G - common
        D = G / diagonal if factor is None else factor.solve(G.T.ravel()).reshape(K, -1).T
        return D - D.mean(axis=1, keepdims=True) + common / ridge

    return precondition


def _dot(A: Array, B: Array) -> float:
    return float(np.vdot(A, B))
