"""The elastic net on a small X, where a working set's own calls would take most of the time.

One Gram matrix of all the columns, one compiled solve and one gap. Whatever is unusual, from a NaN
to a gap that does not close, is left to the engine.
"""

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.certificate import from_gap
from fastsearch.problems.gap import DualPoint, duality_gap
from fastsearch.runtime.context import History
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.quadratic.gram import GramQuadratic
from fastsearch.solvers.solution import Solution

ORDINARY = 1e100  # Squares beyond this, or below its inverse, need the engine's checks.
DIGITS = 1e-3  # Of tol, for the KKT violation.


def is_small(samples: Samples) -> bool:
    (m, n), X = samples.shape, samples.X
    return not X.has_factors and n <= tuning.SMALL_COLUMNS and m * n <= tuning.COPIED_ENTRIES


@np.errstate(all="ignore")
def solve_small(
    samples: Samples, l1: float, l2: float, intercept: bool, tol: float, history: History
) -> tuple[Solution, float] | None:
    """The solution and its intercept, under l1 |w|_1 + l2 |w|^2 / 2."""
    s, n = samples.weights / samples.weights.sum(), samples.shape[1]
    if len(s) * n * n > tuning.SERIAL_PRODUCT:
        samples.context.team.limit_blas()
    A = np.empty((len(s), n + 1))  # y is the last column.
    A[:, :n], A[:, n] = samples.X.dense_rows(slice(None)), samples.y
    center = np.zeros(n + 1)
    if intercept:  # About a row of the data, a constant column becomes exactly 0.
        A -= (first := A[s.argmax()].copy())
        A -= (center := s @ A)
        center += first
    A *= np.sqrt(s)[:, None]
    G = A.T @ A
    if not G.diagonal().all():  # Any curvature holds a constant column at 0.
        constant = np.flatnonzero(~A[:, :n].any(axis=0))
        G[constant, constant] = 1
    squares = G.diagonal()
    if not 1 / ORDINARY < squares.min() <= squares.max() < ORDINARY or samples.context.expired:
        return None
    penalty = ElasticNetPenalty.of(np.full(n, l1), np.full(n, l2))
    w, null = np.zeros(n), squares[n] / 2
    # The tolerance is in the units of the shortest column.
    violation = max(DIGITS * tol, 1e-15) * (2 * null * squares[:n].min()) ** 0.5
    GramQuadratic(G[:n, :n], samples.context).minimize(w, G[n, :n].copy(), penalty, violation)
    residual = A[:, n] - A[:, :n] @ w
    loss, corr = float(residual @ residual) / 2, residual @ A[:, :n]
    primal = loss + penalty.value(w)
    gap = duality_gap(penalty, w, DualPoint(corr, 0.0, lambda t: (1 - t) ** 2 * loss))
    if not gap <= tol * primal:
        return None
    history.record(null, null)
    history.record(primal, gap)
    proof = from_gap(primal, gap, penalty.violation(w, corr).max(), tol)
    solution = Solution(l1 + l2, slice(None), w, proof, 1, loss, plan.SMALL_LASSO)
    return solution, center[n] - center[:n] @ w
