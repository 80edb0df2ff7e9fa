"""The penalised quadratic on its columns, by sweeps that keep the residual's change current."""

from functools import partial

import numpy as np

from fastsearch.data.blocks import ColumnBlock
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.penalties.group import GroupPenalty
from fastsearch.runtime.arrays import Array
from fastsearch.solvers import tuning
from fastsearch.solvers.quadratic.groups import ColumnGroupDescent, Spectra

CALL_WORK = 5e7  # Entries, after which a compiled call returns for a look at the clock.


class SweptQuadratic:
    """The Hessian is A'A - center center', for the block's columns A under the weights.

    If `centred`, that removes the columns' weighted `means`, as a free intercept would. Unless
    it `updates_corr`, `minimize` spares the pass over the columns that this takes.
    """

    def __init__(
        self, block: ColumnBlock, weights: Array, centred: bool, updates_corr: bool = True
    ) -> None:
        self.most_sweeps: float = tuning.MOST_SWEEPS
        self._updates_corr = updates_corr
        self._block = block
        self._weights = weights
        self._inverse_weight = 1 / weights.sum() if centred else 0.0
        self._spectra = Spectra()
        self.refresh()

    def refresh(self) -> None:
        """Take in the columns that the block has gained."""
        A = self.columns = self._block.reweight(self._weights)
        self.center = A.sums * self._inverse_weight**0.5
        self.means = A.sums * self._inverse_weight - self._block.offset
        floor = 8 * np.finfo(self._block.dtype).eps * A.squares + 1e-30
        self.curvature = np.maximum(A.squares - self.center**2, floor)

    def product(self, d: Array) -> Array:
        change = self._block.matvec(d)
        change -= self._inverse_weight * (self._weights @ change)
        return self._block.rmatvec(self._weights * change)

    def minimize(self, z: Array, corr: Array, penalty: Penalty, tol: float) -> bool:
        u = np.zeros(len(self._weights) + 1, self._block.dtype)
        if isinstance(penalty, GroupPenalty):
            self._spectra.extend(penalty.groups.sizes, self._diagonal_blocks)
            sweep = partial(self._block.group_sweep(self._weights), self.center)
            descent = ColumnGroupDescent(sweep, self._spectra, z, u, corr, penalty, tol)
            solved = descent.run(self._block.X.context)
        else:
            assert isinstance(penalty, ElasticNetPenalty)
            solved = self._by_coordinates(z, u, corr, penalty, tol)
        if self._updates_corr:
            corr -= self.columns.correlate(u[:-1]) - self.center * u[-1]
        return solved

    def _by_coordinates(
        self, z: Array, u: Array, corr: Array, penalty: ElasticNetPenalty, tol: float
    ) -> bool:
        terms = self.center, self.curvature, corr, penalty.terms, tol, z, u
        left = self.most_sweeps * self._block.sweep_cost(len(z))
        while left > 0 and not self._block.X.context.expired:
            violation, work = self.columns.descend(*terms, min(left, CALL_WORK))
            if not violation > tol:
                return violation <= tol
            left -= work
        return False

    def _diagonal_blocks(self, places: Array) -> Array:
        grams, center = self._block.group_grams(self._weights, places), self.center[places]
        return (grams - center[:, None] * center[..., None]).astype(grams.dtype)
