"""The penalised quadratic on its columns, by sweeps that keep the residual's change current."""

import numpy as np

from fastsearch.data.blocks import ColumnBlock
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.penalties.group import GroupPenalty
from fastsearch.runtime.arrays import Array
from fastsearch.solvers import tuning
from fastsearch.solvers.quadratic.groups import MAX_SWEEPS, Spectra, bounded_calls

CALL_WORK = 5e7  # Entries, after which a compiled call returns for a look at the clock.


class SweptQuadratic:
    """The Hessian is A'A - center center', for the block's columns A under the weights.

    If `centred`, that removes the columns' weighted `means`, as a free intercept would. Unless
    it `updates_corr`, a solve that succeeds spares the pass over the columns that this takes.
    Under a group penalty each column may have a coordinate for each of `width` targets.
    """

    def __init__(
        self,
        block: ColumnBlock,
        weights: Array,
        centred: bool,
        updates_corr: bool = True,
        width: int = 1,
    ) -> None:
        self._updates_corr = updates_corr
        self._block = block
        self._weights, self._roots = weights, np.sqrt(weights)
        self.width = width
        self._inverse_weight = 1 / weights.sum() if centred else 0.0
        self._spectra = Spectra()
        self.refresh()

    def refresh(self) -> None:
        """Take in the columns that the block has gained."""
        A = self._columns = self._block.reweight(self._weights)
        self.center = A.sums * self._inverse_weight**0.5
        self.means = A.sums * self._inverse_weight - self._block.offset
        floor = 8 * np.finfo(self._block.dtype).eps * A.squares + 1e-30
        self.curvature = np.maximum(A.squares - self.center**2, floor)

    def combine(self, d: Array) -> Array:
        """A d, with a row for each target if there are several."""
        return self._roots * self._block.matvec(self._by_target(d))

    def correlate(self, u: Array) -> Array:
        """Its adjoint."""
        return self._block.rmatvec(self._roots * u).T.ravel()

    def product(self, d: Array) -> Array:
        u = self.combine(d)
        return self.correlate(
            u - np.multiply.outer(u @ self._roots, self._inverse_weight * self._roots)
        )

    def _by_target(self, z: Array) -> Array:
        return z if self.width == 1 else z.reshape(-1, self.width).T

    def minimize(
        self, z: Array, corr: Array, penalty: Penalty, tol: float, sweeps: float | None = None
    ) -> bool:
        """`sweeps` replaces the usual allowance."""
        u = np.zeros((self.width, len(self._weights) + 1), self._block.dtype)
        if isinstance(penalty, GroupPenalty):
            solved = self._by_groups(z, u, corr, penalty, tol, sweeps)
        else:
            assert isinstance(penalty, ElasticNetPenalty)
            solved = self._by_coordinates(
                z, u[0], corr, penalty, tol, tuning.MOST_SWEEPS if sweeps is None else sweeps
            )
        if self._updates_corr or not solved:
            change = u[:, :-1] - u[:, -1:] * self._inverse_weight**0.5 * self._roots
            corr -= self.correlate(change if self.width > 1 else change[0])
        return solved

    def _by_coordinates(
        self, z: Array, u: Array, corr: Array, penalty: ElasticNetPenalty, tol: float, sweeps: float
    ) -> bool:
        terms = self.center, self.curvature, corr, penalty.terms, tol, z, u
        left = sweeps * self._block.sweep_cost(len(z))
        while left > 0 and not self._block.X.context.expired:
            violation, work = self._columns.descend(*terms, min(left, CALL_WORK))
            if not violation > tol:
                return violation <= tol
            left -= work
        return False

    def _by_groups(
        self,
        z: Array,
        u: Array,
        corr: Array,
        penalty: GroupPenalty,
        tol: float,
        sweeps: float | None,
    ) -> bool:
        self._spectra.extend(penalty.groups.sizes // self.width, self._diagonal_blocks)
        descend = self._block.group_descent(self._weights)
        terms = self.center, self._spectra.blocks, corr, penalty.terms, tol, z, u
        allowed = MAX_SWEEPS if sweeps is None else sweeps
        calls = bounded_calls(allowed, self._block.sweep_cost(len(z)), self._block.X.context)
        return any(descend(*terms, count) for count in calls)

    def _diagonal_blocks(self, places: Array) -> Array:
        grams, center = self._block.group_grams(self._weights, places), self.center[places]
        return (grams - center[:, None] * center[..., None]).astype(grams.dtype)
