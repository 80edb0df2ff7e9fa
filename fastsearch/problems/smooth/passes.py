"""Products with Z = [X - center, 1], and the blocks of rows that a fused pass takes."""

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import SMALL
from fastsearch.runtime.arrays import Array

COPIED_ENTRIES = 1 << 22
FEW_COLUMNS = 64  # So many can be read side by side at full speed.
ROW_COST = 16  # Entries that take as long to read as a row's loss does to evaluate.
TEMPORARY_COST = 32  # It keeps a block that will be copied small enough for the cache.


def scores(X: Matrix, theta: Array, center: Array | None) -> Array:
    """(X - center) w + b, where theta is w with b below it."""
    w, b = theta[:-1], theta[-1]
    if not w.any():
        return theta[-1:].repeat(X.shape[0], axis=0)
    if w.ndim > 1 and center is not None:
        return X.matvec(w) + (b - center @ w)
    return X.matvec(w, center) + b


def correlations(X: Matrix, u: Array, center: Array | None) -> Array:
    """The adjoint of `scores`."""
    g = np.empty((X.shape[1] + 1, *u.shape[1:]))
    g[:-1], g[-1] = X.rmatvec(u, center if u.ndim == 1 else None), np.einsum("i...->...", u)
    if u.ndim > 1 and center is not None:
        g[:-1] -= center[:, None] * g[-1]
    return g


def most_copied(X: Matrix) -> int:
    """How many entries of a dense X a solver may copy; twice as many in float32."""
    return max(COPIED_ENTRIES, X.size // 16)


def reads_by_rows(X: Matrix, scores: int) -> bool:
    """Whether a fused pass suits X. With several scores it pays to gather rows from columns."""
    gathers = scores > 1 and (X.shape[1] <= FEW_COLUMNS or X.size <= SMALL)
    return isinstance(X, DenseMatrix) and (X.by_rows or gathers)


def row_blocks(X: DenseMatrix, m: int, scores: int) -> list[slice]:
    """Pieces of m of the rows, for the team's threads."""
    in_place = X.native and X.context.kernels.backend == "compiled"
    work = m * (X.shape[1] + ROW_COST) * (1 + scores / 4)
    return X.context.team.split(m, work if in_place else TEMPORARY_COST * work)
