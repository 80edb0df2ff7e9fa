"""Constrained `minimize` beside SLSQP."""

from functools import partial
from typing import Any

import numpy as np
import scipy.optimize

from benchmarks.optimize import designs
from benchmarks.optimize.hock_schittkowski import PROBLEMS
from benchmarks.optimize.timing import Tables, best_times, geometric_mean
from benchmarks.report import table
from fastsearch import minimize

SOLVERS = minimize, partial(scipy.optimize.minimize, method="SLSQP")
ACCURACY = 1e-6
SPRING_STARTS = 40


def hock_schittkowski() -> tuple[list[list[Any]], str]:
    """Two rows of the summary, and a table of the problems."""
    rows, ratios, solved = [], [], np.zeros(2, int)
    for number, problem in PROBLEMS.items():
        ours, theirs = (solve(**problem.arguments()) for solve in SOLVERS)
        errors = [max(problem.error(r.x), problem.violation(r.x)) for r in (ours, theirs)]
        solved += np.array(errors) <= ACCURACY
        ratios.append([ours.nfev_search / theirs.nfev, ours.nfev / theirs.nfev])
        rows.append(
            [
                number,
                f"{errors[0]:.0e}",
                ours.nfev_search,
                ours.nfev,
                f"{errors[1]:.0e}",
                theirs.nfev,
            ]
        )
    before, whole = map(geometric_mean, np.transpose(ratios))
    summary = [
        [f"{len(rows)} of Hock and Schittkowski's, with no derivatives: solved to 1e-6", *solved],
        ["their values of the objective: before the check; with it", f"{before}; {whole}", 1],
    ]
    header = ["problem", "error", "values before the check", "with it", "SLSQP's error", "values"]
    return summary, table(header, rows)


def spring() -> list[Any]:
    box = designs.SPRING_BOUNDS
    starts = np.random.default_rng(0).uniform(box.lb, box.ub, (SPRING_STARTS, 3))
    weights = np.array([[solve(**designs.spring(x0)).fun for solve in SOLVERS] for x0 in starts])
    counts = (np.abs(weights / designs.SPRING_WEIGHT - 1) <= 1e-4).sum(axis=0)
    return [f"a spring design: random starts of {SPRING_STARTS} that reach the optimum", *counts]


def variances() -> list[list[str]]:
    rng = np.random.default_rng(0)
    F = rng.normal(size=(200, 5))
    covariances = {
        "a market and ten factors": designs.covariance(200),
        "five factors": F @ F.T + np.diag(rng.uniform(0.1, 1, 200)),
        "independent": np.cov(rng.normal(size=(200, 400))),
    }
    rows = []
    for name, C in covariances.items():
        calls = [partial(solve, **designs.minimum_variance(C)) for solve in SOLVERS]
        (own, other), (ours, theirs) = best_times(*calls, seconds=1)
        excess = theirs.fun / ours.fun - 1
        times = f"{1e3 * own:.0f} ms", f"{1e3 * other:.0f} ms, {excess:.0e} above ours"
        rows.append([f"minimum variance of 200 assets: {name}", *times])
    return rows


def race() -> Tables:
    summary, details = hock_schittkowski()
    header = ["problems", "fastsearch", f"SLSQP of SciPy {scipy.__version__}"]
    return Tables(table(header, [*summary, spring(), *variances()]), details)
