"""Proximal Newton steps in one compiled loop, for the elastic net on dense columns.

A step in Python costs about 0.1 ms, which is most of a path's time on a few hundred rows.
"""

from functools import partial

import numpy as np

from fastsearch.data.blocks import ColumnBlock
from fastsearch.data.samples import Samples
from fastsearch.losses.logistic import Logistic
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.runtime.arrays import Array
from fastsearch.solvers import plan
from fastsearch.solvers.trail import Trail


class CompiledSteps:
    """It fails where the steps stall, or the Gram matrix would pass `limit` coordinates."""

    def __init__(self, fit: SmoothFit, samples: Samples, block: ColumnBlock, limit: int) -> None:
        self._block = block
        self._context = context = samples.context
        self._parts = plan.proximal_parts(samples.X)
        loss = fit.objective.loss
        rows = np.empty((3, samples.shape[0]))
        self._loop = context.kernels.coordinate.ProximalSteps(
            partial(loss.derivatives, samples, *rows),
            np.ascontiguousarray(samples.y) if type(loss) is Logistic else np.zeros(0, np.int64),
            lambda: context.expired,
            rows,
            np.ascontiguousarray(samples.weights),
            np.zeros(0) if samples.offset is None else np.ascontiguousarray(samples.offset),
            float(fit.scale[-1]) * len(fit.intercepts),
            block.dtype == np.float32,
            limit,
            self._parts,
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
