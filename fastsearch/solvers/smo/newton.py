"""Newton steps on the free multipliers, for blocks too ill-conditioned for pairwise steps."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from fastsearch.problems.kernel.dual import Dual
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

MOST_FREE = 1200  # Beyond this, the factorisation alone would delay Ctrl-C.


def newton_steps(block: Array, dual: Dual, context: Context) -> None:
    """Head for the optimum of the free variables; fix each one that meets a bound, and go on."""
    up, down = dual.slopes()
    free = np.flatnonzero(up == down)
    if not 2 < len(free) <= MOST_FREE:
        return
    context.team.limit_blas()
    H, eps = block[np.ix_(free, free)].astype(float), float(np.finfo(block.dtype).eps)
    scale = max(H.diagonal().max(), 1e-280)
    # The ridge turns a flat direction into a long step, which a bound then ends.
    L, indefinite = dpotrf(H / scale + 4 * len(H) * eps * np.eye(len(H)), lower=True)
    if indefinite:
        return
    face = Face(dtrtri(L, lower=True)[0].T)
    b, slope = dual.beta[free], up[free]
    low, high = np.where(b > 0, 0, dual.low[free]), np.where(b < 0, 0, dual.high[free])
    while face.moving.sum() > 1 and not context.expired:
        slope -= slope[face.moving].mean()
        d = face.direction(slope)
        if not slope @ d > 0:
            break
        d /= abs(d).max()
        Hd, ends = H @ d, np.where(d > 0, high, low)
        room = np.divide(ends - b, d, out=np.full(len(d), np.inf), where=d != 0)
        best, j = slope @ d / max(d @ Hd, eps * scale * (d @ d)), room.argmin()
        step = min(best, room[j])
        b, slope = (b + step * d).clip(low, high), slope - step * Hd
        if best < room[j]:
            break
        b[j] = ends[j]
        face.fix(j)
    dual.residual -= (b - dual.beta[free]) @ block[free, : len(dual)]
    dual.beta[free] = b


class Face:
    """Newton directions that keep the sum and the fixed variables, given H^-1 = Z Z'.

    In the coordinates u of d = Z u the Hessian is the identity, so constraints are projections.
    """

    def __init__(self, Z: Array) -> None:
        self.Z, self.moving = Z, np.ones(len(Z), bool)
        self._normals, self._count = np.empty(Z.shape), 0
        self._constrain(Z.sum(axis=0))

    def fix(self, j: int) -> None:
        self.moving[j] = False
        self._constrain(self.Z[j])

    def direction(self, slope: Array) -> Array:
        d = self.Z @ self._project(slope @ self.Z)
        return np.where(self.moving, d - d[self.moving].mean(), 0)

    def _constrain(self, normal: Array) -> None:
        v = self._project(self._project(normal))  # Once leaves too much rounding error.
        self._normals[self._count] = v / np.linalg.norm(v)
        self._count += 1

    def _project(self, u: Array) -> Array:
        V = self._normals[: self._count]
        return u - (V @ u) @ V
