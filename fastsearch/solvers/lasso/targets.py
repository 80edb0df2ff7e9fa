"""One alpha for one target or several. Where X is narrow, the targets share its passes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsearch.data.samples import Parts
from fastsearch.problems.lasso import LassoProblem
from fastsearch.problems.least_squares import SquaredLoss
from fastsearch.problems.ridge import RidgeProblem
from fastsearch.problems.summary import is_tall
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.lasso.gram import GramQuadratic
from fastsearch.solvers.lasso.model import Model
from fastsearch.solvers.lasso.path import Solution, coefficient_matrix

COLUMNS_PER_TARGET = 100  # With more, the Gram matrix costs more than the passes that it saves.


class Fit(NamedTuple):
    solution: Solution
    coef: Array
    intercept: float

    @classmethod
    def of(cls, solution: Solution, loss: SquaredLoss) -> "Fit":
        w = coefficient_matrix([solution], len(loss.scale))[:, 0]
        return cls(solution, w, float(loss.intercept(w)))


def worth_sharing(samples: Parts) -> bool:
    (count,) = samples.target_shape or (1,)
    return count > 1 and is_tall(samples) and samples.shape[1] <= COLUMNS_PER_TARGET * count


def fit_together(
    samples: Parts,
    model: Model,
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
    problem, columns = model.problem(squares.loss), np.arange(samples.shape[1])
    if problem.has_free_columns(alpha):  # Their dual point needs a pass for each target.
        return [alone(k, None) for k in range(len(squares.y_center))]
    Z = _minimisers(squares, problem, alpha, tol)
    _, L, G = squares.at(Z)
    found = problem.assess(np.full(len(Z), alpha), columns, Z, L, G.T)
    W, fits = Z * squares.scale, []
    for k, (w, b) in enumerate(zip(W, squares.intercept(W), strict=True)):
        if found.gap[k] <= tol * found.primal[k]:
            history.record(found.primal[k], found.gap[k])
            proof = problem.certificate(found, k, tol)
            fits.append(Fit(Solution(alpha, n_iter=1, certificate=proof), w, b))
        else:
            fits.append(alone(k, w))
    return fits


def _minimisers(squares: RidgeProblem, problem: LassoProblem, alpha: float, tol: float) -> Array:
    loss, penalty = squares.loss, problem.penalty.times(alpha)
    Z, H = np.zeros((len(squares.y_center), len(loss.scale))), loss.gram(np.arange(len(loss.scale)))
    np.fill_diagonal(H, 1)  # A constant column's 0 too, though it never moves.
    quadratic, G = GramQuadratic(H, loss.context), np.ascontiguousarray(squares.at(Z).G)
    for z, g, null in zip(Z, G, squares.null_loss, strict=True):
        quadratic.minimize(z, g, penalty, max(1e-4 * tol, 1e-15) * np.sqrt(null))
    return Z
