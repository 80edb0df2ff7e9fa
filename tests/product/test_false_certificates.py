"""A hunt for fits that say "converged" and are not, judged by a solve in 80 digits.

Each design hides much of its signal where a small gradient would overlook it. Set
FASTSEARCH_SEEDS to hunt on more seeds than one.
"""

import os
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier

import fastsearch as fs
from tests.product.precise import Objective, logistic, margin, ramp, squared, squared_ramp, tube

ROWS = 40
SEEDS = range(int(os.environ.get("FASTSEARCH_SEEDS", 1)))


# A design returns its columns, and a signal that cannot be fitted without the last of them.
def timestamps(r):
    start, duration = 1.7e12 + 3e10 * r.random(ROWS), r.exponential(5000, ROWS)
    return [np.eye(2)[r.integers(2, size=ROWS)], start, start + duration], duration / 5000 - 1


def twins(r):
    other, first, difference = r.normal(size=(3, ROWS))
    return [other, first, first + 10 ** r.uniform(-9, -5) * difference], other + difference


def huge_and_tiny(r):
    Z = r.normal(size=(4, ROWS)) * (r.random((4, ROWS)) < 0.7)
    return Z * 10 ** r.uniform([8, -1, 3, -8], [11, 1, 5, -5])[:, None], Z.sum(axis=0) / 2


def offset(r):
    Z = r.normal(size=(3, ROWS))
    return Z + 10 ** r.uniform([0, 3, 5], [1, 5, 7])[:, None], Z[0] + Z[2]


def powers(r):
    years = r.uniform(1990, 2020, ROWS)
    return [years**k for k in range(1, 5)], 2 * np.cos((years - 2005) * 0.4)


def nested_levels(r):
    level = r.permutation(ROWS) % 4
    raw = 1e8 * (level == 0) + r.normal(size=ROWS)
    return [np.eye(4)[level], np.eye(2)[level // 2], raw], level - 1.5 + raw - 1e8 * (level == 0)


def wide(r):
    Z = r.normal(size=(10, 7)) * (r.random((10, 7)) < 0.8)
    Z = np.hstack([Z, Z[:, :1]])  # Two rows are equal, so that no fit is perfect.
    return Z * 10 ** r.uniform(-6, 8, (10, 1)), Z[-1] + np.linspace(-1, 1, 8)


DESIGNS = [timestamps, twins, huge_and_tiny, offset, powers, nested_levels, wide]

# Each model with its objective on m rows, in the units of its certificate.
MODELS = {
    "least-squares": (fs.LinearRegression(), lambda m: Objective(squared)),
    "least-squares-cg": (fs.LinearRegression(solver="cg"), lambda m: Objective(squared)),
    "least-squares-gradient": (
        fs.LinearRegression(solver="gradient", max_iter=50),
        lambda m: Objective(squared),
    ),
    "ridge": (fs.Ridge(), lambda m: Objective(squared, l2=2)),
    "ridge-cg": (fs.Ridge(solver="cg"), lambda m: Objective(squared, l2=2)),
    "faint-ridge": (fs.Ridge(1e-14), lambda m: Objective(squared, l2=2e-14)),
    "lasso": (fs.Lasso(0.01), lambda m: Objective(squared, 0.5 / m, l1=0.01)),
    "faint-lasso": (fs.Lasso(1e-11), lambda m: Objective(squared, 0.5 / m, l1=1e-11)),
    "no-lasso": (fs.Lasso(0.0), lambda m: Objective(squared, 0.5 / m)),
    "elastic-net": (fs.ElasticNet(0.02), lambda m: Objective(squared, 0.5 / m, 0.01, 0.01)),
    "logistic": (fs.LogisticRegression(), lambda m: Objective(logistic, l2=1)),
    "logistic-l1": (fs.LogisticRegression(l1_ratio=1), lambda m: Objective(logistic, l1=1)),
    "logistic-free": (fs.LogisticRegression(C=np.inf), lambda m: Objective(logistic)),
    "hinge": (fs.LinearSVC(loss="hinge"), lambda m: Objective(margin(ramp), l2=1)),
    "squared-hinge": (fs.LinearSVC(), lambda m: Objective(margin(squared_ramp), l2=1)),
    "tube": (fs.LinearSVR(), lambda m: Objective(tube(ramp, 0), l2=1)),
    "squared-tube": (
        fs.LinearSVR(epsilon=0.1, loss="squared_epsilon_insensitive"),
        lambda m: Objective(tube(squared_ramp, 0.1), l2=1),
    ),
    "squared-hinge-l1": (fs.LinearSVC("l1"), lambda m: Objective(margin(squared_ramp), l1=1)),
}
# These must also succeed. The others may end in a warning.
SURE = {"least-squares", "ridge", "faint-ridge", "hinge", "squared-hinge", "tube"}


@cache
def problem(design, seed, classes):
    r = np.random.default_rng(seed)
    columns, signal = design(r)
    y = signal + (0.8 if classes else 0.1) * r.normal(size=len(signal))
    return np.column_stack(list(columns)), np.sign(y - np.median(y)) if classes else y


@cache
def optimum(objective, *key):
    return objective.optimum(*problem(*key))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", MODELS)
def test_converged_is_true(name, design, seed):
    template, objective_on = MODELS[name]
    key = design, seed, is_classifier(template)
    X, y = problem(*key)
    objective = objective_on(len(y))
    best = optimum(objective, *key)
    rounding = 1e-12 * objective.at(X, y, 0 * X[0], 0.0)
    blinkered = X * (np.arange(X.shape[1]) < X.shape[1] - 1)
    for storage in np.asarray, sparse.csr_array:
        model = clone(template).fit(storage(X), y)
        spoilt = clone(template).fit(storage(blinkered), y)
        assert model.certificate_.converged or name not in SURE
        for judged, certificate in [
            (model, model.certificate_),
            (model, fs.certify(model, storage(X), y)),
            (spoilt, fs.certify(spoilt, storage(X), y)),
        ]:
            value = objective.at(X, y, judged.coef_, judged.intercept_)
            # On nearly dependent columns a large gap is itself known to a few digits only.
            assert not certificate.dual > best * (1 + model.tol) + certificate.gap / 1e3 + rounding
            if certificate.converged:
                assert value <= best * (1 + 2 * model.tol) + rounding
                assert certificate.primal == pytest.approx(value, rel=model.tol, abs=rounding)
