"""The columns that the solver works on, and the form that their Hessian takes.

The Hessian may be float32: every round starts from a float64 gradient, so its error only slows
the rounds, as in iterative refinement. When that shows, `sharpen` goes to float64.
"""

from math import prod, sqrt

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.panels import most_packed
from fastsearch.data.samples import Samples
from fastsearch.problems.least_squares import SquaredLoss
from fastsearch.problems.summary import is_tall
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.lasso.forms import Copied, Form, MatrixFree, Packed, Streamed, Swept

GRAM_COLUMNS = 4096  # A Gram matrix of this order is always allowed: 128 MiB in float64.
FEW = 100  # Columns that are admitted at once. With no more, packing them saves nothing.
FIRM = 100  # A support's total l2 above which sweeps need no Newton steps to converge soon.
SMALL = 1 << 17  # Entries of X below which float32 and sparse sweeps save nothing.


class WorkingSet:
    def __init__(self, loss: SquaredLoss) -> None:
        rows = loss.samples
        self._loss, self._X = loss, rows.X if isinstance(rows, Samples) else None
        self._sent = rows is not None and rows.is_remote and not is_tall(rows)
        self._precise = not self._sent if self._X is None else self._X.size < SMALL
        self.columns = np.zeros(0, np.int64)
        self._form: Form | None = None
        self._crowded = False
        self._built = 0  # How many of the columns the form has.

    def add(self, columns: Array) -> None:
        self.columns = np.concatenate([self.columns, columns])

    def keep(self, kept: Array) -> None:
        self.columns, self._form = self.columns[kept], None

    def sharpen(self) -> None:
        if not self._precise:
            self._precise, self._form = True, None

    def observe(self, l2: Array) -> None:
        """Take the l2 penalties of the support. Where it outnumbers the rows, its Gram matrix is
        larger than its columns. Going back takes half the threshold, since each change costs."""
        X = self._X
        if isinstance(X, DenseMatrix) and X.native and len(l2) > X.shape[0]:
            self._crowded = bool(np.median(l2) * len(l2) * (1 + self._crowded) > FIRM)

    def worth_solving(self, support: int, violators: int) -> bool:
        """Whether to solve on this set to full accuracy: it is nearly final, or that is cheap."""
        k, rows = len(self.columns), self._loss.samples
        if self._choose(k) not in (Packed, Streamed):
            return False  # Without Newton steps each digit costs the same, so rounds come free.
        return rows is None or 4 * violators < support or support**2 * k < 2 * prod(rows.shape)

    @property
    def is_cheap(self) -> bool:
        """Whether a Newton step on the whole set costs much less than a pass over X."""
        return self._X is not None and len(self.columns) ** 3 < 2 * self._X.size

    def too_large(self, k: int) -> bool:
        """Whether k columns would need the slow, matrix-free form."""
        return self._choose(k) is MatrixFree

    def quota(self, support: int) -> int:
        """How many columns to admit in a round, beside a support of that size."""
        X, n = self._X, len(self._loss.scale)
        if self._sent:  # Every part sends its own Gram matrix, so keep it small.
            return max(support, FEW)
        if X is not None and not isinstance(X, DenseMatrix):
            return max(2 * support, 4 * FEW) if n * n > X.size else n
        if X is None or n <= FEW or self._choose(2 * FEW) is Streamed:
            # Each extension starts afresh, so take as many as cost a few passes to multiply.
            return max(int(20 * sqrt(n)), 2 * len(self.columns))
        if self._crowded:
            return 2 * support
        return max(support // 2, FEW, min(X.shape[0] // 3, int(2.5 * sqrt(n))))

    def quadratic(self) -> Form:
        """The solver of the quadratic on these columns."""
        kind = self._choose(len(self.columns))
        if not isinstance(self._form, kind):
            self._form = kind(self._loss, np.float64 if self._precise else np.float32)
            self._built = 0
        if len(self.columns) > self._built:
            self._form.extend(self.columns[self._built :])
            self._built = len(self.columns)
        return self._form

    def _choose(self, k: int) -> type[Form]:
        X, rows = self._X, self._loss.samples
        if rows is None:
            return Streamed
        m, n = rows.shape
        if X is not None and not isinstance(X, DenseMatrix):
            cheap = self._precise or n * n <= X.size
            return Streamed if cheap and k <= GRAM_COLUMNS else Swept
        if self._crowded and X is not None and not self._precise and k <= most_packed(X):
            return Copied
        if k > GRAM_COLUMNS and 8 * k * k > m * n:
            return MatrixFree
        return Packed if X is not None and n > FEW and k <= most_packed(X) else Streamed
