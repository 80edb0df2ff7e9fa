"""Conjugate gradient for ridge regression on CSR rows, many steps to a call."""

import numpy as np
from scipy.sparse import csr_array

from fastsearch.kernels import Array


def steps(
    data: Array,
    indices: Array,
    indptr: Array,
    weights: Array,
    n: int,
    columns: Array,
    terms: Array,
    tol: float,
    floor: float,
    value: float,
    state: Array,
    log: Array,
) -> int:
    """Minimise a quadratic of Hessian Z' diag(weights) Z + diag(l2), and return the steps taken.

    Z is (X - center) * scale on those of its n `columns`. For them, `terms` has the rows scale,
    center, l2, a diagonal preconditioner and importance; and `state` has z, minus the gradient G,
    and the direction. Each step writes the `value` and sum importance G^2 / 2 to a row of `log`.
    They end once that sum is within tol value + floor, or `log` is full.
    """
    X = csr_array((data.astype(float), indices, indptr), (len(weights), n))[:, columns]
    scale, center, l2, preconditioner, importance = terms
    z, G, p = state
    size = G @ (G * preconditioner)
    for taken in range(len(log)):
        scores = weights * (X @ (p * scale) - center @ (p * scale))
        Hp = (scores @ X - scores.sum() * center) * scale + l2 * p
        if not p @ Hp > 0:
            return taken
        step = size / (p @ Hp)
        value = max(value - step * size / 2, 0)
        z += step * p
        G -= step * Hp
        before, size = size, G @ (G * preconditioner)
        p[:] = G * preconditioner + size / before * p
        log[taken] = value, np.square(G) @ importance / 2
        if not log[taken, 1] > tol * value + floor:
            return taken + 1
    return len(log)
