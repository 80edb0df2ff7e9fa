"""Coordinate ascent on the linear SVM's dual: one multiplier at a time, with w kept up to date.

A free intercept ties the multipliers by sum a y = 0. The method of multipliers unties them:
b = b0 + rho sum a y acts as one more column, and b0 moves to b after each round.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.samples import SMALL
from fastsearch.problems.hinge import Hinge, Judged, Pair
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.threads import MAX_CALL_WORK

OVERSHOOT = 1.35  # Over-relaxation; 1 is the exact maximum along each multiplier.
PATIENCE = 1.5  # Rows stay in play within this many typical violations of leaving their bound.
PROGRESS = 30  # Each outer iteration divides the gap by this, before all rows are looked at again.
LEAST_CALL_WORK = 1 << 14  # Small problems repeat a sweep, to outweigh the cost of the call.
LARGEST_SHUFFLED = 1 << 27  # A dense X beyond this may lie on disk.

Lines = tuple[Array, ...]  # Rows as the kernels read them.


def coordinate_steps(
    problem: Hinge, start: Judged, tol: float, passes: float, seed: int
) -> Iterator[Judged]:
    """Better and better pairs, until they have cost that many passes over X."""
    ascent, (pair, certificate) = _Ascent(problem, start.pair, seed), start
    budget = passes * len(pair.a)
    while ascent.visits < budget:
        goal = max(certificate.gap / PROGRESS, tol * certificate.primal)
        ascent.urgency = problem.urgency(pair)
        while ascent.round() > goal and ascent.visits < budget and not problem.X.context.expired:
            pass
        pair, certificate = problem.judged(ascent.pair(), tol)
        if certificate.converged:  # Only X'(a y) is a running sum.
            pair, certificate = problem.judged(pair._replace(pull=problem.pull(pair.a)), tol)
        yield Judged(pair, certificate)


class _Ascent:
    def __init__(self, problem: Hinge, start: Pair, seed: int) -> None:
        self.problem, self.seed, self.visits = problem, seed, 0
        self.a, self.w = start.a.copy(), np.append(start.pull, start.b)
        self.urgency = np.ones(len(self.a))
        self.row_work = max(problem.X.size / len(self.a), 8)
        self.kernels = problem.X.context.kernels.hinge
        self.lines = _whole(problem)
        squares = self._squares()
        self.rho = _intercept_square(problem, squares)
        self.strides = OVERSHOOT / np.maximum(squares + self.rho + problem.damping, 1e-150)

    def round(self) -> float:
        """Sweep the rows in play, then the ever fewer among them that hold most of the gap."""
        rows = np.flatnonzero(self.urgency >= -PATIENCE * _typical(self.urgency))
        gap = self._sweep(rows)
        while len(rows) * self.row_work > LEAST_CALL_WORK:
            urgency = self.urgency[rows]
            rows = rows[urgency > 1.3 * _typical(urgency)]
            self._sweep(rows)
        self.w[-1] += self.rho and self.rho * (self.a @ self.problem.signs)
        return gap

    def pair(self) -> Pair:
        w, b = self.w[:-1].copy(), self.w[-1]
        return self.problem.feasible(Pair(w, b, 1 - self.problem.margins(w, b), self.a.copy(), w))

    def _sweep(self, rows: Array) -> float:
        p, gap, count = self.problem, 0.0, max(len(rows), 1)
        # Rows that must be copied first are worth a few sweeps.
        repeats = max(int(LEAST_CALL_WORK / (count * self.row_work)), 1 if self.lines else 3)
        self.visits += count * repeats
        for lines, at, order in self._pieces(rows):
            self.seed += 1
            a, urgency = self.a[at], self.urgency[at]
            model = *lines, self.strides[at], p.signs[at], p.costs[at], p.squared, self.rho
            gap += self.kernels.sweep(*model, order, repeats, self.seed, a, self.w, urgency)
            self.a[at], self.urgency[at] = a, urgency
            if p.X.context.expired:
                break
        return gap

    def _squares(self) -> Array:
        squares = np.empty(len(self.a))
        if self.lines:
            self.kernels.row_squares(*self.lines, squares)
            return squares
        for lines, at, order in self._pieces(np.arange(len(squares))):
            self.kernels.row_squares(*lines, part := np.empty(len(order)))
            squares[at] = part
        return squares

    def _pieces(self, rows: Array) -> Iterator[tuple[Lines, Array | slice, Array]]:
        """For each compiled call: a matrix, the rows of X that it holds, and those to visit."""
        count = int(len(rows) * self.row_work / (MAX_CALL_WORK if self.lines else SMALL)) + 1
        for k in range(min(count, len(rows))):
            piece = rows[k::count].copy()
            if self.lines:
                yield self.lines, slice(None), piece
            else:
                yield (
                    _dense(self.problem, self.problem.X.array[piece]),
                    piece,
                    np.arange(len(piece)),
                )


def _typical(urgency: Array) -> float:
    """The root mean square of the violations."""
    violations = np.maximum(urgency, 0)
    return (violations @ violations / max(np.count_nonzero(urgency > 0), 1)) ** 0.5


def _intercept_square(problem: Hinge, squares: Array) -> float:
    """A small part of a row's square, yet enough for the multipliers to move b by 1."""
    if not problem.fit_intercept:
        return 0.0
    total = problem.costs.sum()
    return float(0.1 * (squares @ problem.costs) / total + 1 / total)


def _whole(problem: Hinge) -> Lines | None:
    """X's rows, unless shuffling them would take a large copy or reads from all over a disk."""
    X: Any = problem.X
    if not isinstance(X, DenseMatrix):
        return *X.sparse_rows(), np.empty(0)
    in_place = X.native and X.array.flags.c_contiguous
    return _dense(problem, X.array) if X.size <= (LARGEST_SHUFFLED if in_place else SMALL) else None


def _dense(problem: Hinge, A: Array) -> Lines:
    (m, n), dtype = A.shape, np.float32 if A.dtype == np.float32 else np.float64
    center = np.zeros(n) if problem.center is None else problem.center
    return (
        np.require(A, dtype, ["C", "A"]).ravel(),
        np.empty(0, np.int64),
        np.arange(m + 1) * n,
        center,
    )
