"""The penalised quadratic on a Gram matrix: sweeps that keep X'r current, and a Newton finish."""

import numpy as np

from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.penalties.group import GroupPenalty
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.quadratic.accelerated import MatrixFreeQuadratic
from fastsearch.solvers.quadratic.group_newton import GramGroups

MAX_SWEEPS = 500


class GramQuadratic:
    """H has contiguous rows and a positive diagonal. It may be replaced by one that extends it.

    Under a group penalty, each of its columns may have a coordinate for each of several targets.
    """

    def __init__(self, H: Array, context: Context) -> None:
        self.H = H
        self._context = context
        self._renew_factor()
        self._groups = GramGroups(context)

    def _renew_factor(self) -> None:
        damping = 16 * float(np.finfo(self.H.dtype).eps)
        self._factor = self._context.kernels.coordinate.Factor(damping)

    def product(self, d: Array) -> Array:
        return np.einsum("ij,j...", self.H, d.reshape(len(self.H), -1)).T.ravel()

    def minimize(self, z: Array, corr: Array, penalty: Penalty, tol: float) -> bool:
        if isinstance(penalty, ElasticNetPenalty):
            return self._by_coordinates(z, corr, penalty, tol)
        if isinstance(penalty, GroupPenalty):
            return self._groups.minimize(self.H, z, corr, penalty, tol)
        return MatrixFreeQuadratic(self.product, self._context).minimize(z, corr, penalty, tol)

    def follow(self, Z: Array, corr: Array, penalty: Penalty, alphas: Array, tol: float) -> int:
        """As `Subproblem.follow`."""
        if isinstance(penalty, GroupPenalty):
            return self._groups.follow(self.H, Z, corr, penalty, alphas, tol)
        if not isinstance(penalty, ElasticNetPenalty):
            return 0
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
