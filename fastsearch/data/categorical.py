"""Factors as their codes. A pass costs one look-up for each row and factor, however many levels."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.bundles import Bundles
from fastsearch.data.coded import Coded
from fastsearch.data.cross_table import cross_table
from fastsearch.data.matrix import Matrix
from fastsearch.data.schur import SchurInverse
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

CODE_COST = 4  # A look-up takes about as long as reading this many dense entries.


class Beside(NamedTuple):
    """Dense columns of X that join the factors' passes, which saves them their own."""

    columns: Array
    lines: Array  # float64, with a contiguous line for each.


class CategoricalMatrix(Matrix):
    """The factors of a `Coded`. Any numeric columns that it has count as 0 here."""

    is_sparse = True
    has_factors = True

    def __init__(self, array: Coded, context: Context) -> None:
        super().__init__(array.shape, array.codes.size, context)
        self.array = array
        self.kernels = context.kernels.factors
        self.slots = np.flatnonzero(array.slot_columns >= 0)
        self.columns = array.slot_columns[self.slots]  # What those slots stand for.
        self._alone = Beside(self.slots[:0], np.empty((0, self.shape[0])))

    def matvec(self, w: Array, center: Array | None = None, beside: Beside | None = None) -> Array:
        """Only a vector can have columns `beside` it, here and in the other products."""
        if w.ndim > 1:
            return self.add_product(w, center, np.zeros((self.shape[0], w.shape[1])))
        beside, origin, center = self._centres(beside, center)
        out = np.empty(self.shape[0])
        terms = self._table(w, center), beside.lines, origin, np.asarray(w[beside.columns], float)
        rows = self.bundles.rows
        self.context.team.map(
            lambda at: self.kernels.scores(*rows(at), *terms, out), self._blocks()
        )
        return out

    def add_product(self, w: Array, center: Array | None, out: Array) -> Array:
        """out += (X - center) w, for a C-ordered `out`."""
        table, lines = self._table(w.reshape(len(w), -1), center), self.bundles
        terms = table, out.reshape(len(out), -1)
        add, blocks = self.kernels.add_effects, self._blocks(table.shape[1])
        self.context.team.map(lambda at: add(*lines.rows(at), *terms), blocks)
        return out

    def rmatvec(self, v: Array, center: Array | None = None, beside: Beside | None = None) -> Array:
        if beside is None:
            return self.by_column(self.totals(v), center)
        return self._correlations(self.kernels.correlate, beside, center, _vector(v))

    def residual(
        self,
        w: Array,
        y: Array,
        weights: Array,
        center: Array | None = None,
        beside: Beside | None = None,
    ) -> tuple[Array, Array]:
        if w.ndim > 1:
            return super().residual(w, y, weights, center)
        beside, _, rest = self._centres(beside, center)
        r = np.empty(self.shape[0])
        terms = self._table(w, rest), *map(_vector, (w[beside.columns], y, weights)), r
        return r, self._correlations(self.kernels.residual, beside, center, *terms)

    def gram(
        self, weights: Array, columns: Array, center: Array, scale: Array, dtype: DTypeLike = float
    ) -> Array:
        k = len(columns)
        H = self.cross_table(weights, columns, k)
        c, G = center[columns], np.empty((k, k), dtype)
        self.kernels.finish_gram(H, c, H.diagonal() - c * weights.sum() / 2, scale[columns], G)
        return G

    def preconditioner(self, weights: Array, ridge: Array, center: Array | None) -> SchurInverse:
        products = np.append(self.rmatvec(weights), weights.sum())[:, None]
        return SchurInverse(self, weights, ridge, center, np.array([self.shape[1]]), products)

    def product_cost(self, width: int = 1) -> float:
        return 4e4 + (self.bundles.codes.size + 2 * self.shape[0]) * (0.4 + width / 4)

    def gram_cost(self, k: int, rows: int) -> float:
        lines = len(self.bundles.codes)
        return 2e5 + lines * (self.shape[0] + rows * (lines + 5) / 4) + 12 * k * k

    def gather(self, columns: Array, center: Array, scale: Array, out: Array) -> None:
        starts = self.array.starts
        for line, j, slot in zip(out, columns, self.slot_of[columns], strict=True):
            f = np.searchsorted(starts, slot, "right") - 1
            ones = self.array.codes[f] == slot - starts[f] if slot >= 0 else 0
            line[:] = (ones - center[j]) * scale[j]

    def sparse_columns(self, columns: Array) -> tuple[Array, Array, Array]:
        starts, rows = self.listed(columns, np.zeros(len(columns), np.intp))
        return np.ones(len(rows)), rows, starts

    def listed(self, columns: Array, spaces: Array) -> tuple[Array, Array]:
        """The starts and rows of those columns as CSC, with room for `spaces` more rows in each."""
        starts = np.append(0, (self.counts[columns] + spaces).cumsum())
        index = np.int32 if max(starts[-1], self.shape[0]) < 1 << 31 else np.int64
        place, rows = self.places(columns), np.empty(starts[-1], index)
        ends, array = np.where(place >= 0, starts[place], -1), self.array
        used = np.flatnonzero(np.maximum.reduceat(place, array.starts[:-1]) >= 0)

        def write(at: slice) -> None:
            for f in used[at]:
                self.kernels.list_rows(array.codes[f : f + 1], array.starts[f:], ends, rows)

        team = self.context.team
        shares = team.split(len(used), CODE_COST * len(used) * self.shape[0])
        team.map(write, shares)
        return starts.astype(index), rows

    def sparse_rows(self) -> tuple[Array, Array, Array]:
        A = self.array.one_hot(self.context.kernels)
        return A.data, A.indices, A.indptr

    def dense_rows(self, rows: Array | slice) -> Array:
        return self.array.take_rows(rows).one_hot(self.context.kernels).toarray()

    def take_rows(self, rows: Array | slice) -> "CategoricalMatrix":
        return CategoricalMatrix(self.array.take_rows(rows), self.context)

    def take_columns(self, columns: Array) -> "CategoricalMatrix":
        return CategoricalMatrix(self.array.take_columns(columns), self.context)

    def check_finite(self) -> None:
        """Codes are always finite."""

    def _power_sums(self, weights: Array, y: Array) -> tuple[Array, Array]:
        totals = np.zeros((3, self.array.starts[-1]))
        totals[0] = totals[1] = self.totals(weights)
        if y.any():
            totals[2] = self.totals(weights * y)
        # About the origin 1, the sums of a level that most rows have are those of the other rows.
        # They do not cancel, and are exactly 0 if there are none.
        starts = self.array.starts
        major = totals[0] > 0.75 * totals[0, : starts[1]].sum()
        others = np.add.reduceat(np.where(major, 0, totals), starts[:-1], axis=1)
        totals[:, major] = others[:, self.factor_of[major]] * [[-1], [1], [-1]]
        return self.by_column(major, None), self.by_column(totals.T, None).T

    @cached_property
    def bundles(self) -> Bundles:
        return Bundles.of(self.array)

    @cached_property
    def factor_of(self) -> Array:
        """Each slot's factor."""
        return np.arange(len(self.array.codes)).repeat(np.diff(self.array.starts))

    @cached_property
    def slot_of(self) -> Array:
        """Each column's slot, or -1."""
        slots = np.full(self.shape[1], -1)
        slots[self.columns] = self.slots
        return slots

    @cached_property
    def counts(self) -> Array:
        """Each column's number of ones."""
        return self.rmatvec(np.ones(self.shape[0])).astype(np.intp)

    def places(self, columns: Array) -> Array:
        """Each slot's place among those columns, or -1."""
        place = np.full(self.shape[1] + 1, -1, np.int32)
        place[columns] = np.arange(len(columns))
        return place[self.array.slot_columns]

    def totals(self, v: Array) -> Array:
        """The sum of v's rows in each slot."""
        u, lines = np.ascontiguousarray(v, np.float64).reshape(len(v), -1), self.bundles

        def partial(at: slice) -> Array:
            sums = np.zeros((lines.starts[-1], u.shape[1]))
            self.kernels.add_totals(*lines.rows(at), u, sums)
            return sums

        sums = self.context.team.total(partial, self._blocks(u.shape[1]))
        return lines.separated(sums).reshape(-1, *v.shape[1:])

    def by_column(self, totals: Array, center: Array | None) -> Array:
        """(X - center)' v, from v's `totals`."""
        out = np.zeros((self.shape[1], *totals.shape[1:]))
        out[self.columns] = totals[self.slots]
        if center is not None:
            out -= np.multiply.outer(center, totals[: self.array.starts[1]].sum(axis=0))
        return out

    def cross_table(self, weights: Array, columns: Array, width: int) -> Array:
        """`data.cross_table.cross_table`, of those columns with the first `width` of them."""
        place, lines = self.places(columns), self.bundles
        if lines.joint and place[lines.joined_slots].max() >= width:
            lines = Bundles(self.array.codes, self.array.starts)
        return cross_table(lines, weights, place, len(columns), width, self.context)

    def _table(self, w: Array, center: Array | None) -> Array:
        """What each slot adds to (X - center) w. Every row has one slot of the first line."""
        table = np.zeros((self.array.starts[-1], *w.shape[1:]))
        table[self.slots] = w[self.columns]
        if center is not None:
            table[: self.array.starts[1]] -= np.einsum("j,j...", center, w)
        return self.bundles.combined(table)

    def _centres(
        self, beside: Beside | None, center: Array | None
    ) -> tuple[Beside, Array, Array | None]:
        """The dense columns, their centre, and that of the others."""
        beside = beside or self._alone
        if center is None:
            return beside, np.zeros(len(beside.columns)), None
        rest = center.copy()
        rest[beside.columns] = 0
        return beside, center[beside.columns], rest

    def _correlations(
        self, kernel: Any, beside: Beside, center: Array | None, *terms: Any
    ) -> Array:
        """(X - center)' u, by a kernel that makes u from the terms."""
        lines, (_, origin, rest) = self.bundles, self._centres(beside, center)

        def partial(at: slice) -> tuple[Array, Array]:
            sums = np.zeros(lines.starts[-1]), np.zeros(len(origin))
            kernel(*lines.rows(at), beside.lines, origin, *terms, *sums)
            return sums

        totals, own = self.context.team.total(partial, self._blocks())
        out = self.by_column(lines.separated(totals), rest)
        out[beside.columns] = own
        return out

    def _blocks(self, width: int = 1) -> list[slice]:
        work = CODE_COST * self.bundles.codes.size * (1 + width // 4)
        return self.context.team.split(self.shape[0], work)


def _vector(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float64)
