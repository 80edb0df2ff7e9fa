"""Certificates of least squares without a factorisation of the whole Hessian.

The residual is a dual point only as far as the penalty reaches: column j adds G_j^2 / 2 l2_j to
the gap. So the columns with little or no penalty form a block B, on which Newton's step is taken
first. That gains G_B' H_BB^-1 G_B / 2 and leaves a residual with no gradient on them.
"""

import numpy as np

from fastsearch.problems.certificate import Certificate
from fastsearch.problems.linear import LEAST_L2
from fastsearch.problems.ridge import Point, RidgeProblem, ridge_gaps
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.quadratic.ridge.newton import ByColumns

WEAK_L2 = 1e-12  # Below this, a gap of 1e-6 would take a gradient of 1e-9.
OUTLIER = 1e3  # A column this many times larger or smaller than most would stall an iteration.
SETTLED = 1e-12  # A step on the block that gains less than this share only mends rounding error.


class Bound:
    """It factors at most `most` columns, and gives no gap if more than that lack a penalty."""

    def __init__(self, problem: RidgeProblem, most: int) -> None:
        columns = _block(problem, most)
        self.block = None
        with problem.samples.context.abandonable():
            if len(columns):
                self.block = ByColumns(problem, columns, problem.loss.gram(columns))
        outside = problem.scale > 0
        outside[columns] = self.block is None
        self._is_whole = not outside.any()
        self.is_bounded = bool((problem.l2[outside] >= LEAST_L2).all())
        self.outside = outside

    def at(self, problem: RidgeProblem, z: Array) -> Point:
        """The point, with more digits if the block would magnify its rounding error."""
        point = problem.at(z)
        if self.block is not None and self.block.needs_precision and z.any():
            return problem.precisely_at(point)[0]
        return point

    def gaps(self, problem: RidgeProblem, point: Point, exact: bool = True) -> tuple[Point, Array]:
        """Each target's gap, or NaN. Unless `exact`, it is an estimate that takes no pass over X.

        Where there is none, the point comes back with the gradient that the block cannot explain.
        """
        G = point.G
        gaps = np.zeros(len(G))
        if self.block is not None:
            dz, gaps = self.block.step(point)
            if exact and not self._is_whole:
                G = G - np.array([problem.hessian_product(row) for row in dz])
        if self.is_bounded:
            l2 = np.maximum(problem.l2, LEAST_L2)
            return point, ridge_gaps(l2, G * self.outside, gaps, problem.loss.context)
        settled = gaps <= SETTLED * point.value
        return point._replace(G=np.where(settled[:, None], G, point.G)), gaps + np.nan

    def certificate(
        self, problem: RidgeProblem, point: Point, tol: float, exact: bool = True
    ) -> Certificate:
        """That of a lone target."""
        return problem.certificates(*self.gaps(problem, point, exact), tol)[0]


def _block(problem: RidgeProblem, most: int) -> Array:
    """The weakly penalised columns or, if they are too many, the ones that need it most."""
    columns = problem.columns
    weak = columns[problem.l2[columns] < WEAK_L2]
    if len(weak) <= most:
        return weak
    unbounded = weak[problem.l2[weak] < LEAST_L2]
    if len(unbounded) <= most:
        return unbounded
    sizes = problem.loss.norms[weak] / np.median(problem.loss.norms[weak])
    outliers = weak[(sizes > OUTLIER) | (sizes < 1 / OUTLIER)]
    return outliers if len(outliers) <= most else weak[:0]
