"""The factor L D L' of a sparse quasi-definite matrix, which exists in any order of elimination."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from fastsearch.kernels import Array

ROUNDING = 2.3e-16
LEAST_GAIN = 2


class Factor:
    """Of K + diag(shift), for a symmetric K in compressed rows, eliminated in `order`.

    The pivots of the first `positive` rows should be positive and the others negative. `repairs`
    counts those that rounding or an indefinite block made otherwise. `flops` and `entries` are
    the work of a factorisation and the size of L.
    """

    def __init__(
        self, indptr: Array, indices: Array, data: Array, order: Array, positive: int
    ) -> None:
        self.K = sparse.csr_array((data, indices, indptr), shape=(len(order), len(order)))
        self.order = order
        self.positive = positive
        self.repairs = 0
        self.flops = self.entries = float(len(data) + len(order))
        self.lu: Any = None

    def factor(self, shift: Array, expired: Callable[[], bool]) -> bool:
        """False if `expired()` came true on the way."""
        self.shifted = self.K + sparse.diags_array(shift)
        permuted = self.shifted[self.order][:, self.order].tocsc()
        self.lu = None
        self.repairs = 1
        with suppress(RuntimeError):  # SuperLU's word for a zero pivot.
            self.lu = splu(permuted, "NATURAL", 0, options={"SymmetricMode": True})
            signs = np.where(self.order < self.positive, 1, -1)
            self.repairs = int((signs * self.lu.U.diagonal()[self.lu.perm_c] <= 0).sum())
        if self.repairs:
            with suppress(RuntimeError):
                self.lu = splu(permuted)
        return not expired()

    def solve(self, b: Array, allowed: Array, rounds: int, out: Array) -> tuple[float, float]:
        """Solve into `out`, and refine up to `rounds` times while a residual is above `allowed`.

        Gives the largest ratio of the two in the positive block and in the negative one; zeros
        where `rounds` is 0.
        """
        out[:] = self._substitute(b)
        if not rounds:
            return 0.0, 0.0
        errors = self._misfit(b, out, allowed)
        gain = np.inf
        while rounds and max(errors) > 1 and gain > LEAST_GAIN:
            rounds -= 1
            trial = out + self._substitute(b - self.shifted @ out)
            refined = self._misfit(b, trial, allowed)
            gain = np.divide(max(errors), max(refined))
            if gain > 1:
                out[:], errors = trial, refined
        return errors

    def _substitute(self, b: Array) -> Array:
        x = np.full_like(b, np.nan)
        if self.lu is not None:
            x[self.order] = self.lu.solve(b[self.order])
        return x

    def _misfit(self, b: Array, x: Array, allowed: Array) -> tuple[float, float]:
        ratios = np.abs(b - self.shifted @ x) / (allowed + 100 * ROUNDING * np.abs(b))
        ratios[np.isnan(ratios)] = np.inf
        return ratios[: self.positive].max(initial=0), ratios[self.positive :].max(initial=0)
