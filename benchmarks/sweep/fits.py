"""What runs in a library's process: one case's best time, and its answer's objective."""

from functools import cache
from time import perf_counter, sleep
from typing import Any

import numpy as np
from scipy.special import logsumexp

from benchmarks.sweep.cases import Case
from benchmarks.workload import OURS

MAX_RUNS = 10  # a timing is the best of this many runs,
REPEAT_SECONDS = 0.1  # or of those that start within this time
SPIN_SECONDS = 0.05  # BLAS threads spin after a call, which would slow the other library's fit


def estimator(library: str, name: str) -> Any:
    if library == OURS:
        import fastsearch

        return getattr(fastsearch, name)
    from sklearn import linear_model, svm

    return getattr(svm if "SV" in name else linear_model, name)


@cache
def warm_up(library: str, name: str) -> None:
    """Load the modules that a fit needs."""
    X = np.random.default_rng(0).standard_normal((20, 2))
    estimator(library, name)().fit(X, np.arange(20) % 2)


def objective(case: Case, model: Any) -> float | None:
    """None where the libraries' answers do not compare: after a search, or by LIBSVM's own rule."""
    if case.name.endswith("CV") or case.name in ("SVC", "SVR"):
        return None
    W = np.atleast_2d(model.coef_).astype(float)
    Z = case.X @ W.T + model.intercept_
    squares = (W * W).sum() / 2
    if not hasattr(model, "classes_"):
        loss = np.square(case.y - Z[:, 0]).sum() / 2
        if case.name == "LinearRegression":
            return loss + 1e-6 * len(Z)  # y is standardised; exact fits tie
        if case.name == "Ridge":
            return loss + model.alpha * squares
        l1_ratio = 0 if case.name == "SGDRegressor" else model.l1_ratio
        return loss / len(Z) + model.alpha * (l1_ratio * np.abs(W).sum() + (1 - l1_ratio) * squares)
    chosen = case.y[:, None] == model.classes_[-len(W) :]
    if case.name == "LogisticRegression":
        totals = np.logaddexp(0, Z) if len(W) == 1 else logsumexp(Z, axis=1)
        return model.C * (totals.sum() - Z[chosen].sum()) + squares
    hinge = np.maximum(0, 1 - np.where(chosen, Z, -Z))
    if case.name == "LinearSVC":
        return model.C * np.square(hinge).sum() + squares
    return hinge.sum() / len(Z) + model.alpha * squares


def measure(library: str, case: Case) -> tuple[float, float | None]:
    model = estimator(library, case.name)(**case.options)
    times: list[float] = []
    while len(times) < MAX_RUNS and sum(times) < REPEAT_SECONDS:
        np.random.seed(0)  # for estimators whose random_state is None
        start = perf_counter()
        model.fit(case.X, case.y)
        times.append(perf_counter() - start)
    value = objective(case, model)
    sleep(SPIN_SECONDS)
    return min(times), value
