"""Sums over the slacks u of the linear SVM's rows.

Row i has a sign y, a cost c, and a multiplier a in [0, c], or in [0, inf) if `squared`.
"""

import numpy as np

from fastsearch.kernels import Array


def terms(u: Array, a: Array, c: Array, squared: bool) -> tuple[Array, Array, Array, Array]:
    """Each row's loss, its share of the gap, the dual's slope, and how much of it is usable."""
    over = np.maximum(u, 0)
    if squared:
        demanded = a / np.where(c > 0, 2 * c, 1)
        loss, gap = c * over**2, c * (over - demanded) ** 2 + a * (over - u)
        ascent, room = u - demanded, c > 0
    else:
        loss, gap, ascent, room = c * over, (c - a) * over + a * (over - u), u, a < c
    return loss, gap, ascent, np.maximum(ascent * room, -ascent * (a > 0))


def totals(u: Array, a: Array, costs: Array, squared: bool) -> tuple[float, float, float, float]:
    """The loss, the rows' share of the gap, the largest violation, and how fast that share can
    move with the slacks' rounding error: a row on a hinge's corner may pay its whole cost."""
    loss, gap, _, violation = terms(u, a, costs, squared)
    on_corner = (np.abs(u) < 1e-13) & (not squared)
    return loss.sum(), gap.sum(), violation.max(), np.where(on_corner, costs, a).sum()


def balanced(a: Array, signs: Array, costs: Array, squared: bool) -> Array:
    """Multipliers near a with sum a y = 0; a itself, if it has that.

    They move in proportion to their distance from a bound or, if those are too small in all, the
    side in excess shrinks.
    """
    if (excess := a @ signs) == 0:
        return a
    play = a if squared else np.minimum(a, costs - a)
    if play.sum() < abs(excess):
        play = a * (signs * excess > 0)
    moved = np.maximum(a - excess / play.sum() * play * signs, 0)
    return moved if squared else np.minimum(moved, costs)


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
