"""Invert a Gram matrix H = A'A as accurately as a QR factorisation of A would.

Forming H squares the condition number, so its last Cholesky pivots may be rounding error. A second
look at A along just those directions measures them properly, and tells an exact dependence from a
near one. With refinement from true residuals, the solution is then as good as A's entries allow.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastsearch.linalg.cholesky import Cholesky, cholesky
from fastsearch.linalg.pivoted import Pivoted, pivoted_cholesky
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, OutOfTime

WELL_CONDITIONED = 1e-5  # With no eigenvalue below this share of the diagonal, none is in doubt.
DOUBTFUL = 1e-9  # Pivots below this, relative to the largest, are measured again.
DEPENDENT = 1e-24  # And a curvature below this counts as 0: a singular value of 1e-12.
NULL_ENTRY = 1e-10  # A null vector's entries below this are rounding error.

# probe(V) = (A'(AV), (AV)'(AV)), computed from A itself.
Probe = Callable[[Array], tuple[Array, Array]]


def invert_gram(
    H: Array, probe: Probe, units: Array, noise: Array, context: Context
) -> "Cholesky | PseudoInverse":
    """The pseudo-inverse whose solutions z have the least |units * z|. It may raise `OutOfTime`.

    `noise` bounds the error in each column of A. A direction shorter than that is a dependence.
    """
    diagonal = H.diagonal()
    largest = diagonal.max()
    floor = DOUBTFUL * largest + 100 * noise.max() ** 2
    if (factor := cholesky(H, context, floor=DOUBTFUL)) is not None:
        least = factor.least_eigenvalue() * diagonal.min()
        if least > max(WELL_CONDITIONED * largest, floor):  # So no pivoting is needed.
            if factor.rank == len(H):
                return factor
            return PseudoInverse(Pivoted.of(factor, H), largest, probe, units, noise)
    if (pivoted := pivoted_cholesky(H, floor, context)) is None:
        raise OutOfTime
    return PseudoInverse(pivoted, largest, probe, units, noise)


class PseudoInverse:
    """A pivoted factor, completed by measuring the directions that it left in doubt.

    `least_pivot` is the least that is kept, relative to H's `largest` diagonal entry.
    """

    def __init__(
        self, pivoted: Pivoted, largest: float, probe: Probe, units: Array, noise: Array
    ) -> None:
        self._pivoted = pivoted
        self._faint = np.empty((len(units), 0))  # The measured directions, each of curvature 1.
        self._tail = np.empty((0, len(pivoted.rest)))  # Their rows of the factor.
        self._null = None
        self.least_pivot = pivoted.R.diagonal().min(initial=largest**0.5) ** 2 / largest
        if len(pivoted.rest):
            values, rotation, V = self._measure(probe)
            kept = values > (DEPENDENT * largest + noise**2) @ V**2
            roots = np.sqrt(values[kept])
            self.least_pivot = (values[kept] / largest).min(initial=self.least_pivot)
            self._faint = V[:, kept] / roots
            self._tail = (rotation[:, kept] * roots).T
            self._null = None if kept.all() else _NullSpace(V[:, ~kept], units)
        self.rank = len(pivoted.kept) + len(self._tail)

    def solve(self, G: Array) -> Array:
        """H^+ G, for each column of G."""
        factor = self._pivoted
        G = G if self._null is None else self._null.annul(G)
        z = self._faint @ (self._faint.T @ G)
        z[factor.kept] += factor.back(factor.back(G[factor.kept], transposed=True))
        return z if self._null is None else self._null.shorten(z)

    def inverse_root(self) -> Array:
        """A matrix U with `rank` columns, for which U'HU = I."""
        kept = self._pivoted.kept
        U = np.zeros((len(self._faint), len(kept)))
        U[kept] = self._pivoted.back(np.eye(len(kept)))
        return np.hstack([U, self._faint])

    def root(self) -> Array:
        """A matrix B with `rank` rows, for which B'B = H."""
        kept, rest, R, coupling = self._pivoted
        B = np.zeros((self.rank, len(self._faint)))
        B[: len(kept), kept] = np.triu(R)
        B[:, rest] = np.vstack([coupling, self._tail])
        return B

    def _measure(self, probe: Probe) -> tuple[Array, Array, Array]:
        """The eigenvalues and eigenvectors of what the kept columns leave of the rest, and the
        combinations of all the columns that those eigenvectors stand for."""
        factor = self._pivoted
        V = factor.null_basis()
        products, inner = probe(V)
        missed = factor.back(products[factor.kept], transposed=True)
        self._pivoted = factor._replace(coupling=factor.coupling + missed)
        V[factor.kept] -= factor.back(missed)
        values, rotation = np.linalg.eigh(inner - missed.T @ missed)
        return values, rotation, V @ rotation


class _NullSpace:
    """The projection I - N D' along the null vectors N, which is orthogonal in `units`."""

    def __init__(self, N: Array, units: Array) -> None:
        # Elsewhere the null vectors hold only rounding error, which unequal units would magnify.
        rows = np.flatnonzero(np.abs(N).max(axis=1) > NULL_ENTRY)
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
