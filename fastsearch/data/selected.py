"""A few rows of each part, as plain arrays that can travel, and those stacked in this process."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsearch.data.samples import Samples, as_matrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context


class Selected(NamedTuple):
    X: Any  # A NumPy array or a CSR matrix.
    y: Array
    weights: Array


def select(part: Samples, rows: Array) -> list[Selected]:
    """A copy of those rows, in a list so that `Parts.total` collects them."""
    if not len(rows):
        return []
    if part.X.is_sparse:
        taken = part.X.take_rows(rows)
        X = sparse.csc_array(taken.sparse_columns(np.arange(taken.shape[1])), taken.shape).tocsr()
    else:
        X = part.X.dense_rows(rows)
    return [Selected(X, part.y[rows], part.weights[rows])]


def stacked(selections: list[Selected], context: Context) -> Samples:
    blocks, y, weights = zip(*selections, strict=True)
    stack = sparse.vstack if sparse.issparse(blocks[0]) else np.vstack
    X = blocks[0] if len(blocks) == 1 else stack(blocks)
    return Samples(as_matrix(X, context), np.concatenate(y), np.concatenate(weights))
