"""Coordinate ascent on the dual of L2 logistic regression, over the rows of a CSR matrix.

Row i holds class probabilities q[i], and W = sum_i c_i x_i (y_i - q[i]) for c = weights / l2.
The last row of W is the intercept, which moves as if each x_i ended in sqrt(bias). With two
classes W has one column, the score of the second; otherwise it is padded to a multiple of 16.
"""

import numpy as np

from fastsearch.kernels import Array

# Any step up to twice the guaranteed one still ascends. Where the other rows, and not the entropy,
# keep a step short, a longer one saves a quarter of the epochs.
RELAXATION = 0.95


def ascend(
    data: Array,
    indices: Array,
    indptr: Array,
    order: Array,
    c: Array,
    bias: float,
    q: Array,
    W: Array,
) -> float:
    """Move each q[i] towards the model's probabilities p, a little beyond the step that the
    entropy's least curvature on the way guarantees. Returns the sum of c (p - q)^2 / max(p, q),
    which is about twice the duality gap over l2."""
    total, K = 0.0, min(W.shape[1], q.shape[1])
    W = W[:, :K]
    for i in order:
        j, x = indices[indptr[i] : indptr[i + 1]], data[indptr[i] : indptr[i + 1]].astype(float)
        z = np.zeros(q.shape[1])
        z[-K:] = x @ W[j] + W[-1]
        p = np.exp(z - np.logaddexp.reduce(z))
        d = p - q[i]
        concavity = d @ (d / np.maximum(np.maximum(p, q[i]), 1e-300))
        t = concavity / (concavity + c[i] * (x @ x + bias) * (d[-K:] @ d[-K:]) + 1e-300)
        d *= t * (1 + RELAXATION * (1 - t) ** 3)
        q[i] += d
        W[j] -= c[i] * np.outer(x, d[-K:])
        W[-1] -= c[i] * bias * d[-K:]
        total += c[i] * concavity
    return total
