"""Five epochs of SGD on mean(log loss) + alpha |w|^2 / 2, each library at its default rate.

We must end within 1% of scikit-learn's objective, or below it.
"""

from functools import partial
from typing import Any

import numpy as np

import fastsearch
from benchmarks.adapters import Linear, linear
from benchmarks.datasets import made, news
from benchmarks.workload import OURS, Contender, Problem, Workload


def objective(p: Problem, answer: Linear) -> float:
    w, b = answer
    return np.logaddexp(0, -p.y * (p.X @ w + b)).mean() + p.alpha * (w @ w) / 2


def five_epochs(SGDClassifier: Any, p: Problem) -> Linear:
    model = SGDClassifier(loss="log_loss", alpha=p.alpha, max_iter=5, tol=None, random_state=0)
    return linear(model.fit(p.X, p.y))


def ours(p: Problem, _: None) -> Linear:
    return five_epochs(fastsearch.SGDClassifier, p)


def sklearn(p: Problem, _: None) -> Linear:
    from sklearn.linear_model import SGDClassifier

    return five_epochs(SGDClassifier, p)


workload = partial(
    Workload,
    ours=Contender(OURS, ours),
    peers=[Contender("scikit-learn", sklearn)],
    judge=objective,
    accuracy=0.01,
    peer_sets_optimum=True,
    race="core",
)

WORKLOADS = [
    workload(
        "sgd-dense",
        "made(500000, 100, 30), alpha 1e-4",
        lambda seed: Problem(*made(500_000, 100, 30, classes=True, seed=seed), alpha=1e-4),
    ),
    workload(
        "sgd-news",
        "news, alpha 1e-5",
        lambda seed: Problem(*news(seed=seed), alpha=1e-5),
    ),
]
