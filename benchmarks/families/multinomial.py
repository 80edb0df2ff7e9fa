"""Logistic regression with several classes: C sum(log loss), plus |W|^2 / 2 or |W|_1."""

from functools import partial

import numpy as np
from scipy.special import logsumexp

import fastsearch
from benchmarks.adapters import MANY
from benchmarks.datasets import embeddings, newsgroups, public
from benchmarks.workload import OURS, Contender, Problem, Workload, by_columns, decades

L1_SHARE = 0.03  # of the smallest alpha that gives W = 0

Answer = tuple[np.ndarray, np.ndarray]


def digits(seed: int) -> Problem:
    X, y = public("mnist5k")
    return Problem(X / 255, y, C=1.0, l1_ratio=0.0)


def sparse_digits(seed: int) -> Problem:
    p = digits(seed)
    indicators = p.y[:, None] == np.unique(p.y)
    largest = np.abs(p.X.T @ (indicators - indicators.mean(axis=0))).max()
    return p.replace(C=float(1 / (L1_SHARE * largest)), l1_ratio=1.0)


def objective(p: Problem, answer: Answer) -> float:
    W, b = (part.astype(float) for part in answer)
    z = p.X @ W.T + b
    labels = np.unique(p.y, return_inverse=True)[1]
    penalty = p.l1_ratio * np.abs(W).sum() + (1 - p.l1_ratio) * (W * W).sum() / 2
    return p.C * (logsumexp(z, axis=1) - z[np.arange(len(z)), labels]).sum() + penalty


def ours(p: Problem, tol: float) -> Answer:
    model = fastsearch.LogisticRegression(C=p.C, l1_ratio=p.l1_ratio, tol=tol).fit(p.X, p.y)
    return model.coef_, model.intercept_


def sklearn_fit(p: Problem, tol: float, solver: str) -> Answer:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=p.C, solver=solver, tol=tol, max_iter=MANY).fit(p.X, p.y)
    return model.coef_, model.intercept_


def sklearn(solver: str, loosest: int) -> Contender:
    solve = partial(sklearn_fit, solver=solver)
    return Contender("scikit-learn", solve, decades(loosest, 10), variant=solver)


def glmnet(p: Problem, tol: float) -> Answer:
    """It needs a dozen alphas on the way down, or it returns after the first."""
    from glmnet import LogitNet

    alphas = np.geomspace(1 / L1_SHARE, 1, 12) / (p.C * len(p.y))
    model = LogitNet(lambda_path=alphas, tol=tol, standardize=False, n_splits=0, max_iter=MANY)
    model.fit(p.X, p.y)
    return model.coef_path_[..., -1], model.intercept_path_[:, -1]


workload = partial(Workload, ours=Contender(OURS, ours, decades(1, 9)), judge=objective)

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
        lambda seed: Problem(*newsgroups(seed=seed), C=10.0, l1_ratio=0.0),
        peers=[sklearn("newton-cg", 4), sklearn("sag", 1), sklearn("lbfgs", 4)],
    ),
    workload(
        "multinomial-l1",
        "mnist5k / 255, 10 classes, L1, 0.03 of the largest alpha; to 1e-5",
        sparse_digits,
        peers=[Contender("python-glmnet", glmnet, decades(6, 10), by_columns)],
        accuracy=1e-5,
        patience=40,
        race="field",
    ),
    workload(
        "probe-100",
        "embeddings(20000, 512), 100 classes, C = 1; to 1e-4",
        lambda seed: Problem(*embeddings(20_000, 512, 100, seed=seed), C=1.0, l1_ratio=0.0),
        ours=Contender(OURS, ours, decades(1, 6)),
        peers=[sklearn("newton-cg", 3), sklearn("lbfgs", 4)],
        accuracy=1e-4,
        race="field",
    ),
]
