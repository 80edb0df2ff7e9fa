"""When SMO stops: at its tolerance, at a limit, at rounding error, or on an unbounded dual."""

from dataclasses import dataclass
from math import inf, isfinite

import numpy as np

from fastsearch.problems.kernel.dual import Dual, Survey
from fastsearch.problems.kernel.matrices import KernelMatrix
from fastsearch.problems.kernel.verdict import LARGEST_GAP, THINNEST_MARGIN, is_thin
from fastsearch.runtime.context import History
from fastsearch.solvers.smo.check import Drift

MOST_IDLE_ROUNDS = 20
# Once LIBSVM's rule is met, a nu machine with a thin margin gets this many times its steps so far,
# and these besides. If its optimum is w = 0, no number of them would close its relative gap.
THIN_EFFORT = 3
THIN_STEPS = 100_000
LEAST_GAIN = 1e-13  # A smaller relative rise of the objective may be rounding error.


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: float = inf
    shrinking: bool = True
    memory: float = 0  # Bytes for kernel values.
    definite: bool = True
    largest_gap: float = LARGEST_GAP


def score_unit(dual: Dual, survey: Survey) -> float:
    """The size of a homogeneous problem's scores, if small. It shows only as it is solved."""
    return min(abs(dual.rho(survey)), 1.0) if dual.homogeneous else 1.0


class Progress:
    """The rounds of one problem, across all its subproblems."""

    def __init__(self, dual: Dual, diagonal: float, settings: Settings, history: History) -> None:
        self.settings = settings
        self.history = history
        self.rounds = 0
        self.steps = 0
        self._most_steps = inf
        self._gave_up = False
        self.drift = Drift(dual)
        self._recorded = 0
        self._hard = dual.hard
        self._target = float(abs(dual.y).max(initial=0))
        self._diagonal = diagonal

    def aim(self, tol: float) -> None:
        """Begin a descent, with residuals that may have been corrected since the last one."""
        self._tol = tol
        self._value = -inf
        self._violation = inf
        self._idle = 0

    def goal(self, survey: Survey, dual: Dual) -> float:
        return self._tol * score_unit(dual, survey)

    @property
    def interrupted(self) -> bool:
        spent = self._gave_up or self.rounds >= self.settings.max_iter
        return spent or self.history.context.expired

    def survey(self, dual: Dual) -> Survey:
        """Take stock of the variables in play, and record the last round if that is still due."""
        if self._recorded == self.rounds:
            return dual.survey()
        if self._hard:
            self._stretch(dual)
        survey = dual.survey()
        gained = survey.value > self._value + LEAST_GAIN * abs(survey.value)
        self._idle = 0 if gained or survey.violation < self._violation else self._idle + 1
        self._value = max(self._value, survey.value)
        self._violation = min(self._violation, survey.violation)
        gap = dual.gap(survey, survey.largest if self._hard else inf)
        self.history.record(survey.value + gap, gap)
        self._recorded = self.rounds
        return survey

    def finished(self, survey: Survey, dual: Dual, K: KernelMatrix) -> bool:
        size = self._target + self._diagonal * survey.largest
        rounding = 2 * float(np.finfo(K.dtype).eps) * size
        if not isfinite(survey.value) or (K.dtype == np.float64 and rounding > self._target > 0):
            raise ValueError(
                "C times the kernel's values is too large for float64; rescale X or lower C."
            )
        if survey.violation <= max(self.goal(survey, dual), rounding):
            return True
        if self.settings.definite and is_thin(dual, survey.value, self._diagonal):
            if survey.violation <= self.settings.tol:
                self._most_steps = min(self._most_steps, THIN_EFFORT * self.steps + THIN_STEPS)
            self._gave_up = self.steps > self._most_steps
            if is_thin(dual, survey.value, self._diagonal, THINNEST_MARGIN):
                return True
        return self._idle > MOST_IDLE_ROUNDS or self.interrupted

    def _stretch(self, dual: Dual) -> None:
        """Without bounds, take the best multiple of b, which soon shows an unbounded dual.

        |w| / |b|_1 is half the distance between a point of each class's convex hull, so it bounds
        the margin.
        """
        with np.errstate(all="ignore"):  # Along a direction of negative curvature, b overflows.
            total = float(abs(dual.beta).sum())
            square = dual.squared_norm
        if not square / total > THINNEST_MARGIN**2 * self._diagonal * total:
            failure = (
                "targets cannot be fitted" if dual.regression else "classes cannot be separated"
            )
            raise ValueError(
                f"The {failure} with this kernel, or only by a margin too thin for float64, so "
                "C=inf has no solution. Use a finite C."
            )
        factor = (float(dual.y @ dual.beta) - dual.epsilon * total) / square
        if factor > 2:  # Less would undo more of SMO's work than it gains.
            dual.scale(factor)
