"""The loops of the linear SVM: sweeps over its dual, and sums over the rows' slacks u.

X comes as the three arrays of CSR. A dense X has no `indices`, and `center` is subtracted from
its rows. Row i has a sign y, a cost c, and a multiplier a in [0, c], or in [0, inf) if `squared`.
"""

import numpy as np

from fastsearch.kernels import Array


def _row(
    data: Array, indices: Array, indptr: Array, center: Array, i: int
) -> tuple[Array | slice, Array]:
    span = slice(indptr[i], indptr[i + 1])
    if len(center):
        return slice(-1), data[span] - center
    return indices[span], data[span].astype(float)


def _shuffle(rows: Array, state: int) -> int:
    for k in range(len(rows) - 1, 0, -1):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        other = (state >> 33) * (k + 1) >> 31
        rows[k], rows[other] = rows[other], rows[k]
    return state


def _terms(u: Array, a: Array, c: Array, squared: bool) -> tuple[Array, Array, Array, Array]:
    """Each row's loss, its share of the gap, the dual's slope, and how much of it is usable."""
    over = np.maximum(u, 0)
    if squared:
        demanded = a / np.where(c > 0, 2 * c, 1)
        loss, gap = c * over**2, c * (over - demanded) ** 2 + a * (over - u)
        ascent, room = u - demanded, c > 0
    else:
        loss, gap, ascent, room = c * over, (c - a) * over + a * (over - u), u, a < c
    return loss, gap, ascent, np.maximum(ascent * room, -ascent * (a > 0))


def row_squares(data: Array, indices: Array, indptr: Array, center: Array, out: Array) -> None:
    for i in range(len(out)):
        x = _row(data, indices, indptr, center, i)[1]
        out[i] = x @ x


def sweep(
    data: Array,
    indices: Array,
    indptr: Array,
    center: Array,
    strides: Array,
    signs: Array,
    costs: Array,
    squared: bool,
    rho: float,
    rows: Array,
    repeats: int,
    seed: int,
    a: Array,
    w: Array,
    urgency: Array,
) -> float:
    """Raise the dual along each of `rows`, in `repeats` random orders. Returns the gap last met.

    A multiplier moves by its stride times the dual's slope. The last entry of w is the intercept,
    which acts as a column of squared value `rho`. `urgency` gets the size of each slope, negated
    where a bound stops the move.
    """
    gap = 0.0
    for _ in range(repeats):
        seed, gap = _shuffle(rows, seed), 0.0
        for i in rows:
            columns, x = _row(data, indices, indptr, center, i)
            u = 1 - signs[i] * (x @ w[columns] + w[-1])
            _, share, ascent, violation = _terms(u, a[i], costs[i], squared)
            gap += float(share)
            urgency[i] = violation if violation > 0 else -abs(ascent)
            if violation > 0:
                new = min(max(a[i] + strides[i] * ascent, 0), np.inf if squared else costs[i])
                step, a[i] = (new - a[i]) * signs[i], new
                w[columns] += step * x
                w[-1] += step * rho
    return gap


def totals(u: Array, a: Array, costs: Array, squared: bool) -> tuple[float, float, float, float]:
    """The loss, the rows' share of the gap, the largest violation, and how fast that share can
    move with the slacks' rounding error: a row on a hinge's corner may pay its whole cost."""
    loss, gap, _, violation = _terms(u, a, costs, squared)
    on_corner = (np.abs(u) < 1e-13) & (not squared)
    return loss.sum(), gap.sum(), violation.max(), np.where(on_corner, costs, a).sum()


def respond(
    u: Array, anchors: Array, rates: Array, top: Array, signs: Array, old: Array, out: Array
) -> None:
    """The rows of `out` get z = anchors + rates u, a = clip(z, 0, top), (a - old) y, and da/du."""
    z = anchors + rates * u
    a = np.clip(z, 0, top)
    out[:] = z, a, (a - old) * signs, rates * ((z > 0) & (z < top))


def slope(z: Array, rates: Array, top: Array, q: Array, step: float) -> tuple[float, float]:
    """sum q (a(0) - a(step)) and its derivative, for a(t) = clip(z - t rates q, 0, top)."""
    moved = z - step * rates * q
    change = np.clip(z, 0, top) - np.clip(moved, 0, top)
    return q @ change, (q * q) @ (rates * ((moved > 0) & (moved < top)))
