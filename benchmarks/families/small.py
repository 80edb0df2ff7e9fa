"""Calls so small that Python is most of their time, each made many times, at the defaults."""

from functools import partial
from typing import Any

import numpy as np

import fastsearch
from benchmarks.datasets import made, public, standardised
from benchmarks.workload import OURS, Contender, Problem, Workload

CALLS = 100


def lasso_fits(Lasso: Any, p: Problem) -> np.ndarray:
    for _ in range(CALLS):
        model = Lasso(0.1).fit(p.X, p.y)
    return model.coef_


def sklearn_lasso_fits(p: Problem, _: None) -> np.ndarray:
    from sklearn.linear_model import Lasso

    return lasso_fits(Lasso, p)


def letters(seed: int) -> Problem:
    X, y = public("letter")
    return Problem(standardised(X)[:3000], y[:3000])


def our_svc(p: Problem) -> Problem:
    return p.replace(model=fastsearch.SVC().fit(p.X, p.y))


def sklearn_svc(p: Problem) -> Problem:
    from sklearn.svm import SVC

    return p.replace(model=SVC().fit(p.X, p.y))


def row_by_row(p: Problem, _: None) -> list:
    return [p.model.predict(p.X[i : i + 1]) for i in range(CALLS)]


predictor = partial(Contender, solve=row_by_row)

WORKLOADS = [
    Workload(
        "lasso-small",
        f"{CALLS} fits on made(100, 20, 5), alpha 0.1",
        lambda seed: Problem(*made(100, 20, 5, seed=seed)),
        ours=Contender(OURS, lambda p, _: lasso_fits(fastsearch.Lasso, p)),
        peers=[Contender("scikit-learn", sklearn_lasso_fits)],
    ),
    Workload(
        "svc-one-row",
        f"{CALLS} single rows through an SVC of 3,000 rows of letter, 26 classes",
        letters,
        ours=predictor(OURS, prepare=our_svc),
        peers=[predictor("scikit-learn", prepare=sklearn_svc)],
    ),
]
