"""Paths of 100 alphas with an intercept: a mean loss plus an elastic net or a group Lasso.

The loss is half the deviance, or minus Cox's log partial likelihood on times without ties.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy

import fastsearch
from benchmarks import datasets
from benchmarks.adapters import MANY, adelie_path
from benchmarks.workload import OURS, Contender, Problem, Workload, by_columns, decades

Path = tuple[np.ndarray, np.ndarray]  # coefficients and intercepts, with a row for each alpha


def cox_losses(y: np.ndarray, Z: np.ndarray) -> np.ndarray:
    at_risk = np.empty_like(Z)
    latest_first = np.argsort(-y[:, 0])
    at_risk[:, latest_first] = np.logaddexp.accumulate(Z[:, latest_first], axis=1)
    return y[:, 1] * (at_risk - Z)


LOSSES = {
    "gaussian": lambda y, Z: (y - Z) ** 2 / 2,
    "binomial": lambda y, Z: np.logaddexp(0, Z) - y * Z,
    "poisson": lambda y, Z: xlogy(y, y) - y * Z - y + np.exp(Z),
    "cox": cox_losses,
}


def null_residuals(y: np.ndarray, family: str) -> np.ndarray:
    if family != "cox":
        return y - y.mean()
    order = np.argsort(y[:, 0])
    hazard = np.empty(len(y))
    hazard[order] = np.cumsum(y[order, 1] / np.arange(len(y), 0, -1))
    return y[:, 1] - hazard


def group_norms(W: np.ndarray, size: int) -> np.ndarray:
    """The norm of each run of `size` entries along the last axis."""
    return np.sqrt(np.add.reduceat(W**2, np.arange(0, W.shape[-1], size), axis=-1))


def path(
    data: datasets.Data, family: str, divisor: float, l1_ratio: float = 1.0, group_size: int = 1
) -> Problem:
    X, y = data
    slopes = group_norms(X.T @ null_residuals(y, family) / len(y), group_size)
    alphas = slopes.max() / np.sqrt(group_size) / l1_ratio * np.geomspace(1, 1 / divisor, 100)
    return Problem(X, y, family=family, alphas=alphas, l1_ratio=l1_ratio, group_size=group_size)


def objectives(p: Problem, answer: Path) -> Any:
    W, b = answer
    if len(W) < len(p.alphas):
        return np.inf
    used = np.flatnonzero(np.any(W, axis=0))
    losses = LOSSES[p.family](p.y, W[:, used] @ p.X[:, used].T + b[:, None]).mean(axis=1)
    l1 = np.sqrt(p.group_size) * group_norms(W, p.group_size).sum(axis=1)
    return losses + p.alphas * (p.l1_ratio * l1 + (1 - p.l1_ratio) * (W**2).sum(axis=1) / 2)


def ours(p: Problem, tol: float) -> Path:
    groups = {"feature_groups": np.arange(p.X.shape[1]) // p.group_size} if p.group_size > 1 else {}
    fit = fastsearch.glm_path(
        p.X, p.y, family=p.family, alphas=p.alphas, l1_ratio=p.l1_ratio, tol=tol, **groups
    )
    return fit.coefs, fit.intercepts


def adelie(p: Problem, tol: float) -> Path:
    from adelie import glm

    if p.family == "cox":
        loss = glm.cox(start=np.zeros(len(p.y)), stop=p.y[:, 0].copy(), status=p.y[:, 1].copy())
    else:
        loss = getattr(glm, p.family)(p.y)
    state = adelie_path(
        p.X,
        loss,
        p.alphas,
        tol,
        irls_tol=100 * tol,
        alpha=p.l1_ratio,
        groups=np.arange(0, p.X.shape[1], p.group_size),
        intercept=p.family != "cox",
    )
    return state.betas.toarray(), np.array(state.intercepts)


def glmnet(p: Problem, tol: float) -> Path:
    from glmnet import ElasticNet, LogitNet

    kind = LogitNet if p.family == "binomial" else ElasticNet
    model = kind(lambda_path=p.alphas, tol=tol, standardize=False, n_splits=0, max_iter=MANY)
    model.fit(p.X, p.y)
    return np.squeeze(model.coef_path_).T, np.ravel(model.intercept_path_)


def halves(seed: int) -> datasets.Data:
    X, y = datasets.made(400, 20_000, 50, seed=seed)
    return X, (y > np.median(y)).astype(float)


# The tolerance of adelie and glmnet bounds a squared step, so their walk starts low.
ADELIE = Contender("adelie", adelie, decades(7, 14), by_columns)
GLMNET = Contender("python-glmnet", glmnet, decades(7, 14), by_columns)
workload = partial(
    Workload,
    ours=Contender(OURS, ours, decades(1, 9)),
    peers=[ADELIE],
    judge=objectives,
    race="field",
)

WORKLOADS = [
    workload(
        "logistic-path",
        "made(400, 20000, 50), split at the median, to alpha / 100",
        lambda seed: path(halves(seed), "binomial", 100),
        peers=[ADELIE, GLMNET],
    ),
    workload(
        "logistic-path-grants",
        "grants, to alpha / 100",
        lambda seed: path(datasets.grants(), "binomial", 100),
        peers=[ADELIE, GLMNET],
    ),
    workload(
        "genotype-path",
        "genotypes(2000, 20000, 50), to alpha / 20",
        lambda seed: path(datasets.genotypes(2000, 20_000, 50, seed=seed), "gaussian", 20),
        peers=[ADELIE, GLMNET],
    ),
    workload(
        "enet-path",
        "common_factors(300, 10000, 50), l1_ratio 0.2, to alpha / 100",
        lambda seed: path(
            datasets.common_factors(300, 10_000, 50, seed=seed), "gaussian", 100, l1_ratio=0.2
        ),
    ),
    workload(
        "poisson-path",
        "counts(1000, 5000, 30), to alpha / 50",
        lambda seed: path(datasets.counts(1000, 5000, 30, seed=seed), "poisson", 50),
    ),
    workload(
        "cox-path",
        "survival(500, 5000, 30), to alpha / 10",
        lambda seed: path(datasets.survival(500, 5000, 30, seed=seed), "cox", 10),
    ),
    workload(
        "group-path",
        "made(500, 10000, 100), groups of 10, to alpha / 50",
        lambda seed: path(
            datasets.made(500, 10_000, 100, seed=seed), "gaussian", 50, group_size=10
        ),
    ),
]
