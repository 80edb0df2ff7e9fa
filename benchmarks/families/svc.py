"""The duals of the kernel machines, with a Gaussian kernel.

The SVC's is a'Qa / 2 - sum(a), with 0 <= a <= C and y'a = 0, summed over the pairs of classes.
The SVR's is v'Kv / 2 - y'v + epsilon |v|_1, with |v| <= C and sum(v) = 0.
"""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

import fastsearch
from benchmarks.datasets import adult, letter, mnist, news, public, rings, standardised
from benchmarks.workload import OURS, Contender, Problem, Workload, decades

Dual = tuple[np.ndarray, np.ndarray]  # `support_` and `dual_coef_`
SLACK = 1e-6  # of C: how far rounding may take an answer out of the constraints
EPSILON = 0.1  # the SVR's default
BLOCK = 256  # rows of the kernel matrix at a time


def quadratic(p: Problem, rows: np.ndarray, v: np.ndarray) -> float:
    """v'Kv / 2 on those rows, or inf if v is outside the box or does not sum to zero."""
    if max(np.abs(v).max() - p.C, abs(v.sum()) / len(v) ** 0.5) > SLACK * p.C:
        return np.inf
    gamma = 1 / (p.X.shape[1] * p.X.var()) if p.gamma == "scale" else p.gamma
    S = p.X[rows]
    norms = sparse.linalg.norm(S, axis=1) ** 2 if sparse.issparse(S) else np.square(S).sum(axis=1)
    total = 0.0
    for start in range(0, len(v), BLOCK):
        block = slice(start, start + BLOCK)
        K = np.exp(
            -gamma * (norms[block, None] + norms[start:] - 2 * dense(S[block] @ S[start:].T))
        )
        total += v[block] @ (K @ v[start:] - K[:, :BLOCK] @ v[block] / 2)
    return total


def dense(A: Any) -> np.ndarray:
    return A.toarray() if sparse.issparse(A) else A


def objective(p: Problem, answer: Dual) -> float:
    support, coef = answer
    classes, labels = np.unique(p.y, return_inverse=True)
    total = 0.0
    for i, j in combinations(range(len(classes)), 2):
        first = (labels[support] == i) & (coef[j - 1] != 0)
        second = (labels[support] == j) & (coef[i] != 0)
        v = np.concatenate([coef[j - 1, first], coef[i, second]])
        a = np.concatenate([coef[j - 1, first], -coef[i, second]])
        a *= np.sign(a.sum())  # which class is positive differs between two classes and more
        if a.min() < -SLACK * p.C:
            return np.inf
        total += quadratic(p, np.concatenate([support[first], support[second]]), v) - a.sum()
    return total


def svr_objective(p: Problem, answer: Dual) -> float:
    support, (v,) = answer
    return quadratic(p, support, v) - p.y[support] @ v + EPSILON * np.abs(v).sum()


def fit(library: Any, p: Problem, tol: float, **options: Any) -> Dual:
    machine = library.SVR if hasattr(p, "regression") else library.SVC
    model = machine(C=p.C, gamma=p.gamma, tol=tol, **options).fit(p.X, p.y)
    return model.support_, dense(model.dual_coef_)


def ours(p: Problem, tol: float) -> Dual:
    return fit(fastsearch, p, tol)


def intelex(p: Problem, tol: float) -> Dual:
    from sklearnex import svm

    return fit(svm, p, tol, cache_size=2000)


def sklearn(p: Problem, tol: float) -> Dual:
    from sklearn import svm

    return fit(svm, p, tol, cache_size=2000)


def standardised_problem(name: str, **settings: Any) -> Problem:
    X, y = public(name)
    return Problem(standardised(X), y.astype(float), C=10, **settings)


def some_news(seed: int) -> Problem:
    X, y = news(seed=seed)
    return Problem(X[:6000], y[:6000], C=10, gamma=1.0)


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
    race="core",
)

WORKLOADS = [
    workload(
        "svc-rings",
        'rings(20000, 50), C = 10, gamma "scale"',
        lambda seed: Problem(*rings(20_000, 50, seed=seed), C=10, gamma="scale"),
    ),
    workload(
        "svc-adult",
        "a9a, C = 1, gamma 0.05",
        lambda seed: Problem(*adult(), C=1, gamma=0.05),
    ),
    workload(
        "svc-letter",
        "letter, C = 10, gamma 0.25",
        lambda seed: Problem(*letter(), C=10, gamma=0.25),
    ),
    workload(
        "svc-mnist",
        'mnist5k, C = 10, gamma "scale"',
        lambda seed: Problem(*mnist(), C=10, gamma="scale"),
    ),
    workload(
        "svr-california",
        "california, standardised, C = 10, gamma 0.3",
        lambda seed: standardised_problem("california", gamma=0.3, regression=True),
        judge=svr_objective,
        race="field",
    ),
    workload(
        "svc-letter-26",
        "letter, 26 classes, C = 10, gamma 0.25",
        lambda seed: standardised_problem("letter", gamma=0.25),
        race="field",
    ),
    workload("svc-news", "6,000 rows of news, C = 10, gamma 1", some_news, race="field"),
]
