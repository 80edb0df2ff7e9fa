"""One target of least squares without a Gram matrix: conjugate gradient, gradient descent, and
coordinate descent for coefficients that must not be negative. Each goes from z and returns its
best point, that point's certificate and the iterations taken.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.ridge import Point, RidgeProblem
from fastsearch.problems.schedule import InverseTime
from fastsearch.problems.summary import row_loss
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.engine import solve
from fastsearch.solvers.first_order import descend
from fastsearch.solvers.krylov import solve_cg
from fastsearch.solvers.ridge.bound import Bound
from fastsearch.solvers.ridge.factors import flat_part, storage_inverse
from fastsearch.solvers.ridge.newton import ByColumns
from fastsearch.solvers.solution import Effort

JACOBI_SHARE = 0.01  # The share of the loss's diagonal that the preconditioner counts.
TIGHTENING = 100  # An estimate of the gap that proved too hopeful must fall this much further.

Answer = tuple[Array, Certificate, int]


def by_cg(
    problem: RidgeProblem, z: Array, tol: float, max_iter: int, history: History, bound: Bound
) -> Answer:
    """With no penalty, the matrix's own preconditioner gives a solution that is then shortened."""
    inverse = None if bound.block is not None else storage_inverse(problem)
    task = tol, max_iter, history, bound, inverse or _preconditioner(problem, bound.block)
    z, proof, steps = _restarted(problem, z, *task)
    if inverse is None or problem.l2.any() or not proof.converged:
        return z, proof, steps
    flat = flat_part(problem, z, inverse, max_iter)
    if flat is None:
        return z, proof, steps
    z, proof, more = _restarted(problem, z - flat, *task)
    return z, proof, steps + more


def _restarted(
    problem: RidgeProblem,
    z: Array,
    tol: float,
    max_iter: int,
    history: History,
    bound: Bound,
    precondition: Callable[[Array], Array],
) -> Answer:
    """The recurrence's gradient drifts, so the true one checks it and restarts the iteration."""
    context = history.context
    point = problem.at(z[None])
    proof = bound.certificate(problem, point, tol)
    steps = 0
    goal = tol

    def stop(dz: Array, G: Array) -> bool:
        value = np.maximum(point.value - np.einsum("j,j", dz, point.G[0] + G) / 2, 0)
        estimate = bound.certificate(problem, Point(dz[None], value, G[None]), goal, exact=False)
        history.record(estimate.primal, estimate.gap)
        return estimate.converged or context.expired

    while not (proof.converged or context.expired) and steps < max_iter:
        run = solve_cg(problem.hessian_product, point.G[0], 0, max_iter - steps, precondition, stop)
        steps += run.iterations
        before, point = point, bound.at(problem, point.z + run.x)
        proof = bound.certificate(problem, point, tol)
        if not np.abs(point.G).max() < np.abs(before.G).max() / 2:
            break
        goal /= TIGHTENING
    return point.z[0], explain(proof, context.expired, steps == max_iter), steps


def _preconditioner(problem: RidgeProblem, block: ByColumns | None) -> Callable[[Array], Array]:
    """The exact inverse on the block, and Jacobi's elsewhere.

    Jacobi's leans to the penalty, so as to keep together the many eigenvalues that it dominates.
    With no penalty it undoes the scaling, which makes the answer the shortest w.
    """
    diagonal = 1 / (JACOBI_SHARE + problem.l2) if problem.l2.any() else problem.loss.norms**2
    if block is not None:
        diagonal[block.columns] = 0
    if not problem.l2.any():
        diagonal /= diagonal.max() or 1
    if block is None:
        return lambda G: G * diagonal
    return lambda G: G * diagonal + block.solve(G[None])[0]


def by_gradient(
    problem: RidgeProblem,
    z: Array,
    tol: float,
    max_iter: int,
    history: History,
    bound: Bound,
    rate: float | InverseTime | None,
) -> Answer:
    """Descent on F as a function of w, so that a given rate means what the textbook says."""
    norms, inverse_diagonal = problem.loss.norms, problem.scale**2 / (1 + problem.l2)

    def evaluate(w: Array) -> tuple[Array, Certificate]:
        point = problem.at((w * norms)[None])
        return -point.G[0] * norms, bound.certificate(problem, point, tol)

    w, proof, steps = descend(
        evaluate, z * problem.scale, rate, lambda g: g * inverse_diagonal, max_iter, history
    )
    return w * norms, proof, steps


def by_coordinates(
    problem: RidgeProblem, z: Array, tol: float, max_iter: int, history: History
) -> Answer:
    """The Lasso's solver with no L1 term, run until the active set is beyond doubt."""
    lasso, own = nonnegative(problem), History(history.context)
    start = z * problem.scale
    solution = solve(lasso, 1.0, Effort(min(tol, 1e-12), max_iter), start, own)
    history.rows += [(problem.factor * F, problem.factor * gap, t) for F, gap, t in own.rows]
    w = solution.dense(len(z))
    proof = in_full_units(problem, lasso.certify(1.0, w, tol))
    proof = explain(proof, history.context.expired, solution.n_iter >= max_iter)
    return w * problem.loss.norms, proof, solution.n_iter


def nonnegative(problem: RidgeProblem) -> LinearProblem:
    """One target's problem with w >= 0. Its y is centred already."""
    loss = row_loss(problem.samples, bool(problem.loss.center.any()))
    held = np.where(problem.scale > 0, 0, np.inf)
    return LinearProblem(
        loss, ElasticNetPenalty.of(held, problem.l2 * problem.loss.norms**2, lower=0.0)
    )


def in_full_units(problem: RidgeProblem, proof: Certificate) -> Certificate:
    figures = ("primal", "dual", "gap", "kkt_violation")
    return replace(proof, **{name: problem.factor * getattr(proof, name) for name in figures})
