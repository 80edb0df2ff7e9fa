"""One alpha for one target or several. Where X is narrow, the targets share its passes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsearch.data.samples import Parts
from fastsearch.problems.least_squares import Residuals
from fastsearch.problems.linear import LinearProblem
from fastsearch.problems.ridge import RidgeProblem
from fastsearch.problems.sufficient import is_tall
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.selection.path import Regulariser
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.quadratic.gram import GramQuadratic
from fastsearch.solvers.solution import Solution

SHARED = plan.Plan(plan.STREAMED_GRAM, "X is narrow, so the targets share one Gram matrix")


class Fit(NamedTuple):
    solution: Solution
    coef: Array
    intercept: Array | float

    @classmethod
    def of(cls, problem: LinearProblem, solution: Solution) -> "Fit":
        return cls(solution, *problem.model(solution.dense(problem.datafit.size)))


def worth_sharing(samples: Parts) -> bool:
    (count,) = samples.target_shape or (1,)
    return count > 1 and is_tall(samples) and samples.shape[1] <= tuning.COLUMNS_PER_TARGET * count


def fit_together(
    samples: Parts,
    regulariser: Regulariser,
    intercept: bool,
    alpha: float,
    tol: float,
    history: History,
    alone: Callable[[int, Array | None], Fit],
) -> list[Fit]:
    """Solve every target on one Gram matrix, and judge them all by one pass over X.

    A target that this does not certify goes to alone(its number, where to start).
    """
    squares = RidgeProblem.of(samples, intercept)
    problem, columns = regulariser.problem(squares.loss), np.arange(samples.shape[1])
    if problem.has_free(alpha):  # Their dual point needs a pass for each target.
        return [alone(k, None) for k in range(len(squares.y_center))]
    Z = _minimisers(squares, problem, alpha, tol)
    _, losses, C = squares.at(Z)
    at = Residuals(squares.loss, losses, C.T)
    found = problem.judge(np.full(len(Z), alpha), columns, Z, at)
    W, proofs, fits = Z * squares.scale, problem.certificates(found, tol), []
    for k, (w, b) in enumerate(zip(W, squares.intercept(W), strict=True)):
        if found.gap[k] <= tol * found.primal[k]:
            history.record(found.primal[k], found.gap[k])
            fits.append(Fit(Solution(alpha, n_iter=1, certificate=proofs[k], plan=SHARED), w, b))
        else:
            fits.append(alone(k, w))
    return fits


def _minimisers(squares: RidgeProblem, problem: LinearProblem, alpha: float, tol: float) -> Array:
    loss, penalty = squares.loss, problem.penalty.times(alpha)
    Z = np.zeros((len(squares.y_center), loss.size))
    H = loss.gram(np.arange(loss.size))
    np.fill_diagonal(H, 1)  # A constant column's 0 too, though it never moves.
    quadratic, C = GramQuadratic(H, loss.context), np.ascontiguousarray(squares.at(Z).G)
    for z, corr, null in zip(Z, C, squares.null_loss, strict=True):
        quadratic.minimize(z, corr, penalty, max(1e-4 * tol, 1e-15) * np.sqrt(null))
    return Z
