"""The penalised quadratic on a Gram matrix: sweeps that keep X'r current, and a Newton finish."""

import numpy as np

from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.penalties.group import GroupPenalty
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.quadratic.accelerated import MatrixFreeQuadratic
from fastsearch.solvers.quadratic.groups import GramGroupDescent, Spectra

MAX_SWEEPS = 500


class GramQuadratic:
    """H has contiguous rows and a positive diagonal. It may be replaced by one that extends it.

    Under a group penalty, each of its columns may have a coordinate for each of several targets.
    """

    def __init__(self, H: Array, context: Context) -> None:
        self.H = H
        self._context = context
        self._renew_factor()
        self._spectra = Spectra()

    def _renew_factor(self) -> None:
        damping = 16 * float(np.finfo(self.H.dtype).eps)
        self._factor = self._context.kernels.coordinate.Factor(damping)

    def product(self, d: Array) -> Array:
        return np.einsum("ij,j...", self.H, d.reshape(len(self.H), -1)).T.ravel()

    def minimize(self, z: Array, corr: Array, penalty: Penalty, tol: float) -> bool:
        if isinstance(penalty, ElasticNetPenalty):
            return self._by_coordinates(z, corr, penalty, tol)
        if isinstance(penalty, GroupPenalty):
            return self._by_groups(z, corr, penalty, tol)
        return MatrixFreeQuadratic(self.product, self._context).minimize(z, corr, penalty, tol)

    def follow(
        self, Z: Array, corr: Array, penalty: ElasticNetPenalty, alphas: Array, tol: float
    ) -> int:
        """As `Subproblem.follow`."""
        follow = self._context.kernels.coordinate.follow
        return follow(self.H, Z, corr, penalty.terms, alphas, tol, MAX_SWEEPS, self._factor)

    def _by_coordinates(
        self, z: Array, corr: Array, penalty: ElasticNetPenalty, tol: float
    ) -> bool:
        descend, left = self._context.kernels.coordinate.descend, MAX_SWEEPS
        while left > 0 and not self._context.expired:
            violation, sweeps = descend(self.H, z, corr, penalty.terms, tol, left, self._factor)
            if violation <= tol:
                return True
            left -= sweeps
        self._renew_factor()  # Failed steps have raised its damping, and later ones would crawl.
        return False

    def _by_groups(self, z: Array, corr: Array, penalty: GroupPenalty, tol: float) -> bool:
        sizes = penalty.groups.sizes // (len(z) // len(self.H))
        self._spectra.extend(sizes, lambda places: self.H[places[..., None], places[:, None]])
        descent = GramGroupDescent(self.H, self._spectra, z, corr, penalty, tol, self._context)
        solved = descent.run(self._context)
        corr[:] = descent.cache.T.ravel()
        return solved
