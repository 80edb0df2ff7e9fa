"""Constrained `minimize` beside SLSQP: `python -m benchmarks.optimize.constrained`."""

from functools import partial

import numpy as np
import scipy.optimize

from benchmarks.optimize import designs
from benchmarks.optimize.hock_schittkowski import PROBLEMS
from benchmarks.optimize.tables import best_times, geometric_mean, table
from fastsearch import minimize

SOLVERS = minimize, partial(scipy.optimize.minimize, method="SLSQP")
ACCURACY = 1e-6
SPRING_STARTS = 40


def hock_schittkowski_table() -> str:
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
    rows.append(
        ["all", f"{solved[0]} solved", f"{before} x", f"{whole} x", f"{solved[1]} solved", "1 x"]
    )
    header = ["problem", "error", "values before the check", "with it", "SLSQP's error", "values"]
    return table(header, rows)


def spring_table() -> str:
    box = designs.SPRING_BOUNDS
    starts = np.random.default_rng(0).uniform(box.lb, box.ub, (SPRING_STARTS, 3))
    weights = np.array([[solve(**designs.spring(x0)).fun for solve in SOLVERS] for x0 in starts])
    counts = (np.abs(weights / designs.SPRING_WEIGHT - 1) <= 1e-4).sum(axis=0)
    return table(["starts", "reach the lightest spring", "SLSQP's"], [[SPRING_STARTS, *counts]])


def variance_table() -> str:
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
        rows.append(
            [name, f"{1e3 * own:.0f}", f"{1e3 * other:.0f}", f"{excess:.0e}", f"{other / own:.1f}"]
        )
    return table(["covariance of 200 assets", "ms", "SLSQP's ms", "its excess", "ratio"], rows)


if __name__ == "__main__":
    print(hock_schittkowski_table(), spring_table(), variance_table(), sep="\n\n")
