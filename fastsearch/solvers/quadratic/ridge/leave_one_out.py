"""Every row's residual in the ridge fit that leaves it out, for many penalties at once.

With leverages h, that residual is (y - fit) / (1 - h). One eigendecomposition gives the fits and
the leverages at every penalty. Residuals have the shape (rows, targets, penalties).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.problems.ridge import RidgeProblem
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.quadratic.ridge.newton import ByColumns

TILE = 1 << 16  # Entries of X times the basis at a time, which stay in cache to be squared.
FEWEST_ROWS = 256  # A shorter tile would spend its time on reading the basis.
DOMINANT = 1e6  # A column that weighs this many times the median would drown the rows' Gram matrix.

# summary(residuals, part) is what the caller keeps of one part's rows. Those combine with +.
Summary = Callable[[Array, Samples], Any]


def by_columns(system: ByColumns, factors: Array, summary: Summary) -> Any:
    """The summary for the system's penalty times each of the `factors`, which are at least 1.

    The basis V has V'HV = I at the least penalty, and makes the penalty diagonal too. Whitening
    by H first is what keeps columns of any size from spoiling the eigenvalues.
    """
    problem, columns = system.problem, system.columns
    V = system.inverse.inverse_root() * system.unit[:, None]
    penalised = V * np.sqrt(problem.l2[columns, None])
    shares, rotation = np.linalg.eigh(penalised.T @ penalised)
    V = V @ rotation
    shrinkage = 1 / (1 + np.outer(np.maximum(shares, 0), factors - 1))
    G = problem.at(np.zeros((len(problem.y_center), len(problem.scale)))).G
    solutions = (G[:, columns] @ V).T[:, :, None] * shrinkage[:, None]
    basis = np.zeros((len(problem.scale), V.shape[1]))
    basis[columns] = V * problem.scale[columns, None]
    model = basis, problem.loss.center, shrinkage, solutions, problem.has_intercept
    return problem.samples.total(_from_basis, *model, summary)


def by_intercept(problem: RidgeProblem, factors: Array, summary: Summary) -> Any:
    """As `by_columns`, where no column varies."""
    basis = np.zeros((len(problem.scale), 1))
    solutions = np.zeros((1, len(problem.y_center), len(factors)))
    model = basis, problem.loss.center, factors[None], solutions, problem.has_intercept
    return problem.samples.total(_from_basis, *model, summary)


def _from_basis(
    part: Samples,
    basis: Array,
    center: Array,
    shrinkage: Array,
    solutions: Array,
    has_intercept: bool,
    summary: Summary,
) -> Any:
    m = part.shape[0]
    residuals = np.empty((m, *solutions.shape[1:]))
    y = part.y.reshape(m, -1, 1)

    def fill(at: slice) -> None:
        part.context.checkpoint()
        U = part.X.row_product(at, basis, center)
        fits = np.tensordot(U, solutions, 1)
        leverages = (np.square(U, out=U) @ shrinkage + has_intercept) * part.weights[at, None]
        residuals[at] = _quotient(y[at] - fits, 1 - leverages[:, None])

    height = max(TILE // basis.shape[1], FEWEST_ROWS)
    part.context.team.map(fill, [slice(i, i + height) for i in range(0, m, height)])
    return summary(residuals, part)


def by_rows(problem: RidgeProblem, factors: Array, summary: Summary) -> Any:
    """As `by_columns`, from the Gram matrix K of the rows, which must all be in one part."""
    return problem.samples.total(partial(_from_rows, problem), factors, summary)


def _from_rows(problem: RidgeProblem, part: Samples, factors: Array, summary: Summary) -> Any:
    """With P = (K + factor I)^-1, the residuals are P y / diag(P).

    The intercept and any dominant columns stay out of K, and enter P by Woodbury's identity.
    """
    columns, center = problem.columns, problem.loss.center
    roots = np.sqrt(part.weights)
    l2 = problem.l2[columns]
    dominant = columns[l2 * DOMINANT < np.median(l2)]
    scale = np.zeros(len(center))
    scale[columns] = problem.scale[columns] / np.sqrt(l2)
    scale[dominant] = 0
    K = part.X.row_gram(center, scale) * roots * roots[:, None]
    B = np.ones((len(dominant) + problem.has_intercept, len(K)))
    part.X.gather(dominant, center, problem.scale, B[: len(dominant)])
    penalties = np.append(problem.l2[dominant], [0.0] * problem.has_intercept)
    if problem.has_intercept:  # A free intercept absorbs this, and centring had left K singular.
        K += np.outer(roots, roots * K.diagonal().max())
    values, Q = np.linalg.eigh(K)
    part.context.checkpoint()
    B = (B * roots) @ Q
    Y = Q.T @ (part.y.reshape(len(K), -1) * roots[:, None])
    inverses = 1 / (np.maximum(values, 0) + factors[:, None])
    diagonals = inverses @ np.square(Q).T
    residuals = np.empty((*Y.shape, len(factors)))
    for k, inverse in enumerate(inverses):
        half = np.sqrt(inverse)[:, None]
        stacked = np.vstack([B.T * half, np.diag(np.sqrt(penalties))])
        C = np.linalg.qr(stacked)[0][: len(K)] * half
        products = Q @ (inverse[:, None] * Y - C @ (C.T @ Y))
        diagonal = diagonals[k] - np.square(Q @ C).sum(axis=1)
        residuals[:, :, k] = _quotient(products, (diagonal * roots)[:, None])
    return summary(residuals, part)


def _quotient(residuals: Array, free: Array) -> Array:
    """0 where a row has no weight in the rows' form, or has all the weight."""
    return np.divide(residuals, free, out=np.zeros_like(residuals), where=free > 0)
