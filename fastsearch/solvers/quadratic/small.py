"""The plain elastic net on a small or narrow X, where the engine's own calls and passes would take
much of the time.

A round is one compiled solve and one pass for the gap. Whatever is unusual, from a large support to
a gap that does not close, is left to the engine.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastsearch.data.matrix import FAR
from fastsearch.data.samples import Samples
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.certificate import from_gap
from fastsearch.problems.least_squares import LeastSquares
from fastsearch.problems.linear import RIDGE_SHARE
from fastsearch.runtime.arrays import ORDINARY, Array
from fastsearch.runtime.context import History
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.quadratic.gram import GramQuadratic
from fastsearch.solvers.quadratic.least_squares import LeastSquaresSubproblem
from fastsearch.solvers.solution import Solution
from fastsearch.solvers.working_set import ROUGH

FLOAT32 = 1e-5  # The share of the largest violation that one solve in float32 can reach.
NEAR = 0.6  # Of its threshold, for a column that may yet enter.
SLOW = 0.06  # A sample fails if a step's square is more than this share of the last's.
ROUNDS = 12


class Point(NamedTuple):
    w: Array
    intercept: float
    loss: float
    corr: Array  # X' (s r)
    plan: plan.Plan
    # A dual point must sum to 0. Taking the residual's sum from the rows that gave the centre
    # leaves corr as it is, and adds at most this to the gap's square root.
    imbalance: float = 0.0


@np.errstate(all="ignore")
def solve_small(
    samples: Samples, l1: float, l2: float, intercept: bool, tol: float, history: History
) -> tuple[Point | None, Solution | None]:
    """Under l1 |w|_1 + l2 |w|^2 / 2: the last point of use, and its solution if it is certified."""
    context, best = samples.context, None
    judge = context.kernels.elastic_net.judge_squares
    records: list[tuple[float, float]] = []
    for point in _points(samples, l1, l2, intercept, tol):
        primal, gap, kkt = judge(l1, l2, point.w, point.corr, point.loss)
        gap = (max(gap, 0) ** 0.5 + point.imbalance) ** 2 if point.imbalance else gap
        if not primal <= (2 * records[0][0] if records else np.inf):
            break
        best = point
        records.append((primal, min(gap, primal)))
        if gap <= tol * primal:
            for record in records:
                history.record(*record)
            verdict = from_gap(primal, gap, kkt, tol), len(records) - 1
            return point, Solution(l1 + l2, slice(None), point.w, *verdict, point.loss, point.plan)
        if len(records) > ROUNDS or context.expired:
            break
    return best, None


def _points(samples: Samples, l1: float, l2: float, intercept: bool, tol: float) -> Iterator[Point]:
    terms, stride = (l1, l2, intercept, tol), plan.lasso_stride(samples.X, tol)
    if stride == 1 and not plan.is_narrow(samples.X):
        yield from _on_some_columns(samples, *terms)
        return
    s = samples.weights / samples.weights.sum()
    if stride > 1:
        some = np.zeros(len(s))
        some[::stride] = s[::stride]
        yield from _on_all_columns(samples, s, some, *terms)
    yield from _on_all_columns(samples, s, s, *terms)


def _on_all_columns(
    samples: Samples, s: Array, some: Array, l1: float, l2: float, intercept: bool, tol: float
) -> Iterator[Point]:
    """One pass forms the Gram matrix of X, the ones and y, under `some` of the weights s.
    The rounds correct the error of a sample, or of float32."""
    X, n, share = samples.X, samples.shape[1], 1.0 if some is s else float(some.sum())
    rough = n >= tuning.ROUGH_LASSO_COLUMNS and X.size >= tuning.SMALL_ENTRIES
    dtype, weights = np.float32 if rough else np.float64, s if some is s else some / share
    M, center = X.normal_equations(weights, samples.y[:, None], intercept, dtype)
    if intercept:
        center[:n] += M[n, :n]
        center[n] += M[n, -1]
        M -= M[n, :, None] * M[n]
    y = samples.y - center[n]
    variance = M[n, n] = M[-1, -1] = float(np.einsum("i,i,i", s, y, y))
    constant = (M.diagonal() == 0).nonzero()[0]
    M[constant, constant] = variance  # Any curvature holds them at 0.
    least = float(M.diagonal().min())
    if not 1 / ORDINARY[rough] < least <= M.diagonal().max() < ORDINARY[rough]:
        return
    w, corr, exact = np.zeros(n), M[-1, :n].astype(float), some is s and not rough
    if corr[constant].any():  # Their squares have underflowed.
        return
    # Figures that are rough, or that have skipped rows, are for the history and never certify.
    yield Point(
        w, center[n], variance / 2, corr, plan.AT_ONCE, 0.0 if exact and s.all() else np.inf
    )
    quadratic, taken = GramQuadratic(M[:n, :n], samples.context), plan.SMALL_GRAM
    penalty = ElasticNetPenalty.of(np.full(n, l1), np.full(n, l2))
    violation = _digits(tol) * (variance * least) ** 0.5  # In the shortest column's units.
    last = np.inf
    while quadratic.minimize(new := w.copy(), corr, penalty, violation):
        if some is not s:
            size, taken = float((new - w) @ quadratic.product(new - w)), plan.SAMPLED_GRAM
            if not (size < SLOW * last or size == 0):
                return
            last = size or np.inf
        w, violation = new, violation / 10
        r, corr = X.residual(w, y, s, center[:n])
        if not exact and corr[constant].any():
            return
        level = float(np.einsum("i,i", s, r)) if intercept and not exact else 0.0
        b, loss = center[n] - center[:n].dot(w), float(np.einsum("i,i,i", s, r, r)) / 2
        yield Point(w, b, loss, corr, taken, abs(level) / (2 * share) ** 0.5)
        y -= level
        center[n] += level


def _on_some_columns(
    samples: Samples, l1: float, l2: float, intercept: bool, tol: float
) -> Iterator[Point]:
    """Each round admits the columns near their threshold."""
    fit = LeastSquares(samples, intercept)
    X, n = samples.X, samples.shape[1]
    scale, rows = fit.scale, fit.samples
    assert isinstance(rows, Samples)
    if not (1 / ORDINARY[False] < fit.null_loss and max(fit.null_loss, fit.norms.max()) < 1e50):
        return
    if X.cancellation(fit.center * scale) > FAR:  # Sweeps would lose digits.
        return
    w, corr = np.zeros(n), fit.null_corr * fit.norms
    yield Point(w, fit.y_center, fit.null_loss, corr, plan.AT_ONCE)
    inner = LeastSquaresSubproblem(fit, 1, ElasticNetPenalty(np.zeros((4, 0))), False, small=True)
    loss, strictness = fit.null_loss, 1.0
    while True:
        pull, support = np.abs(corr), int(np.count_nonzero(w))
        pull[inner.coordinates] = -1
        excess, share = (pull - l1) * scale, 0.0 if inner.precise else FLOAT32
        if (worst := excess.max()) > 0:
            near = pull > NEAR * l1
            if plan.small_lasso_takes_all(X, int(np.count_nonzero(near))):
                near = pull >= 0
            new = (near & (scale > 0)).nonzero()[0]
            if len(new) > (quota := plan.small_lasso_quota(X, support)):
                new, share = np.sort(new[excess[new].argpartition(-quota)[-quota:]]), ROUGH
            inner.add(new)
        else:
            strictness /= 30
        at = inner.coordinates
        if not len(at) or plan.outgrows_small_lasso(X, support, len(at)):
            return
        z, own = w[at] * fit.norms[at], scale[at]
        penalty = ElasticNetPenalty.of(l1 * own, l2 * own * own)
        violation = _digits(tol) * fit.slope_norm
        # Each digit has its price in sweeps, so ask for no more than the gap needs.
        if not inner.has_newton_steps():
            softness = float(fit.norms[at] @ fit.norms[at])
            violation = max(violation, RIDGE_SHARE * (tol * loss * l2 / softness) ** 0.5)
        violation = max(strictness * violation, share * worst)
        if not inner.minimize(z, corr[at] * own, penalty, violation, None):
            return
        w = np.zeros(n)
        w[at] = z * own
        r, corr = X.residual(w, rows.y, rows.weights, fit.center)
        loss = float(np.einsum("i,i,i", rows.weights, r, r)) / 2
        yield Point(w, fit.y_center - np.einsum("j,j", fit.center, w), loss, corr, inner.plan)


def _digits(tol: float) -> float:
    """The KKT violation to aim for, relative to the spread of y."""
    return max(tol / 1000, 1e-15)
