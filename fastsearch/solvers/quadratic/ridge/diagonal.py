"""Conjugate gradient under a diagonal preconditioner, many steps to a compiled call.

With no penalty, scaling the columns would change which solution is found. So if a few *heavy*
columns A are much longer than the rest, the residual is weighted by (I + A A' / t)^-1 instead,
where t is the least of their squared lengths. That leaves the solutions as they were, and the steps
among combinations of X's rows, so that they end at the shortest.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.linalg import cholesky
from fastsearch.problems.certificate import Certificate, from_gap
from fastsearch.problems.ridge import ROUNDED_GRADIENT, Point, RidgeProblem, ridge_gaps
from fastsearch.runtime.arrays import EPS, Array
from fastsearch.runtime.context import History
from fastsearch.runtime.threads import MAX_CALL_WORK
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.quadratic.ridge.bound import WEAK_L2

UNDAMPED = np.empty(0, np.intp), None
# Of the null loss. On wide X, a smaller squared gradient hints at no residual.
EXACT_FIT = EPS / 100


class Steps:
    """The steps of one target's problem, from any of its points."""

    def __init__(self, problem: RidgeProblem, diagonal: Array, bounded: bool) -> None:
        self.problem = problem
        self.bounded = bounded
        columns = problem.columns
        l2 = problem.l2[columns]
        self.terms = np.array([l2, diagonal[columns], 1 / l2 if bounded else np.ones(len(l2))])
        self.damping = _damping(problem)
        self.may_fit_exactly = problem.samples.shape[0] <= len(columns)

    def take(self, point: Point, tol: float, most: int, history: History) -> tuple[Array, int]:
        """The change in z, and the number of steps."""
        p, columns, dz = self.problem, self.problem.columns, np.zeros(len(point.G[0]))
        floor = EPS if self.bounded else EXACT_FIT if self.may_fit_exactly else ROUNDED_GRADIENT**2
        self.may_fit_exactly = False

        def multiply(z: Array) -> Array:
            dz[columns] = z
            return p.loss.hessian_product(dz)[columns]

        def record(value: float, gap: float) -> None:
            history.record(p.factor * value, p.factor * gap if self.bounded else np.nan)

        hessian = _hessian(p.samples, columns, p.scale[columns], p.loss.center[columns], multiply)
        start = self.terms, point.G[0, columns], point.value[0], *self.damping
        limits = tol * self.bounded, floor * p.null_loss[0], most
        dz[columns], steps = _iterate(p.samples, hessian, start, *limits, record)
        return dz, steps


def jacobi_floor(squares: Array, m: int) -> float:
    """The least squared length that a diagonal preconditioner should credit a column with.

    On wide X, many directions have only the penalty's curvature. Scaling the short columns alike
    keeps their eigenvalues together.
    """
    if tuning.JACOBI_ASPECT * len(squares) <= m:
        return 0.0
    rank = -1 - min(m // tuning.ROWS_PER_SCALED, len(squares) - 1)
    return float(np.partition(squares, rank)[rank])


def solve_plain(
    rows: Samples, alpha: float, intercept: bool, tol: float, history: History
) -> tuple[Array, float, Certificate, int] | None:
    """w, b, their certificate and the steps, for one target under alpha |w|^2 and in X's own units.
    None if a column is all but unpenalised."""
    X, s, y = rows.X, rows.weights, rows.y.ravel()
    y_center = intercept * float(np.einsum("i,i", s, y) / s.sum())
    y = y - y_center
    moments, null = X.moments(s, y), float(np.einsum("i,i,i", s, y, y))
    center, squares, G = moments.mean, moments.squares, moments.cross
    if not intercept:
        squares, G = squares + moments.weight * center**2, G + moments.target * center
        center = np.zeros(len(center))
    columns = np.flatnonzero(squares > 0)
    squares = squares[columns]
    if not (len(columns) and squares.max() * WEAK_L2 < alpha and null < np.inf):
        return None
    terms = np.empty((3, len(columns)))
    terms[0], terms[2] = alpha, 1 / alpha
    terms[1] = 1 / (np.maximum(squares, jacobi_floor(squares, len(y))) + alpha)
    hessian = _hessian(rows, columns, np.ones(len(columns)), center[columns], None)
    start = terms, G[columns], null / 2, *UNDAMPED
    limits = tol, EPS * null / 2, tuning.PLAIN_CG_STEPS

    def record(value: float, gap: float) -> None:
        history.record(2 * value, 2 * gap)

    moved, steps = _iterate(rows, hessian, start, *limits, record)
    w = np.zeros(len(center))
    w[columns] = moved
    r, G = X.residual(w, y, s, center)
    G = G[columns] - alpha * moved
    value = np.einsum("i,i,i", s, r, r) + alpha * np.einsum("j,j", moved, moved)
    gap = min(2 * ridge_gaps(terms[0], G, 0.0, X.context), value)
    proof = from_gap(value, gap, 2 * np.abs(G).max(), tol, EPS * null)
    return w, y_center - np.einsum("j,j", center, w), proof, steps


def _hessian(
    rows: Parts, columns: Array, scale: Array, center: Array, multiply: Any
) -> tuple[Any, int]:
    """The kernel's Hessian, and the helpers that it can use."""
    kernels = rows.context.kernels.ridge_cg
    if not plan.takes_compiled_cg(rows):
        return kernels.Hessian(multiply, len(columns)), 0
    X, weights = cast(Samples, rows).X, cast(Samples, rows).weights
    parts = plan.sparse_parts(X)
    terms = weights, X.shape[1], columns, scale, center, parts
    return kernels.RowHessian(*X.unsorted_rows() or (), *terms), parts - 1


def _iterate(
    rows: Parts,
    hessian: tuple[Any, int],
    start: tuple[Any, ...],
    tol: float,
    floor: float,
    most: int,
    record: Callable[[float, float], None],
) -> tuple[Array, int]:
    iteration = rows.context.kernels.ridge_cg.Iteration(hessian[0], *start)
    work = rows.X.size + sum(rows.shape) if isinstance(rows, Samples) else MAX_CALL_WORK
    steps, going = 0, True
    with rows.context.team.helping(*hessian):
        while going and steps < most and not rows.context.expired:
            log = np.empty((min(most - steps, max(MAX_CALL_WORK // work, 1)), 2))
            taken = iteration.run(tol, floor, log)
            for value, gap in log[:taken].tolist():
                record(value, gap)
            steps += taken
            going = taken == len(log) and log[-1, 1] > tol * log[-1, 0] + floor
    return iteration.z, steps


def _damping(problem: RidgeProblem) -> tuple[Array, Any]:
    """The heavy columns' places and their factor, if they save more than a second pass costs."""
    norms = problem.loss.norms[problem.columns]
    k = min(
        min(problem.samples.shape[0], len(norms)) // tuning.COLUMNS_PER_HEAVY, tuning.MOST_HEAVY
    )
    if not k or problem.l2.any() or problem.samples.is_remote:
        return UNDAMPED
    heavy = np.sort(np.argpartition(-norms, k)[:k])
    ratios = norms[heavy] / norms[heavy].min()
    if ratios.max() < tuning.HEAVY_RATIO:
        return UNDAMPED
    H = problem.loss.gram(problem.columns[heavy])
    H.flat[:: k + 1] += ratios**-2
    factor = cholesky(H, problem.loss.context)
    return UNDAMPED if factor is None else (heavy, (*factor.packed, factor.scale))
