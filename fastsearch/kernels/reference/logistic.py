"""The logistic and softmax losses of scores z, for labels y and weights s, and their conjugates."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastsearch.kernels import Array


def binary(z: Array, y: Array, s: Array, slope: Array, curvature: Array) -> float:
    """The sum of s log(1 + exp(-+z)). Its first two derivatives go to `slope` and `curvature`."""
    sign = 1 - 2 * y
    loss, opposite = np.logaddexp(0, sign * z), np.logaddexp(0, -sign * z)
    slope[:] = s * sign * np.exp(-opposite)
    curvature[:] = s * np.exp(-opposite - loss)
    return float(s @ loss)


def softmax(z: Array, y: Array, s: Array, slope: Array, curvature: Array) -> float:
    """The sum of -s log p[y], p = softmax(z). Its gradient goes to `slope`, s p to `curvature`."""
    own = np.arange(len(y)), y
    loss = np.logaddexp.reduce(z - z[own][:, None], axis=1)
    slope[:] = curvature[:] = s[:, None] * np.exp(z - z[own][:, None] - loss[:, None])
    slope[own] = s * np.expm1(-loss)
    return float(s @ loss)


def _pass(
    loss: Callable[..., float],
    X: Array,
    center: Array,
    theta: Array,
    y: Array,
    s: Array,
    z: Array,
    slope: Array,
    curvature: Array,
    out: Array,
) -> float:
    """The loss at z = Z theta, for Z = [X - center, 1]. It also writes z, and adds Z'slope to
    `out`. For `binary_pass`, each row of X must be contiguous."""
    centred = X - center
    z[:] = centred @ theta[:-1] + theta[-1]
    value = loss(z, y, s, slope, curvature)
    out[:-1] += centred.T @ slope
    out[-1] += slope.sum(axis=0)
    return value


binary_pass = partial(_pass, binary)
softmax_pass = partial(_pass, softmax)


def softmax_hessian_product(curvature: Array, dz: Array) -> None:
    """Replace each row of dz by its product with s (diag(p) - p p'), given the rows s p."""
    dz -= np.take_along_axis(dz, curvature.argmax(axis=1)[:, None], axis=1)  # Nothing cancels.
    s = curvature.sum(axis=1, keepdims=True)
    dz[:] = curvature * (dz - (curvature * dz).sum(axis=1, keepdims=True) / np.where(s > 0, s, 1))


def binary_conjugate(u: Array, y: Array, s: Array) -> float:
    """Minus the entropy of the probabilities that the slopes u imply; infinite if they are none."""
    wrong = (u * (1 - 2 * y) / np.where(s > 0, s, 1))[:, None]
    return _negative_entropy(wrong, wrong[:, 0], s)


def softmax_conjugate(u: Array, y: Array, s: Array) -> float:
    """The same, for rows of u that sum to zero."""
    own = np.arange(len(y)), y
    wrong = u / np.where(s > 0, s, 1)[:, None]
    miss, wrong[own] = -wrong[own], 0
    return _negative_entropy(wrong, miss, s)


def _negative_entropy(wrong: Array, miss: Array, s: Array) -> float:
    """`wrong` holds the other classes' probabilities, and 1 - miss is that of the row's own."""
    if not (wrong.min() > -1e-200 and miss.max() < 1 + 1e-14):
        return np.inf
    others = wrong * np.log(np.maximum(wrong, 1e-300))
    return float(s @ (others.sum(axis=1) + (1 - miss) * np.log1p(-np.minimum(miss, 1 - 1e-16))))
