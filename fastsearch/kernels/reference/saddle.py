"""The symmetric matrix K = [[P, A'], [A, 0]] of a quadratic program, in compressed rows."""

import numpy as np
from scipy import sparse

from fastsearch.kernels import Array

Triplets = tuple[Array, Array, Array]  # Rows and columns in int32, and values. Repeats add up.


class Matrix:
    """K holds (P + P') / 2. `asymmetry` is the largest entry of P - P' over the largest of that,
    and `diagonal` is P's before any rescaling."""

    def __init__(self, n: int, m: int, P: Triplets, A: Triplets) -> None:
        shape = n + m, n + m
        given = sparse.csr_array((P[2], P[:2]), shape)
        rows = sparse.csr_array((A[2], (A[0] + n, A[1])), shape)
        self.n = n
        self.curvature = (given + given.T) / 2
        self.constraints = rows + rows.T
        self.diagonal = given.diagonal()[:n]
        self.asymmetry = abs(given - given.T).max() / (abs(self.curvature).max() or 1e-300)
        self._join()

    def coupling(self) -> float:
        """The largest sum of |P_ij| / sqrt(P_ii P_jj) over j != i."""
        P = abs(self.curvature[: self.n, : self.n])
        scale = np.maximum(self.diagonal, 1e-300) ** -0.5
        return float(((P - sparse.diags_array(P.diagonal())) @ scale * scale).max())

    def largest_entries(self, scale: Array) -> Array:
        """The largest of A's entries in each row of S K S, for S = diag(scale)."""
        return abs(self.constraints * scale).max(axis=1).toarray().ravel() * scale

    def rescale(self, scale: Array, cost: float) -> None:
        """Replace K by S K S, with P times `cost`."""
        S = sparse.diags_array(scale)
        self.curvature = cost * (S @ self.curvature @ S)
        self.constraints = S @ self.constraints @ S
        self._join()

    def products(self, u: Array, out: Array) -> None:
        """For u = (x, y), out's rows become (Px, 0), (A'y, Ax) and |K||u|."""
        out[:] = self.curvature @ u, self.constraints @ u, self.magnitudes @ np.abs(u)

    def _join(self) -> None:
        K = sparse.csr_array(self.curvature + self.constraints)
        self.magnitudes = abs(K)
        self.indptr, self.indices, self.data = K.indptr, K.indices, K.data
