"""The Cholesky factor of a positive definite matrix, scaled to a diagonal of ones.

The scaling frees the jitter and the condition number from the variables' units. A large matrix is
factored a panel at a time on the fit's threads, so that `max_time` and Ctrl-C are seen between.
"""

from functools import cached_property, partial

import numpy as np
from scipy.linalg import blas, lapack

from fastsearch.kernels import Kernels, select
from fastsearch.runtime.arrays import EPS, Array
from fastsearch.runtime.context import Context

LEAST_DIAGONAL = 1e-290  # Below this, the scaling would overflow.
SERIAL_ORDER = 64  # Up to this, LAPACK starts no threads that could fight ours.
ONE_CALL_ORDER = 1024  # Up to this, a factorisation takes a few hundredths of a second at most.
PANEL = 192  # Wide enough for matrix products to run at full speed.
JITTER_GROWTH = 100
MOST_JITTER = 1e-2  # A matrix that needs more is indefinite beyond any rounding error.


class Cholesky:
    """D H D + jitter I = R'R, for D = diag(`scale`) and the upper triangle R of `factor`."""

    def __init__(
        self, kernels: Kernels, U: Array, reciprocals: Array, scale: Array, jitter: float
    ) -> None:
        self._kernels = kernels
        self.packed = U, reciprocals  # As the kernels take the factor.
        self.reciprocals = reciprocals  # Of R's diagonal, and 0 for a variable that was left out.
        self.scale = scale
        self.jitter = jitter
        self.rank = np.count_nonzero(reciprocals)

    @cached_property
    def factor(self) -> Array:
        """In Fortran order. Its lower triangle means nothing."""
        return self._kernels.triangular.unpack(*self.packed)

    def solve(self, B: Array) -> Array:
        """H^-1 B, for a vector or for each column of a matrix."""
        if B.size == len(B):
            b = np.asarray(B, np.float64).reshape(-1)
            return self._kernels.triangular.solve(*self.packed, self.scale, b).reshape(B.shape)
        scale = self.scale[:, None]
        return scale * lapack.dpotrs(self.factor, scale * B, overwrite_b=True)[0]

    def root(self) -> Array:
        """The upper triangular B with B'B = H."""
        return np.triu(self.factor) / self.scale

    def inverse_root(self) -> Array:
        """The upper triangular U with U U' = H^-1."""
        return np.triu(lapack.dtrtri(self.factor)[0]) * self.scale[:, None]

    def inverse(self) -> Array:
        """H^-1, whole and in C order."""
        root = self.inverse_root()
        return root @ root.T

    @property
    def least_pivot(self) -> float:
        """The least share of a variable's curvature that the earlier ones leave unexplained."""
        return float(self.reciprocals.max()) ** -2

    def least_eigenvalue(self) -> float:
        """An estimate for D H D, by inverse iteration: seldom more than a few times too high.

        The largest lies between 1 and the order, so this also gives the condition number.
        """
        return min(self._kernels.triangular.least_eigenvalue(*self.packed), self.least_pivot)


def cholesky(
    H: Array,
    context: Context | None = None,
    jitter: float = 0.0,
    floor: float = 0.0,
    single: bool = False,
) -> Cholesky | None:
    """Factor H + jitter diag(H). None if that is not positive definite, or the time ran out.

    Only H's lower triangle is read, and H is left as it was. With a `floor`, the variables with no
    more than that share of their curvature unexplained may be left out, which lowers the `rank`.
    With `single`, the factor may be float32.
    """
    kernels = select("numpy")
    if context is not None and len(H) > SERIAL_ORDER:
        context.team.limit_blas()
    if context is None or len(H) <= ONE_CALL_ORDER:
        kernels = kernels if context is None else context.kernels
        found = kernels.triangular.factor(H, LEAST_DIAGONAL, jitter, floor, single)
    else:
        found = _factor_by_panels(H, jitter, context)
    if found is None:
        return None
    U, reciprocals, scale = found
    factor = Cholesky(kernels, U, reciprocals, scale, jitter)
    return factor if floor or factor.rank == len(H) else None


def jittered_cholesky(
    H: Array, context: Context | None = None, jitter: float = 0.0
) -> Cholesky | None:
    """As `cholesky`, with the jitter raised until it outweighs a semidefinite H's rounding error.

    Use it for a step or a preconditioner. It shortens H^-1 g along weak directions, so g' H^-1 g
    proves nothing unless the factor's `jitter` is 0.
    """
    while (factor := cholesky(H, context, jitter)) is None:
        jitter = max(JITTER_GROWTH * jitter, 4 * len(H) * EPS)
        if jitter > MOST_JITTER or (context is not None and context.expired):
            break
    return factor


def equilibrated(H: Array) -> tuple[Array, Array]:
    """D H D as a new float64 array, and D's diagonal, which is 0 where H's is."""
    diagonal = H.diagonal().astype(np.float64)
    scale = np.where(diagonal > LEAST_DIAGONAL, diagonal, np.inf) ** -0.5
    A = np.multiply(H, scale, order="C")
    A *= scale[:, None]
    return A, scale


def _factor_by_panels(
    H: Array, jitter: float, context: Context
) -> tuple[Array, Array, Array] | None:
    """As the reference kernel's `factor`, left-looking."""
    if not H.diagonal().min() > LEAST_DIAGONAL:
        return None
    n = len(H)
    A, scale = equilibrated(H)
    A.flat[:: n + 1] += jitter

    def update(panel: slice, rows: slice) -> None:
        below = A[panel.start :][rows]
        below[:, panel] -= below[:, : panel.start] @ A[panel, : panel.start].T

    for start in range(0, n, PANEL):
        panel = slice(start, min(start + PANEL, n))
        shares = context.team.split(n - start, (n - start) * start * PANEL / 32)
        context.team.map(partial(update, panel), shares)
        R, failed = lapack.dpotrf(A[panel, panel].T)
        if failed or context.expired or not R.diagonal().min() > 0:  # LAPACK may pass a NaN.
            return None
        A[panel, panel] = R.T
        if panel.stop < n:
            A[panel.stop :, panel] = blas.dtrsm(1.0, R, A[panel.stop :, panel].T, trans_a=True).T
    return A.T, 1 / A.diagonal(), scale
