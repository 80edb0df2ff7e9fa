"""Least squares for several targets at once, where a penalty may tie a column's coefficients."""

from copy import copy
from typing import Any

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.penalties.base import Penalty
from fastsearch.problems.least_squares import SquaredFit, centred_targets
from fastsearch.problems.sufficient import is_tall, loss_from_rows, path_loss
from fastsearch.runtime.arrays import Array


class MultiTaskSquares(SquaredFit):
    """If it is evaluated `often` and X is tall, the Gram matrix stands for the rows."""

    def __init__(self, samples: Parts, intercept: bool, often: bool = False) -> None:
        summarised = often and is_tall(samples)
        self.columns = (path_loss if summarised else loss_from_rows)(
            samples.on_targets(0), intercept
        )
        rows, self.y_center, null = centred_targets(samples, intercept)
        self.samples = None if summarised else rows
        self.context = samples.context
        self.width = len(null)
        self.vectors = 2 * self.width
        self.spread = self.columns.spread
        self.null_point = np.zeros(self.size)
        self.null_loss = float(null.sum())
        self.slope_norm = (2 * self.null_loss) ** 0.5
        self._cross = rows.total(_cross, self.columns.center)
        self._take_norms()

    def with_norms_for(self, penalty: Penalty) -> "MultiTaskSquares":
        pooled = copy(self)
        pooled.columns = self.columns.with_norms_for(penalty)
        pooled._take_norms()
        return pooled

    def intercept(self, w: Array) -> Array:
        return self.y_center - self.columns.center @ w

    def split(self, values: Array) -> tuple[Array, Any]:
        w = values.reshape(*values.shape[:-1], -1, self.width)
        return w, self.intercept(w)

    def correlate(self, coordinates: Array, Z: Array) -> tuple[Array, Array]:
        K, B, scale = self.width, len(Z), self.columns.scale
        used = Z.any(axis=0)
        null = (self._cross * scale[:, None])[..., None]
        if not used.any():
            return np.full(B, self.null_loss), null.repeat(B, axis=2).reshape(-1, B)
        columns, places = np.unique(coordinates[used] // K, return_inverse=True)
        V = np.zeros((len(columns), K, B))
        V[places, coordinates[used] % K] = Z.T[used]
        if self.samples is None:
            H = self.columns.gram(np.arange(len(scale)))[columns]
            C = null - np.tensordot(H, V, (0, 0))
            losses = self.null_loss - (V * (null + C)[columns]).sum(axis=(0, 1)) / 2
            return np.maximum(losses, 0), C.reshape(-1, B)
        W = V * scale[columns, None, None]
        squares, C = self.samples.total(_residuals, columns, W, self.columns.center)
        return squares / 2, (C * scale[:, None]).reshape(-1, B)

    def _take_norms(self) -> None:
        self.norms = self.columns.norms.repeat(self.width)
        self.scale = self.columns.scale.repeat(self.width)


def _cross(part: Samples, center: Array) -> Array:
    return part.X.rmatvec(part.y * part.weights[:, None], center)


def _residuals(part: Samples, columns: Array, W: Array, center: Array) -> tuple[Array, Array]:
    m = part.shape[0]
    fitted = part.X.product_on(columns, W.reshape(len(W), -1), center)
    R = part.y[..., None] - fitted.reshape(m, *W.shape[1:])
    weighted = R * part.weights[:, None, None]
    return np.einsum("ikb,ikb->b", R, weighted), part.X.rmatvec(weighted.reshape(m, -1), center)
