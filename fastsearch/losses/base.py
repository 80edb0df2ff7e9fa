"""What the engine asks of a nonnegative loss of a linear model's scores.

Every result includes the rows' weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.kernels import Kernels
from fastsearch.runtime.arrays import Array

DERIVATIVE_COST = 24  # A row's exponential and logarithm take as long as reading so many entries.


@dataclass(frozen=True)
class Expansion(Samples):
    """Rows with the loss's value and derivatives at their scores, which include any offset."""

    scores: Array
    slope: Array
    curvature: Array
    value: float


class Loss(ABC):
    """A convex loss of one score for each row needs only `derivatives`.

    With a `conjugate` too, its duality gap is tighter and quicker to find.
    """

    outputs: tuple[int, ...] = ()  # The shape of one row's scores.
    is_convex = True
    is_separable = (
        True  # Whether it is a sum over rows. If not, `curvature` only bounds its Hessian.
    )
    ignores_constants = False  # Whether adding one number to all the scores changes nothing.
    no_optimum: str | None = None  # What it means for the loss to fall for ever, if it can.
    remedy = (
        "The coefficients would grow without limit along the unpenalised columns [{}]. Penalise, "
        "merge or drop them."
    )

    @abstractmethod
    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        """The total loss at scores z. Its derivatives are written to `slope` and `curvature`."""

    def expand(self, rows: Samples, z: Array) -> Expansion:
        slope, curvature = np.empty_like(z), np.empty_like(z)
        blocks = rows.context.team.split(len(z), DERIVATIVE_COST * z.size)
        if self.is_separable and len(blocks) > 1:
            errors = np.geterr()  # Other threads do not inherit them.

            def block(at: slice) -> float:
                with np.errstate(**errors):
                    own = Samples(rows.X, rows.y[at], rows.weights[at])
                    return self.derivatives(own, z[at], slope[at], curvature[at])

            value = rows.context.team.total(block, blocks)
        else:
            value = self.derivatives(rows, z, slope, curvature)
        terms = z, slope, curvature, value
        return Expansion(rows.X, rows.y, rows.weights, *terms, offset=rows.offset)

    def conjugate(self, rows: Samples, u: Array) -> float:
        """The supremum over z of u'z - loss(z), which may be infinite."""
        raise NotImplementedError

    @property
    def has_conjugate(self) -> bool:
        return type(self).conjugate is not Loss.conjugate

    def fenchel_gap(self, at: Expansion, u: Array) -> float:
        """loss(z) + loss*(u) - u'z, the loss's share of a duality gap."""
        return at.value + self.conjugate(at, u) - float(np.vdot(u, at.scores))

    def best_constant(self, samples: Parts) -> Array | float:
        """An intercept that is best, or nearly so, while the other coefficients are 0."""
        return 0.0

    def least_value(self, samples: Parts) -> float:
        """The infimum over all scores."""
        return 0.0

    def fused_pass(self, kernels: Kernels) -> Callable[..., float] | None:
        """A kernel like `binary_pass`, which gives the gradient too in one reading of a dense X."""
        return None

    def dual_weights(self, at: Expansion) -> Array:
        """Weights r such that the conjugate is finite at slope + r d for every small d.

        The curvature serves unless it stays positive where the slope nears an end of its range.
        """
        return at.curvature

    def hessian_product(self, at: Expansion, dz: Array) -> Array:
        """The change in slope for a small change dz in the scores, which it may overwrite."""
        return np.multiply(at.curvature, dz, out=dz)

    def blocks(self, at: Expansion) -> Iterator[tuple[Array, Array]]:
        """Pairs (v, d), such that row i's second derivative is the sum of d[i] v v', d >= 0."""
        yield np.ones(1), at.curvature

    def diagonal_and_factor(self, at: Expansion) -> tuple[Array, Array]:
        """For several scores: d and f, where row i's second derivative has d[i] on its diagonal and
        is -f[i] f[i]' elsewhere."""
        raise NotImplementedError

    def summed_curvature(self, at: Expansion) -> Array:
        """The sum of the rows' second derivatives, as a matrix."""
        return np.full((1, 1), at.curvature.sum())

    def mean_curvature(self, at: Expansion) -> Array:
        """One number for each row, which stands for its second derivative's eigenvalues."""
        return at.curvature

    def invariant(self) -> Array | None:
        """A unit vector along which a row's scores can move without changing its loss."""
        return None

    def monotone_rows(self, y: Array) -> Array:
        """The rows whose loss has no least value, as a count of 0 has under a log link."""
        return np.zeros(len(y), bool)

    def count_receding(self, at: Expansion, dz: Array) -> int:
        """For Newton's step dz: 0 if it proves that an optimum exists, and otherwise more.

        The slope after the step is a dual point. One that keeps well to the sign of each monotone
        row's slope exists only if the loss cannot fall for ever.
        """
        long = np.abs(2 * at.curvature * dz) >= np.abs(at.slope)
        return int(np.count_nonzero(long & (at.slope * np.sign(dz) < 0) & self.monotone_rows(at.y)))

    def count_unfitted(self, at: Expansion) -> int:
        """0 only if scaling up all the scores would drive the whole loss to 0."""
        return 1
