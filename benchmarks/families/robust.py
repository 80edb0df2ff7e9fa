"""Quantile regression: the mean pinball loss, with an intercept and no penalty."""

import numpy as np
from scipy import linalg

import fastsearch
from benchmarks.adapters import Linear, linear
from benchmarks.datasets import made
from benchmarks.workload import OURS, Contender, Problem, Workload, decades


def objective(p: Problem, answer: Linear) -> float:
    w, b = answer
    r = p.y - p.X @ w - b
    return np.maximum(p.quantile * r, (p.quantile - 1) * r).mean()


def ours(p: Problem, tol: float) -> Linear:
    return linear(fastsearch.QuantileRegressor(quantile=p.quantile, alpha=0, tol=tol).fit(p.X, p.y))


def with_ones(p: Problem) -> Problem:
    return p.replace(X=np.column_stack([p.X, np.ones(len(p.y))]))


def pyfixest(p: Problem, tol: float) -> Linear:
    from pyfixest.estimation.quantreg.frisch_newton_ip import frisch_newton_solver

    A = p.X.T
    factor = linalg.cholesky(A @ A.T, lower=True)
    whitened = linalg.solve_triangular(factor, A, lower=True, check_finite=False)
    b = (1 - p.quantile) * A.sum(axis=1)
    ones = np.ones(len(p.y))
    coef = frisch_newton_solver(A, b, -p.y, ones, p.quantile, tol, 1000, factor, whitened)[
        0
    ].ravel()
    return coef[:-1], coef[-1]


def statsmodels(p: Problem, tol: float) -> Linear:
    from statsmodels.regression.quantile_regression import QuantReg

    coef = QuantReg(p.y, p.X).fit(p.quantile, p_tol=tol).params
    return coef[:-1], coef[-1]


WORKLOADS = [
    Workload(
        "quantile-tall",
        "made(100000, 30, 10), quantile 0.9",
        lambda seed: Problem(*made(100_000, 30, 10, seed=seed), quantile=0.9),
        ours=Contender(OURS, ours, decades(4, 9)),
        peers=[
            Contender("pyfixest", pyfixest, decades(-1, 8), with_ones),
            Contender("statsmodels", statsmodels, decades(2, 8), with_ones),
        ],
        judge=objective,
        race="field",
    )
]
