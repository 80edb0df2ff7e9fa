"""A ridge penalty's share of a duality gap, when the dual point's correlations are known roughly.

Row j of w pays l2[j] w^2 / 2. The correlation of entry (j, k) lies within
norms[j] * error[k] of -g[j, k]; a negative error is an allowance for rounding.
"""

import numpy as np

from fastsearch.kernels import Array


def dual_squares(u: Array, s: Array) -> Array:
    """The sum of u^2 / s down each column. By Cauchy and Schwarz its root, times a column's norm
    under the weights s, bounds that column's correlation with u."""
    return (u * (u / np.maximum(s, 1e-300)[:, None])).sum(axis=0)


def balance(slope: Array, room: Array, s: Array, out: Array) -> tuple[float, float, float]:
    """out is the slope plus the multiple of `room` that makes its sum 0, if there is one. Returns
    the `dual_squares` of the slope and of that correction, and the sum that is left."""
    pull, total = slope.sum(), room.sum()
    move = -pull / total if total > 1e-280 else 0.0
    out[:] = slope + move * room
    size, spread = dual_squares(np.column_stack([slope, room]), s)
    return size, move * move * spread, pull + move * total


def ridge_gap(w: Array, g: Array, l2: Array, norms: Array, error: Array) -> tuple[float, float]:
    """The gap at its worst over those correlations, and the largest entry of the whole gradient."""
    residual = np.abs(g + l2[:, None] * w)
    worst = np.maximum(residual + np.outer(norms, error), 0)[l2 > 0]
    with np.errstate(over="ignore"):
        return float((worst * (worst / (2 * l2[l2 > 0, None]))).sum()), float(residual.max())
