"""The penalised quadratic on its columns, by sweeps that keep the residual's change current."""

from functools import partial

import numpy as np

from fastsearch.data.blocks import ColumnBlock
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.penalties.group import GroupPenalty
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.quadratic.anderson import Descent
from fastsearch.solvers.quadratic.groups import ColumnGroupDescent, Spectra

BUSY_SHARE = 0.15  # Of the entries, for the sparse columns that get extra sweeps.
VISIT_COST = 10  # Entries that take as long as starting on a column does.
RELAXATION = 1.3  # On dense columns, coordinate steps this much too long converge the sooner.


class SweptQuadratic:
    """The Hessian is A'A - center center', for the block's columns A under the weights.

    If `centred`, that removes the columns' weighted `means`, as a free intercept would. Unless
    it `updates_corr`, `minimize` spares the pass over the columns that this takes.
    """

    def __init__(
        self, block: ColumnBlock, weights: Array, centred: bool, updates_corr: bool = True
    ) -> None:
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
        descent: Descent
        if isinstance(penalty, GroupPenalty):
            self._spectra.extend(penalty.groups.sizes, self._diagonal_blocks)
            sweep = partial(self._block.group_sweep(self._weights), self.center)
            descent = ColumnGroupDescent(sweep, self._spectra, z, u, corr, penalty, tol)
        else:
            assert isinstance(penalty, ElasticNetPenalty)
            kind = _SparseDescent if self._block.X.is_sparse else _DenseDescent
            descent = kind(self, z, u, corr, penalty, tol)
        solved = descent.run(self._block.X.context)
        if self._updates_corr:
            corr -= self.columns.correlate(u[:-1]) - self.center * u[-1]
        return solved

    def _diagonal_blocks(self, places: Array) -> Array:
        grams, center = self._block.group_grams(self._weights, places), self.center[places]
        return (grams - center[:, None] * center[..., None]).astype(grams.dtype)


class _DenseDescent(Descent):
    """Dense columns cost alike and move together, so the whole support gets the extra sweeps."""

    relaxation = RELAXATION

    def __init__(
        self,
        quadratic: SweptQuadratic,
        z: Array,
        u: Array,
        corr: Array,
        penalty: ElasticNetPenalty,
        tol: float,
    ) -> None:
        super().__init__(z, u, corr, penalty, tol)
        self._columns = quadratic.columns
        self._every = np.arange(len(z))
        curvature = quadratic.curvature / self.relaxation
        self._terms = quadratic.center, curvature, corr, penalty.terms, tol, z, u

    def sweep(self, chosen: Array | None) -> float:
        return self._columns.sweep(self._every if chosen is None else chosen, *self._terms)

    def busiest(self, step: Array) -> Array:
        return np.flatnonzero(self.z)


class _SparseDescent(_DenseDescent):
    relaxation = 1.0

    def busiest(self, step: Array) -> Array:
        """The columns that gained most for their cost, up to a small share of all the entries.

        The slow directions lie mostly among rare, nearly equal columns, which are cheap to sweep.
        """
        cost = self._columns.entries + VISIT_COST
        moved = np.flatnonzero(step)
        ranked = moved[np.argsort(-np.abs(step[moved]) / np.sqrt(cost[moved]))]
        count = 1 + np.searchsorted(np.cumsum(cost[ranked]), BUSY_SHARE * cost.sum())
        return np.sort(ranked[:count])
