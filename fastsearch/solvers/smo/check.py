"""The float64 check of residuals that were kept up to date in float32, or over many steps."""

import numpy as np

from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.matrices import KernelMatrix
from fastsearch.problems.kernel.verdict import LARGEST_GAP

SAMPLE = 64  # Rows, half of them support vectors.
SAFETY = 3  # The violation's error, in units of the largest one sampled.
WIDE_SAFETY = 20  # A row whose slope is further than this from mattering is left as it is.
FREE_WORK = 1 << 20  # Multiply-adds that take less time than choosing a sample.


class Check:
    """Checking every row can cost a third of a fit, so a sample decides which rows need it."""

    def __init__(self) -> None:
        self.rows = 0  # How many the last check took, or 0 if that was all.
        self.error = 0.0  # The largest seen since then, in any problem along a path.

    @property
    def note(self) -> str:
        sample = f"float64's on {self.rows} sampled rows"
        return f"Its running gradient is within {self.error:.1g} of {sample}." if self.rows else ""

    def run(self, dual: Dual, K: KernelMatrix, allowed: float) -> None:
        """Correct the residuals, so far as their error could hide a violation above `allowed`."""
        m = len(dual)
        support = dual.beta.nonzero()[0]
        if m <= 2 * SAMPLE or K.cost * len(support) * m <= FREE_WORK:
            return self._everywhere(dual, K)
        spread = np.arange(SAMPLE // 2)
        sample = np.append(support[spread * len(support) // len(spread)], spread * m // len(spread))
        self.rows = SAMPLE
        self.error = max(self.error, dual.refresh(K, sample))
        survey = dual.survey()
        up, down = dual.slopes(survey)
        doubt = WIDE_SAFETY * self.error
        near = (up >= survey.bottom - doubt) | (down <= survey.top + doubt)
        # Only those rows have a share in the gap, of at most their range times their error.
        ranges = float((dual.high - dual.low).sum(where=near))
        sure_of_gap = SAFETY * self.error * ranges <= LARGEST_GAP / 2 * abs(survey.value)
        if not sure_of_gap or survey.violation + SAFETY * self.error > allowed:
            self.error = max(self.error, dual.refresh(K, near.nonzero()[0]))

    def _everywhere(self, dual: Dual, K: KernelMatrix) -> None:
        dual.refresh(K)
        self.rows = 0
        self.error = 0.0
