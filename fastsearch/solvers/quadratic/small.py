"""The plain elastic net on a small X, where the engine's own calls would take most of the time.

A round admits the columns near their threshold, makes one compiled solve, and one pass for the gap.
Whatever is unusual, from a large support to a gap that does not close, is left to the engine.
"""

from typing import Any, NamedTuple

import numpy as np

from fastsearch.data.blocks import column_block
from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import Samples
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.certificate import from_gap
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.quadratic.gram import GramQuadratic
from fastsearch.solvers.quadratic.sweeps import SweptQuadratic
from fastsearch.solvers.solution import Solution

ORDINARY = 1e100  # A variance of y beyond this, or below its inverse, needs the engine's checks.
DIGITS = 1e-3  # Of tol, for the KKT violation.
NEAR = 0.6  # Of its threshold, for a column that may yet enter.
ROUNDS = 6


class Attempt(NamedTuple):
    w: Array
    intercept: float
    solution: Solution | None  # If w is certified.


def is_small(samples: Samples) -> bool:
    X = samples.X
    narrow = X.shape[1] <= tuning.FEW_COLUMNS and not X.is_sparse
    return not X.has_factors and (narrow or X.size + X.shape[1] <= tuning.SMALL_LASSO_ENTRIES)


class _Columns:
    """The columns admitted so far, and the quadratic on them, in units that give them norm 1."""

    def __init__(self, X: Matrix, weights: Array, center: Array, norms: Array) -> None:
        self.X = X
        self.terms = weights, center, np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
        self.chosen = np.zeros(0, np.int64)
        self.quadratic: Any = None
        self.plan = plan.AT_ONCE
        self._store: Any = None

    def admit(self, corr: Array, l1: float, w: Array) -> bool:
        """Take in the columns nearest to entering. Returns False if they are too many."""
        X, n, pull = self.X, len(corr), np.abs(corr)
        pull[self.chosen] = 0
        if not pull.max() > l1:
            return True
        dense_and_few = not X.is_sparse and n <= tuning.FEW_COLUMNS
        new = (
            np.arange(n)
            if dense_and_few and not len(self.chosen)
            else (pull > NEAR * l1).nonzero()[0]
        )
        if not X.is_sparse and len(new) > (
            quota := max(2 * int(np.count_nonzero(w)), 2 * tuning.FEW_COLUMNS)
        ):
            new = np.sort(pull.argpartition(n - quota)[n - quota :])
        new = new[self.terms[2][new] > 0]
        self.chosen = np.concatenate([self.chosen, new])
        if X.is_sparse:
            self._sweep(new)
        elif dense_and_few:
            self.form_gram()
        elif len(self.chosen) <= min(X.most_packed(), X.shape[0]):
            self._store = self._store or X.growing_gram(*self.terms, self._precision())
            self._use(self._store.extend(new))
        else:
            return False
        return True

    def form_gram(self) -> None:
        weights, center, scale = self.terms
        self._use(self.X.gram(weights, self.chosen, center, scale, self._precision()))

    def _use(self, H: Array) -> None:
        if not isinstance(self.quadratic, GramQuadratic):
            self.quadratic, self.plan = GramQuadratic(H, self.X.context), plan.SMALL_GRAM
        self.quadratic.H = H

    def _precision(self) -> type:
        """float32 costs another round."""
        dear = not self.X.is_sparse and len(self.chosen) >= tuning.ROUGH_LASSO_COLUMNS
        return np.float32 if dear and self.X.size >= tuning.SMALL_ENTRIES else np.float64

    def _sweep(self, new: Array) -> None:
        if isinstance(self.quadratic, GramQuadratic):
            return self.form_gram()
        weights, center, scale = self.terms
        if self._store is None:
            self._store = column_block(self.X, center, scale, np.float64)
        self._store.extend(new)
        self.quadratic = SweptQuadratic(
            self._store, weights, bool(center.any()), updates_corr=False
        )
        self.quadratic.most_sweeps = plan.sweeps_per_gram(self._store)
        self.plan = plan.SMALL_SWEEPS


@np.errstate(all="ignore")
def solve_small(
    samples: Samples, l1: float, l2: float, intercept: bool, tol: float, history: History
) -> Attempt | None:
    """Under l1 |w|_1 + l2 |w|^2 / 2."""
    X, context, n = samples.X, samples.context, samples.shape[1]
    s = samples.weights / samples.weights.sum()
    # About one of its values, a constant y becomes exactly 0.
    first = samples.y[s.argmax()] * intercept
    y_center = first + np.einsum("i,i", s, samples.y - first) * intercept
    y = samples.y - y_center
    loss = null = float(np.einsum("i,i,i", s, y, y)) / 2
    if not 1 / ORDINARY < null < ORDINARY:
        return None
    moments = X.moments(s, y)
    center, corr, squares = moments.mean, moments.cross, moments.squares
    if not intercept:
        center, corr, squares = np.zeros(n), corr + center * moments.target, squares + center**2
    if not squares.max() < ORDINARY:
        return None
    norms = np.sqrt(squares)
    columns, w = _Columns(X, s, center, norms), np.zeros(n)
    violation, records = max(DIGITS * tol, 1e-15) * (2 * null) ** 0.5, []
    for rounds in range(ROUNDS + 1):
        primal, gap, kkt = context.kernels.elastic_net.judge_squares(l1, l2, w, corr, loss)
        records.append((primal, min(gap, primal)))
        if gap <= tol * primal:
            proof = from_gap(primal, gap, kkt, tol)
            for record in records:
                history.record(*record)
            solution = Solution(l1 + l2, slice(None), w, proof, rounds, loss, columns.plan)
            return Attempt(w, y_center - np.einsum("j,j", center, w), solution)
        known = len(columns.chosen)
        if not primal <= null:
            return None
        if rounds == ROUNDS or context.expired or not columns.admit(corr, l1, w):
            break
        at = columns.chosen
        scale = columns.terms[2][at]
        z, penalty = w[at] * norms[at], ElasticNetPenalty.of(l1 * scale, l2 * scale * scale)
        violation *= 0.01 if len(at) == known else 1
        solved = columns.quadratic.minimize(z, corr[at] * scale, penalty, violation)
        w[at] = z * scale
        r, corr = X.residual(w, y, s, center)
        loss = float(np.einsum("i,i,i", s, r, r)) / 2
        if not solved:
            if columns.plan != plan.SMALL_SWEEPS or len(at) > tuning.GRAM_COLUMNS:
                break
            columns.form_gram()
    return Attempt(w, 0.0, None) if np.isfinite(w).all() else None
