"""The Lasso, |y - Xw - b|^2 / 2m + alpha |w|_1, at one alpha and along a path."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fastsearch
from benchmarks.adapters import MANY, SHORT_PATH, Linear, adelie_path, last_of_path, linear
from benchmarks.datasets import Data, leukemia, made, news
from benchmarks.workload import OURS, Contender, Problem, Workload, by_columns, decades


def alpha_max(X: np.ndarray, y: np.ndarray) -> float:
    """The smallest alpha that gives w = 0."""
    return float(np.abs(X.T @ (y - y.mean())).max() / len(y))


def single(data: Data, divisor: float) -> Problem:
    return Problem(*data, alpha=alpha_max(*data) / divisor)


def path(data: Data, divisor: float) -> Problem:
    X, y = data
    alphas = alpha_max(X, y) * np.geomspace(1, 1 / divisor, 100)
    return Problem(X - X.mean(axis=0), y - y.mean(), alphas=alphas)


def objective(p: Problem, answer: Linear) -> float:
    w, b = answer
    return np.mean((p.y - p.X @ w - b) ** 2) / 2 + p.alpha * np.abs(w).sum()


def path_objectives(p: Problem, W: np.ndarray) -> np.ndarray:
    """The objective at each alpha; W has a column for each."""
    used = np.flatnonzero(np.any(W, axis=1))
    residuals = p.y[:, None] - p.X[:, used] @ W[used]
    return np.mean(residuals**2, axis=0) / 2 + p.alphas * np.abs(W).sum(axis=0)


def ours(p: Problem, tol: float) -> Linear:
    return linear(fastsearch.Lasso(p.alpha, tol=tol).fit(p.X, p.y))


def sklearn(p: Problem, tol: float, precompute: bool = False) -> Linear:
    from sklearn.linear_model import Lasso

    return linear(Lasso(p.alpha, tol=tol, precompute=precompute, max_iter=MANY).fit(p.X, p.y))


def skglm(p: Problem, tol: float) -> Linear:
    from skglm import Lasso

    return linear(Lasso(p.alpha, tol=tol * p.alpha, max_iter=1000).fit(p.X, p.y))


def celer(p: Problem, tol: float) -> Linear:
    from celer import Lasso

    return linear(Lasso(p.alpha, tol=tol, max_iter=1000).fit(p.X, p.y))


def adelie(p: Problem, tol: float) -> Linear:
    from adelie.glm import gaussian

    return last_of_path(adelie_path(p.X, gaussian(p.y), p.alpha * SHORT_PATH, tol))


def glmnet_model(p: Problem, alphas: np.ndarray, tol: float, intercept: bool) -> Any:
    from glmnet import ElasticNet

    options = {"standardize": False, "n_splits": 0, "max_iter": MANY, "fit_intercept": intercept}
    return ElasticNet(lambda_path=alphas, tol=tol, **options).fit(p.X, p.y)


def glmnet(p: Problem, tol: float) -> Linear:
    model = glmnet_model(p, p.alpha * SHORT_PATH, tol, intercept=True)
    return model.coef_path_[:, -1], model.intercept_path_[-1]


def our_path(p: Problem, tol: float) -> np.ndarray:
    return fastsearch.lasso_path(p.X, p.y, alphas=p.alphas, tol=tol)[1]


def sklearn_path(p: Problem, tol: float) -> np.ndarray:
    from sklearn.linear_model import lasso_path

    return lasso_path(p.X, p.y, alphas=p.alphas, tol=tol, max_iter=MANY)[1]


def celer_path(p: Problem, tol: float) -> np.ndarray:
    from celer import celer_path

    return celer_path(p.X, p.y, "lasso", alphas=p.alphas, tol=tol, max_iter=1000)[1]


def adelie_whole_path(p: Problem, tol: float) -> np.ndarray:
    from adelie.glm import gaussian

    return adelie_path(p.X, gaussian(p.y), p.alphas, tol, intercept=False).betas.toarray().T


def glmnet_path(p: Problem, tol: float) -> np.ndarray:
    return glmnet_model(p, p.alphas, tol, intercept=False).coef_path_


def cross_validated(kind: type, p: Problem, tol: float) -> tuple[np.ndarray, Linear]:
    model = kind(alphas=p.alphas, cv=5, tol=tol, max_iter=MANY, n_jobs=2).fit(p.X, p.y)
    return model.alpha_, linear(model)


def sklearn_cv(p: Problem, tol: float) -> tuple[np.ndarray, Linear]:
    from sklearn.linear_model import LassoCV

    return cross_validated(LassoCV, p, tol)


def chosen_objective(p: Problem, answer: tuple[np.ndarray, Linear]) -> float:
    return objective(p.replace(alpha=answer[0]), answer[1])


def peer(library: str, solve: Callable, first: int = 1) -> Contender:
    return Contender(library, solve, decades(first, 14), by_columns)


# The tolerance of adelie and glmnet bounds a squared step, so their walk starts lower.
SKLEARN, SKGLM, CELER = peer("scikit-learn", sklearn), peer("skglm", skglm), peer("celer", celer)
SKLEARN_GRAM = peer("scikit-learn", partial(sklearn, precompute=True))
ADELIE, GLMNET = peer("adelie", adelie, 5), peer("python-glmnet", glmnet, 5)
ADELIE_PATH = peer("adelie", adelie_whole_path, 7)
GLMNET_PATH = peer("python-glmnet", glmnet_path, 7)
OTHER_PATHS = [peer("celer", celer_path, 3), peer("scikit-learn", sklearn_path, 3)]

TOLERANCES = decades(1, 9)
at_one_alpha = partial(
    Workload, ours=Contender(OURS, ours, TOLERANCES), judge=objective, race="core"
)
along_a_path = partial(
    Workload,
    ours=Contender(OURS, our_path, TOLERANCES, by_columns),
    judge=path_objectives,
    race="core",
)

WORKLOADS = [
    at_one_alpha(
        "lasso-wide",
        "made(1000, 20000, 200), alpha / 100",
        lambda seed: single(made(1000, 20_000, 200, seed=seed), 100),
        peers=[SKGLM, ADELIE, CELER, GLMNET, SKLEARN],
    ),
    at_one_alpha(
        "lasso-wide-easy",
        "made(1000, 20000, 50), alpha / 10",
        lambda seed: single(made(1000, 20_000, 50, seed=seed), 10),
        peers=[ADELIE, SKGLM, CELER, GLMNET, SKLEARN],
    ),
    at_one_alpha(
        "lasso-tall",
        "made(200000, 300, 60), alpha / 1000",
        lambda seed: single(made(200_000, 300, 60, seed=seed), 1000),
        peers=[SKLEARN_GRAM, ADELIE, SKGLM, GLMNET],
    ),
    at_one_alpha(
        "lasso-news",
        "news, alpha / 200",
        lambda seed: single(news(seed=seed), 200),
        ours=Contender(OURS, ours, TOLERANCES, by_columns),
        peers=[SKGLM, ADELIE, CELER, SKLEARN],
    ),
    along_a_path(
        "path-wide",
        "made(500, 10000, 100), 100 alphas to alpha / 100",
        lambda seed: path(made(500, 10_000, 100, seed=seed), 100),
        peers=[ADELIE_PATH, GLMNET_PATH, *OTHER_PATHS],
    ),
    along_a_path(
        "path-leukemia",
        "leukemia, 100 alphas to alpha / 100",
        lambda seed: path(leukemia(), 100),
        peers=[GLMNET_PATH, ADELIE_PATH, *OTHER_PATHS],
    ),
    Workload(
        "lasso-cv",
        "LassoCV with 5 folds on path-wide's data",
        lambda seed: path(made(500, 10_000, 100, seed=seed), 100),
        ours=Contender(
            OURS,
            lambda p, tol: cross_validated(fastsearch.LassoCV, p, tol),
            decades(4, 9),
            by_columns,
        ),
        peers=[peer("scikit-learn", sklearn_cv, 4)],
        judge=chosen_objective,
        patience=60,
    ),
]
