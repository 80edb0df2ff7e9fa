"""Block coordinate descent under a group penalty. Each group's coordinates lie side by side."""

from collections.abc import Callable

import numpy as np

from fastsearch.kernels.reference.sweeps import MEMORY
from fastsearch.penalties.group import GroupPenalty
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.solvers.line_search import halvings
from fastsearch.solvers.quadratic.anderson import Descent

LARGEST_NEWTON = 2000  # Unknowns.
CALL_COST = 2e4  # Multiply-adds that take as long as the interpreter does around a sweep.
NEWTON_TRIALS = 8
PLAIN_STEPS = 8  # Most solves end within these. Dropping groups costs a factorisation for each.


class Spectra:
    """The eigenvalues and eigenvectors of each group's own block of a Hessian that grows."""

    def __init__(self) -> None:
        self.layout = np.zeros((1, 2), np.int64)
        self.values = np.zeros(0)
        self.vectors = np.zeros(0)

    def extend(self, sizes: Array, blocks: Callable[[Array], Array]) -> None:
        """`sizes` counts the columns of all the groups. blocks(places) stacks the blocks of some
        equal groups, given a row of places for each."""
        known = len(self.layout) - 1
        if known == len(sizes):
            return
        self.layout = np.vstack([[0, 0], np.column_stack([sizes, sizes**2]).cumsum(axis=0)])
        self.values = np.resize(self.values, self.layout[-1, 0])
        self.vectors = np.resize(self.vectors, self.layout[-1, 1])
        for size in np.unique(sizes[known:]):
            first, start = self.layout[known:-1][sizes[known:] == size].T
            places = first[:, None] + np.arange(size)
            H = blocks(places)
            values, vectors = np.linalg.eigh(H.astype(float))
            floor = 4 * np.finfo(H.dtype).eps * values[:, -1:].clip(0) + 1e-290
            self.values[places] = np.maximum(values, floor)
            entries = start[:, None] + np.arange(size**2)
            self.vectors[entries] = vectors.swapaxes(1, 2).reshape(entries.shape)


class _GroupDescent(Descent):
    penalty: GroupPenalty
    relaxation = 1.0

    def __init__(
        self,
        kernel: Callable[..., float],
        spectra: Spectra,
        z: Array,
        cache: Array,
        corr: Array,
        penalty: GroupPenalty,
        tol: float,
    ) -> None:
        super().__init__(z, cache, corr, penalty, tol)
        self._kernel = kernel
        self._blocks = spectra.layout, spectra.values / self.relaxation, spectra.vectors
        self._every = np.arange(len(penalty.groups.sizes))

    def busiest(self, step: Array) -> Array:
        return np.flatnonzero(self.penalty.groups.sums(np.abs(self.z)))


class ColumnGroupDescent(_GroupDescent):
    relaxation = 1.3  # As for single dense columns.

    def sweep(self, chosen: Array | None) -> float:
        chosen = self._every if chosen is None else chosen
        corr, z = (x.reshape(-1, len(self.cache)) for x in (self.corr, self.z))
        terms = corr, self.penalty.terms, self.tol, z, self.cache
        return self._kernel(*self._blocks, chosen, *terms)


class GramGroupDescent(_GroupDescent):
    """The cache is the correlations, with a row for each target. Once sweeps have cost as much as
    a Newton step on the nonzero groups, one is taken. If several do not finish, more groups are
    in use than the rows can determine. Steps then stop where a group reaches 0, and drop it."""

    def __init__(
        self,
        H: Array,
        spectra: Spectra,
        z: Array,
        corr: Array,
        penalty: GroupPenalty,
        tol: float,
        context: Context,
    ) -> None:
        cache = corr.reshape(len(H), -1).T.copy()
        kernel = context.kernels.columns.sweep_gram_groups
        super().__init__(kernel, spectra, z, cache, corr, penalty, tol)
        self._H = H
        self._context = context
        self._credit = 0.0
        self._newton_steps = 0

    def sweep(self, chosen: Array | None) -> float:
        chosen = self._every if chosen is None else chosen
        terms = self.penalty.terms, self.tol, self.z.reshape(len(self._H), -1), self.cache
        return self._kernel(self._H, *self._blocks, chosen, *terms)

    def smooth_change(self, z: Array, cache: Array) -> float:
        return -(self.corr + cache.T.ravel()) @ (z - self.start) / 2

    def accelerate(self, chosen: Array) -> None:
        super().accelerate(chosen)
        size = self.penalty.groups.sizes[chosen].sum()
        self._credit += MEMORY * (size * len(self._H) + CALL_COST)
        if (
            0 < size <= LARGEST_NEWTON
            and self._credit > size**3 / 12 + 20 * size**2 + 30 * CALL_COST
        ):
            self._credit = 0
            self._newton_steps += 1
            while self._newton_step() and not self._context.expired:
                pass

    def _newton_step(self) -> bool:
        """Off 0 the penalty is smooth, with curvature l1 / |z_g| across z_g and none along.
        Returns whether the step ended early, where a group reached 0."""
        from fastsearch.linalg import jittered_cholesky  # It loads SciPy, which the Lasso does not.

        penalty, width = self.penalty, len(self.cache)
        lengths = penalty.pull(self.z)
        S = np.flatnonzero(lengths)
        if not len(S):
            return False
        labels = penalty.groups.labels[S]
        across, unit = penalty.l1[S] / lengths[S], self.z[S] / lengths[S]
        columns = S[::width] // width
        M = np.kron(self._H[np.ix_(columns, columns)], np.eye(width))
        M -= np.outer(across * unit, unit) * (labels == labels[:, None])
        M.flat[:: len(S) + 1] += across + penalty.l2[S]
        factor = jittered_cholesky(M, self._context, 16 * float(np.finfo(self._H.dtype).eps))
        if factor is None:
            return False
        d = np.zeros(len(self.z))
        d[S] = factor.solve(self.cache.T.ravel()[S] - (across + penalty.l2[S]) * self.z[S])
        shrinkage = -penalty.groups.sums(self.z * d)[labels] / lengths[S] ** 2 * (across > 0)
        if self._newton_steps > PLAIN_STEPS and (most := shrinkage.max()) > 1:
            move = d / most
            move[S[shrinkage == most]] = -self.z[S[shrinkage == most]]
            if self.offer(self.z + move, self.cache - move.reshape(-1, width).T @ self._H):
                return True
        change = d.reshape(-1, width).T @ self._H
        any(self.offer(self.z + t * d, self.cache - t * change) for t in halvings(NEWTON_TRIALS))
        return False
