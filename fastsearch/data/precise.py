"""The gradient of least squares with about five more digits than float64 gives, on any CPU.

Near a solution the terms of y - X w cancel, and so do those of X' (s r). Each factor is therefore
cut into a part on a coarse grid and a small rest, as in Ozaki's scheme. The coarse parts' products
and sums are exact in any order, so only the terms with a rest are rounded.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastsearch.data.samples import Parts, Samples
from fastsearch.runtime.arrays import Array

TILE = 1 << 15  # Entries. Both parts of a tile stay in cache.
BITS = 50  # Of float64's 53. Rounding to a grid may double each factor.


def residual_sums(
    samples: Parts, W: Array, b: Array, norms: Array, spread: Array
) -> tuple[Array, Array]:
    """[X, 1]' (s r) and sum s r^2 for r = y - X W - b, which has a column for each target.

    `norms` are the root mean squares of X's raw columns, and `spread` those of r times sum s.
    Their products bound every partial sum, by Cauchy and Schwarz.
    """
    bits = (BITS - samples.shape[0].bit_length()) // 2  # The s r are m times below their bound.
    grid, u_grid = _grid(norms, bits), _grid(spread, BITS - bits)
    coarse = _rounded(W * grid[:, None], _grid(norms @ np.abs(W), BITS)) / grid[:, None]
    exact, rest, squares = samples.total(_sums, coarse, W - coarse, b, grid, u_grid)
    return exact + rest, squares


def _sums(
    part: Samples, W_high: Array, W_low: Array, b: Array, grid: Array, u_grid: Array
) -> tuple[Array, Array, Array]:
    (m, n), y, W = part.shape, part.y.reshape(len(part.y), -1), W_high + W_low
    rows = part.X.sparse_rows()

    def share(at: slice) -> tuple[Array, Array, Array]:
        high, low = _cut(part.X.dense_rows(at) if rows is None else csr_array(rows, (m, n)), grid)
        r = (y[at] - high @ W_high - b) - (high @ W_low + low @ W)
        u = r * part.weights[at, None]
        u_high, u_low = _cut(u, u_grid)
        exact = np.vstack([high.T @ u_high, u_high.sum(axis=0)])
        rest = np.vstack([high.T @ u_low + low.T @ u, u_low.sum(axis=0)])
        return exact, rest, (u * r).sum(axis=0)

    height = max(TILE // n, 64) if rows is None else m
    return part.context.team.total(share, [slice(i, i + height) for i in range(0, m, height)])


def _cut(A: Any, grid: Array) -> tuple[Any, Any]:
    """A, dense or sparse, as the nearest multiples of each column's grid and the rest."""
    if isinstance(A, np.ndarray):
        high = _rounded(A, grid)
    else:
        high = A.tocsr(copy=True)
        high.data = _rounded(high.data, grid[high.indices])
    return high, A - high


def _grid(sizes: Array, bits: int) -> Array:
    """Powers of two, that many bits below the sizes."""
    return np.ldexp(1.0, np.frexp(sizes)[1] - bits)


def _rounded(values: Array, grid: Array) -> Array:
    multiples = values * (1 / grid)
    np.rint(multiples, out=multiples)
    return np.multiply(multiples, grid, out=multiples)
