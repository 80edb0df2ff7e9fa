"""Fits on Dask workers, with no intercept, since dask-glm would penalise it.

A cluster's heartbeats would disturb other races, so this module's name sorts last.
"""

from functools import partial

import numpy as np

import fastsearch
from benchmarks.adapters import Linear, linear
from benchmarks.cluster import scattered
from benchmarks.datasets import made
from benchmarks.families import lasso, logistic
from benchmarks.workload import OURS, Contender, Problem, Workload, decades

SHAPE = 500_000, 100, 25
MAX_ITER = 10_000


def on_workers(p: Problem) -> Problem:
    """dask-glm's classes are 0 and 1."""
    y = (p.y + 1) / 2 if hasattr(p, "C") else p.y
    return p.replace(X=scattered(p.X), y=scattered(y))


def our_lasso(p: Problem, tol: float) -> Linear:
    return linear(fastsearch.Lasso(p.alpha, fit_intercept=False, tol=tol).fit(p.X, p.y))


def our_logistic(p: Problem, tol: float) -> Linear:
    return linear(fastsearch.LogisticRegression(C=p.C, fit_intercept=False, tol=tol).fit(p.X, p.y))


def dask_glm(p: Problem, tol: float, solver: str) -> Linear:
    """Its losses are sums, and its squares are not halved. Its `newton` ignores the penalty."""
    from dask_glm import algorithms, families

    m = p.X.shape[0]
    rho = m / 100 if hasattr(p, "C") else m / 8  # ADMM does best near one chunk's curvature.
    if hasattr(p, "C"):
        model = {"family": families.Logistic, "regularizer": "l2", "lamduh": 1 / p.C}
    else:
        model = {"family": families.Normal, "regularizer": "l1", "lamduh": 2 * m * p.alpha}
    stop = {
        "admm": {"abstol": tol / 100, "reltol": tol, "rho": rho},
        "lbfgs": {"tol": tol * m},
    }.get(solver, {"tol": tol})
    solve = getattr(algorithms, solver)
    return np.asarray(solve(p.X, p.y, max_iter=MAX_ITER, normalize=False, **model, **stop)), 0.0


def peer(solver: str, tolerances: list[float]) -> Contender:
    return Contender("dask-glm", partial(dask_glm, solver=solver), tolerances, on_workers, solver)


WORKLOADS = [
    Workload(
        "dask-lasso",
        "made(500000, 100, 25) in 8 chunks on 2 workers, alpha / 100",
        lambda seed: lasso.single(made(*SHAPE, seed=seed), 100),
        ours=Contender(OURS, our_lasso, decades(1, 9), on_workers),
        peers=[peer("proximal_grad", decades(6, 12)), peer("admm", decades(1, 7))],
        judge=lasso.objective,
    ),
    Workload(
        "dask-logistic",
        "made(500000, 100, 25) in 8 chunks on 2 workers, C = 1",
        lambda seed: logistic.l2(made(*SHAPE, classes=True, seed=seed), 1),
        ours=Contender(OURS, our_logistic, decades(1, 9), on_workers),
        peers=[
            peer("lbfgs", decades(3, 9)),
            peer("newton", decades(0, 6)),
            peer("admm", decades(1, 7)),
        ],
        judge=logistic.objective,
    ),
]
