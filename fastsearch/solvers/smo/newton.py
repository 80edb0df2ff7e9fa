"""Newton steps on the free multipliers, for blocks too ill-conditioned for pairwise steps."""

import numpy as np

from fastsearch.linalg import cholesky
from fastsearch.problems.kernel.dual import Dual, Norm
from fastsearch.problems.kernel.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array

MOST_FREE = 1200  # Beyond this, the factor's inverse alone would delay Ctrl-C.
LEAST_SCALE = 1e-280


def newton_steps(K: KernelMatrix, dual: Dual) -> None:
    """Head for the optimum of the free variables; fix each one that meets a bound, and go on."""
    free = np.flatnonzero(dual.free)
    if not 2 < len(free) <= MOST_FREE:
        return
    context = K.context
    context.team.limit_blas()
    H = K.square(dual.ids[free])[:, : len(free)].astype(float)
    eps = float(np.finfo(K.dtype).eps)
    scale = max(H.diagonal().max(), LEAST_SCALE)
    # The ridge turns a flat direction into a long step, which a bound then ends.
    factor = cholesky(H / scale + 4 * len(H) * eps * np.eye(len(H)), context)
    if factor is None:
        return
    b = dual.beta[free]
    slope = dual.residual[free] - dual.epsilon * np.sign(b)
    low = np.where(b > 0, 0, dual.low[free])
    high = np.where(b < 0, 0, dual.high[free])
    face = Face(factor.inverse_root(), (b < 0) & (dual.norm != Norm.PENALISED))
    while not context.expired:
        slope = face.centred(slope)
        d = face.direction(slope)
        if not slope @ d > 0:
            break
        d /= abs(d).max()
        Hd = H @ d
        ends = np.where(d > 0, high, low)
        limits = np.divide(ends - b, d, out=np.full(len(d), np.inf), where=d != 0)
        j = limits.argmin()
        best = slope @ d / max(d @ Hd, eps * scale * (d @ d))
        step = min(best, limits[j])
        b = (b + step * d).clip(low, high)
        slope -= step * Hd
        if best < limits[j]:
            break
        b[j] = ends[j]
        face.fix(j)
    dual.residual -= K.product(dual.ids, dual.ids[free], b - dual.beta[free])
    dual.beta[free] = b


class Face:
    """Newton directions that keep the fixed variables and each group's sum, given H^-1 = Z Z'.

    In the coordinates u of d = Z u the Hessian is the identity, so constraints are projections.
    """

    def __init__(self, Z: Array, second_group: Array) -> None:
        self.Z = Z
        self._groups = [group for group in (~second_group, second_group) if group.any()]
        self._normals = np.empty(Z.shape)
        self._count = 0
        for group in self._groups:
            self._constrain(group @ Z)

    def fix(self, j: int) -> None:
        for group in self._groups:
            group[j] = False
        self._constrain(self.Z[j])

    def centred(self, x: Array) -> Array:
        """x less its mean in each group, and 0 on the fixed variables."""
        out = np.zeros(len(x))
        for group in self._groups:
            out[group] = x[group] - x[group].mean()
        return out

    def direction(self, slope: Array) -> Array:
        return self.centred(self.Z @ self._project(slope @ self.Z))

    def _constrain(self, normal: Array) -> None:
        v = self._project(self._project(normal))  # Once leaves too much rounding error.
        self._normals[self._count] = v / np.linalg.norm(v)
        self._count += 1

    def _project(self, u: Array) -> Array:
        V = self._normals[: self._count]
        return u - (V @ u) @ V
