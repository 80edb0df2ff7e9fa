"""The loss sum_i s_i (y_i - <x_i, w> - b)^2 / 2, with weights s that sum to 1.

The best intercept is b = y_center - <center, w>, so centring X and y removes it. The solvers work
on z = w / scale, for which every column has norm 1 and the units of X drop out.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.matrix import Matrix, Moments
from fastsearch.data.samples import Parts, Samples
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context


class SquaredLoss(ABC):
    """The loss as a function of z. Gradients g are negated: g = Z' (s r) for the residual r."""

    samples: Parts | None = None  # The rows, unless only a summary of them is kept.

    def __init__(
        self, moments: Moments, y_mean: float, y_variance: float, intercept: bool, context: Context
    ) -> None:
        """`moments` are those of X with y - y_mean, under weights that sum to 1."""
        self.context = context
        self.center = moments.mean if intercept else np.zeros(len(moments.mean))
        self.y_center = y_mean if intercept else 0.0
        offset, y_offset = moments.mean - self.center, y_mean - self.y_center
        with np.errstate(over="ignore"):
            self.norms = np.sqrt(moments.squares + offset**2)
        if not np.isfinite(self.norms).all():
            raise ValueError("X is too large to square in float64; rescale it.")
        self.scale = np.divide(1, self.norms, out=np.zeros(len(offset)), where=self.norms > 0)
        self.null_loss = (y_variance + y_offset**2) / 2
        self.null_gradient = (moments.cross + offset * y_offset) * self.scale

    def intercept(self, w: Array) -> Array:
        return self.y_center - self.center @ w

    def evaluate(self, columns: Array, Z: Array) -> tuple[Array, Array]:
        """The losses (B) and all gradients (n x B) at the B rows of Z, given on `columns` only."""
        used = Z.any(axis=0)
        if used.any():
            return self._evaluate(columns[used], Z[:, used])
        return np.full(len(Z), self.null_loss), np.tile(self.null_gradient[:, None], len(Z))

    @abstractmethod
    def _evaluate(self, columns: Array, Z: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def gram(self, columns: Array, dtype: DTypeLike = float) -> Array:
        """The Hessian on those columns."""


class LeastSquares(SquaredLoss):
    """The loss from the rows themselves: each evaluation is a pass over X in float64.

    `samples` has the normalised weights and the centred y; `weight` is the weights' first sum.
    """

    samples: Parts

    def __init__(self, samples: Parts, intercept: bool) -> None:
        target = samples.total(target_moments)
        self.weight, y_mean = target.weight, float(target.mean[0])
        samples = samples.transform(normalised, self.weight, y_mean)
        self.moments, y_variance = samples.total(_moments)
        super().__init__(self.moments, y_mean, y_variance, intercept, samples.context)
        self.samples = samples if intercept else samples.transform(normalised, 1.0, -y_mean)

    def _evaluate(self, columns: Array, Z: Array) -> tuple[Array, Array]:
        squares, G = self.samples.total(
            _residuals, columns, (Z * self.scale[columns]).T, self.center
        )
        G *= self.scale[:, None]
        return squares / 2, G

    def gram(self, columns: Array, dtype: DTypeLike = float) -> Array:
        return self.samples.total(_gram, columns, self.center, self.scale, dtype)

    def hessian_product(self, z: Array) -> Array:
        return self.samples.total(_hessian_product, z * self.scale, self.center) * self.scale


def target_moments(part: Samples) -> Moments:
    """The moments of y, with a column for each target."""
    return DenseMatrix(part.y.reshape(len(part.y), -1), part.context).moments(part.weights)


def normalised(part: Samples, weight: float, y_center: float | Array) -> Samples:
    return replace(part, y=part.y - y_center, weights=part.weights / weight)


def _moments(part: Samples) -> tuple[Moments, float]:
    return part.X.moments(part.weights, part.y), float(_squares(part.weights, part.y))


def _squares(weights: Array, R: Array) -> Array:
    return np.einsum("i,i...,i...->...", weights, R, R)  # Not BLAS, which would wake its threads.


def _residuals(part: Samples, columns: Array, W: Array, center: Array) -> tuple[Array, Array]:
    """The residuals' weighted squares and X' (s r), for each column of W."""
    X, (n, count) = part.X, (part.shape[1], W.shape[1])
    if count == 1:
        w = np.zeros(n)
        w[columns] = W[:, 0]
        r, g = X.residual(w, part.y, part.weights, center)
        return _squares(part.weights, r)[None], g[:, None]
    R = part.y[:, None] - _product(X, columns, W, center)
    return _squares(part.weights, R), X.rmatvec(R * part.weights[:, None], center)


def squared_errors(part: Samples, columns: Array, W: Array, b: Array) -> tuple[Array, float]:
    """Each model's weighted sum of squared errors, and the sum of the weights."""
    R = part.y[:, None] - b - _product(part.X, columns, W, np.zeros(part.shape[1]))
    return _squares(part.weights, R), part.weights.sum()


def _product(X: Matrix, columns: Array, W: Array, center: Array) -> Array:
    """(X - center)[:, columns] @ W. The columns are copied only if they are a small part of X."""
    if 10 * len(columns) <= X.shape[1]:
        return X.take_columns(columns).matvec(W, center[columns])
    full = np.zeros((X.shape[1], W.shape[1]))
    full[columns] = W
    return X.matvec(full, center)


def _gram(part: Samples, columns: Array, center: Array, scale: Array, dtype: DTypeLike) -> Array:
    return part.X.gram(part.weights, columns, center, scale, dtype)


def _hessian_product(part: Samples, w: Array, center: Array) -> Array:
    return -part.X.residual(w, np.zeros(part.shape[0]), part.weights, center)[1]
