"""Cholesky with pivoting, which finds the rank of a semidefinite matrix."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastsearch.linalg.cholesky import EPS, ONE_CALL_ORDER, PANEL, Cholesky, cholesky, equilibrated
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

SAFE_PIVOT = 1e-11  # With none below this, a factor without pivoting has met no dependence.


class Pivoted(NamedTuple):
    """[R, C]' [R, C] is H on the variables `kept` and `rest`, but for what is left of the rest."""

    kept: Array
    rest: Array
    R: Array  # Upper triangular, in Fortran order. Its lower triangle means nothing.
    coupling: Array  # C

    @classmethod
    def of(cls, factor: Cholesky, H: Array) -> "Pivoted":
        """From a factor of H that has left some variables out, whose triangle it takes over."""
        kept, rest = np.flatnonzero(factor.reciprocals), np.flatnonzero(factor.reciprocals == 0)
        R = factor.factor
        R /= factor.scale[kept]
        return cls(kept, rest, R, lapack.dtrtrs(R, H[rest][:, kept].T, trans=True)[0])

    def back(self, B: Array, transposed: bool = False) -> Array:
        """R^-1 B, or R'^-1 B."""
        return lapack.dtrtrs(self.R, B, trans=transposed)[0] if B.size else B

    def null_basis(self) -> Array:
        """For each of the rest, that variable less the kept ones' combination that mimics it."""
        N = np.zeros((len(self.kept) + len(self.rest), len(self.rest)))
        N[self.kept] = -self.back(self.coupling)
        N[self.rest] = np.eye(len(self.rest))
        return N


def pivoted_cholesky(H: Array, floor: float, context: Context | None = None) -> Pivoted | None:
    """Eliminate the largest pivot while it exceeds `floor`. None if the time ran out."""
    n = len(H)
    left = np.arange(n)
    kept = np.empty(0, np.intp)
    rows = [np.empty((0, n))]
    while len(left) and H.diagonal().max() > floor:
        if context is not None and len(H) > ONE_CALL_ORDER:
            if context.expired:
                return None
            pivots, panel = _eliminate_panel(H, floor)
            rest = np.delete(np.arange(len(H)), pivots)
            tail = panel[:, rest]
            H = H.take(rest, axis=0).take(rest, axis=1)
            H -= tail.T @ tail
        else:
            factor, order, rank, _ = lapack.dpstrf(H.T, floor)
            if len(H) == n:
                R = np.asfortranarray(factor[:rank, :rank])
                return Pivoted(order[:rank] - 1, order[rank:] - 1, R, factor[:rank, rank:])
            pivots, rest = order[:rank] - 1, order[rank:] - 1
            panel = np.triu(factor[:rank])[:, np.argsort(order)]
            H = np.zeros((len(rest), len(rest)))
        rows.append(np.zeros((len(pivots), n)))
        rows[-1][:, left] = panel
        kept = np.append(kept, left[pivots])
        left = left[rest]
    factor = np.vstack(rows)
    return Pivoted(kept, left, np.asfortranarray(factor[:, kept]), factor[:, left])


def solve_semidefinite(H: Array, B: Array, context: Context | None = None) -> Array:
    """The least-squares solution of H X = B that is shortest once H's diagonal is scaled to 1.

    Directions whose curvature is mere rounding error count as flat. Out of time, it gives 0.
    """
    factor = cholesky(H, context)
    if factor is not None and factor.least_pivot > SAFE_PIVOT:
        return factor.solve(B)
    A, scale = equilibrated(H)
    X = np.zeros(B.shape)
    if (pivoted := pivoted_cholesky(A, 4 * len(A) * EPS, context)) is None:
        return X
    null = np.linalg.qr(pivoted.null_basis())[0]
    B = (B.T * scale).T
    B -= null @ (null.T @ B)
    X[pivoted.kept] = pivoted.back(pivoted.back(B[pivoted.kept], transposed=True))
    X -= null @ (null.T @ X)
    return (X.T * scale).T


def _eliminate_panel(H: Array, floor: float) -> tuple[Array, Array]:
    """The next pivots, and their rows of the factor."""
    diagonal = H.diagonal().copy()
    panel = np.empty((PANEL, len(H)))
    pivots: list[int] = []
    for k in range(PANEL):
        p = int(diagonal.argmax())
        if not diagonal[p] > floor:
            break
        panel[k] = (H[p] - panel[:k, p] @ panel[:k]) / diagonal[p] ** 0.5
        diagonal -= panel[k] ** 2
        diagonal[p] = -np.inf
        pivots.append(p)
    return np.array(pivots), panel[: len(pivots)]
