"""NIST's nonlinear regressions, by `minimize` and by SciPy's methods."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.optimize

import fastsearch
from benchmarks.optimize.nist import MODELS, Regression
from benchmarks.optimize.timing import Tables
from benchmarks.report import table

# Every method of SciPy's that runs without derivatives, at its defaults and with tight settings.
SCIPY_METHODS = "Nelder-Mead Powell CG BFGS L-BFGS-B TNC SLSQP trust-constr COBYLA COBYQA"
TIGHT = {"tol": 1e-14, "options": {"maxiter": 5000}}
SLOW = ("CG", "COBYLA", "COBYQA", "trust-constr")  # These run at their defaults alone.


def race() -> Tables:
    data = Path(os.environ["FASTSEARCH_DATA"])
    warnings.simplefilter("ignore")  # Starts this far off overflow.
    problems = [Regression.read(data, name) for name in MODELS]
    runs = [(problem, start) for problem in problems for start in problem.starts]
    results = {"fastsearch": [fastsearch.minimize(p.squares, start) for p, start in runs]}
    for method in SCIPY_METHODS.split():
        settings = {method: {}} if method in SLOW else {method: {}, f"{method}, tight": TIGHT}
        for name, extra in settings.items():
            results[name] = [
                scipy.optimize.minimize(p.squares, start, method=method, **extra)
                for p, start in runs
            ]
    digits: dict[str, Any] = {}
    summary: list[Any] = []
    for name, found in results.items():
        pairs = [(p, result) for (p, _), result in zip(runs, found, strict=True)]
        digits[name] = np.array([p.digits(result.x) for p, result in pairs])
        false = sum(result.success and not p.is_local_minimum(result.x) for p, result in pairs)
        summary.append([name, (digits[name] >= 4).sum(), false])
    summary.sort(key=lambda row: -row[1])
    best = next(row[0] for row in summary if row[0] != "fastsearch")
    cells = [
        np.reshape([_cell(*run) for run in zip(digits[name], results[name], strict=True)], (-1, 2))
        for name in ("fastsearch", best)
    ]
    totals = table(["solver", "runs of 54 with 4 digits", "false successes"], summary)
    header = ["problem", "fastsearch, start 1", "start 2", f"{best}, start 1", "start 2"]
    return Tables(totals, table(header, np.column_stack([list(MODELS), *cells])))


def _cell(digits: float, result: Any) -> str:
    return f"{digits:.1f}" + ("" if result.success else " (failed)")
