"""The design matrix Z of a fitted model: X's free columns, and a last one for the intercept."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastsearch.data.matrix import Matrix
from fastsearch.runtime.arrays import Array

BLOCK_ENTRIES = 1 << 22  # Of a dense temporary.
FEWEST_ABSORBED = 50  # Fewer disjoint columns are quicker left in the dense matrix.


class Design:
    """Z = [(X - center) * scale, constant], where `scale` is 0 for the columns left out.

    In a sparse X, the longest run of columns that share no row, as a factor's levels do, is
    `absorbed`. They are not centred, so that their block of any Gram matrix is diagonal.
    """

    def __init__(
        self, X: Matrix, weights: Array, free: Array, intercept: bool, centred: bool
    ) -> None:
        self.X = X
        self.constant = float(intercept)
        self.absorbed = np.empty(0, np.intp)
        if X.is_sparse and intercept == centred:
            run = _longest_disjoint_run(self._csr)
            self.absorbed = run[free[run]] if len(run) >= FEWEST_ABSORBED else run[:0]
        moments = X.moments(weights)
        self.center = moments.mean * centred
        self.center[self.absorbed] = 0
        spread = np.sqrt(moments.squares / moments.weight + (moments.mean - self.center) ** 2)
        self.scale = free / np.where(spread > 0, spread, np.inf)
        self.size = X.shape[1] + 1
        # A constant column stays, as zeros, so that it is found to be unidentified.
        self.used = np.append(free, intercept)
        self.rest = np.setdiff1d(np.flatnonzero(self.used), self.absorbed)

    @cached_property
    def _csr(self) -> Any:
        rows = self.X.sparse_rows()
        A = sparse.csr_array(rows, self.X.shape)
        return A if A.has_sorted_indices else A.sorted_indices()

    def matvec(self, V: Array) -> Array:
        return self.X.matvec((V[:-1].T * self.scale).T, self.center) + self.constant * V[-1]

    def rmatvec(self, U: Array) -> Array:
        products = (self.X.rmatvec(U, self.center).T * self.scale).T
        return np.concatenate([products, self.constant * U.sum(axis=0, keepdims=True)])

    def in_units(self, V: Array) -> Array:
        """From coefficients of Z's columns, along the first axis, to those of X's and of ones."""
        W = (V[:-1].T * self.scale).T
        return np.concatenate([W, self.constant * (V[-1:] - self.center @ W)])

    def gram(self, weights: Array) -> tuple[Array, Array, Array]:
        """Of Z' diag(weights) Z: the absorbed diagonal, absorbed by rest, and rest by rest."""
        columns = self.rest[self.rest < self.size - 1]
        k = len(self.rest)
        if len(columns):
            G = self.X.bordered_gram(weights, columns, self.center, self.scale, 1.0)[:k, :k]
        else:
            G = np.full((k, k), weights.sum())
        if not len(self.absorbed):
            return np.empty(0), np.empty((0, k)), G
        A = self.absorbed_columns
        weighted = (A.T * weights).tocsr()
        cross = (weighted @ self._csr[:, columns]).toarray()
        totals = weighted.sum(axis=1)
        cross = (cross - np.outer(totals, self.center[columns])) * self.scale[columns]
        return (A**2).T @ weights, np.column_stack([cross, totals])[:, :k], G

    @cached_property
    def absorbed_columns(self) -> Any:
        if not len(self.absorbed):
            return sparse.csr_array((self.X.shape[0], 0))
        return (self._csr[:, self.absorbed] * self.scale[self.absorbed]).tocsr()

    def mixed_scores(self, mix: Any, V: Array) -> Iterator[tuple[slice, Array]]:
        """mix Z V for a CSR matrix `mix`, a block of its rows at a time."""
        W = V[:-1] * self.scale[:, None]
        width = V.shape[1] if self.X.is_sparse else self.size
        for at in blocks(mix.shape[0], width):
            some = mix[at]
            ones = some.sum(axis=1)[:, None]
            if self.X.is_sparse:
                scores = (some @ self._csr) @ W - ones * (self.center @ W)
            else:
                scores = self._mixed_rows(some) @ W
            yield at, scores + self.constant * ones * V[-1]

    def _mixed_rows(self, mix: Any) -> Array:
        """mix (X - center), reading only the rows that it mixes."""
        rows = np.unique(mix.indices)
        out = np.zeros((mix.shape[0], self.X.shape[1]))
        for at in blocks(len(rows), self.size):
            out += mix[:, rows[at]] @ (self.X.dense_rows(rows[at]) - self.center)
        return out


def blocks(count: int, width: int) -> list[slice]:
    """Ranges of lines that are each a temporary of modest size."""
    step = max(BLOCK_ENTRIES // max(width, 1), 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def _longest_disjoint_run(A: Any) -> Array:
    """The longest range of columns of which no row has two."""
    n = A.shape[1]
    earlier = np.append(-1, A.indices[:-1])[: A.nnz]
    earlier[A.indptr[:-1][A.indptr[:-1] < A.nnz]] = -1  # A row's first entry follows none.
    clash = np.full(n, -1)
    np.maximum.at(clash, A.indices, earlier)
    starts = np.maximum.accumulate(clash) + 1
    last = int(np.argmax(np.arange(n) - starts))
    return np.arange(starts[last], last + 1)
