"""A plain, well-conditioned ridge in two passes over X: its normal equations, and a residual.

The intercept is one more unknown, so no pass is spent on the columns' means.
"""

from functools import partial

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.linalg.cholesky import Cholesky, cholesky
from fastsearch.linalg.pseudo_inverse import WELL_CONDITIONED
from fastsearch.problems.certificate import Certificate, from_gap
from fastsearch.runtime.arrays import EPS, ORDINARY, Array
from fastsearch.solvers.quadratic.ridge.newton import (
    LEAST_ROUGH_EIGENVALUE,
    is_settled,
    relative_size,
)

MOST_STEPS = 8


class Direct:
    """With `rough`, the equations are float32. Making them may raise `OutOfTime`."""

    def __init__(self, samples: Samples, alpha: float, intercept: bool, rough: bool) -> None:
        self.samples = samples
        self.alpha = alpha
        self.rough = rough
        self.n = self.rank = samples.shape[1]
        self.order = self.n + intercept
        self.Y = samples.y.reshape(len(samples.y), -1)
        dtype = np.float32 if rough else np.float64
        self.M, self.origin = samples.X.normal_equations(samples.weights, self.Y, intercept, dtype)
        self.squares = self.M.diagonal().copy()
        self.constant = np.flatnonzero(self.squares[: self.n] == 0)
        sizes = self.squares + (self.squares == 0)
        self.is_ordinary = 1 / ORDINARY[rough] < sizes.min() <= sizes.max() < ORDINARY[rough]

    def solve(self, tol: float) -> list[tuple[Array, float, Certificate]] | None:
        """Each target's w, b and certificate; or None if X or y calls for the general solver's
        care, as bad values do."""
        if not self.is_ordinary or (factor := self._factor()) is None:
            return None
        self.root = partial(_root, factor, self.n)
        n, last = self.n, 1.0
        Z = factor.solve(self.M[: self.order, self.order :])
        for _ in range(MOST_STEPS):
            values, G = self._evaluate(Z)
            if len(self.constant) and G[self.constant].any():  # Their squares had underflowed.
                return None
            step = factor.solve(G)
            Z = Z + step
            size = relative_size(step.T / factor.scale, Z.T / factor.scale)
            if is_settled(size, last, self.rough) or self.samples.context.expired:
                break
            last = size
        else:
            return None
        gaps, violations = (G * step).sum(axis=0), 2 * np.abs(G).max(axis=0)
        B = self.origin[n:] - self.origin[:n] @ Z[:n] + Z[n:].sum(axis=0)
        figures = zip(values, gaps, violations, EPS * self.squares[self.order :], strict=True)
        proofs = [from_gap(value, gap, kkt, tol, rounding) for value, gap, kkt, rounding in figures]
        if not all(proof.converged for proof in proofs):
            return None
        return list(zip(Z[:n].T, B, proofs, strict=True))

    def covariance(self) -> Array | None:
        """The centred columns' mean products, if these equations hold them to full precision."""
        n, weight = self.n, self.samples.weights.sum()
        if self.rough or not self.is_ordinary:
            return None
        C = self.M[:n, :n] / weight
        C.flat[:: n + 1] = self.squares[:n] / weight
        shift = self.M[n, :n] / weight * (self.order > n)
        return C - np.outer(shift, shift) if (2 * shift**2 <= C.diagonal()).all() else None

    def _factor(self) -> Cholesky | None:
        M = self.M
        M.flat[: self.n * len(M) : len(M) + 1] += self.alpha
        factor = cholesky(M[: self.order, : self.order], self.samples.context, single=self.rough)
        least = LEAST_ROUGH_EIGENVALUE if self.rough else WELL_CONDITIONED
        return factor if factor is not None and factor.least_eigenvalue() > least else None

    def _evaluate(self, Z: Array) -> tuple[Array, Array]:
        """Each target's objective, and half of minus its gradient."""
        X, s, n = self.samples.X, self.samples.weights, self.n
        W, Y = Z[:n], self.Y - self.origin[n:]
        Y -= Z[n:].sum(axis=0)
        lone = 0 if Y.shape[1] == 1 else slice(None)  # A vector's pass is the quicker.
        R, sums = X.residual(W[:, lone], Y[:, lone], s, self.origin[:n])
        weighted = R.reshape(Y.shape) * s[:, None]
        G = np.empty(Z.shape)
        G[:n] = sums.reshape(W.shape) - self.alpha * W
        G[n:] = weighted.sum(axis=0)
        squares = np.einsum("ik,ik->k", weighted, R.reshape(Y.shape))
        return squares + self.alpha * (W * W).sum(axis=0), G


class Small:
    """The same for one target in one compiled call, where Python would take most of the time."""

    def __init__(self, samples: Samples, alpha: float, intercept: bool) -> None:
        self.kernels, X = samples.context.kernels, samples.X.dense_rows(slice(None))
        problem = X, samples.y.ravel(), samples.weights, alpha, intercept
        self.found = self.kernels.small_ridge.solve(*problem, WELL_CONDITIONED)
        self.rank = X.shape[1]

    def solve(self, tol: float) -> list[tuple[Array, float, Certificate]] | None:
        if self.found is None:
            return None
        w, b, (value, gap, violation, null), (U, reciprocals, scale) = self.found
        self.root = Cholesky(self.kernels, U, reciprocals, scale, 0.0).root
        proof = from_gap(value, gap, violation, tol, EPS * null)
        return [(w, b, proof)] if proof.converged else None

    def covariance(self) -> None:
        return None


def _root(factor: Cholesky, n: int) -> Array:
    """A matrix with the singular values of the centred, weighted X."""
    R = factor.root()
    ones = R[:, n:] / np.linalg.norm(R[:, n:], axis=0)
    return R[:, :n] - ones @ (ones.T @ R[:, :n])
