"""A preconditioner for normal equations with factors.

Every factor's columns sum to the intercept's, and a factor may be nested in another, wholly or
nearly. Those few directions are what slows conjugate gradient. So the intercept, the numbers and
the factors of few levels form a *core*. A large factor's own block is diagonal, and so the system
on it and the core is solved exactly, by the core's Schur complement. The sum of these inverses,
less the core's own for all but one, is exact if the large factors are independent given the core.
"""

from typing import TYPE_CHECKING

import numpy as np

from fastsearch.runtime.arrays import Array

if TYPE_CHECKING:
    from fastsearch.data.categorical import CategoricalMatrix

# The core may grow until its Schur complements take about as long as ten passes over the codes,
# in each of which a code takes the time of twenty operations of a matrix product.
FLOPS_PER_CODE = 200
INVERSE_FLOPS = 4  # Times the cube of its order.
FEWEST_IN_CORE = 64  # Columns that cost nothing, whatever X is.
JITTER = 1e-9  # The least ridge, over the diagonal. It outweighs the complements' rounding.


def core_capacity(X: "CategoricalMatrix") -> int:
    return max(int((FLOPS_PER_CODE * X.size / X.array.starts[-1]) ** 0.5), FEWEST_IN_CORE)


def _factors_in_core(X: "CategoricalMatrix", orders: Array) -> int:
    """`orders` are the core's with one factor more each time, while another stays outside it."""
    inverses = np.arange(len(orders), 0, -1) + 1
    cheap = INVERSE_FLOPS * inverses * orders.astype(float) ** 3 <= FLOPS_PER_CODE * X.size
    fits = (orders <= FEWEST_IN_CORE) | (cheap & (orders <= core_capacity(X)))
    return int(np.flatnonzero(fits).max(initial=-1)) + 1


class SchurInverse:
    """Roughly the inverse of Z' diag(weights) Z + diag(ridge), for Z = [X - center, 1].

    A coordinate whose ridge is infinite is left out, and gets 0. The `border` lists the core's
    dense columns, with the intercept last. `products` has theirs with every column, under the
    weights; there the numbers are centred and the levels are not.
    """

    def __init__(
        self,
        X: "CategoricalMatrix",
        weights: Array,
        ridge: Array,
        center: Array | None,
        border: Array,
        products: Array,
    ) -> None:
        totals, kept = products[:, -1], np.isfinite(ridge[border])
        border = border[kept]
        products = products[:, kept]
        self.center = np.zeros(X.shape[1]) if center is None else center * np.isfinite(ridge[:-1])
        self.inverse_ridge = 1 / np.where(ridge > 0, ridge, np.inf)
        slots = X.slots[np.isfinite(ridge[X.columns])]
        counts = np.bincount(X.factor_of[slots], minlength=len(X.array.codes))
        order = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
        slots = slots[np.argsort(counts[X.factor_of[slots]], kind="stable")]
        ends = np.append(0, counts[order].cumsum())
        small = _factors_in_core(X, ends[1:-1] + len(border))
        k, columns = ends[small], X.array.slot_columns[slots]
        levels = X.cross_table(weights, columns, k)[:, :k]
        dense = products[columns]
        self.core = np.append(columns[:k], border)
        A = _core_matrix(np.hstack([levels[:k], dense[:k]]), products[border], ridge[self.core])
        self.large = columns[k:]
        diagonal = totals[self.large] + np.maximum(ridge[self.large], JITTER * totals[self.large])
        self.roots = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
        E = np.empty((len(self.large), len(self.core)))
        np.multiply(levels[k:], self.roots[:, None], out=E[:, :k])
        np.multiply(dense[k:], self.roots[:, None], out=E[:, k:])
        self.parts = list(map(slice, ends[small:-1] - k, ends[small + 1 :] - k))
        self.couplings = [E[at] for at in self.parts]
        X.context.team.limit_blas()
        self.inverses = X.context.team.map(lambda C: _inverse(A - C.T @ C), self.couplings)
        self.overlap = _inverse(A) * (len(self.parts) - 1)

    def __call__(self, g: Array) -> Array:
        """g may have a row for each of several systems."""
        # The levels' columns are not centred here; the intercept makes up for that.
        g = g + np.append(self.center, 0) * g[..., -1:]
        core, t = g[..., self.core], g[..., self.large] * self.roots
        total = -(core @ self.overlap)
        for at, C, inverse in zip(self.parts, self.couplings, self.inverses, strict=True):
            own = (core - t[..., at] @ C) @ inverse
            t[..., at] -= own @ C.T
            total += own
        x = g * self.inverse_ridge  # This stays only for columns of zeros.
        x[..., self.core] = total
        x[..., self.large] = t * self.roots
        x[..., -1] += x[..., :-1] @ self.center
        return x


def _core_matrix(levels: Array, border: Array, ridge: Array) -> Array:
    """`levels` has the small factors' rows: their lower triangle, and then the border."""
    k = len(levels)
    A = np.zeros((len(ridge), len(ridge)))
    A[:k] = levels
    A += A.T - np.diag(A.diagonal())
    A[k:, k:] = border
    diagonal = A.diagonal() + np.maximum(ridge, JITTER * A.diagonal())
    np.fill_diagonal(A, np.where(diagonal > 0, diagonal, 1))
    return A


def _inverse(A: Array) -> Array:
    scale = np.outer(*[A.diagonal() ** -0.5] * 2)
    inverse = np.linalg.inv(A * scale)
    return (inverse + inverse.T) * (scale / 2)
