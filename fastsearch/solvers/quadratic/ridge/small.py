"""A small, well-conditioned ridge on a centred copy of X, where set-up would outweigh the fit."""

from typing import NamedTuple

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.linalg.cholesky import EPS, SERIAL_ORDER, Cholesky, cholesky
from fastsearch.linalg.pseudo_inverse import WELL_CONDITIONED
from fastsearch.problems.certificate import Certificate, from_gap
from fastsearch.runtime.arrays import Array

ORDINARY = 1e100  # Sums of squares within this factor of 1 need no care.
LEAST_SPREAD = 1e-8  # A variance below this share of the mean's square may be centring's error.


class Small(NamedTuple):
    W: Array  # It has a row for each target.
    b: Array
    certificates: list[Certificate]
    factor: Cholesky


def solve_small(samples: Samples, alpha: float, intercept: bool, tol: float) -> Small | None:
    """None if anything about X or y calls for the general solver's care, bad values included."""
    m, n = samples.shape
    if m * n > SERIAL_ORDER**2:  # NumPy's and SciPy's pools of threads would fight.
        samples.context.team.limit_blas()
    s = samples.weights
    A = np.concatenate([samples.X.dense_rows(slice(None)), samples.y.reshape(m, -1)], axis=1)
    with np.errstate(all="ignore"):
        weight = s.sum()
        mean = s @ A / weight if intercept else np.zeros(A.shape[1])
        A -= mean
        if not s.min() == 1 == s.max():
            A *= np.sqrt(s)[:, None]
        M = A.T @ A
        squares = M.diagonal().copy()
        least = np.maximum(LEAST_SPREAD * weight * mean**2, 1 / ORDINARY)
        if not ((squares > least) & (squares < ORDINARY)).all():
            return None
    M.flat[: n * len(M) : len(M) + 1] += alpha
    factor = cholesky(M[:n, :n])
    if factor is None or factor.least_eigenvalue() < WELL_CONDITIONED:
        return None
    W = factor.solve(M[:n, n:])
    residuals = A[:, n:] - A[:, :n] @ W
    G = A[:, :n].T @ residuals - alpha * W
    step = factor.solve(G)
    values = np.einsum("ik,ik->k", residuals, residuals) + alpha * (W * W).sum(axis=0)
    figures = values, (G * step).sum(axis=0), 2 * np.abs(G).max(axis=0), EPS * squares[n:]
    proofs = [from_gap(*each[:3], tol, each[3]) for each in zip(*figures, strict=True)]
    W += step
    if not all(proof.converged for proof in proofs):
        return None
    return Small(W.T, mean[n:] - mean[:n] @ W, proofs, factor)
