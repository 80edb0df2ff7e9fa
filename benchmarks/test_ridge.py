"""Whole fits of ridge regression and least squares."""

import numpy as np
import pytest

import fastsearch
from benchmarks import datasets

X, y = datasets.made(20_000, 100, 30)
CASES = {
    "tall": (X, y),
    "wide": datasets.made(200, 5000, 30),
    "dependent": (np.hstack([X, X[:, :10]]), y),
    "targets": (X, X[:, :20] + y[:, None]),
}


@pytest.fixture(scope="module")
def flights():
    try:
        return datasets.public("flights")
    except FileNotFoundError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("case", CASES)
def test_least_squares(benchmark, backend, case):
    model = fastsearch.LinearRegression(backend=backend)
    assert benchmark(model.fit, *CASES[case]).certificate_.converged


@pytest.mark.parametrize("solver", ["newton", "cg", "gradient"])
def test_ridge(benchmark, backend, solver):
    assert benchmark(
        fastsearch.Ridge(solver=solver, backend=backend).fit, X, y
    ).certificate_.converged


@pytest.mark.parametrize("name", ["Ridge", "LinearRegression"])
def test_flights(benchmark, backend, flights, name):
    model = getattr(fastsearch, name)(backend=backend)
    assert benchmark(model.fit, *flights).certificate_.converged


def test_ridge_on_text(benchmark, backend, news):
    assert benchmark(fastsearch.Ridge(backend=backend).fit, *news).certificate_.converged
