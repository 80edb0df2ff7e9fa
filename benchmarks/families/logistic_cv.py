"""Cross-validated elastic-net logistic regression. Every fit of every fold must be accurate."""

from typing import Any

import numpy as np

import fastsearch
from benchmarks.adapters import MANY
from benchmarks.datasets import leukemia
from benchmarks.families import logistic
from benchmarks.workload import OURS, Contender, Problem, Workload, decades

CS = np.logspace(-4, 4, 10)
L1_RATIO = 0.5
FOLDS = 5


def folds(p: Problem) -> list[tuple[np.ndarray, np.ndarray]]:
    fold = np.arange(len(p.y)) % FOLDS  # The rows are grouped by class, so this stratifies them.
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(FOLDS)]


def paths(kind: Any, p: Problem, **options: Any) -> np.ndarray:
    search = {"Cs": CS, "l1_ratios": [L1_RATIO], "cv": folds(p), "scoring": "accuracy"}
    model = kind(**search, use_legacy_attributes=False, **options).fit(p.X, p.y)
    return model.coefs_paths_[:, 0, :, 0]


def objectives(p: Problem, answer: np.ndarray) -> np.ndarray:
    return np.array(
        [
            logistic.objective(Problem(p.X[at], p.y[at], C=C, l1_ratio=L1_RATIO), (v[:-1], v[-1]))
            for (at, _), path in zip(folds(p), answer, strict=True)
            for C, v in zip(CS, path, strict=True)
        ]
    )


def ours(p: Problem, tol: float) -> np.ndarray:
    return paths(fastsearch.LogisticRegressionCV, p, tol=tol)


def saga(p: Problem, tol: float) -> np.ndarray:
    from sklearn.linear_model import LogisticRegressionCV

    return paths(LogisticRegressionCV, p, solver="saga", tol=tol, max_iter=MANY, n_jobs=2)


WORKLOADS = [
    Workload(
        "logistic-cv-leukemia",
        "standardised, l1_ratio 0.5, 10 values of C, 5 folds",
        lambda seed: Problem(*leukemia()),
        ours=Contender(OURS, ours, decades(1, 9)),
        peers=[Contender("scikit-learn", saga, decades(2, 10), variant="saga")],
        judge=objectives,
    )
]
