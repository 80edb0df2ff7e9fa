"""The linear SVM, |w|^2 / 2 + C sum(hinge), with no intercept since no peer leaves it free."""

from functools import partial

import numpy as np

import fastsearch
from benchmarks.adapters import MANY, Linear, liblinear, linear
from benchmarks.datasets import made, news
from benchmarks.workload import OURS, Contender, Problem, Workload, decades


def objective(p: Problem, answer: Linear) -> float:
    w, _ = answer
    return w @ w / 2 + p.C * np.maximum(0, 1 - p.y * (p.X @ w)).sum()


def ours(p: Problem, tol: float) -> Linear:
    model = fastsearch.LinearSVC(C=p.C, loss="hinge", fit_intercept=False, tol=tol)
    return linear(model.fit(p.X, p.y))


def sklearn(p: Problem, tol: float) -> Linear:
    from sklearn.svm import LinearSVC

    model = LinearSVC(C=p.C, loss="hinge", fit_intercept=False, tol=tol, max_iter=MANY)
    return linear(model.fit(p.X, p.y))


def rehline(p: Problem, tol: float) -> Linear:
    from rehline import plq_Ridge_Classifier

    options = {"C": p.C, "fit_intercept": False, "tol": tol, "max_iter": MANY}
    return linear(plq_Ridge_Classifier(loss={"name": "svm"}, **options).fit(p.X, p.y))


TOLERANCES = decades(1, 6)
SKLEARN = Contender("scikit-learn", sklearn, TOLERANCES)
LIBLINEAR = [liblinear(3, intercept=False, threads=threads) for threads in (2, 1)]
workload = partial(
    Workload, ours=Contender(OURS, ours, TOLERANCES), judge=objective, accuracy=1e-4, race="core"
)

WORKLOADS = [
    workload(
        "hinge-dense",
        "made(100000, 100, 30), C = 0.1",
        lambda seed: Problem(*made(100_000, 100, 30, classes=True, seed=seed), C=0.1),
        peers=[Contender("rehline", rehline, TOLERANCES), *LIBLINEAR, SKLEARN],
    ),
    workload(
        "hinge-news",
        "news, C = 1",
        lambda seed: Problem(*news(seed=seed), C=1),
        peers=[*LIBLINEAR, SKLEARN],
    ),
]
