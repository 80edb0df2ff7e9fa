"""Newton steps on the free multipliers, for blocks too ill-conditioned for pairwise steps."""

import numpy as np

from fastsearch.problems.svm.dual import Dual
from fastsearch.runtime.arrays import Array


def newton_steps(block: Array, dual: Dual) -> None:
    """Head for the optimum of the free variables; fix each one that meets a bound, and go on.

    Z Z' is the inverse Hessian within the constraints so far. Its small ridge turns a flat
    direction into a long step, which a bound then ends.
    """
    up, down = dual.slopes()
    free = np.flatnonzero(up == down)
    H = block[np.ix_(free, free)].astype(float)
    if len(free) < 3 or not (scale := H.diagonal().max()) > 0:
        return
    ridge = 4 * len(free) * np.finfo(block.dtype).eps
    try:
        Z = np.linalg.inv(np.linalg.cholesky(H / scale + ridge * np.eye(len(free)))).T
    except np.linalg.LinAlgError:  # An indefinite kernel has no Newton step.
        return
    b, slope = dual.beta[free], up[free]
    low = np.where(b > 0, 0, dual.low[free])
    high = np.where(b < 0, 0, dual.high[free])
    moving = np.ones(len(free), bool)
    _constrain(Z, Z.sum(axis=0))
    while moving.sum() > 1:
        slope -= slope[moving].mean()
        d = Z @ (slope @ Z)
        d = np.where(moving, d - d[moving].mean(), 0)
        if not slope @ d > 0:
            break
        d /= abs(d).max()
        Hd, ends = H @ d, np.where(d > 0, high, low)
        room = np.divide(ends - b, d, out=np.full(len(d), np.inf), where=d != 0)
        j = room.argmin()
        best = slope @ d / max(d @ Hd, np.finfo(block.dtype).eps * scale * (d @ d))
        step = min(best, room[j])
        b, slope = (b + step * d).clip(low, high), slope - step * Hd
        if best < room[j]:
            break
        b[j], moving[j] = ends[j], False
        _constrain(Z, Z[j].copy())
    dual.residual -= (b - dual.beta[free]) @ block[free, : len(dual)]
    dual.beta[free] = b


def _constrain(Z: Array, v: Array) -> None:
    """Keep Z Z' orthogonal to a, given v = Z'a."""
    Z -= np.outer(Z @ v, v / (v @ v))
