"""The one duality gap. For f(Xw + b) + h(w), and any u with 1'u = 0, with c = -X'u,

    primal - dual = [f(z) + f*(u) - u'z] + [h(w) + h*(c) - c'w].

Neither term is negative, so nothing large cancels. At the optimum u is the loss's slope. Elsewhere
it is the slope, made orthogonal to the free columns, and shrunk by a factor t into h*'s domain.

That gap is linear in the gradient's error, so a weak penalty may leave it open at the best point
that float64 holds. A Newton step in u, on all the coordinates in use, makes it quadratic.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsearch.penalties.base import Penalty
from fastsearch.runtime.arrays import Array

ROUNDING = 1e-13  # How well x'u is known, relative to |x| |u|; and an objective, to itself.
MOST_PINNED = 4096  # From Ctrl-C: coordinates in which a dual point may take a Newton step.


class DualPoint(NamedTuple):
    """One u, or a batch of them along the first axis."""

    corr: Array  # -X'u, which is 0 on the free columns.
    radius: float | Array  # How far each entry of that may be from the truth.
    loss_gap: Callable[[Any], Any]  # t -> f(z) + f*(t u) - t u'z


def duality_gap(penalty: Penalty, w: Array, dual: DualPoint) -> Any:
    corr, radius, loss_gap = dual
    if not penalty.l1.any():  # Nothing calls for shrinking.
        return loss_gap(np.ones(corr.shape[:-1])) + penalty.gap(w, corr, radius)
    t = penalty.feasible_scale(corr, radius)
    factor = np.asarray(t)[..., None]
    gap = loss_gap(t) + penalty.gap(w, factor * corr, factor * radius)
    if penalty.l2.any():  # The conjugate may then be finite without shrinking.
        gap = np.fmin(gap, loss_gap(np.ones_like(t)) + penalty.gap(w, corr, radius))
    return gap
