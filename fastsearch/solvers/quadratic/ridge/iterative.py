"""One target of least squares without a Gram matrix: conjugate gradient, gradient descent, and
coordinate descent for coefficients that must not be negative. Each goes from z and returns its
best point, that point's certificate and the iterations taken.
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import Samples
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.certificate import Certificate, explain, scaled
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.ridge import EPS, ROUNDED_GRADIENT, Point, RidgeProblem
from fastsearch.problems.schedule import InverseTime
from fastsearch.problems.sufficient import row_loss
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.runtime.threads import MAX_CALL_WORK
from fastsearch.solvers import tuning
from fastsearch.solvers.engine import solve
from fastsearch.solvers.first_order import descend
from fastsearch.solvers.krylov import solve_cg
from fastsearch.solvers.quadratic.ridge.bound import Bound
from fastsearch.solvers.quadratic.ridge.factors import flat_part, storage_inverse
from fastsearch.solvers.quadratic.ridge.newton import ByColumns
from fastsearch.solvers.solution import Effort

JACOBI_SHARE = 0.01  # The share of the loss's diagonal that the preconditioner counts.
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
    inverse: Callable[[Array], Array] | None,
) -> Answer:
    """The recurrence's gradient drifts, so the true one checks it and restarts the iteration."""
    context = history.context
    point = problem.at(z[None])
    proof = bound.certificate(problem, point, tol)
    steps = 0
    goal = tol
    X = None if inverse or bound.block else _compressed(problem)

    def stop(dz: Array, G: Array) -> bool:
        value = np.maximum(point.value - np.einsum("j,j", dz, point.G[0] + G) / 2, 0)
        estimate = bound.certificate(problem, Point(dz[None], value, G[None]), goal, exact=False)
        history.record(estimate.primal, estimate.gap)
        return estimate.converged or context.expired

    while not (proof.converged or context.expired) and steps < max_iter:
        left = max_iter - steps
        if X is None:
            precondition = inverse or _preconditioner(problem, bound.block)
            dz, _, taken, _ = solve_cg(
                problem.hessian_product, point.G[0], 0, left, precondition, stop
            )
        else:
            dz, taken = _compiled_steps(problem, X, point, goal, left, history, bound)
        steps += taken
        before, point = point, bound.at(problem, point.z + dz)
        proof = bound.certificate(problem, point, tol)
        if not np.abs(point.G).max() < np.abs(before.G).max() / 2:
            break
        goal /= TIGHTENING
    return point.z[0], explain(proof, context.expired, steps == max_iter), steps


def _compiled_steps(
    problem: RidgeProblem,
    X: Matrix,
    point: Point,
    goal: float,
    most: int,
    history: History,
    bound: Bound,
) -> tuple[Array, int]:
    """The step and its count, as `solve_cg` would find them with Jacobi's preconditioner.

    Unlike it, this reads X once a step and passes over the columns that are empty.
    """
    columns, null = problem.columns, problem.null_loss[0]
    importance = bound.inverse_l2 if bound.is_bounded else np.ones(X.shape[1])
    tol, floor = (goal, EPS * null) if bound.is_bounded else (0, ROUNDED_GRADIENT**2 * null)
    rows = problem.scale, problem.loss.center, problem.l2, _jacobi(problem, None), importance
    terms = np.array([row[columns] for row in rows])
    G = point.G[0, columns]
    state = np.array([0 * G, G, G * terms[3]])
    fixed = (
        X.sparse_rows() or (),
        cast(Samples, problem.samples).weights,
        X.shape[1],
        columns,
        terms,
    )
    value, steps, going = point.value[0], 0, True
    while going and steps < most and not X.context.expired:
        log = np.empty(
            (min(most - steps, MAX_CALL_WORK // (X.size + X.shape[0] + len(columns)) + 1), 2)
        )
        taken = X.context.kernels.ridge_cg.steps(
            *fixed[0], *fixed[1:], tol, floor, value, state, log
        )
        for value, gap in log[:taken].tolist():
            history.record(
                problem.factor * value, problem.factor * gap if bound.is_bounded else np.nan
            )
        steps += taken
        going = taken == len(log) and log[-1, 1] > tol * value + floor
    dz = np.zeros(X.shape[1])
    dz[columns] = state[0]
    return dz, steps


def _compressed(problem: RidgeProblem) -> Matrix | None:
    """X, if it is here as CSR and too small for threads to pay."""
    rows = problem.samples
    if not (isinstance(rows, Samples) and 0 < rows.X.size <= tuning.COMPILED_CG_ENTRIES):
        return None
    return rows.X if rows.X.by_rows and rows.X.sparse_rows() is not None else None


def _preconditioner(problem: RidgeProblem, block: ByColumns | None) -> Callable[[Array], Array]:
    """The exact inverse on the block, and Jacobi's elsewhere."""
    diagonal = _jacobi(problem, block)
    if block is None:
        return lambda G: G * diagonal
    return lambda G: G * diagonal + block.solve(G[None])[0]


def _jacobi(problem: RidgeProblem, block: ByColumns | None) -> Array:
    """It leans to the penalty, so as to keep together the many eigenvalues that that dominates.

    With no penalty to speak of it undoes the scaling, which makes the answer the shortest w.
    """
    penalised = problem.l2.max(initial=0) > FAINT_L2
    diagonal = 1 / (JACOBI_SHARE + problem.l2) if penalised else problem.loss.norms**2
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
    loss = row_loss(problem.samples, bool(problem.loss.center.any()))
    held = np.where(problem.scale > 0, 0, np.inf)
    return LinearProblem(
        loss, ElasticNetPenalty.of(held, problem.l2 * problem.loss.norms**2, lower=0.0)
    )
