"""Factors as their codes. A pass costs one look-up for each row and factor, however many levels."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.coded import Coded
from fastsearch.data.matrix import Matrix
from fastsearch.data.schur import Border, SchurInverse
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

CODE_COST = 2  # A look-up takes about as long as reading this many dense entries.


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

    def matvec(self, w: Array, center: Array | None = None) -> Array:
        return self.add_product(w, center, np.zeros((self.shape[0], *w.shape[1:])))

    def add_product(self, w: Array, center: Array | None, out: Array) -> Array:
        """out += (X - center) w, for a C-ordered `out`."""
        table, rows = self.table(w, center), out.reshape(len(out), -1)
        table = table.reshape(len(table), -1)
        add = self.kernels.add_effects
        self.context.team.map(
            lambda at: add(*self.rows(at), table, rows), self.blocks(rows.shape[1])
        )
        return out

    def rmatvec(self, v: Array, center: Array | None = None) -> Array:
        return self.by_column(self.totals(v), center)

    def residual(
        self, w: Array, y: Array, weights: Array, center: Array | None = None
    ) -> tuple[Array, Array]:
        if w.ndim > 1:
            return super().residual(w, y, weights, center)
        return self.residual_with(np.empty((0, self.shape[0])), None, w[:0], w, y, weights, center)[
            :2
        ]

    def residual_with(
        self,
        lines: Array,
        line_center: Array | None,
        slopes: Array,
        w: Array,
        y: Array,
        weights: Array,
        center: Array | None,
    ) -> tuple[Array, Array, Array]:
        """`residual` in one pass with some dense columns, which are `lines`; their product last."""
        r, table = np.empty(self.shape[0]), self.table(w, center)
        origin = np.zeros(len(lines)) if line_center is None else line_center
        vectors = [np.ascontiguousarray(v, np.float64) for v in (origin, slopes, y, weights)]

        def partial(at: slice) -> tuple[Array, Array]:
            sums = np.zeros(len(table)), np.zeros(len(lines))
            self.kernels.residual(*self.rows(at), table, lines, *vectors, r, *sums)
            return sums

        totals, line_sums = self.context.team.total(partial, self.blocks(4))
        return r, self.by_column(totals, center), line_sums

    def gram(
        self, weights: Array, columns: Array, center: Array, scale: Array, dtype: DTypeLike = float
    ) -> Array:
        k, place = len(columns), self.places(columns)
        counts = np.add.reduceat(place >= 0, self.array.starts[:-1])
        # Few levels first: each factor then writes to a short stretch of its own rows of H.
        order = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
        H = self.cross_table(
            weights, order, np.arange(1, len(order) + 1), order, place, place, k, k
        )
        c, G = center[columns], np.empty((k, k), dtype)
        self.kernels.finish_gram(H, c, H.diagonal() - c * weights.sum() / 2, scale[columns], G)
        return G

    def preconditioner(self, weights: Array, ridge: Array, center: Array | None) -> SchurInverse:
        kept = np.isfinite(ridge[-1:])
        gram, totals = np.full((1, 1), weights.sum()), self.totals(weights)[:, None]
        border = Border(np.array([self.shape[1]])[kept], gram[kept][:, kept], totals[:, kept])
        return SchurInverse(self, weights, ridge, center, border)

    def product_cost(self, width: int = 1) -> float:
        return 4e4 + (self.size + 2 * self.shape[0]) * (0.4 + width / 4)

    def gram_cost(self, k: int, rows: int) -> float:
        factors = len(self.array.codes)
        return 2e5 + self.size + rows * factors * (factors + 5) / 4 + 2 * k * k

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
        shares = team.split(len(used), 2 * CODE_COST * len(used) * self.shape[0])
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

    def table(self, w: Array, center: Array | None) -> Array:
        """What each slot adds to (X - center) w. Every row has one slot of the first factor."""
        table = np.zeros((self.array.starts[-1], *w.shape[1:]))
        table[self.slots] = w[self.columns]
        if center is not None:
            table[: self.array.starts[1]] -= np.einsum("j,j...", center, w)
        return table

    def totals(self, v: Array) -> Array:
        """The sum of v's rows in each slot."""
        u = np.ascontiguousarray(v, np.float64).reshape(len(v), -1)

        def partial(at: slice) -> Array:
            sums = np.zeros((self.array.starts[-1], u.shape[1]))
            self.kernels.add_totals(*self.rows(at), u, sums)
            return sums

        return self.context.team.total(partial, self.blocks(u.shape[1])).reshape(-1, *v.shape[1:])

    def by_column(self, totals: Array, center: Array | None) -> Array:
        """(X - center)' v, from v's `totals`."""
        out = np.zeros((self.shape[1], *totals.shape[1:]))
        out[self.columns] = totals[self.slots]
        if center is not None:
            out -= np.multiply.outer(center, totals[: self.array.starts[1]].sum(axis=0))
        return out

    def cross_table(
        self,
        weights: Array,
        factors: Array,
        depths: Array,
        partners: Array,
        row_of: Array,
        column_of: Array,
        height: int,
        width: int,
    ) -> Array:
        """The kernel's `add_pairs` on all rows. A slot of column -1 gets one beyond `width`."""
        spares = (width + self.factor_of % 4).astype(np.int32)  # One for each of a loop's partners.
        terms = partners, row_of, np.where(column_of < 0, spares, column_of)
        H, team = np.zeros((height, width + 4)), self.context.team
        weights = np.ascontiguousarray(weights, np.float64)
        work = CODE_COST * self.shape[0] * int(depths.sum())
        # Each factor has its own rows of H, so the threads share one H and are dealt the factors.
        hands = min(len(team.split(len(factors), work)), team.size)
        turn = np.arange(len(factors))[::-1] % (2 * hands)
        owner = np.minimum(turn, 2 * hands - 1 - turn)

        def fill(hand: int, at: slice) -> None:
            own = owner == hand
            self.kernels.add_pairs(*self.rows(at), weights, factors[own], depths[own], *terms, H)

        for at in team.split(self.shape[0], work / (8 * hands)) if len(factors) else []:
            team.map(lambda hand: fill(hand, at), range(hands))  # noqa: B023
        return H

    def rows(self, at: slice) -> tuple[Any, ...]:
        """The arguments by which a kernel reads those rows."""
        return self.array.codes, self.array.starts, at.start, at.stop

    def blocks(self, width: int = 1) -> list[slice]:
        return self.context.team.split(self.shape[0], CODE_COST * self.size * (1 + width // 4))
