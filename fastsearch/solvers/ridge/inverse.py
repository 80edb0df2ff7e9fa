"""Invert a Gram matrix H = A'A as accurately as a QR factorisation of A would.

Forming H squares the condition number, so its last Cholesky pivots may be rounding error. A second
look at A along just those directions measures them properly, and tells an exact dependence from a
near one. With refinement from true residuals, the solution is then as good as A's entries allow.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastsearch.runtime.arrays import Array

DOUBTFUL = 1e-9  # Pivots below this, relative to the largest, are measured again.
DEPENDENT = 1e-24  # And a curvature below this counts as 0: a singular value of 1e-12.

# probe(V) = (A'(AV), (AV)'(AV)), computed from A itself.
Probe = Callable[[Array], tuple[Array, Array]]


class Inverse:
    """The pseudo-inverse whose solutions z have the least |units * z|.

    `noise` bounds the error in each column of A. A direction shorter than that is a dependence.
    `weakest` is the least pivot that is kept, relative to the largest.
    """

    def __init__(self, H: Array, probe: Probe, units: Array, noise: Array) -> None:
        n, largest = len(H), H.diagonal().max()
        factor, pivots, k, _ = lapack.dpstrf(H.T, DOUBTFUL * largest + 100 * noise.max() ** 2)
        self._sure, self._rest = pivots[:k] - 1, pivots[k:] - 1
        self._R, self._coupling = np.asfortranarray(factor[:k, :k]), factor[:k, k:]
        self._faint, self._tail, self._null = np.empty((n, 0)), np.empty((0, n - k)), None
        self.weakest = self._R.diagonal().min(initial=largest**0.5) ** 2 / largest
        if k < n:
            values, rotation, V = self._measure(probe)
            kept = values > (DEPENDENT * largest + noise**2) @ V**2
            roots = np.sqrt(values[kept])
            self.weakest = (values[kept] / largest).min(initial=self.weakest)
            self._faint, self._tail = V[:, kept] / roots, (rotation[:, kept] * roots).T
            self._null = None if kept.all() else _NullSpace(V[:, ~kept], units)
        self.rank = k + len(self._tail)

    def solve(self, G: Array) -> Array:
        """H^+ G, for each column of G."""
        G = G if self._null is None else self._null.annul(G)
        z = self._faint @ (self._faint.T @ G)
        z[self._sure] += self._back(self._back(G[self._sure], transposed=True))
        return z if self._null is None else self._null.shorten(z)

    def root(self) -> Array:
        """A matrix B with `rank` rows, for which B'B = H."""
        k, B = len(self._R), np.zeros((self.rank, len(self._faint)))
        B[:k, self._sure] = np.triu(self._R)
        B[:, self._rest] = np.vstack([self._coupling, self._tail])
        return B

    def _back(self, B: Array, transposed: bool = False) -> Array:
        return lapack.dtrtrs(self._R, B, trans=transposed)[0] if len(B) else B

    def _measure(self, probe: Probe) -> tuple[Array, Array, Array]:
        """The eigenvalues and eigenvectors of what the sure columns leave of the rest, and the
        combinations of all the columns that those eigenvectors stand for."""
        V = np.zeros((len(self._faint), len(self._rest)))
        V[self._sure], V[self._rest] = -self._back(self._coupling), np.eye(len(self._rest))
        products, inner = probe(V)
        missed = self._back(products[self._sure], transposed=True)
        self._coupling = self._coupling + missed
        V[self._sure] -= self._back(missed)
        values, rotation = np.linalg.eigh(inner - missed.T @ missed)
        return values, rotation, V @ rotation


class _NullSpace:
    """The projection I - N D' along the null vectors N, which is orthogonal in `units`."""

    def __init__(self, N: Array, units: Array) -> None:
        # Elsewhere the null vectors hold only rounding error, which unequal units would magnify.
        rows = np.flatnonzero(np.abs(N).max(axis=1) > 1e-10)
        self.rows = rows[np.argsort(-units[rows])]  # QR wants its heavy rows first.
        u = units[self.rows, None] / units[self.rows[0]]
        self.N = N[self.rows]
        Q, R = np.linalg.qr(u * self.N)
        self.D = lapack.dtrtrs(R, (u * Q).T)[0].T

    def shorten(self, z: Array) -> Array:
        z[self.rows] -= self.N @ (self.D.T @ z[self.rows])
        return z

    def annul(self, G: Array) -> Array:
        """The transpose of `shorten`: it leaves the part of G that H can produce."""
        G = G.copy()
        G[self.rows] -= self.D @ (self.N.T @ G[self.rows])
        return G
