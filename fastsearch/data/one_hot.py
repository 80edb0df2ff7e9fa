"""Factors found again in a sparse matrix, as an encoder in a pipeline has expanded them."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from fastsearch.data.coded import Coded, code_type
from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import Parts, Samples
from fastsearch.data.sparse import SparseMatrix
from fastsearch.data.stacked import FEW_NUMBERS, coded_matrix
from fastsearch.runtime.arrays import Array

Rows = TypeVar("Rows", bound=Parts)

FEWEST_ENTRIES = 1 << 16  # Below this, a whole fit takes little longer than the search would.
TRIAL_ROWS = 256  # Most other matrices show within so many rows that they are no table.
MOST_LINES = 1.5  # Codes and numbers that a row may take for each of its entries.


def with_factors_found(samples: Rows) -> Rows:
    if not isinstance(samples, Samples):
        return samples
    X = with_factors(samples.X)
    return samples if X is samples.X else replace(samples, X=X)


def with_factors(X: Matrix) -> Matrix:
    """X as codes if it is a few numeric columns beside runs of 0-1 columns that share no row."""
    if not isinstance(X, SparseMatrix) or X.size < FEWEST_ENTRIES or X.shape[0] < X.shape[1]:
        return X
    entries = X.size / X.shape[0]
    trial = X.take_rows(slice(TRIAL_ROWS)).as_format("csr").sorted()
    if _runs(trial, entries) is None:
        return X
    rows = X.as_format("csr").sorted()
    runs = _runs(rows, entries)
    return X if runs is None else coded_matrix(_coded(rows, *runs), X.context)


def _runs(X: SparseMatrix, entries: float) -> tuple[Array, Array] | None:
    """Which columns are levels, and where among those each factor starts. None if the lines would
    be too many for rows of that many entries."""
    n = X.shape[1]

    def survey(at: slice) -> tuple[Array, Array]:
        found = np.full(n, -1), np.zeros(n, np.intp)
        X.context.kernels.factors.survey(*X.lines(at), *found)
        return found

    previous, others = zip(*X.context.team.map(survey, X.blocks()), strict=True)
    is_level = ~np.any(others, axis=0)
    levels = np.flatnonzero(is_level)
    numbers = n - len(levels)
    if numbers > FEW_NUMBERS or not len(levels):
        return None
    # A run ends at the first column that shares a row with one of its own.
    reach = np.maximum.accumulate(np.max(previous, axis=0)[levels])
    starts = [0]
    while (end := np.searchsorted(reach, levels[starts[-1]])) < len(levels):
        starts.append(int(end))
        if len(starts) + numbers > MOST_LINES * entries:
            return None
    return is_level, np.array(starts)


def _coded(X: SparseMatrix, is_level: Array, starts: Array) -> Coded:
    m, n = X.shape
    levels = np.flatnonzero(is_level)
    sizes = np.diff(starts, append=len(levels))
    line_of, code_of = np.empty(n, np.int32), np.full(n, -1, np.int32)
    line_of[~is_level] = np.arange(n - len(levels))
    line_of[levels] = np.arange(len(sizes)).repeat(sizes)
    code_of[levels] = np.arange(len(levels)) - starts.repeat(sizes)
    codes: Array = np.empty((len(sizes), m), code_type(sizes))
    lines = np.zeros((n - len(levels), m))

    def split(at: slice) -> None:
        codes[:, at] = sizes[:, None]
        X.context.kernels.factors.split_rows(*X.lines(at), at.start, line_of, code_of, codes, lines)

    X.context.team.map(split, X.blocks())
    return Coded.of(codes, sizes, lines.T, is_level)
