"""The forms of the least-squares quadratic on a growing set of columns.

Each is made from the loss and a precision, takes more columns by `extend`, and has `minimize`.
"""

from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.panels import GrowingGram
from fastsearch.data.samples import Samples
from fastsearch.problems.least_squares import LeastSquares, SquaredLoss
from fastsearch.problems.penalty import Penalty
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.lasso.accelerated import MatrixFreeQuadratic
from fastsearch.solvers.lasso.gram import GramQuadratic
from fastsearch.solvers.lasso.sweeps import DenseQuadratic, SparseQuadratic


class Form(Protocol):
    def __init__(self, loss: SquaredLoss, dtype: DTypeLike) -> None: ...

    def extend(self, columns: Array) -> None: ...

    def minimize(self, z: Array, g: Array, penalty: Penalty, tol: float) -> bool: ...


class Streamed(GramQuadratic):
    """A Gram matrix that each extension forms afresh, in one pass over the rows."""

    def __init__(self, loss: SquaredLoss, dtype: DTypeLike) -> None:
        super().__init__(np.zeros((0, 0), dtype), loss.context)
        self._loss, self._columns = loss, np.zeros(0, np.int64)

    def extend(self, columns: Array) -> None:
        self._columns = np.concatenate([self._columns, columns])
        self.H = self._loss.gram(self._columns, self.H.dtype)


class Packed(GramQuadratic):
    """A Gram matrix that grows from a packed copy of its dense columns."""

    def __init__(self, loss: SquaredLoss, dtype: DTypeLike) -> None:
        super().__init__(np.zeros((0, 0), dtype), loss.context)
        rows = loss.samples
        assert isinstance(rows, Samples) and isinstance(rows.X, DenseMatrix)
        self._gram = GrowingGram(rows.X, rows.weights, loss.center, loss.scale, dtype)

    def extend(self, columns: Array) -> None:
        self.H = self._gram.extend(columns)


class Swept(SparseQuadratic):
    """The sparse columns themselves."""

    def __init__(self, loss: SquaredLoss, dtype: DTypeLike) -> None:
        rows = loss.samples
        assert isinstance(rows, Samples)
        super().__init__(rows.X, rows.weights, loss.center, loss.scale, dtype)


class Copied(DenseQuadratic):
    """A copy of the dense columns, always in float32."""

    def __init__(self, loss: SquaredLoss, dtype: DTypeLike) -> None:
        rows = loss.samples
        assert isinstance(rows, Samples)
        super().__init__(rows.X, rows.weights, loss.center, loss.scale)


class MatrixFree(MatrixFreeQuadratic):
    """Products with X, always in float64."""

    def __init__(self, loss: SquaredLoss, dtype: DTypeLike) -> None:
        assert isinstance(loss, LeastSquares)
        super().__init__(loss, np.zeros(0, np.int64))

    def extend(self, columns: Array) -> None:
        self._columns = np.concatenate([self._columns, columns])
