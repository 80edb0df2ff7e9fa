"""max(1 - y z, 0)^2, for signs y."""

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.losses.base import Expansion, Loss
from fastsearch.runtime.arrays import Array


class SquaredHinge(Loss):
    """Its slope is -y a, for the multipliers a >= 0."""

    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        slack = np.maximum(1 - rows.y * z, 0)
        np.multiply(2 * rows.weights, slack > 0, out=curvature)
        np.multiply(curvature, -rows.y * slack, out=slope)
        return float(np.einsum("i,i,i", rows.weights, slack, slack))

    def conjugate(self, rows: Samples, u: Array) -> float:
        a, s = -rows.y * u, rows.weights
        return np.inf if a.min() < 0 else float((a * (a / np.where(s > 0, 4 * s, 1) - 1)).sum())

    def dual_weights(self, at: Expansion) -> Array:
        return np.abs(at.slope)
