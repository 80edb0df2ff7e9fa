"""Numeric columns and factors side by side, each in the storage that suits it."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.categorical import Beside, CategoricalMatrix
from fastsearch.data.coded import Coded
from fastsearch.data.dense import DenseMatrix
from fastsearch.data.matrix import GATHERED, Matrix, NonFinite
from fastsearch.data.schur import SchurInverse, core_capacity
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

FEW_NUMBERS = 16  # Up to this many dense columns are copied, if need be, to join the factors' pass.
GATHERED_ENTRIES = 1 << 21  # Of the numeric columns that meet the factors at a time.


def coded_matrix(array: Coded, context: Context) -> "CategoricalMatrix | StackedMatrix":
    return (StackedMatrix if len(array.number_columns) else CategoricalMatrix)(array, context)


class StackedMatrix(Matrix):
    """`numbers` holds the columns `at`, and `factors`, which has X's shape, all the others."""

    is_sparse = True

    def __init__(self, array: Coded, context: Context) -> None:
        self.at = array.number_columns
        self.numbers: Matrix
        self._beside = None
        if not isinstance(array.numbers, np.ndarray):
            from fastsearch.data.sparse import canonical

            self.numbers = canonical(array.numbers, context)
        else:
            if len(self.at) <= FEW_NUMBERS:
                array = replace(array, numbers=np.require(array.numbers, np.float64, ["F", "A"]))
                self._beside = Beside(self.at, array.numbers.T)
            self.numbers = DenseMatrix(array.numbers, context)
        self.array = array
        self.factors = CategoricalMatrix(array, context)
        self.has_factors = len(self.at) <= core_capacity(self.factors)
        super().__init__(array.shape, self.numbers.size + self.factors.size, context)

    def matvec(self, w: Array, center: Array | None = None) -> Array:
        if w.ndim == 1 and self._beside:
            return self.factors.matvec(w, center, self._beside)
        own, rest = self._split(center)
        out = np.ascontiguousarray(self.numbers.matvec(w[self.at], own))
        return self.factors.add_product(w, rest, out)

    def rmatvec(self, v: Array, center: Array | None = None) -> Array:
        if v.ndim == 1 and self._beside:
            return self.factors.rmatvec(v, center, self._beside)
        own, rest = self._split(center)
        out = self.factors.rmatvec(v, rest)
        out[self.at] = self.numbers.rmatvec(v, own)
        return out

    def residual(
        self, w: Array, y: Array, weights: Array, center: Array | None = None
    ) -> tuple[Array, Array]:
        if w.ndim == 1 and self._beside:
            return self.factors.residual(w, y, weights, center, self._beside)
        return super().residual(w, y, weights, center)

    def gram(
        self, weights: Array, columns: Array, center: Array, scale: Array, dtype: DTypeLike = float
    ) -> Array:
        G = self.factors.gram(weights, columns, _zeroed(center, self.at), scale, dtype)
        places, own = self._own(columns)
        if len(own):
            G[:, places] = (
                self._products(weights, own, center, scale)[columns] * scale[columns, None]
            )
            G[places] = G[:, places].T
        if len(own) > 1 or (
            len(own) and not self._beside
        ):  # This centres both factors of each product beforehand.
            terms = weights, own, center[self.at], scale[self.at], dtype
            G[np.ix_(places, places)] = self.numbers.gram(*terms)
        return G

    def preconditioner(
        self, weights: Array, ridge: Array, center: Array | None
    ) -> SchurInverse | None:
        own, n = np.flatnonzero(np.isfinite(ridge[self.at])), self.shape[1]
        if len(own) > core_capacity(self.factors):
            return None
        rest = None if center is None else _zeroed(center, self.at)
        origin = np.zeros(n) if center is None or rest is None else center - rest
        products = np.column_stack(
            [self._products(weights, own, origin, np.ones(n)), self.rmatvec(weights, origin)]
        )
        last = np.append(products[self.at[own], -1], weights.sum())
        border = np.append(self.at[own], n)
        return SchurInverse(self.factors, weights, ridge, rest, border, np.vstack([products, last]))

    def _products(self, weights: Array, own: Array, center: Array, scale: Array) -> Array:
        """(X - center)' diag(weights) Z, for those columns of `numbers`, centred and scaled."""
        out = np.empty((self.shape[1], len(own)))
        terms = center[self.at], scale[self.at]
        count = 1 if self._beside else min(max(GATHERED_ENTRIES // self.shape[0], 1), GATHERED)
        Z = np.empty((min(count, len(own)), self.shape[0]))
        for start in range(0, len(own), count):
            some = own[start : start + count]
            U = Z[: len(some)]
            self.numbers.gather(some, *terms, U)
            U *= weights
            out[:, start : start + count] = self.rmatvec(
                U[0] if count == 1 else U.T, center
            ).reshape(-1, len(some))
        return out

    def product_cost(self, width: int = 1) -> float:
        return self.numbers.product_cost(width) + self.factors.product_cost(width)

    def gram_cost(self, k: int, rows: int) -> float:
        own = min(k, len(self.at))
        cross = own * (3 * self.shape[0] + self.factors.size / 4)
        return self.numbers.gram_cost(own, rows) + cross + self.factors.gram_cost(k, rows)

    def gather(self, columns: Array, center: Array, scale: Array, out: Array) -> None:
        self.factors.gather(columns, center, scale, out)
        places, own = self._own(columns)
        if len(own):
            Z = np.empty((len(own), self.shape[0]), out.dtype)
            self.numbers.gather(own, center[self.at], scale[self.at], Z)
            out[places] = Z

    def sparse_columns(self, columns: Array) -> tuple[Array, Array, Array]:
        places, own = self._own(columns)
        if not len(own):
            return self.factors.sparse_columns(columns)
        own_values, own_rows, own_starts = self.numbers.sparse_columns(own)
        spaces = np.zeros(len(columns), np.intp)
        spaces[places] = np.diff(own_starts)
        starts, rows = self.factors.listed(columns, spaces)
        values = np.ones(len(rows))
        for k, place in enumerate(places):
            target, source = slice(*starts[place : place + 2]), slice(*own_starts[k : k + 2])
            values[target] = own_values[source]
            rows[target] = own_rows[source]
        return values, rows, starts

    def sparse_rows(self) -> tuple[Array, Array, Array]:
        A = self.array.one_hot(self.context.kernels)
        return A.data, A.indices, A.indptr

    def dense_rows(self, rows: Array | slice) -> Array:
        return self.array.take_rows(rows).one_hot(self.context.kernels).toarray()

    def take_rows(self, rows: Array | slice) -> "StackedMatrix":
        return StackedMatrix(self.array.take_rows(rows), self.context)

    def take_columns(self, columns: Array) -> Matrix:
        return coded_matrix(self.array.take_columns(columns), self.context)

    def check_finite(self) -> None:
        try:
            self.numbers.check_finite()
        except NonFinite as error:
            value, row, own = error.args
            raise NonFinite(value, row, self._user_column(self.at[own])) from None

    def _power_sums(self, weights: Array, y: Array) -> tuple[Array, Array]:
        origin, sums = self.factors._power_sums(weights, y)
        origin[self.at], sums[:, self.at] = self.numbers._power_sums(weights, y)
        return origin, sums

    def _user_column(self, column: int) -> int:
        """A numeric column's position in the user's table, where each factor is one column."""
        earlier = self.factors.slots[self.factors.columns < column]
        return int((self.at < column).sum()) + len(set(self.factors.factor_of[earlier]))

    def _split(self, center: Array | None) -> tuple[Array | None, Array | None]:
        """The centres of `numbers` and of `factors`."""
        return (None, None) if center is None else (center[self.at], _zeroed(center, self.at))

    def _own(self, columns: Array) -> tuple[Array, Array]:
        """Where the numeric ones stand among those columns, and in `numbers`."""
        own = np.full(self.shape[1], -1)
        own[self.at] = np.arange(len(self.at))
        places = np.flatnonzero(own[columns] >= 0)
        return places, own[columns[places]]


def _zeroed(values: Array, at: Array) -> Array:
    values = values.copy()
    values[at] = 0
    return values
