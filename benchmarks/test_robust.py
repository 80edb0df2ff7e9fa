"""Whole fits of quantile and Huber regression, and summaries."""

import numpy as np
import pytest

import fastsearch
from benchmarks.datasets import made

X, y = made(20_000, 20, 10)


@pytest.mark.parametrize("alpha", [0, 0.01])
def test_quantile(benchmark, backend, alpha):
    model = fastsearch.QuantileRegressor(quantile=0.9, alpha=alpha, backend=backend)
    assert benchmark(model.fit, X, y).certificate_.converged


def test_huber(benchmark, backend):
    assert benchmark(fastsearch.HuberRegressor(backend=backend).fit, X, y).certificate_.converged


@pytest.mark.parametrize("errors", [{}, {"cov_type": "HC3"}, {"clusters": np.arange(len(y)) % 999}])
def test_summary(benchmark, backend, errors):
    """The noise is independent and of one size, so every kind of error is about the classical."""
    model = fastsearch.LinearRegression(backend=backend).fit(X, y)
    expected = np.std(y - model.predict(X)) * np.linalg.inv(X.T @ X).diagonal() ** 0.5
    summary = benchmark(model.summary, X, y, **errors)
    np.testing.assert_allclose(summary.std_error[1:], expected, rtol=0.1)
