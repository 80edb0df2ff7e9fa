"""Regenerate the tables of the manual: `FASTSEARCH_DATA=... python -m benchmarks.optimize.tables`.

Each table replaces the text between its two comments in its page.
"""

import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.optimize

import fastsearch
from benchmarks.optimize.hock_schittkowski import PROBLEMS
from benchmarks.optimize.nist import MODELS, Regression

DOCS = Path(__file__).parents[2] / "docs"

# Every method of SciPy's that runs without derivatives, at its defaults and with tight settings.
SCIPY_METHODS = "Nelder-Mead Powell CG BFGS L-BFGS-B TNC SLSQP trust-constr COBYLA COBYQA"
TIGHT = {"tol": 1e-14, "options": {"maxiter": 5000}}
SLOW = ("CG", "COBYLA", "COBYQA", "trust-constr")  # These run at their defaults alone.


def table(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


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


def hock_schittkowski_table() -> str:
    rows = []
    for number, problem in PROBLEMS.items():
        ours = fastsearch.minimize(**problem.arguments())
        theirs = scipy.optimize.minimize(**problem.arguments(), method="SLSQP")
        row = [number, f"{problem.optimum:.10g}"]
        for result in (ours, theirs):
            error = f"{problem.error(result.x):.0e}" + ("" if result.success else " (failed)")
            row += [error, f"{problem.violation(result.x):.0e}", result.nfev]
        rows.append(row)
    columns = ["violation", "values"]
    return table(
        ["problem", "optimum", "fastsearch: error", *columns, "SLSQP: error", *columns], rows
    )


def _cell(digits: float, result: Any) -> str:
    return f"{digits:.1f}" + ("" if result.success else " (failed)")


def _replace(page: Path, text: str) -> None:
    between = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: f"\n{text}\n\n", page.read_text()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # Starts this far off overflow.
    _replace(DOCS / "duality.md", hock_schittkowski_table())
    _replace(DOCS / "search-methods.md", nist_table(Path(os.environ["FASTSEARCH_DATA"])))
