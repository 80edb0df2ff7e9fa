"""The columns that the solver works on, and the form that their Hessian takes.

The Hessian may be float32: every round starts from a float64 gradient, so its error only slows
the rounds, as in iterative refinement. When that shows, `sharpen` goes to float64.
"""

from math import prod, sqrt
from typing import Any

import numpy as np

from fastsearch.data.dense import DenseMatrix
from fastsearch.data.panels import GrowingGram, most_packed
from fastsearch.data.samples import Samples
from fastsearch.problems.least_squares import LeastSquares, SquaredLoss
from fastsearch.problems.summary import is_tall
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.lasso.accelerated import MatrixFreeQuadratic
from fastsearch.solvers.lasso.gram import GramQuadratic
from fastsearch.solvers.lasso.sweeps import SparseQuadratic

GRAM_COLUMNS = 4096  # A Gram matrix of this order is always allowed: 128 MiB in float64.
SMALL = 1 << 17  # Entries of X below which float32 and sparse sweeps save nothing.


class WorkingSet:
    def __init__(self, loss: SquaredLoss) -> None:
        self._loss, self._X = loss, getattr(loss.samples, "X", None)
        self._sent = loss.samples is not None and self._X is None and not is_tall(loss.samples)
        self._precise = not self._sent if self._X is None else self._X.size < SMALL
        self._sparse = self._X is not None and not isinstance(self._X, DenseMatrix)
        self.columns = np.zeros(0, np.int64)
        self._quadratic: Any = None
        self._form, self._built = "", 0

    def add(self, columns: Array) -> None:
        self.columns = np.concatenate([self.columns, columns])

    def keep(self, kept: Array) -> None:
        self.columns, self._form = self.columns[kept], ""

    def sharpen(self) -> None:
        self._precise = True

    def worth_solving(self, support: int, violators: int) -> bool:
        """Whether to solve on this set to full accuracy: it is nearly final, or that is cheap."""
        k, samples = len(self.columns), self._loss.samples
        if self._choose(k) not in ("packed", "streamed"):
            return False  # Without Newton steps each digit costs the same, so rounds come free.
        return (
            samples is None or 4 * violators < support or support**2 * k < 2 * prod(samples.shape)
        )

    def too_large(self, k: int) -> bool:
        """Whether k columns would need the slow, matrix-free form."""
        return self._choose(k) == "matrix-free"

    def quota(self, support: int) -> int:
        """How many columns to admit in a round, beside a support of that size."""
        n, least = len(self._loss.scale), 100
        if self._sent:  # Every part sends its own Gram matrix, so keep it small.
            return max(support, least)
        if self._sparse:
            return max(2 * support, 4 * least) if n * n > self._X.size else n
        if self._X is None or n <= least or self._choose(2 * least) == "streamed":
            # Each extension starts afresh, so take as many as cost a few passes to multiply.
            return max(int(20 * sqrt(n)), 2 * len(self.columns))
        return max(support // 2, least, min(self._X.shape[0] // 3, int(2.5 * sqrt(n))))

    def quadratic(self) -> Any:
        """The solver of the quadratic on these columns."""
        form = self._choose(len(self.columns))
        name = form + "64" * self._precise
        if name != self._form:
            self._form, self._built, self._quadratic = name, 0, None
        if len(self.columns) > self._built:
            self._extend(form, self.columns[self._built :])
            self._built = len(self.columns)
        return self._quadratic

    def _choose(self, k: int) -> str:
        samples = self._loss.samples
        if samples is None:
            return "streamed"
        m, n = samples.shape
        if self._sparse:
            cheap = self._precise or n * n <= self._X.size
            return "streamed" if cheap and k <= GRAM_COLUMNS else "sweeps"
        if k > GRAM_COLUMNS and 8 * k * k > m * n:
            return "matrix-free"
        packs = self._X is not None and k <= most_packed(self._X)
        return "packed" if packs else "streamed"

    def _extend(self, form: str, new: Array) -> None:
        loss, dtype = self._loss, np.float64 if self._precise else np.float32
        if form == "streamed":
            return self._use_gram(loss.gram(self.columns, dtype))
        assert isinstance(loss, LeastSquares)
        if form == "matrix-free":
            self._quadratic = MatrixFreeQuadratic(loss, self.columns)
            return None
        assert isinstance(loss.samples, Samples)
        data = self._X, loss.samples.weights, loss.center, loss.scale, dtype
        if form == "packed":
            self._panels = self._panels if self._built else GrowingGram(*data)
            return self._use_gram(self._panels.extend(new))
        self._quadratic = self._quadratic or SparseQuadratic(*data)
        return self._quadratic.extend(new)

    def _use_gram(self, H: Array) -> None:
        self._quadratic = self._quadratic or GramQuadratic(H, self._loss.context)
        self._quadratic.H = H
