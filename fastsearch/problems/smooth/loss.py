"""What Newton's method asks of a convex, nonnegative loss of a linear model's scores.

Every method takes the rows' targets y and weights s, and every result includes the weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from fastsearch.kernels import Kernels
from fastsearch.runtime.arrays import Array


class SmoothLoss(ABC):
    """A loss of one score per row needs only `derivatives` and `conjugate`."""

    outputs: tuple[int, ...] = ()  # The shape of one row's scores.

    @abstractmethod
    def derivatives(
        self, kernels: Kernels, z: Array, y: Array, s: Array, slope: Array, curvature: Array
    ) -> float:
        """The total loss at scores z. Its derivatives are written to `slope` and `curvature`."""

    @abstractmethod
    def conjugate(self, kernels: Kernels, u: Array, y: Array, s: Array) -> float:
        """The supremum over z of u'z - loss(z), which may be infinite."""

    def fused_pass(self, kernels: Kernels) -> Callable[..., float] | None:
        """A kernel like `binary_pass`, which gives the gradient too in one reading of a dense X."""
        return None

    def at_zero(self, kernels: Kernels, y: Array, s: Array) -> float:
        """The total loss when every score is 0."""
        z, slope, curvature = np.zeros((3, len(y), *self.outputs))
        return self.derivatives(kernels, z, y, s, slope, curvature)

    def room(self, slope: Array, curvature: Array, s: Array) -> Array:
        """Weights r such that the conjugate is finite at slope + r d for every small d.

        The curvature serves unless it stays positive where the slope nears an end of its range.
        """
        return curvature

    def bend(self, kernels: Kernels, curvature: Array, dz: Array) -> Array:
        """The change in slope for a small change dz in the scores, which it may overwrite."""
        return np.multiply(curvature, dz, out=dz)

    def blocks(self, kernels: Kernels, curvature: Array) -> Iterator[tuple[Array, Array]]:
        """Pairs (v, d), such that row i's second derivative is the sum of d[i] v v', d >= 0."""
        yield np.ones(1), curvature

    def summed(self, kernels: Kernels, curvature: Array) -> Array:
        """The sum of the rows' second derivatives, as a matrix."""
        return np.full((1, 1), curvature.sum())

    def typical(self, kernels: Kernels, curvature: Array) -> Array:
        """One number for each row, which stands for its second derivative's eigenvalues."""
        return curvature

    def invariant(self) -> Array | None:
        """A unit vector along which a row's scores can move without changing its loss."""
        return None
