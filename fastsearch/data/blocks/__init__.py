"""A working set's columns Z = ((X - center) * scale)[:, columns], gathered once and read often."""

from numpy.typing import DTypeLike

from fastsearch.data.blocks.base import ColumnBlock, most_gathered
from fastsearch.data.blocks.dense import DenseBlock
from fastsearch.data.blocks.factors import FactorBlock
from fastsearch.data.blocks.sparse import SparseBlock
from fastsearch.data.matrix import Matrix
from fastsearch.runtime.arrays import Array

__all__ = ["ColumnBlock", "column_block", "most_gathered"]


def column_block(X: Matrix, center: Array, scale: Array, dtype: DTypeLike) -> ColumnBlock:
    kind = FactorBlock if X.has_factors else SparseBlock if X.is_sparse else DenseBlock
    return kind(X, center, scale, dtype)
