"""The softmax loss's second derivatives s (diag(p) - p p'), given the rows s p."""

import numpy as np

from fastsearch.kernels import Array


def probabilities(curvature: Array, out: Array) -> None:
    out[:] = curvature / np.maximum(curvature.sum(axis=1, keepdims=True), 1e-300)


def traces(curvature: Array, out: Array) -> None:
    """Each one's trace, as the sum of s p_a p_b over the pairs a != b, where nothing cancels."""
    before = np.cumsum(curvature, axis=1)
    before /= np.maximum(before[:, -1:], 1e-300)
    out[:] = 2 * np.einsum("ik,ik->i", curvature[:, 1:], before[:, :-1])


def thin(weights: Array, unit: float, out: Array) -> None:
    """Keep the weights above `unit`. Of the rest keep a systematic sample, raised to `unit`."""
    draws = np.floor(0.5 + np.cumsum(np.minimum(weights / unit, 1)))
    out[:] = np.maximum(weights, unit) * np.diff(draws, prepend=0)


def narrow(
    curvature: Array, rows: Array, factors: Array, Q: Array, top: Array, inverse: Array
) -> None:
    """Write those rows, times their factors, to the first columns of Q, whose width is a multiple
    of 16. `top` receives the place of each row's largest entry, and `inverse` 1 over its sum."""
    with np.errstate(over="ignore"):
        scaled = (curvature[rows] * factors[:, None]).clip(1e-12, 1e18)  # What float32 can square.
    Q[:, : scaled.shape[1]], top[:] = scaled, curvature[rows].argmax(axis=1)
    inverse[:] = 1 / scaled.sum(axis=1)


def pack(X: Array, rows: Array, center: Array, scale: Array, Z: Array) -> None:
    """Write those rows of [(X - center) scale, 1] to the first columns of Z."""
    Z[:, : len(center)], Z[:, len(center)] = (X[rows] - center) * scale, 1


def product(
    Z: Array, Q: Array, top: Array, inverse: Array, spread: Array, d: Array, out: Array
) -> None:
    """Add to `out` the Hessian of the rows Z * spread, times d, to float32's accuracy.

    Z's width is a multiple of 16, and its height a multiple of 8.
    """
    W = d * spread[:, None]
    size, Z, Q = np.abs(W).max() or 1, Z[:, : len(d)], Q[:, : d.shape[1]]
    dz = Z @ (W / size).astype(np.float32)
    dz -= np.take_along_axis(dz, top[:, None], axis=1)
    bent = Q * (dz - ((Q * dz).sum(axis=1) * inverse)[:, None])
    out += Z.T @ bent * (size * spread[:, None])
