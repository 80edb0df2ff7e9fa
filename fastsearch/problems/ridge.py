"""Least squares with a ridge penalty or none, for any number of targets, and its duality gap.

As in `least_squares`, the weights sum to 1 and the columns Z have norm 1. For each target

    F(z) = |y - Z z|^2 / 2 + sum_j l2_j z_j^2 / 2,    G = -grad F,    H = Z'Z + diag(l2).

The residual as a dual point gives the gap sum_j G_j^2 / 2 l2_j. The residual after a Newton step
gives G' H^-1 G / 2, which is exact and needs no penalty. Arrays z and G have a row for each target.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastsearch.data.precise import residual_sums
from fastsearch.data.samples import Parts, Samples
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.certificate import Certificate, from_gap
from fastsearch.problems.gap import DualPoint, duality_gap
from fastsearch.problems.least_squares import LeastSquares, centred_targets
from fastsearch.problems.sufficient import loss_from_rows
from fastsearch.runtime.arrays import EPS, Array
from fastsearch.runtime.context import Context

ROUNDED_GRADIENT = 1e-13  # Of |y|. Behind it, a singular value of 1e-10 hides 1e-6 of |y|^2.
MOST_CANCELLATION = 100


class Point(NamedTuple):
    z: Array
    value: Array  # F
    G: Array


@dataclass(frozen=True)
class RidgeProblem:
    """Certificates and histories are in scikit-learn's units, which are `factor` times F."""

    loss: LeastSquares  # That of the first target. It speaks for the columns.
    samples: Parts  # With the centred targets.
    y_center: Array
    null_loss: Array
    l2: Array
    scale: Array  # w = scale * z; it is 0 where w is held at 0.
    raw: Parts  # The user's own y and weights, which no centring or division has rounded.
    has_intercept: bool

    @classmethod
    def of(cls, samples: Parts, intercept: bool) -> "RidgeProblem":
        """The problem with no penalty. This checks X's values."""
        first = samples.on_targets(0) if samples.target_shape else samples
        loss = loss_from_rows(first, intercept)
        rows, center, null = loss.samples, np.array([loss.y_center]), np.array([loss.null_loss])
        if samples.target_shape > (1,):
            rows, center, null = centred_targets(samples, intercept)
        return cls(loss, rows, center, null, 0 * loss.scale, loss.scale, samples, intercept)

    def penalised(self, penalty: Penalty, alpha: float) -> "RidgeProblem":
        """With alpha times twice the penalty on w added to the sum of squares."""
        with np.errstate(over="ignore", invalid="ignore"):
            l2 = alpha / self.loss.weight * (penalty.l2 * self.scale * self.scale)
        held = np.isinf(penalty.l1) | ~np.isfinite(l2)
        return replace(self, l2=np.where(held, 0, l2), scale=np.where(held, 0, self.scale))

    def take(self, targets: list[int]) -> "RidgeProblem":
        if len(targets) == len(self.y_center):
            return self
        which = targets if len(targets) > 1 else targets[0]
        rows, raw = self.samples.on_targets(which), self.raw.on_targets(which)
        center, null = self.y_center[targets], self.null_loss[targets]
        return replace(self, samples=rows, y_center=center, null_loss=null, raw=raw)

    @property
    def factor(self) -> float:
        return 2 * self.loss.weight

    @cached_property
    def columns(self) -> Array:
        """Those whose coefficients can move."""
        return np.flatnonzero(self.scale)

    def intercept(self, w: Array) -> Array:
        return self.y_center - w @ self.loss.center

    def at(self, z: Array) -> Point:
        """One pass over X."""
        if not z.any():
            if self.samples is self.loss.samples:  # The moments have paid for this gradient.
                return Point(z, self.null_loss, self.loss.null_corr * (self.scale > 0) + z)
            g = self.samples.total(_correlations, self.loss.center)
            return Point(z, self.null_loss, g.reshape(z.shape) * self.scale)
        squares, g = self.samples.total(_residuals, z * self.scale, self.loss.center)
        shrinkage = self.l2 * z
        return Point(z, (squares + (shrinkage * z).sum(axis=1)) / 2, g * self.scale - shrinkage)

    def precisely_at(self, point: Point) -> tuple[Point, Array]:
        """The point with more digits, and what its intercept lacks. A slow pass over X."""
        loss = self.loss
        w = point.z * self.scale
        spread = loss.weight * np.sqrt(2 * point.value + EPS**2 * self.null_loss)
        norms = np.hypot(loss.norms, loss.center)
        sums, squares = residual_sums(self.raw, w.T, self.intercept(w), norms, spread)
        sums /= loss.weight
        lack = sums[-1] * self.has_intercept
        shrinkage = self.l2 * point.z
        G = (sums[:-1].T - np.outer(lack, loss.center)) * self.scale - shrinkage
        value = np.maximum(squares / loss.weight - lack**2, 0) + (shrinkage * point.z).sum(axis=1)
        return Point(point.z, value / 2, G), lack

    def hessian_product(self, z: Array) -> Array:
        return self.loss.hessian_product(z) * (self.scale > 0) + self.l2 * z

    def certificates(self, point: Point, gaps: Array, tol: float) -> list[Certificate]:
        """`gaps` are NaN where no dual point is known. No optimum is below 0, in any case."""
        factor = self.factor
        violations = factor * np.abs(point.G * self.loss.norms).max(axis=1)
        proofs = []
        for value, gap, G, null, kkt in zip(
            point.value, gaps, point.G, self.null_loss, violations, strict=True
        ):
            rounding = EPS * null
            if np.isnan(gap) and value > rounding:
                relative = np.abs(G / self._cancellation).max() / (np.sqrt(2 * null) or 1)
                proofs.append(_by_gradient(factor * value, kkt, relative))
            else:
                gap = np.fmin(gap, value)
                proofs.append(from_gap(factor * value, factor * gap, kkt, tol, factor * rounding))
        return proofs

    @cached_property
    def _cancellation(self) -> Array:
        """How much centring magnifies the rounding error in each entry of the gradient."""
        return np.minimum(1 + np.abs(self.loss.center * self.scale), MOST_CANCELLATION)


def ridge_gaps(l2: Array, G: Array, gains: Array | float, context: Context) -> Any:
    """The gap for each row of G, from the residual after a step that gains so much on the loss.

    Under a ridge, the penalty's share depends only on G, so the point may be taken as 0.
    """
    penalty = ElasticNetPenalty.of(np.zeros(len(l2)), l2).on(context.kernels)
    return duality_gap(penalty, np.zeros(G.shape), DualPoint(G, 0.0, lambda _: gains))


def _by_gradient(primal: float, kkt_violation: float, relative: float) -> Certificate:
    """With no dual point, a gradient that is merely small may hide any loss along a weak direction.

    One at its rounding error cannot: it is all that a QR factorisation would leave.
    """
    converged = bool(relative <= ROUNDED_GRADIENT)
    verdict, side = ("Converged", "down to") if converged else ("Not converged", "above")
    message = (
        f"{verdict}: too many columns lack a penalty for a dual bound, and the relative gradient "
        f"{relative:.2g} is {side} its rounding error."
    )
    return Certificate(float(primal), np.nan, np.nan, float(kkt_violation), converged, message)


def _correlations(part: Samples, center: Array) -> Array:
    return part.X.rmatvec((part.y.T * part.weights).T, center).T


def _residuals(part: Samples, W: Array, center: Array) -> tuple[Array, Array]:
    """Each target's weighted squared residual, and its row of X' (s r)."""
    r, g = part.X.residual(W.T if part.y.ndim > 1 else W[0], part.y, part.weights, center)
    r = r.reshape(len(r), -1)
    return np.einsum("i,ik,ik->k", part.weights, r, r), g.T.reshape(W.shape)
