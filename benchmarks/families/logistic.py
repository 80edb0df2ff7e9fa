"""Logistic regression: C sum(log loss) plus |w|^2 / 2 or |w|_1, with a free intercept."""

from functools import partial

import numpy as np

import fastsearch
from benchmarks.adapters import (
    MANY,
    SHORT_PATH,
    Linear,
    adelie_path,
    last_of_path,
    liblinear,
    linear,
)
from benchmarks.datasets import Data, made, news
from benchmarks.workload import OURS, Contender, Problem, Workload, by_columns, decades


def l2(data: Data, C: float) -> Problem:
    return Problem(*data, C=C, l1_ratio=0.0)


def l1(data: Data, divisor: float) -> Problem:
    """The problem whose C is `divisor` times the largest that gives w = 0."""
    X, y = data
    return Problem(X, y, C=float(divisor / np.abs(X.T @ (y - y.mean()) / 2).max()), l1_ratio=1.0)


def objective(p: Problem, answer: Linear) -> float:
    w, b = answer
    penalty = p.l1_ratio * np.abs(w).sum() + (1 - p.l1_ratio) * (w @ w) / 2
    return p.C * np.logaddexp(0, -p.y * (p.X @ w + b)).sum() + penalty


def ours(p: Problem, tol: float) -> Linear:
    return linear(fastsearch.LogisticRegression(C=p.C, l1_ratio=p.l1_ratio, tol=tol).fit(p.X, p.y))


def sklearn_fit(p: Problem, tol: float, solver: str) -> Linear:
    from sklearn.linear_model import LogisticRegression

    return linear(LogisticRegression(C=p.C, solver=solver, tol=tol, max_iter=MANY).fit(p.X, p.y))


def sklearn(solver: str) -> Contender:
    solve = partial(sklearn_fit, solver=solver)
    return Contender("scikit-learn", solve, decades(1, 10), variant=solver)


def skglm(p: Problem, tol: float) -> Linear:
    from skglm import SparseLogisticRegression

    alpha = 1 / (p.C * len(p.y))
    return linear(SparseLogisticRegression(alpha, tol=tol * alpha, max_iter=1000).fit(p.X, p.y))


def adelie(p: Problem, tol: float) -> Linear:
    from adelie.glm import binomial

    alphas = SHORT_PATH / (p.C * len(p.y))
    return last_of_path(adelie_path(p.X, binomial((p.y + 1) / 2), alphas, tol, irls_tol=tol))


TOLERANCES = decades(1, 9)
LIBLINEAR = liblinear(0, intercept=True)
L1_PEERS = [
    Contender("skglm", skglm, TOLERANCES, by_columns),
    liblinear(6, intercept=True),
    Contender("adelie", adelie, decades(4, 14), by_columns),
]
workload = partial(Workload, ours=Contender(OURS, ours, TOLERANCES), judge=objective, race="core")

WORKLOADS = [
    workload(
        "logistic-tall",
        "made(200000, 200, 50), C = 1",
        lambda seed: l2(made(200_000, 200, 50, classes=True, seed=seed), 1),
        peers=[sklearn("lbfgs"), sklearn("newton-cholesky"), LIBLINEAR],
    ),
    workload(
        "logistic-news",
        "news, C = 10",
        lambda seed: l2(news(seed=seed), 10),
        peers=[LIBLINEAR, sklearn("newton-cg"), sklearn("lbfgs")],
    ),
    workload(
        "logistic-l1-wide",
        "made(2000, 10000, 100), alpha / 50",
        lambda seed: l1(made(2000, 10_000, 100, classes=True, seed=seed), 50),
        peers=L1_PEERS,
    ),
    workload(
        "logistic-l1-news",
        "news, alpha / 100",
        lambda seed: l1(news(seed=seed), 100),
        ours=Contender(OURS, ours, TOLERANCES, by_columns),
        peers=L1_PEERS,
    ),
]
