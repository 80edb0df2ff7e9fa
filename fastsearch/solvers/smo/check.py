"""The float64 check of residuals that were kept up to date in float32, or over many steps."""

import numpy as np

from fastsearch.problems.kernel.cache import CachedMatrix
from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.matrices import KernelMatrix

SAMPLE = 64  # Rows, half of them support vectors.
SAFETY = 3  # The violation's error, in units of the largest one sampled.
WIDE_SAFETY = 20  # A row whose slope is further than this from mattering is left as it is.
NEARING = 5  # The violation, in units of the drift, at which the residuals are corrected.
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

    def run(self, dual: Dual, K: KernelMatrix, allowed: float, largest_gap: float) -> None:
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
        ranges = float((dual.high - dual.low).sum(where=near))

        def matters(error: float) -> bool:
            """Only the near rows have a share in the gap, of up to their range times the error."""
            hides_gap = not SAFETY * error * ranges <= largest_gap / 2 * abs(survey.value)
            return hides_gap or survey.violation + SAFETY * error > allowed

        if not matters(self.error):
            return
        free = dual.free.nonzero()[0]
        if len(free) > 4 * SAMPLE:  # They are most of the near rows, and may have been corrected.
            near[free] = matters(dual.refresh(K, free[np.arange(SAMPLE) * len(free) // SAMPLE]))
        self.error = max(self.error, dual.refresh(K, near.nonzero()[0]))

    def _everywhere(self, dual: Dual, K: KernelMatrix) -> None:
        dual.refresh(K)
        self.rows = 0
        self.error = 0.0


class Drift:
    """The error that products with rounded kernel values leave in the residuals.

    It grows with the distance that b has moved. So one correction near the end, of the rows still
    in play, leaves only the error of the short way that remains.
    """

    def __init__(self, whole: Dual) -> None:
        self._beta = np.zeros(whole.ids.max() + 1)  # By row of K, whatever the subproblem.
        self._beta[whole.ids] = whole.beta
        self._corrected = self._beta.copy()

    def correct(self, dual: Dual, K: CachedMatrix, violation: float, goal: float) -> None:
        """Note where a subproblem stands, and correct it if the error is about to matter."""
        self._beta[dual.ids] = dual.beta
        change = self._beta - self._corrected
        error = K.quantum * np.einsum("i,i", change, change) ** 0.5  # 3.5 standard deviations.
        if SAFETY * error > goal and violation < max(NEARING * error, goal):
            support = self._beta.nonzero()[0]
            dual.residual[:] = dual.y - K.K.product(dual.ids, support, self._beta[support])
            self._corrected = self._beta.copy()
