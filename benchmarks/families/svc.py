"""The dual of the SVC with a Gaussian kernel: a'Qa / 2 - sum(a), with 0 <= a <= C and y'a = 0."""

from functools import partial
from typing import Any

import numpy as np

import fastsearch
from benchmarks.datasets import adult, letter, mnist, rings
from benchmarks.workload import OURS, Contender, Problem, Workload, decades

Dual = tuple[np.ndarray, np.ndarray]  # the support vectors' rows, and y * a on them
SLACK = 1e-6  # of C: how far rounding may take an answer out of the constraints


def objective(p: Problem, answer: Dual) -> float:
    support, signed = answer
    a = signed * p.y[support]
    if max(-a.min(), a.max() - p.C, abs(signed.sum()) / len(a) ** 0.5) > SLACK * p.C:
        return np.inf
    gamma = 1 / (p.X.shape[1] * p.X.var()) if p.gamma == "scale" else p.gamma
    S = p.X[support]
    norms = np.square(S).sum(axis=1)
    quadratic = 0.0
    for rows in np.array_split(np.arange(len(a)), 1 + len(a) // 64):
        K = np.exp(-gamma * (norms[rows, None] + norms - 2 * S[rows] @ S.T))
        quadratic += signed[rows] @ K @ signed
    return quadratic / 2 - a.sum()


def fit(SVC: Any, p: Problem, tol: float, **options: Any) -> Dual:
    model = SVC(C=p.C, gamma=p.gamma, tol=tol, **options).fit(p.X, p.y)
    return model.support_, np.ravel(model.dual_coef_)


def ours(p: Problem, tol: float) -> Dual:
    return fit(fastsearch.SVC, p, tol)


def intelex(p: Problem, tol: float) -> Dual:
    from sklearnex.svm import SVC

    return fit(SVC, p, tol, cache_size=2000)


def sklearn(p: Problem, tol: float) -> Dual:
    from sklearn.svm import SVC

    return fit(SVC, p, tol, cache_size=2000)


TOLERANCES = decades(3, 4)
workload = partial(
    Workload,
    ours=Contender(OURS, ours, TOLERANCES),
    peers=[
        Contender("scikit-learn-intelex", intelex, TOLERANCES),
        Contender("scikit-learn", sklearn, TOLERANCES),
    ],
    judge=objective,
    accuracy=1e-4,
    patience=90,
    core=True,
)

WORKLOADS = [
    workload(
        "svc-rings",
        'rings(20000, 50), C = 10, gamma "scale"',
        lambda seed: Problem(*rings(20_000, 50, seed=seed), C=10, gamma="scale"),
        target=5,
    ),
    workload(
        "svc-adult",
        "a9a, C = 1, gamma 0.05",
        lambda seed: Problem(*adult(), C=1, gamma=0.05),
        target=4,
    ),
    workload(
        "svc-letter",
        "letter, C = 10, gamma 0.25",
        lambda seed: Problem(*letter(), C=10, gamma=0.25),
        target=8,
    ),
    workload(
        "svc-mnist",
        'mnist5k, C = 10, gamma "scale"',
        lambda seed: Problem(*mnist(), C=10, gamma="scale"),
        target=2.5,
    ),
]
