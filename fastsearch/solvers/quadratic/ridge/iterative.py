"""One target of least squares without a Gram matrix: conjugate gradient, gradient descent, and
coordinate descent for coefficients that must not be negative. Each goes from z and returns its
best point, that point's certificate and the iterations taken.
"""

from typing import cast

import numpy as np

from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.certificate import Certificate, explain, scaled
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.ridge import Point, RidgeProblem
from fastsearch.problems.schedule import InverseTime
from fastsearch.problems.sufficient import loss_from_rows
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.engine import solve
from fastsearch.solvers.first_order import descend
from fastsearch.solvers.krylov import Product, solve_cg
from fastsearch.solvers.loop import Stopping
from fastsearch.solvers.quadratic.ridge.bound import Bound
from fastsearch.solvers.quadratic.ridge.diagonal import Steps, jacobi_floor
from fastsearch.solvers.quadratic.ridge.factors import flat_part, storage_inverse
from fastsearch.solvers.quadratic.ridge.newton import ByColumns
from fastsearch.solvers.solution import Effort

FAINT_L2 = 1e-14  # A weaker ridge is lost in the gradient's rounding, and cannot shorten w.
TIGHTENING = 100  # An estimate of the gap that proved too hopeful must fall this much further.

Answer = tuple[Array, Certificate, int]


def by_cg(
    problem: RidgeProblem, z: Array, tol: float, max_iter: int, history: History, bound: Bound
) -> Answer:
    """With no penalty, the matrix's own preconditioner gives a solution that is then shortened."""
    inverse = None if bound.block is not None else storage_inverse(problem)
    task = tol, max_iter, history, bound, inverse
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
    inverse: Product | None,
) -> Answer:
    """The recurrence's gradient drifts, so the true one checks it and restarts the iteration."""
    context, goal = history.context, tol
    stopping = Stopping(context, max_iter, patience=1)
    point = problem.at(z[None])
    proof, progressed = bound.certificate(problem, point, tol), True
    diagonal, block = _jacobi(problem, bound.block), bound.block
    plain = (
        None if inverse or block or proof.converged else Steps(problem, diagonal, bound.is_bounded)
    )

    def precondition(G: Array) -> Array:
        return G * diagonal + cast(ByColumns, block).solve(G[None])[0]

    def stop(dz: Array, G: Array) -> bool:
        value = np.maximum(point.value - np.einsum("j,j", dz, point.G[0] + G) / 2, 0)
        estimate = bound.certificate(problem, Point(dz[None], value, G[None]), goal, exact=False)
        history.record(estimate.primal, estimate.gap)
        return estimate.converged or context.expired

    while not (ended := stopping.ended(proof, proof.converged, progressed)):
        left = max_iter - stopping.steps
        if plain:
            dz, taken = plain.take(point, goal, left, history)
        else:
            dz, _, taken, _ = solve_cg(
                problem.hessian_product, point.G[0], 0, left, inverse or precondition, stop
            )
        stopping.steps += taken
        before, point = point, bound.at(problem, point.z + dz)
        proof = bound.certificate(problem, point, tol)
        progressed = np.abs(point.G).max() < np.abs(before.G).max() / 2
        goal /= TIGHTENING
    return point.z[0], ended, stopping.steps


def _jacobi(problem: RidgeProblem, block: ByColumns | None) -> Array:
    """The diagonal preconditioner, which leaves the block to its exact inverse.

    With no penalty to speak of it undoes the scaling, which makes the answer the shortest w.
    """
    diagonal = problem.loss.norms**2
    penalised = problem.l2.max(initial=0) > FAINT_L2
    if penalised:
        floor = jacobi_floor(diagonal[problem.columns], problem.samples.shape[0])
        diagonal = 1 / (np.maximum(1, floor * problem.scale**2) + problem.l2)
    if block is not None:
        diagonal[block.columns] = 0
    return diagonal if penalised else diagonal / (diagonal.max() or 1)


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
    proof = scaled(lasso.certify(1.0, w, tol), problem.factor, problem.factor)
    proof = explain(proof, history.context.expired, solution.n_iter >= max_iter)
    return w * problem.loss.norms, proof, solution.n_iter


def nonnegative(problem: RidgeProblem) -> LinearProblem:
    """One target's problem with w >= 0. Its y is centred already."""
    loss = loss_from_rows(problem.samples, bool(problem.loss.center.any()))
    held = np.where(problem.scale > 0, 0, np.inf)
    return LinearProblem(
        loss, ElasticNetPenalty.of(held, problem.l2 * problem.loss.norms**2, lower=0.0)
    )
