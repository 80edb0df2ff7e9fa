"""scikit-learn's other linear classes beside ours of the same name, both at their defaults."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fastsearch
from benchmarks.datasets import made, standardised
from benchmarks.workload import OURS, Contender, Problem, Workload


def fit(library: Any, p: Problem) -> np.ndarray:
    return getattr(library, p.name)(**p.options).fit(p.X, p.y).coef_


def sklearn(p: Problem, _: None) -> np.ndarray:
    from sklearn import linear_model

    return fit(linear_model, p)


def problem(name: str, target: Callable, options: dict, seed: int) -> Problem:
    X, y = made(20_000, 200, 30, seed=seed)
    return Problem(
        X, target(standardised(y), np.random.default_rng(seed)), name=name, options=options
    )


def counts(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.poisson(np.exp(0.8 * y)).astype(float)


def costs(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.gamma(2, np.exp(0.8 * y) / 2)


def heavy_tails(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return y + rng.standard_t(2, len(y))


def tasks(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.outer(y, rng.standard_normal(5)) + rng.standard_normal((len(y), 5))


def classes(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.digitize(y, [-0.5, 0.5])


CASES = {
    "PoissonRegressor": (counts, {"alpha": 0.001}),
    "GammaRegressor": (costs, {"alpha": 0.001}),
    "TweedieRegressor": (counts, {"alpha": 0.001, "power": 1.5}),
    "HuberRegressor": (heavy_tails, {}),
    "QuantileRegressor": (heavy_tails, {"alpha": 0.01}),
    "MultiTaskLasso": (tasks, {"alpha": 0.01}),
    "MultiTaskElasticNet": (tasks, {"alpha": 0.01}),
    "MultiTaskLassoCV": (tasks, {}),
    "RidgeCV": (heavy_tails, {}),
    "RidgeClassifier": (classes, {}),
    "RidgeClassifierCV": (classes, {}),
}

WORKLOADS = [
    Workload(
        name,
        ", ".join(
            [
                f"made(20000, 200, 30), {target.__name__.replace('_', ' ')}",
                *(f"{key} {value}" for key, value in options.items()),
            ]
        ),
        partial(problem, name, target, options),
        ours=Contender(OURS, lambda p, _: fit(fastsearch, p)),
        peers=[Contender("scikit-learn", sklearn)],
        patience=8,
        race="namesakes",
    )
    for name, (target, options) in CASES.items()
]
