"""Invert a Gram matrix H = A'A as accurately as a QR factorisation of A would.

Forming H squares the condition number, so its small eigenvalues are rounding error. A second look
at A along just their eigenvectors measures them properly, and tells an exact dependence from a
near one. With refinement from true residuals, the solution is then as good as A's entries allow.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastsearch.runtime.arrays import Array

DOUBTFUL = 1e-9  # Eigenvalues below this, relative to the largest, are measured again.
DEPENDENT = 1e-24  # And below this they count as 0: a singular value of 1e-12.

# probe(V) = (A'(AV), (AV)'(AV)), computed from A itself.
Probe = Callable[[Array], tuple[Array, Array]]


class Cholesky:
    def __init__(self, factor: Array) -> None:
        self.root, self.rank = factor, len(factor)  # root' root = H

    def solve(self, G: Array) -> Array:
        """G H^-1."""
        return lapack.dpotrs(self.root, G.T)[0].T


class Spectral:
    """The pseudo-inverse, whose solutions z have the least |units * z|.

    `noise` bounds the error in each column of A. A direction shorter than that is a dependence.
    """

    def __init__(self, H: Array, probe: Probe, units: Array, noise: Array) -> None:
        values, basis = np.linalg.eigh(H)
        largest, k = values[-1], np.count_nonzero(values <= DOUBTFUL * values[-1])
        if k:
            values[:k], basis[:, :k] = _measure(basis[:, :k], basis[:, k:], values[k:], probe)
        kept = values > DEPENDENT * largest + noise**2 @ basis**2
        self.rank, self._all, self._values = np.count_nonzero(kept), basis, values * kept
        self._basis = _shortest(basis[:, kept], basis[:, ~kept], units) / np.sqrt(values[kept])

    @property
    def root(self) -> Array:
        return np.sqrt(self._values)[:, None] * np.linalg.inv(self._all)

    def solve(self, G: Array) -> Array:
        return G @ self._basis @ self._basis.T


def invert(H: Array, probe: Probe, units: Array, noise: Array) -> Cholesky | Spectral:
    factor, failed = lapack.dpotrf(H)
    if not failed:
        reciprocal_condition = lapack.dpocon(factor, np.abs(H).sum(axis=0).max())[0]
        if reciprocal_condition > DOUBTFUL + 1e3 * noise.max() ** 2:
            return Cholesky(factor)
    return Spectral(H, probe, units, noise)


def _measure(doubtful: Array, sure: Array, values: Array, probe: Probe) -> tuple[Array, Array]:
    """Directions that are conjugate to the sure ones and to each other, and their curvatures."""
    products, inner = probe(doubtful)
    overlap = sure.T @ products
    shift = overlap / values[:, None]
    curvatures, rotation = np.linalg.eigh(inner - overlap.T @ shift)
    return curvatures, (doubtful - sure @ shift) @ rotation


def _shortest(V: Array, null: Array, units: Array) -> Array:
    """V's columns, each moved within the null space to its least length in `units`."""
    # Elsewhere the null vectors hold only rounding error, which unequal units would magnify.
    involved = np.flatnonzero(np.linalg.norm(null, axis=1) > 1e-9)
    if len(involved):
        involved = involved[np.argsort(-units[involved])]  # QR wants its heavy rows first.
        u = units[involved, None] / units[involved[0]]
        Q, R = np.linalg.qr(u * null[involved])
        V[involved] -= null[involved] @ np.linalg.solve(R, Q.T @ (u * V[involved]))
    return V
