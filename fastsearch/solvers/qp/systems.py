"""K = [[P, A'], [A, 0]], held sparse or dense: its products, and solves with K + diag(shift).

The shift is positive for variables and negative for rows, which makes the sum quasi-definite.
An entry of size `REMOVED` takes its variable or row out of the system.
"""

from functools import partial
from math import inf
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastsearch.linalg import Cholesky, cholesky, jittered_cholesky
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, OutOfTime

REMOVED = 1e100
DENSE_ORDER = 60  # Below this, the sparse system's compiled calls are quicker on any matrix.
DENSE_SHARE = 0.4  # Of the entries. Above it, the sparse factor would fill in entirely.
SLIGHT_SHIFT = 1e-10  # Relative to the diagonal: refinement makes up for a factor this far off.
GATHER_COST = 4  # Copying rows of P out to multiply them costs this many passes over them.
BLAS_FLOPS = 1e6  # Below this, BLAS starts no threads.


class SparseSystem:
    """A supernodal L D L' in an order of minimum degree, analysed once."""

    dense = False

    def __init__(self, P: Any, A: Any, context: Context) -> None:
        self.context = context
        m, self.n = A.shape
        self.matrix = K = context.kernels.saddle.Matrix(self.n, m, _triplets(P), _triplets(A))
        self.diagonal = K.diagonal
        self.asymmetry = K.asymmetry
        self.coupling = K.coupling()
        self.largest_entries = K.largest_entries
        self.products = K.products
        self.factorisation: Any = None

    def rescale(self, scale: Array, cost: float) -> None:
        self.matrix.rescale(scale, cost)
        self.diagonal = cost * scale[: self.n] ** 2 * self.diagonal

    def is_semidefinite(self, rounding: float) -> bool:
        """Whether changing each entry of P by the share `rounding` could make it so."""
        if self.coupling <= 1:  # Diagonally dominant, once scaled.
            return True
        if self.coupling > self.n:
            return False
        shift = np.full(len(self.matrix.indptr) - 1, -REMOVED)
        shift[: self.n] = np.where(self.diagonal, rounding * (1 + self.coupling) * self.diagonal, 1)
        self.factor(shift)
        return not self.factorisation.repairs

    def factor(self, shift: Array) -> None:
        if self.factorisation is None:
            self._analyse()
        if not self.factorisation.factor(shift, self._expired):
            raise OutOfTime

    def solve(self, b: Array, allowed: Array, rounds: int, out: Array) -> tuple[float, float]:
        return self.factorisation.solve(b, allowed, rounds, out)

    @property
    def solves_per_factor(self) -> float:
        return self.factorisation.flops / (10 * self.factorisation.entries)

    def _analyse(self) -> None:
        K, kernels = self.matrix, self.context.kernels
        order = kernels.ordering.minimum_degree(K.indptr, K.indices, self._expired)
        if order is None:
            raise OutOfTime
        self.factorisation = kernels.ldl.Factor(K.indptr, K.indices, K.data, order, self.n)
        if self.factorisation.flops > BLAS_FLOPS:
            self.context.team.limit_blas()

    def _expired(self) -> bool:
        return self.context.expired


class DenseSystem:
    """Cholesky factors of H = P + shift and of the rows' Schur complement A H^-1 A' - shift.

    Where there are more rows than variables, the slackest are folded into H instead.
    """

    dense = True

    def __init__(self, P: Any, A: Any, context: Context) -> None:
        self.context = context
        self.P = P.toarray() if issparse(P) else P  # Never changed: it may be the user's.
        self.A = A.toarray() if issparse(A) else A
        self.magnitudes = np.abs(self.A)
        self.n = len(self.P)
        self.diagonal = self.P.diagonal().copy()
        self.solves_per_factor = self.n / 50
        self.whole_factor: Cholesky | None = None  # Of P, from the test of its convexity.

    @property
    def asymmetry(self) -> float:
        probe = np.cos(np.arange(self.n) ** 1.5)  # No structure of P lines up with it.
        image = self.P @ probe
        return float(np.abs(image - probe @ self.P).max() / (np.abs(image).max() or 1))

    def largest_entries(self, scale: Array) -> Array:
        scaled = self.magnitudes * scale[: self.n] * scale[self.n :, None]
        return np.concatenate([scaled.max(axis=0, initial=0), scaled.max(axis=1)])

    def rescale(self, scale: Array, cost: float) -> None:
        self.root = cost**0.5 * scale[: self.n]  # Our P is root * P * root.
        self.diagonal *= self.root**2
        self.A = self.A * scale[: self.n] * scale[self.n :, None]
        self.magnitudes = np.abs(self.A)

    def is_semidefinite(self, rounding: float) -> bool:
        curved = self.diagonal > 0
        if self.P[~curved].any():
            return False
        P = self.P if curved.all() else self.P[np.ix_(curved, curved)]
        if not len(P):
            return True
        if (factor := cholesky(P, self.context, SLIGHT_SHIFT)) is not None:
            self.whole_factor = factor if curved.all() else None
            return True
        scale = P.diagonal() ** -0.5
        factor = cholesky(P, self.context, rounding * (np.abs(P) @ scale * scale).max())
        if self.context.expired:
            raise OutOfTime
        return factor is not None

    def products(self, u: Array, out: Array) -> None:
        n = self.n
        x, y = u[:n], u[n:]
        v = self.root * x
        support = np.flatnonzero(v)
        few = len(support) * GATHER_COST < n
        out[0, :n] = self.root * (v[support] @ self.P[support] if few else self.P @ v)
        out[0, n:] = 0
        out[1, :n] = y @ self.A
        out[1, n:] = self.A @ x
        # A lower bound of |P||x|, which would take another copy of P.
        own = np.maximum(np.abs(out[0, :n]), self.diagonal * np.abs(x))
        out[2, :n] = own + np.abs(y) @ self.magnitudes
        out[2, n:] = self.magnitudes @ np.abs(x)

    def factor(self, shift: Array) -> None:
        n = self.n
        self.shift = shift.copy()
        self.free = free = np.flatnonzero(shift[:n] < REMOVED)
        rows = np.flatnonzero(shift[n:] > -REMOVED)
        rows = rows[np.argsort(-shift[n + rows])]
        self.kept, self.folded = rows[: len(free) + 1], rows[len(free) + 1 :]
        self.B = self.A[self.kept][:, free] / self.root[free]
        self.C = self.A[self.folded][:, free] / self.root[free]
        known, self.whole_factor = self.whole_factor, None
        if known and not len(self.folded) and (shift[:n] <= SLIGHT_SHIFT).all():
            self.solve_variables = partial(_solve_with, known)
        else:
            self.solve_variables = self._solver(self._hessian())
        self.coupled = self.solve_variables(self.B.T)
        self.solve_rows = self._solver(self.B @ self.coupled - np.diag(shift[n + self.kept]))

    def solve(self, b: Array, allowed: Array, rounds: int, out: Array) -> tuple[float, float]:
        """As the sparse factor's `solve`."""
        out[:] = self._substitute(b)
        if not rounds:
            return 0.0, 0.0
        residual, misfit = self._misfit(b, out, allowed)
        for _ in range(rounds):
            if misfit.max() <= 1:
                break
            trial = out + self._substitute(residual)
            residual, refined = self._misfit(b, trial, allowed)
            if not refined.max() < misfit.max():
                break
            out[:], misfit = trial, refined
        return misfit[: self.n].max(), misfit[self.n :].max(initial=0)

    def _hessian(self) -> Array:
        free = self.free
        H = self.P.copy() if len(free) == self.n else self.P.take(free, axis=0).take(free, axis=1)
        H.flat[:: len(free) + 1] += self.shift[free] / self.root[free] ** 2
        if len(self.folded):
            weighted = self.C * (-self.shift[self.n + self.folded, None]) ** -0.5
            H += weighted.T @ weighted
        return H

    def _substitute(self, b: Array) -> Array:
        n, root = self.n, self.root[self.free]
        folded, kept = n + self.folded, n + self.kept
        x = self.solve_variables(b[self.free] / root - (b[folded] / self.shift[folded]) @ self.C)
        u = np.zeros(len(b))
        u[kept] = self.solve_rows(self.B @ x - b[kept])
        x -= self.coupled @ u[kept]
        u[self.free] = x / root
        u[folded] = (b[folded] - self.C @ x) / self.shift[folded]
        return u

    def _misfit(self, b: Array, u: Array, allowed: Array) -> tuple[Array, Array]:
        products = np.empty((3, len(u)))
        self.products(u, products)
        residual = b - products[0] - products[1] - self.shift * u
        residual[np.abs(self.shift) >= REMOVED] = 0
        misfit = np.abs(residual) / (allowed + 100 * np.spacing(np.abs(b)))
        return residual, np.where(np.isnan(misfit), inf, misfit)

    def _solver(self, H: Array) -> Any:
        if not len(H):
            return np.copy
        factor = jittered_cholesky(H, self.context)
        if self.context.expired:
            raise OutOfTime
        if factor is None:  # The iterate has overflowed, and NaN ends the iteration.
            return lambda B: B * np.nan
        return partial(_solve_with, factor)


def _solve_with(factor: Cholesky, B: Array) -> Array:
    return factor.solve(B) if B.size else B


def choose_system(P: Any, A: Any, context: Context) -> SparseSystem | DenseSystem:
    """Dense where P is, unless the rows are sparse and many."""
    m, n = A.shape
    dense = n >= DENSE_ORDER and _share(P) > DENSE_SHARE and (4 * m < n or _share(A) > DENSE_SHARE)
    return (DenseSystem if dense else SparseSystem)(P, A, context)


def _share(M: Any) -> float:
    """The share of entries that are not zero; of an array, in a sample of its rows."""
    if issparse(M):
        return M.nnz / (M.shape[0] * M.shape[1])
    sample = M[:: len(M) // DENSE_ORDER + 1]
    return np.count_nonzero(sample) / sample.size


def _triplets(M: Any) -> tuple[Array, Array, Array]:
    """Rows, columns and values. SciPy's conversions take longer than a small program's solve."""
    if not issparse(M):
        rows, columns = M.nonzero()
        values = M[rows, columns]
    elif M.format in ("csr", "csc"):
        major = np.arange(len(M.indptr) - 1).repeat(M.indptr[1:] - M.indptr[:-1])
        minor, values = M.indices[: len(major)], M.data[: len(major)]
        rows, columns = (major, minor) if M.format == "csr" else (minor, major)
    else:
        M = M.tocoo()
        rows, columns, values = M.row, M.col, M.data
    return rows.astype(np.int32), columns.astype(np.int32), np.ascontiguousarray(values, float)
