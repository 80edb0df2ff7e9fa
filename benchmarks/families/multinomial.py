"""Logistic regression with several classes: C sum(log loss) + |W|^2 / 2, with free intercepts."""

from functools import partial

import numpy as np
from scipy.special import logsumexp

import fastsearch
from benchmarks.adapters import MANY
from benchmarks.datasets import newsgroups, public
from benchmarks.workload import OURS, Contender, Problem, Workload, decades

Answer = tuple[np.ndarray, np.ndarray]


def digits(seed: int) -> Problem:
    X, y = public("mnist5k")
    return Problem(X / 255, y, C=1.0)


def objective(p: Problem, answer: Answer) -> float:
    W, b = answer
    z, labels = p.X @ W.T + b, np.unique(p.y, return_inverse=True)[1]
    return p.C * (logsumexp(z, axis=1) - z[np.arange(len(z)), labels]).sum() + (W * W).sum() / 2


def ours(p: Problem, tol: float) -> Answer:
    model = fastsearch.LogisticRegression(C=p.C, tol=tol).fit(p.X, p.y)
    return model.coef_, model.intercept_


def sklearn_fit(p: Problem, tol: float, solver: str) -> Answer:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=p.C, solver=solver, tol=tol, max_iter=MANY).fit(p.X, p.y)
    return model.coef_, model.intercept_


def sklearn(solver: str, loosest: int) -> Contender:
    solve = partial(sklearn_fit, solver=solver)
    return Contender("scikit-learn", solve, decades(loosest, 10), variant=solver)


workload = partial(Workload, ours=Contender(OURS, ours, decades(1, 9)), judge=objective, target=2)

WORKLOADS = [
    workload(
        "multinomial-mnist",
        "mnist5k / 255, 10 classes, C = 1",
        digits,
        peers=[sklearn("newton-cg", 3), sklearn("lbfgs", 3)],
    ),
    workload(
        "multinomial-news",
        "news, 20 classes, C = 10",
        lambda seed: Problem(*newsgroups(seed=seed), C=10.0),
        peers=[sklearn("newton-cg", 4), sklearn("sag", 1), sklearn("lbfgs", 4)],
    ),
]
