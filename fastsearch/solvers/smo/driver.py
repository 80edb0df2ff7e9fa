"""Solve one dual: in float32 while a float64 check allows it, then in float64."""

from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.svm.cache import cached
from fastsearch.problems.svm.dual import Dual
from fastsearch.problems.svm.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.smo.descent import descend
from fastsearch.solvers.smo.progress import Progress, Settings
from fastsearch.solvers.smo.selection import BLOCK

AIM = 0.75  # The share of tol that the solver takes. The rest is for rounding error.
CHECKED_ROWS = 64
CHECK_WORK = 1 << 25  # Multiply-adds that take no time to speak of.


class Solution(NamedTuple):
    beta: Array
    intercept: float
    margin: float
    rounds: int
    certificate: Certificate


def solve(
    K: KernelMatrix, dual: Dual, settings: Settings, history: History, start: Array | None = None
) -> Solution:
    """Move `dual` to its optimum, from near the multipliers `start` or else from where it is."""
    progress = Progress(dual, settings, history)
    rough = len(dual) > BLOCK and not progress.hard and K.fast is not K
    if start is not None and start.any():
        dual.restart(start, K.fast if rough else K)
    for matrix in [K.fast, K] if rough else [K]:
        progress.aim(AIM * settings.tol)
        descend(matrix, dual, progress)
        rows, error = _check(K, dual)
        doubt = 0 if rows == len(dual) else 2 * error
        if progress.interrupted or dual.survey().violation + doubt <= settings.tol:
            break
        if rows < len(dual):
            rows, error = len(dual), dual.refresh(K)
    intercept = dual.survey().intercept
    certificate = dual.certificate(intercept, settings.tol, settings.definite)
    if rows < len(dual):
        note = f"The running gradient was within {error:.1g} of float64's on {rows} sampled rows."
        certificate = replace(certificate, message=f"{certificate.message} {note}")
    certificate = explain(certificate, K.context.expired, progress.rounds >= settings.max_iter)
    square = dual.squared_norm
    margin = square**-0.5 if square > 0 else inf
    return Solution(dual.beta.copy(), intercept, margin, progress.rounds, certificate)


def solve_path(
    K: KernelMatrix, duals: list[Dual], settings: Settings, history: History
) -> list[Solution]:
    """Solve problems that differ only in C, each from the solution for the next lower C."""
    K = cached(K, duals[0].ids, settings.memory, len(duals))
    order = np.argsort([(dual.high - dual.low).max(initial=0) for dual in duals], kind="stable")
    solutions, last = {}, duals[order[0]]
    for k in order:
        duals[k].beta[:], duals[k].residual[:] = last.beta, last.residual
        solutions[k], last = solve(K, duals[k], settings, history), duals[k]
    return [solutions[k] for k in range(len(duals))]


def _check(K: KernelMatrix, dual: Dual) -> tuple[int, float]:
    """Refresh evenly spaced residuals, all if that is cheap. Return their count and worst error."""
    rows = max(int(CHECK_WORK / (K.cost * np.count_nonzero(dual.beta) + 1)), CHECKED_ROWS)
    if rows >= len(dual) or len(dual) <= BLOCK:
        return len(dual), dual.refresh(K)
    return rows, dual.refresh(K, np.arange(rows) * len(dual) // rows)
