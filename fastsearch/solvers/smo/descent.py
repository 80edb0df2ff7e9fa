"""SMO by blocks: solve for the worst violators in cache, then update the rest in one product.

Shrinking is the same idea one level up. The variables that may still move form a subproblem, which
is solved by recursion, so the others are always brought up to date and checked again.
"""

from math import inf

import numpy as np

from fastsearch.problems.svm.dual import Dual, Survey
from fastsearch.problems.svm.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.smo.newton import newton_steps

BLOCK = 512
KEPT = 0.25  # The share of a block that comes from the free variables of the one before.
REDUCTION = 0.1  # What one round asks of a block's violation.
SHRINK = 0.7  # Shrink when no more than this share of the variables may still move.
MARGIN = 1.0
RECHECK = 0.0
STEPS = 30
PATIENCE = 20  # Rounds without progress before giving up.
SMALLEST_MARGIN = 1e-6  # Relative to the points' length. Its square is near float64's limit.


class Descent:
    """Rounds of SMO on one problem, which stop at a tolerance, a limit, or rounding error."""

    def __init__(self, dual: Dual, max_iter: float, shrinking: bool, history: History) -> None:
        self.max_iter, self.shrinking, self.history = max_iter, shrinking, history
        self.hard = dual.hard
        self.target_size = float(abs(dual.y).max(initial=0))
        self.diagonal = 0.0  # The largest kernel value seen.
        self.rounds = 0

    @property
    def interrupted(self) -> bool:
        return self.rounds >= self.max_iter or self.history.context.expired

    def run(self, K: KernelMatrix, dual: Dual, tol: float) -> None:
        self.K, self.precision = K, float(np.finfo(K.dtype).eps)
        self.best, self.least, self.idle = -inf, inf, 0
        self._descend(dual, tol)

    def _descend(self, dual: Dual, tol: float) -> None:
        block, kept = None, np.empty(0, np.intp)
        while not self._finished(survey := dual.survey(), tol):
            if len(dual) <= BLOCK:
                block = self._block(dual) if block is None else block
                self._round(block, dual, survey.violation, tol)
            else:
                kept = self._solve_part(dual, survey, kept, tol)
            if self.hard:
                self._stretch(dual)

    def _solve_part(self, dual: Dual, survey: Survey, kept: Array, tol: float) -> Array:
        up, down = dual.slopes()
        b = survey.intercept
        movable = (up >= b - MARGIN * (b - survey.bottom)) | (down <= b + MARGIN * (survey.top - b))
        if self.shrinking and np.count_nonzero(movable) < SHRINK * len(dual):
            places = movable.nonzero()[0]
            part = dual.take(places, survey.value)
            self._descend(part, max(tol, RECHECK * survey.violation))
            dual.absorb(part, places, self.K)
            return kept[:0]
        places = _worst(up, down, kept)
        part = dual.take(places, survey.value)
        self._round(self._block(part), part, survey.violation, tol, dual)
        dual.absorb(part, places, self.K)
        up, down = part.slopes()
        fresh = np.setdiff1d(places[up == down], kept, assume_unique=True)
        return fresh[:: int(len(fresh) / (KEPT * BLOCK + 1)) + 1]

    def _block(self, dual: Dual) -> Array:
        block = self.K.block(dual.ids, dual.ids)
        diagonal = float(abs(block.diagonal()).max())
        if not diagonal < 1e290:
            raise ValueError("The kernel's values overflow float64; rescale X, or lower gamma.")
        self.diagonal = max(self.diagonal, diagonal)
        return block

    def _round(self, block: Array, dual: Dual, violation: float, tol: float, whole=None) -> None:
        goal, budget = max(REDUCTION * violation, tol / 2), STEPS * len(dual) + 1000
        if dual.kernels.descend(block, dual.state, dual.epsilon, goal, budget) == budget:
            newton_steps(block, dual)
        self.rounds += 1
        survey = dual.survey()
        progress = survey.value > self.best + 1e-13 * abs(survey.value) or violation < self.least
        self.idle = 0 if progress else self.idle + 1
        self.best, self.least = max(self.best, survey.value), min(self.least, violation)
        gap = dual.gap(survey.intercept)
        self.history.record(survey.value + gap, gap)

    def _finished(self, survey: Survey, tol: float) -> bool:
        rounding = 2 * self.precision * (self.target_size + self.diagonal * survey.largest)
        if not np.isfinite(survey.value) or self.precision < 1e-10 < self.target_size < rounding:
            raise ValueError(
                "C times the kernel's values is too large for float64; rescale X or lower C."
            )
        return survey.violation <= max(tol, rounding) or self.idle > PATIENCE or self.interrupted

    def _stretch(self, dual: Dual) -> None:
        """Take a hard margin's best multiple of b, which soon shows an unbounded dual.

        |w| / |b|_1 is half the distance between a point of each class's convex hull, so it bounds
        the margin.
        """
        total, square = float(abs(dual.beta).sum()), dual.squared_norm
        if square / total <= SMALLEST_MARGIN**2 * self.diagonal * total:
            failure = (
                "The targets cannot be fitted within epsilon"
                if dual.regression
                else "The classes cannot be separated"
            )
            raise ValueError(
                f"{failure} with this kernel, or only by a margin too thin for float64, so C=inf "
                "has no solution. Use a finite C."
            )
        factor = (dual.y @ dual.beta - dual.epsilon * total) / square
        if factor > 2:
            dual.beta *= factor
            dual.residual -= (factor - 1) * (dual.y - dual.residual)


def _worst(up: Array, down: Array, kept: Array) -> Array:
    """The kept variables, and as many that most want to rise as that most want to fall."""
    up[kept], down[kept] = -inf, inf
    half = (BLOCK - len(kept)) // 2
    rising = np.argpartition(-up, half)[:half]
    down[rising] = inf
    falling = np.argpartition(down, half)[:half]
    return np.unique(np.concatenate([kept, rising, falling]))
