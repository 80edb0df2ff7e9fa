"""When SMO stops: at its tolerance, at a limit, at rounding error, or on an unbounded dual."""

from dataclasses import dataclass
from math import inf, isfinite

import numpy as np

from fastsearch.problems.kernel.dual import Dual, Survey
from fastsearch.problems.kernel.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History

PATIENCE = 20  # Rounds without progress before giving up.
THINNEST_MARGIN = 1e-6  # Relative to the points' length. Its square is near float64's limit.


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: float = inf
    shrinking: bool = True
    memory: float = 0  # Bytes for kernel values.
    definite: bool = True
    brief: bool = False  # It is one of many problems, and needs no history of its own.


class Progress:
    """The rounds of one problem, across all its subproblems."""

    def __init__(self, dual: Dual, settings: Settings, history: History) -> None:
        self.settings, self.history = settings, history
        self.hard = dual.hard
        self.rounds = self._recorded = 0
        self._target = float(abs(dual.y).max(initial=0))
        self._diagonal = 0.0  # The largest kernel value seen.

    def aim(self, tol: float) -> None:
        """Begin a descent, with residuals that may have been corrected since the last one."""
        self.tol, self._value, self._violation, self._idle = tol, -inf, inf, 0

    @property
    def interrupted(self) -> bool:
        return self.rounds >= self.settings.max_iter or self.history.context.expired

    def block(self, K: KernelMatrix, dual: Dual) -> Array:
        """The kernel values among those variables. Their size sets that of the rounding error."""
        block = K.square(dual.ids)
        diagonal = float(abs(block.diagonal()).max())
        if not diagonal < 1e290:
            raise ValueError("The kernel's values overflow float64; rescale X, or lower gamma.")
        self._diagonal = max(self._diagonal, diagonal)
        return block

    def survey(self, dual: Dual) -> Survey:
        """Take stock of the variables in play, and record the last round if that is still due."""
        if self._recorded == self.rounds:
            return dual.survey()
        if self.hard:
            self._stretch(dual)
        survey = dual.survey()
        gained = survey.value > self._value + 1e-13 * abs(survey.value)
        self._idle = 0 if gained or survey.violation < self._violation else self._idle + 1
        self._value = max(self._value, survey.value)
        self._violation = min(self._violation, survey.violation)
        gap = dual.gap(survey.intercept, survey.largest if self.hard else inf)
        self.history.record(survey.value + gap, gap)
        self._recorded = self.rounds
        return survey

    def finished(self, survey: Survey, K: KernelMatrix) -> bool:
        size = self._target + self._diagonal * survey.largest
        rounding = 2 * float(np.finfo(K.dtype).eps) * size
        if not isfinite(survey.value) or (K.dtype == np.float64 and rounding > self._target > 0):
            raise ValueError(
                "C times the kernel's values is too large for float64; rescale X or lower C."
            )
        solved = survey.violation <= max(self.tol, rounding)
        return solved or self._idle > PATIENCE or self.interrupted

    def _stretch(self, dual: Dual) -> None:
        """Without bounds, take the best multiple of b, which soon shows an unbounded dual.

        |w| / |b|_1 is half the distance between a point of each class's convex hull, so it bounds
        the margin.
        """
        with np.errstate(all="ignore"):  # Along a direction of negative curvature, b overflows.
            total, square = float(abs(dual.beta).sum()), dual.squared_norm
        if not square / total > THINNEST_MARGIN**2 * self._diagonal * total:
            failure = (
                "targets cannot be fitted" if dual.regression else "classes cannot be separated"
            )
            raise ValueError(
                f"The {failure} with this kernel, or only by a margin too thin for float64, so "
                "C=inf has no solution. Use a finite C."
            )
        if (factor := dual.best_multiple) > 2:
            dual.scale(factor)
