"""Solve one dual: in float32 while a float64 check allows it, then in float64."""

from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.kernel.cache import cached
from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.smo.descent import STEPS, descend
from fastsearch.solvers.smo.progress import Progress, Settings
from fastsearch.solvers.smo.selection import BLOCK

AIM = 0.7  # The share of tol that the solver takes. The rest is for rounding error.
DOUBT = 3  # The violation's error, in units of the largest one sampled.
EPSILON = float(np.finfo(float).eps)
CHECKED_ROWS = 64
CHECK_WORK = 1 << 25  # Multiply-adds that take no time to speak of.


class Solution(NamedTuple):
    beta: Array
    intercept: float
    margin: float
    rounds: int
    certificate: Certificate


class Solver:
    """For duals over the variables `ids` of K. Kept kernel values serve `fits` of them."""

    def __init__(
        self, K: KernelMatrix, ids: Array, settings: Settings, history: History, fits: int = 1
    ) -> None:
        self.K, self.settings, self.history = K, settings, history
        self._cache = partial(cached, ids=ids, memory=settings.memory, fits=fits)
        self._kept: dict[KernelMatrix, KernelMatrix] = {}
        self._rows, self._error = 0, 0.0  # The last check's size, and the residuals' error.

    def solve(self, dual: Dual, start: Array | None = None) -> Solution:
        """Move `dual` to its optimum, from near the multipliers `start` or from where it is."""
        K, tol = self.K, self.settings.tol
        rough = len(dual) > BLOCK and not dual.hard and K.fast is not K
        stages = [K.fast if rough else K, K, K]  # Each starts from the last one's fresh residuals.
        if start is not None and start.any():
            dual.restart(start, self._with_cache(stages[0]))
        if self.settings.brief and (solution := self._at_once(dual)):
            return solution
        progress = Progress(dual, self.settings, self.history)
        for stage in stages:
            progress.aim(AIM * tol)
            descend(self._with_cache(stage), dual, progress)
            self._check(dual, _sample_size(K, dual))
            if progress.interrupted:
                break
            if self._rows < len(dual) and dual.survey().violation + DOUBT * self._error > tol:
                self._check(dual, len(dual))
            if dual.survey().violation <= tol:
                break
        return self._conclude(dual, progress)

    def path(self, duals: list[Dual]) -> list[Solution]:
        """Solve problems that differ only in C, each from the solution for the next lower C."""
        order = np.argsort([dual.reach for dual in duals], kind="stable")
        solutions, last = {}, duals[order[0]]
        for k in order:
            duals[k].beta[:], duals[k].residual[:] = last.beta, last.residual
            solutions[k], last = self.solve(duals[k]), duals[k]
        return [solutions[k] for k in range(len(duals))]

    def _at_once(self, dual: Dual) -> Solution | None:
        """Try a small problem in one round, since rounds would cost more than its steps."""
        m, settings = len(dual), self.settings
        if not 0 < m <= BLOCK or settings.max_iter < inf or self.K.context.expired:
            return None
        block = self.K.square(dual.ids)
        if not abs(float(block.trace())) * dual.reach < settings.tol / EPSILON:
            return None  # Rounding error may matter, or the dual be unbounded.
        goal, budget = AIM * settings.tol, STEPS * m
        moved = dual.kernels.descend(block, dual.state, dual.epsilon, 1.0, goal, budget) > 0
        np.subtract(dual.y, np.vecdot(block[:, :m], dual.beta), out=dual.residual)
        survey = dual.survey()
        if not survey.violation <= settings.tol:
            return None
        certificate = dual.certificate(survey.intercept, settings.tol, settings.definite)
        self.history.record(certificate.primal, certificate.primal - survey.value)
        return Solution(dual.beta.copy(), survey.intercept, dual.margin, int(moved), certificate)

    def _with_cache(self, K: KernelMatrix) -> KernelMatrix:
        """One precision at a time has the memory."""
        if K not in self._kept:
            self._kept.clear()
            self._kept[K] = self._cache(K)
        return self._kept[K]

    def _check(self, dual: Dual, rows: int) -> None:
        """Refresh that many residuals. The others keep the errors seen so far along a path."""
        places = slice(None) if rows == len(dual) else np.arange(rows) * len(dual) // rows
        error = dual.refresh(self._kept.get(self.K, self.K), places)
        self._rows, self._error = rows, max(self._error, error) if rows < len(dual) else 0.0

    def _conclude(self, dual: Dual, progress: Progress) -> Solution:
        settings, intercept = self.settings, dual.survey().intercept
        certificate = dual.certificate(intercept, settings.tol, settings.definite)
        certificate = explain(
            certificate, self.K.context.expired, progress.rounds >= settings.max_iter
        )
        if self._rows < len(dual):
            sample = f"float64's on {self._rows} sampled rows"
            note = f"Its running gradient is within {self._error:.1g} of {sample}."
            certificate = replace(certificate, message=f"{certificate.message} {note}")
        return Solution(dual.beta.copy(), intercept, dual.margin, progress.rounds, certificate)


def _sample_size(K: KernelMatrix, dual: Dual) -> int:
    """How many residuals to check: all of them, if that is cheap."""
    work = K.cost * np.count_nonzero(dual.beta) * len(dual)
    return len(dual) if len(dual) <= BLOCK or work <= CHECK_WORK else CHECKED_ROWS
