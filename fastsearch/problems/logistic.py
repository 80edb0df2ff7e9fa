"""The logistic loss for labels 0 and 1, and its generalisation to K classes."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from fastsearch.kernels import Kernels
from fastsearch.problems.smooth.loss import SmoothLoss
from fastsearch.runtime.arrays import Array


class Logistic(SmoothLoss):
    """log(1 + exp(z)) - y z. Its conjugate is minus the entropy of the probability y + u."""

    def derivatives(
        self, kernels: Kernels, z: Array, y: Array, s: Array, slope: Array, curvature: Array
    ) -> float:
        return kernels.logistic.binary(z, y, s, slope, curvature)

    def conjugate(self, kernels: Kernels, u: Array, y: Array, s: Array) -> float:
        return kernels.logistic.binary_conjugate(u, y, s)

    def fused_pass(self, kernels: Kernels) -> Callable[..., float]:
        return kernels.logistic.binary_pass

    def at_zero(self, kernels: Kernels, y: Array, s: Array) -> float:
        return s.sum() * np.log(2)


class Softmax(SmoothLoss):
    """log(sum exp(z)) - z[y]. Its second derivative s (diag(p) - p p') is kept as s p."""

    def __init__(self, classes: int) -> None:
        self.outputs = (classes,)

    def derivatives(
        self, kernels: Kernels, z: Array, y: Array, s: Array, slope: Array, curvature: Array
    ) -> float:
        return kernels.logistic.softmax(z, y, s, slope, curvature)

    def conjugate(self, kernels: Kernels, u: Array, y: Array, s: Array) -> float:
        return kernels.logistic.softmax_conjugate(u, y, s)

    def fused_pass(self, kernels: Kernels) -> Callable[..., float]:
        return kernels.logistic.softmax_pass

    def at_zero(self, kernels: Kernels, y: Array, s: Array) -> float:
        return s.sum() * np.log(self.outputs[0])

    def bend(self, kernels: Kernels, curvature: Array, dz: Array) -> Array:
        kernels.logistic.softmax_bend(curvature, dz)
        return dz

    def blocks(self, kernels: Kernels, curvature: Array) -> Iterator[tuple[Array, Array]]:
        """diag(p) - p p' is the sum over pairs of classes of p_a p_b (e_a - e_b)(e_a - e_b)'."""
        p, unit = _probabilities(kernels, curvature), np.eye(self.outputs[0])
        for a, b in combinations(range(len(unit)), 2):
            yield unit[a] - unit[b], curvature[:, a] * p[:, b]

    def summed(self, kernels: Kernels, curvature: Array) -> Array:
        pairs = curvature.T @ _probabilities(kernels, curvature)
        np.fill_diagonal(pairs, 0)
        return np.diag(pairs.sum(axis=1)) - pairs

    def typical(self, kernels: Kernels, curvature: Array) -> Array:
        traces = np.empty(len(curvature))
        kernels.curvature.traces(curvature, traces)
        return traces / self.outputs[0]

    def invariant(self) -> Array:
        return np.full(self.outputs, self.outputs[0] ** -0.5)


def _probabilities(kernels: Kernels, curvature: Array) -> Array:
    p = np.empty_like(curvature)
    kernels.curvature.probabilities(curvature, p)
    return p
