"""Tables and timing for the plain functions' races. Run as a module, it prints NIST's tables:
`FASTSEARCH_DATA=... python -m benchmarks.optimize.tables`."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import scipy.optimize

import fastsearch
from benchmarks.optimize.nist import MODELS, Regression

# Every method of SciPy's that runs without derivatives, at its defaults and with tight settings.
SCIPY_METHODS = "Nelder-Mead Powell CG BFGS L-BFGS-B TNC SLSQP trust-constr COBYLA COBYQA"
TIGHT = {"tol": 1e-14, "options": {"maxiter": 5000}}
SLOW = ("CG", "COBYLA", "COBYQA", "trust-constr")  # These run at their defaults alone.


def table(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def geometric_mean(ratios: Any) -> str:
    return f"{np.exp(np.log(ratios).mean()):.2f}" if len(ratios) else ""


def best_times(*calls: Callable[[], Any], seconds: float = 0.2) -> tuple[list[float], list[Any]]:
    """Each call's best time and answer. They take turns, up to 50 times, for about `seconds`."""
    times: list[list[float]] = [[] for _ in calls]
    answers = [None] * len(calls)
    while len(times[0]) < 50 and sum(map(sum, times)) < (seconds if len(times[0]) > 1 else 1):
        for k, call in enumerate(calls):
            start = perf_counter()
            answers[k] = call()
            times[k].append(perf_counter() - start)
    return [min(each) for each in times], answers


def nist_table(data: Path) -> str:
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
    totals = table(["solver", "runs of 54 with 4 digits", "successes at a non-minimum"], summary)
    header = ["problem", "fastsearch, start 1", "start 2", f"{best}, start 1", "start 2"]
    return f"{totals}\n\n{table(header, np.column_stack([list(MODELS), *cells]))}"


def _cell(digits: float, result: Any) -> str:
    return f"{digits:.1f}" + ("" if result.success else " (failed)")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # Starts this far off overflow.
    print(nist_table(Path(os.environ["FASTSEARCH_DATA"])))
