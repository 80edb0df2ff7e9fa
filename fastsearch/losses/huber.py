"""Huber's loss with Owen's concomitant scale, at the scale that is best for the residuals."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.losses.base import Expansion, Loss
from fastsearch.losses.deviance import per_weight
from fastsearch.runtime.arrays import Array

ROUNDING = 1e-14
# An outlier's loss is straight, but with too few other rows Newton's step would then be endless.
# So it gets this share of the curvature of the parabola that bounds its loss.
OUTLIER_CURVATURE = 1e-3


class Huber(Loss):
    """The least, over sigma >= `floor`, of sum s (sigma + sigma H(r / sigma)), for r = y - z.

    H is the square up to `epsilon`, and goes on in a straight line. `ceiling` is known to exceed
    the best sigma. The scale ties the rows together, so they must be in one part, unless a ceiling
    equal to the floor fixes it. But any sample of them has about the same scale, and the curvature
    at a fixed scale is close above the Hessian, so solvers may treat it as separable.
    """

    def __init__(
        self,
        epsilon: float,
        floor: float,
        ceiling: float = np.inf,
        damping: float = OUTLIER_CURVATURE,
    ) -> None:
        self.damping = damping
        self.epsilon = epsilon
        self.floor = floor
        self.ceiling = ceiling

    @property
    def is_fixed(self) -> bool:
        return self.floor == self.ceiling

    def scale(self, residuals: Array, weights: Array) -> float:
        if self.is_fixed:
            return self.floor
        sizes = np.abs(residuals)
        return self.scale_from(partial(sums_within, sizes, weights))

    def scale_from(self, sums: Callable[[float], Array]) -> float:
        """The root of sum s min(r^2 / sigma^2, epsilon^2) = sum s, from `sums_within` a limit. That
        is concave and piecewise linear in 1 / sigma^2, so Newton's method from sigma = inf falls to
        it, and ends on it."""
        total, squares = sums(np.inf)
        sigma = float(squares / (total or 1)) ** 0.5
        while sigma > self.floor:
            inside, squares = sums(self.epsilon * sigma)
            rest = total - self.epsilon**2 * (total - inside)
            lower = float(squares / rest) ** 0.5 if rest > 0 else sigma
            if not lower < sigma:
                return sigma
            sigma = lower
        return self.floor if sigma <= self.floor else np.inf

    def expand(self, rows: Samples, z: Array) -> Expansion:
        """Threads share the rows out in blocks, which must all take the scale of the whole."""
        if self.is_fixed:
            return super().expand(rows, z)
        sigma = self.scale(rows.y - z, rows.weights)
        return Huber(self.epsilon, sigma, sigma, self.damping).expand(rows, z)

    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        residuals = rows.y - z
        sigma = self.scale(residuals, rows.weights)
        clipped = np.clip(residuals / sigma, -self.epsilon, self.epsilon)
        np.multiply(-2 * rows.weights, clipped, out=slope)
        outside = np.abs(clipped) == self.epsilon
        curvature[:] = 2 / sigma * rows.weights
        curvature[outside] *= self.damping * self.epsilon * sigma / np.abs(residuals[outside])
        losses = sigma + clipped * (2 * residuals - sigma * clipped)
        return float(np.einsum("i,i", rows.weights, losses))

    @property
    def has_conjugate(self) -> bool:
        return True

    def fenchel_gap(self, at: Expansion, u: Array) -> float:
        """The conjugate is y'u plus the most that sigma (sum u^2 / 4s - sum s) can be, where
        |u| <= 2 epsilon s. The best sigma is under `ceiling`, which keeps that finite."""
        clipped = per_weight(u, at.weights) / 2
        if np.abs(clipped).max() > self.epsilon * (1 + ROUNDING):
            return np.inf
        excess = float(np.einsum("i,i", at.weights, clipped**2 - 1))
        sigma = self.ceiling if excess > 0 else self.floor
        return at.value + float(np.einsum("i,i", u, at.y - at.scores)) + sigma * excess

    def dual_weights(self, at: Expansion) -> Array:
        """The room to the bounds, with the two signs balanced so that a shift of the slope changes
        sum u^2 / 4s only to second order."""
        room = np.maximum(2 * self.epsilon * at.weights - np.abs(at.slope), 0)
        pulls = room * per_weight(at.slope, at.weights)
        up, down = np.maximum(pulls, 0).sum(), np.maximum(-pulls, 0).sum()
        on_floor = at.value <= 2 * self.floor * at.weights.sum()
        if not self.is_fixed and (on_floor or not (up and down)):
            return room  # That sum then has slack.
        return room * np.where(pulls > 0, down, up) / (up + down or 1)

    def best_constant(self, samples: Parts) -> float:
        return float(np.median(samples.total(_median)))


def sums_within(sizes: Array, weights: Array, limit: float) -> Array:
    """The weight of the residuals up to that size, and their weighted squares."""
    inside = weights * (sizes <= limit)
    return np.array([inside.sum(), np.einsum("i,i,i", inside, sizes, sizes)])


def _median(part: Samples) -> list[float]:
    return [np.median(part.y[part.weights > 0])] if part.weights.any() else []
