"""The logistic loss for labels 0 and 1, and its generalisation to K classes."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.kernels import Kernels
from fastsearch.losses.base import Expansion, Loss
from fastsearch.runtime.arrays import Array

SEPARABLE = "the classes are separable, wholly or in part"
UNSURE = 0.49  # A row whose own class lacks this much probability may be on the wrong side.


class _ClassLoss(Loss):
    no_optimum = SEPARABLE

    def count_unfitted(self, at: Expansion) -> int:
        if at.offset is not None:
            return 1
        return int(np.count_nonzero(np.abs(at.slope.T) > UNSURE * at.weights))


class Logistic(_ClassLoss):
    """log(1 + exp(z)) - y z. Its conjugate is minus the entropy of the probability y + u."""

    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        return rows.context.kernels.logistic.binary(z, rows.y, rows.weights, slope, curvature)

    def conjugate(self, rows: Samples, u: Array) -> float:
        return rows.context.kernels.logistic.binary_conjugate(u, rows.y, rows.weights)

    def best_constant(self, samples: Parts) -> float:
        logs = np.log(samples.total(class_totals, 2))
        return float(logs[1] - logs[0])

    def fused_pass(self, kernels: Kernels) -> Callable[..., float]:
        return kernels.logistic.binary_pass

    def monotone_rows(self, y: Array) -> Array:
        return np.ones(len(y), bool)


class Softmax(_ClassLoss):
    """log(sum exp(z)) - z[y]. Its second derivative s (diag(p) - p p') is kept as s p."""

    def __init__(self, classes: int) -> None:
        self.outputs = (classes,)

    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        return rows.context.kernels.logistic.softmax(z, rows.y, rows.weights, slope, curvature)

    def conjugate(self, rows: Samples, u: Array) -> float:
        return rows.context.kernels.logistic.softmax_conjugate(u, rows.y, rows.weights)

    def best_constant(self, samples: Parts) -> Array:
        return np.log(samples.total(class_totals, self.outputs[0]))

    def fused_pass(self, kernels: Kernels) -> Callable[..., float]:
        return kernels.logistic.softmax_pass

    def hessian_product(self, at: Expansion, dz: Array) -> Array:
        at.context.kernels.logistic.softmax_hessian_product(at.curvature, dz)
        return dz

    def blocks(self, at: Expansion) -> Iterator[tuple[Array, Array]]:
        """diag(p) - p p' is the sum over pairs of classes of p_a p_b (e_a - e_b)(e_a - e_b)'."""
        p = _probabilities(at)
        unit = np.eye(self.outputs[0])
        for a, b in combinations(range(len(unit)), 2):
            yield unit[a] - unit[b], at.curvature[:, a] * p[:, b]

    def diagonal_and_factor(self, at: Expansion) -> tuple[Array, Array]:
        p = _probabilities(at)
        others = p @ (1 - np.eye(self.outputs[0]))  # 1 - p would lose its digits near 1.
        return at.curvature * others, np.sqrt(at.curvature * p)

    def summed_curvature(self, at: Expansion) -> Array:
        pairs = at.curvature.T @ _probabilities(at)
        np.fill_diagonal(pairs, 0)
        return np.diag(pairs.sum(axis=1)) - pairs

    def mean_curvature(self, at: Expansion) -> Array:
        traces = np.empty(len(at.curvature))
        at.context.kernels.curvature.traces(at.curvature, traces)
        return traces / self.outputs[0]

    def invariant(self) -> Array:
        return np.full(self.outputs, self.outputs[0] ** -0.5)

    def count_receding(self, at: Expansion, dz: Array) -> int:
        return not np.isfinite(self.conjugate(at, at.slope + self.hessian_product(at, 2 * dz)))


def class_totals(part: Samples, K: int) -> Array:
    return np.bincount(part.y, part.weights, K)


def _probabilities(at: Expansion) -> Array:
    p = np.empty_like(at.curvature)
    at.context.kernels.curvature.probabilities(at.curvature, p)
    return p
