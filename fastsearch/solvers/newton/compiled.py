"""Proximal Newton steps in one compiled loop, for the elastic net on dense columns.

A step in Python costs about 0.1 ms, which is most of a path's time on a few hundred rows.
"""

import numpy as np

from fastsearch.data.blocks import ColumnBlock
from fastsearch.data.samples import Samples
from fastsearch.losses.base import Expansion
from fastsearch.losses.logistic import Logistic
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.arrays import Array
from fastsearch.solvers import plan
from fastsearch.solvers.trail import Trail


class _RowLoss:
    """As the kernels' `RowLoss`."""

    def __init__(self, fit: SmoothFit, samples: Samples, block: ColumnBlock, parts: int) -> None:
        loss = self._loss = fit.objective.loss
        self._samples = samples
        self._block = block
        self.rows = np.empty((3, samples.shape[0]))
        self.weights = np.ascontiguousarray(samples.weights)
        self.offset = np.ascontiguousarray(() if samples.offset is None else samples.offset, float)
        self.constant = float(fit.scale[-1]) * len(fit.intercepts)
        self.labels = np.ascontiguousarray(samples.y if type(loss) is Logistic else (), np.int64)
        self.separable = loss.is_separable
        self.shared = loss.is_separable and plan.shares_derivatives(samples.X, parts)

    def derivatives(self, top: int, stop: int) -> float:
        own = self._samples
        if not self.shared:
            return self._loss.derivatives(own, *self.rows)
        own = Samples(own.X, own.y[top:stop], own.weights[top:stop])
        with np.errstate(over="ignore", invalid="ignore"):  # Other threads do not inherit it.
            return self._loss.derivatives(own, *self.rows[:, top:stop])

    def fix_hessian(self) -> None:
        own = self._samples
        scores, slope, curvature = self.rows.copy()
        self._at = Expansion(own.X, own.y, own.weights, scores, slope, curvature, 0.0)

    def hessian_products(self, places: Array, factor: float) -> Array:
        columns = np.multiply(self._block.lines[places].T, factor, order="C", dtype=float)
        return self._loss.hessian_product(self._at, columns).T.astype(self._block.dtype, "C")

    def is_late(self) -> bool:
        return self._samples.context.expired


class CompiledSteps:
    """It fails where the steps stall, or the Gram matrix would pass `limit` coordinates."""

    def __init__(self, fit: SmoothFit, samples: Samples, block: ColumnBlock, limit: int) -> None:
        self._block = block
        self._context = samples.context
        self._parts = plan.proximal_parts(samples.X)
        loss, single = _RowLoss(fit, samples, block, self._parts), block.dtype == np.float32
        self._loop = self._context.kernels.coordinate.ProximalSteps(
            loss, single, limit, self._parts
        )
        self.failed = False

    @property
    def size(self) -> int:
        """The coordinates in its Gram matrix."""
        return self._loop.size

    def minimize(self, z: Array, corr: Array, penalty: ElasticNetPenalty, tol: float) -> bool:
        """From correlations that come from the whole of X. A failure changes nothing."""
        Z, own = np.array([z]), corr.copy()
        self.failed = not self._run(Z, own, penalty.terms, np.ones(1), tol, None, None, np.inf)
        if not self.failed:
            z[:], corr[:] = Z[0], own
        return not self.failed

    def follow(
        self,
        Z: Array,
        corr: Array,
        penalty: ElasticNetPenalty,
        alphas: Array,
        tol: float,
        trail: Trail,
    ) -> int:
        """As `Subproblem.follow`."""
        course = np.array([trail.earlier(Z[0]), Z[0]]), np.array(trail.ratios(alphas.tolist()))
        done = self._run(Z, corr, penalty.terms, alphas, tol, *course, trail.crowded)
        crowded = done and np.count_nonzero(Z[done - 1]) > trail.crowded
        self.failed = done < len(Z) and not crowded
        return done

    @np.errstate(over="ignore", invalid="ignore")  # A step that is too long is then shortened.
    def _run(self, *arguments: Array | float | None) -> int:
        helpers = (self._parts - 1) * plan.shares_proximal_passes(self._block)
        with self._context.team.helping(self._loop, helpers):
            return self._loop.follow(self._block.lines, *arguments)
