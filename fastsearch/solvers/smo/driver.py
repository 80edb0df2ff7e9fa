"""Solve one dual: in float32 while a float64 check allows it, then in float64."""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from fastsearch.problems.certificate import Certificate, explain
from fastsearch.problems.svm.dual import Dual
from fastsearch.problems.svm.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.smo.descent import BLOCK, Descent

AIM = 0.7  # The share of tol that the solver takes. The rest is for rounding error.
CHECKED_ROWS = 64
CHECK_WORK = 1 << 27  # Multiply-adds that take no time to speak of.


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: float = inf
    shrinking: bool = True
    definite: bool = True


class Solution(NamedTuple):
    intercept: float
    margin: float
    rounds: int
    certificate: Certificate


def solve(
    K: KernelMatrix, dual: Dual, start: Array | None, settings: Settings, history: History
) -> Solution:
    """Move `dual` to its optimum, from near the multipliers `start` or else from where it is."""
    descent = Descent(dual, settings.max_iter, settings.shrinking, history)
    rough = len(dual) > BLOCK and not descent.hard and K.fast is not K
    if start is not None and start.any():
        dual.restart(start, K.fast if rough else K)
    for matrix in [K.fast, K] if rough else [K]:
        descent.run(matrix, dual, AIM * settings.tol)
        rows, error = _check(K, dual)
        doubt = 0 if rows == len(dual) else 3 * error
        if descent.interrupted or dual.survey().violation + doubt <= settings.tol:
            break
        if rows < len(dual):
            rows, error = len(dual), dual.refresh(K)
    intercept = dual.survey().intercept
    certificate = dual.certificate(intercept, settings.tol, settings.definite)
    if rows < len(dual):
        note = f"The running gradient was within {error:.1g} of float64's on {rows} sampled rows."
        certificate = replace(certificate, message=f"{certificate.message} {note}")
    certificate = explain(certificate, K.context.expired, descent.rounds >= settings.max_iter)
    square = dual.squared_norm
    return Solution(intercept, square**-0.5 if square > 0 else inf, descent.rounds, certificate)


def _check(K: KernelMatrix, dual: Dual) -> tuple[int, float]:
    """Refresh evenly spaced residuals, all if that is cheap. Return their count and worst error."""
    rows = max(int(CHECK_WORK / (K.cost * np.count_nonzero(dual.beta) + 1)), CHECKED_ROWS)
    if rows >= len(dual) or len(dual) <= BLOCK:
        return len(dual), dual.refresh(K)
    return rows, dual.refresh(K, np.arange(rows) * len(dual) // rows)
