"""Solve one dual: in float32 while a float64 check allows it, then in float64."""

from copy import copy
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.hinge import MARGIN_RESERVE
from fastsearch.problems.kernel import verdict
from fastsearch.problems.kernel.cache import CachedMatrix, cached
from fastsearch.problems.kernel.dual import Dual, Survey
from fastsearch.problems.kernel.matrices import Block, KernelMatrix, LinearMatrix, WholeMatrix
from fastsearch.runtime.arrays import EPS, Array
from fastsearch.runtime.context import History
from fastsearch.solvers.smo.check import Check
from fastsearch.solvers.smo.descent import descend, step_budget
from fastsearch.solvers.smo.interior import InteriorPoint
from fastsearch.solvers.smo.progress import Progress, Settings, score_unit
from fastsearch.solvers.smo.selection import BLOCK, LAZY_BLOCK, Blocks, pays_whole

AIM = 0.7  # The share of tol that the solver takes. The rest is for rounding error.
ROUGH_ERROR = 0.01  # float32 is tried while its likely error is under this share of the targets.
EPS32 = float(np.finfo(np.float32).eps)
LARGEST_VALUE = 1e290
ROUGHLY = 3  # Times tol. The rows that were left out will disturb a closer solution anyway.
TRIES_AT_ONCE = 3
MOST_TIGHTENING = 100  # The gap falls with the violation, but at first often much faster.
# The interior point method takes a linear kernel when SMO's steps would be this many times shorter
# than the multipliers' range, or when the rows are many, if the features' Gram matrix is small.
STIFFNESS = 1e3
MANY_ROWS = 2000
FEW_FEATURES = 200
MOST_FEATURES = 3000


class Solution(NamedTuple):
    beta: Array
    intercept: float
    rho: float  # The score on the margin.
    squared_norm: float
    rounds: int
    certificate: Certificate
    weights: Array | None = None  # The linear kernel's w, where X'beta is not accurate enough.

    @property
    def scale(self) -> float:
        """What a classifier's scores are divided by, to put its margins at +-1."""
        return self.rho if self.rho > 0 else 1.0

    @property
    def margin(self) -> float:
        return self.squared_norm**-0.5 if self.squared_norm > 0 else inf

    def on_unit_margin(self) -> "Solution":
        if (scale := self.scale) == 1:
            return self
        w = None if self.weights is None else self.weights / scale
        scaled = self.beta / scale, self.intercept / scale, 1.0, self.squared_norm / scale / scale
        return Solution(*scaled, self.rounds, self.certificate, w)


class Solver:
    """For duals over the variables `ids` of K. Kept kernel values serve `fits` of them."""

    def __init__(
        self, K: KernelMatrix, ids: Array, settings: Settings, history: History, fits: int = 1
    ) -> None:
        self.K = K
        self.ids = ids
        self.settings = settings
        self.history = history
        self._fits = fits
        self._kept: dict[KernelMatrix, KernelMatrix] = {}
        self._blocks: dict[KernelMatrix, Block] = {}  # Of the whole problem, if it is small.
        self._check = Check()
        self._diagonal = K.largest_diagonal(ids)
        if not self._diagonal < LARGEST_VALUE:
            raise ValueError("The kernel's values overflow float64; rescale X, or lower gamma.")

    def with_settings(self, settings: Settings) -> "Solver":
        """A solver that shares this one's kernel values, but not its history."""
        other = copy(self)
        other.settings = settings
        other.history = History(self.K.context)
        return other

    def solve(
        self, dual: Dual, start: Array | None = None, likely: Array | None = None
    ) -> Solution:
        """Move `dual` to its optimum, from near the multipliers `start` or from where it is.

        `likely` marks the variables to try first.
        """
        if not dual.reach:  # No row has any weight.
            return self._conclude(dual, 0)
        if self._suits_interior(dual) and (solution := self._by_interior(dual)):
            return solution
        K = self.K.fast if self._suits_float32(dual) else self.K
        aim = AIM * self.settings.tol * verdict.tolerance_unit(dual)
        if K not in self._kept and pays_whole(K, dual, start, self.settings.memory):
            self._kept.clear()
            self._kept[K] = K.whole(self.ids)
        if start is not None and likely is not None and len(dual) > Blocks(K, len(dual)).size:
            self._solve_among(dual, dual.feasible(start), likely, self._with_cache(K), aim)
        elif start is not None or (dual.homogeneous and not dual.beta.any()):
            self._begin(dual, dual.beta if start is None else start, self._with_cache(K))
        return self._at_once(dual, K, aim) or self._by_rounds(dual, K, aim)

    def solve_from(self, dual: Dual, solved: Dual, likely: Array | None = None) -> Solution:
        """Start from another problem in the same variables, with its residuals."""
        dual.beta[:] = solved.beta
        dual.residual[:] = solved.residual + (dual.y - solved.y)
        return self.solve(dual, solved.beta, likely)

    def path(self, duals: list[Dual]) -> list[Solution]:
        """Solve problems that differ only in C and epsilon, each from the last one's solution.

        C rises, so that each start is feasible, and epsilon falls, so that few columns are wasted.
        """
        first, *rest = order = np.lexsort(np.transpose([(-d.epsilon, d.reach) for d in duals]))
        solutions = {first: self.solve(duals[first])}
        for last, k in zip(order, rest, strict=False):
            solutions[k] = self.solve_from(duals[k], duals[last])
        return [solutions[k] for k in range(len(duals))]

    def _begin(self, dual: Dual, start: Array, K: KernelMatrix) -> None:
        """Go to a feasible point near `start`, or to zero if that is feasible and better."""
        cold = not dual.beta.any()
        dual.move_to(dual.feasible(start), K)
        if cold and not dual.homogeneous and not dual.survey().value > 0:
            dual.move_to(np.zeros(len(dual)), K)

    def _solve_among(
        self, dual: Dual, start: Array, likely: Array, K: KernelMatrix, aim: float
    ) -> None:
        """Go to `start`, and descend roughly, with one update of the unlikely rows for both."""
        places = (likely | (start != dual.beta)).nonzero()[0]
        part = dual.take(places, dual.survey().value)
        change = start[places] - part.beta
        part.residual -= K.product(part.ids, part.ids[change != 0], change[change != 0])
        part.beta[:] = start[places]
        if not dual.hard:
            progress = Progress(dual, self._diagonal, self.settings, self.history)
            progress.aim(ROUGHLY * aim)
            descend(K, part, progress)
        dual.absorb(part, places, K)

    def _suits_float32(self, dual: Dual) -> bool:
        error = EPS32 * self._diagonal * dual.reach
        return len(dual) > BLOCK and (dual.homogeneous or error < ROUGH_ERROR * abs(dual.y).max())

    def _suits_interior(self, dual: Dual) -> bool:
        if not isinstance(self.K, LinearMatrix) or dual.hard:
            return False
        n = self.K.left[0].shape[1]
        scale = 1.0 if dual.homogeneous else float(np.ptp(dual.y))
        stiff = self._diagonal * dual.reach > STIFFNESS * scale > 0 and n <= MOST_FEATURES
        return stiff or (len(dual) > MANY_ROWS and n <= FEW_FEATURES and scale > 0)

    def _by_interior(self, dual: Dual) -> Solution | None:
        """None if SMO has to finish, from where this leaves the dual."""
        assert isinstance(self.K, LinearMatrix)
        context, settings = self.K.context, self.settings
        context.team.limit_blas()
        X = self.K.left[0][dual.ids]
        aim = AIM * settings.tol * verdict.tolerance_unit(dual)
        best = None
        for rounds, found in enumerate(InteriorPoint(X, dual, context).estimates(), 1):
            self.history.record(found.objective, found.gap)
            spent = rounds >= settings.max_iter or context.expired
            if found.beta is None and not spent:
                continue
            dual.place(dual.feasible(dual.beta) if found.beta is None else found.beta)
            for w in found.weights, found.weights * (1 + MARGIN_RESERVE):
                dual.residual[:] = dual.y - X @ w
                latest = self._conclude(dual, rounds, (w, dual.beta @ X))
                if latest.certificate.converged or latest.certificate.kkt_violation > settings.tol:
                    break  # Otherwise C may be multiplying the slacks' rounding error.
            if best is None or _shortfall(latest.certificate) < _shortfall(best.certificate):
                best = latest
            goal = aim * score_unit(dual, dual.survey())
            if spent or (best.certificate.converged and best.certificate.kkt_violation <= goal):
                return best
        resolved = EPS * self._diagonal * dual.reach < settings.tol
        if best is not None and (best.certificate.converged or not resolved):
            return best
        dual.refresh(self.K)
        return None

    def _at_once(self, dual: Dual, K: KernelMatrix, aim: float) -> Solution | None:
        """Try a small problem in one round, since rounds would cost more than its steps."""
        m, settings = len(dual), self.settings
        kept = self._kept.get(K)
        K_at_once = kept if isinstance(kept, WholeMatrix) else K
        blocks = Blocks(K_at_once, m)
        if m > min(blocks.size, LAZY_BLOCK) or settings.max_iter < inf or K.context.expired:
            return None
        if not m * self._diagonal * dual.reach * EPS < aim:
            return None  # Rounding error may matter, or the dual be unbounded.
        if K not in self._blocks:
            self._blocks[K] = K_at_once.block(self.ids, blocks.lazy)
        steps = 0
        goal = aim
        for _ in range(TRIES_AT_ONCE):
            steps += dual.descend(self._blocks[K], dual.survey(), goal, step_budget(m) - steps)
            survey = self._final_survey(dual)
            allowed = aim / AIM * score_unit(dual, survey)
            excess = verdict.relative_gap(dual, survey) / settings.largest_gap
            if excess <= 1 and survey.violation <= allowed:
                break
            goal = min(AIM * allowed, survey.violation / min(max(2 * excess, 1), MOST_TIGHTENING))
        else:
            return None
        if K is not self.K:  # In float64, the steps end by computing the residuals afresh.
            self._check.run(dual, self.K, allowed, settings.largest_gap)
        solution = self._conclude(dual, int(steps > 0), survey=survey if K is self.K else None)
        found = solution.certificate
        if not (found.converged and found.kkt_violation <= allowed):
            return None
        self.history.record(found.primal, found.gap)
        return solution

    def _by_rounds(self, dual: Dual, K: KernelMatrix, aim: float) -> Solution:
        progress = Progress(dual, self._diagonal, self.settings, self.history)
        largest_gap = self.settings.largest_gap
        # Each stage starts from corrected residuals, and so has smaller changes to get wrong.
        stages = [K, K, self.K, self.K] if K is not self.K else [K, K, K]
        while stages:
            progress.aim(aim)
            kept = self._with_cache(stages[0])
            descend(kept, dual, progress)
            if isinstance(kept, CachedMatrix) and kept.quantum and kept.used:
                # Shrinking hid these from the drift's correction, and the objective needs them.
                dual.refresh(kept.K, np.flatnonzero((dual.beta != 0) & ~dual.free))
            allowed = progress.goal(dual.survey(), dual) / AIM
            self._check.run(dual, self._kept.get(self.K, self.K), allowed, largest_gap)
            survey = self._final_survey(dual)
            if progress.interrupted:
                break
            if survey.violation > allowed:
                del stages[0]
                continue
            excess = verdict.relative_gap(dual, survey) / largest_gap
            if excess <= 1 or not survey.violation:
                break
            aim *= survey.violation / allowed / min(2 * excess, MOST_TIGHTENING)
        return self._conclude(dual, progress.rounds)

    def _final_survey(self, dual: Dual) -> Survey:
        """A one-class machine takes an intercept that keeps the rows on its boundary inside."""
        survey = dual.survey()
        spare = self.settings.tol * score_unit(dual, survey) - survey.violation
        if dual.total > 0 and spare > 0:
            return survey._replace(intercept=max(survey.top + spare / 4, survey.intercept))
        return survey

    def _with_cache(self, K: KernelMatrix) -> KernelMatrix:
        """One precision at a time has the memory."""
        if K not in self._kept:
            self._kept.clear()
            self._kept[K] = cached(K, self.ids, self.settings.memory, self._fits)
        return self._kept[K]

    def _conclude(
        self,
        dual: Dual,
        rounds: int,
        weights: tuple[Array, Array] | None = None,
        survey: Survey | None = None,
    ) -> Solution:
        settings = self.settings
        survey = survey or self._final_survey(dual)
        found = verdict.certificate(
            dual, survey, settings.tol, settings.definite, weights, settings.largest_gap
        )
        spent = self.K.context.expired, rounds >= settings.max_iter
        if not (found.converged or any(spent)) and verdict.is_thin(
            dual, found.dual, self._diagonal
        ):
            found = verdict.without_margin(dual, found)
        else:
            found = explain(found, *spent)
        if note := self._check.note:
            found = replace(found, message=f"{found.message} {note}")
        w = None if weights is None else weights[0]
        square = dual.squared_norm if w is None else float(w @ w)
        rho = dual.rho(survey) if dual.homogeneous else 1.0
        return Solution(dual.beta.copy(), survey.intercept, rho, square, rounds, found, w)


def _shortfall(found: Certificate) -> tuple[bool, bool, float]:
    wide = not found.gap <= verdict.LARGEST_GAP * abs(found.primal)
    return not found.converged, wide, found.gap if wide else found.kkt_violation
