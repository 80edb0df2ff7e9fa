"""Quantile regression, judged by scikit-learn's linear program and by order statistics."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

from fastsearch import QuantileRegressor, certify
from fastsearch.solvers.quantile import columns, rows

COLUMNS = {
    "normal": lambda r, m, n: r.normal(size=(m, n)),
    "tied": lambda r, m, n: r.normal(size=(m, n)).round(),
    "one-hot": lambda r, m, n: np.eye(n)[(n * r.random(m) ** 3).astype(int)],
    "repeated": lambda r, m, n: np.repeat(r.normal(size=(m, n // 2)), 2, axis=1),
    "units": lambda r, m, n: r.normal(size=(m, n)) * 10.0 ** r.integers(-3, 4, n),
}


def data(kind, m, n, seed=0):
    r = np.random.default_rng(seed)
    X = COLUMNS[kind](r, m, n)
    y = X[:, 0] / np.abs(X[:, 0]).max() + r.standard_t(2, m)
    return X, y.round() if kind == "tied" else y


def objective(model, X, y, weights=None):
    r = y - model.predict(X)
    losses = np.maximum(model.quantile * r, (model.quantile - 1) * r)
    return np.average(losses, weights=weights) + model.alpha * np.abs(model.coef_).sum()


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(("m", "n"), [(80, 6), (20, 100)])
@pytest.mark.parametrize(
    ("quantile", "alpha", "intercept"), [(0.5, 0, True), (0.9, 1e-4, False), (0.05, 0.01, True)]
)
def test_the_optimum_is_that_of_the_linear_program(kind, m, n, quantile, alpha, intercept):
    X, y = data(kind, m, n)
    weights = np.arange(m) % 4
    options = {"quantile": quantile, "alpha": alpha, "fit_intercept": intercept}
    best = objective(linear_model.QuantileRegressor(**options).fit(X, y, weights), X, y, weights)
    model = QuantileRegressor(**options).fit(sparse.csr_array(X) if intercept else X, y, weights)
    assert objective(model, X, y, weights) == pytest.approx(best, rel=1e-7, abs=1e-11)
    assert model.certificate_.dual <= best + 1e-11


def test_the_penalty_gives_exact_zeros(backend):
    X, y = data("normal", 150, 90)
    theirs = linear_model.QuantileRegressor(alpha=0.05).fit(X, y)
    model = QuantileRegressor(alpha=0.05, backend=backend).fit(X, y)
    assert_allclose(model.coef_, theirs.coef_, atol=1e-9)
    assert 0 < np.count_nonzero(model.coef_) == np.count_nonzero(theirs.coef_.round(11)) < 45


def test_among_many_optima_it_gives_a_vertex():
    y = np.array([1.0, 2, 5, 9, 10, 20, 30, 70])
    X = np.repeat([[0.0], [1.0]], 4, axis=0)
    low, high = QuantileRegressor(alpha=0).fit(X, y).predict([[0], [1]]).round(9)
    assert low in (2, 5) and high in (20, 30)


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(("alpha", "errors"), [(0, 6), (0.002, 6), (0, 0.1)])
def test_setting_rows_aside_changes_nothing(kind, alpha, errors, monkeypatch):
    """A band that is far too narrow has to be mended."""
    X, y = data(kind, 6000, 4)
    monkeypatch.setattr(rows, "BAND_ERRORS", errors)
    model = QuantileRegressor(quantile=0.8, alpha=alpha).fit(X, y)
    monkeypatch.setattr(rows, "FEWEST_ROWS", np.inf)
    whole = QuantileRegressor(quantile=0.8, alpha=alpha).fit(X, y)
    assert objective(model, X, y) == pytest.approx(objective(whole, X, y), rel=1e-11)
    assert np.mean(y < model.predict(X) - 1e-9) <= 0.8 <= np.mean(y <= model.predict(X) + 1e-9)


@pytest.mark.parametrize("m", [300, 8000])
def test_dask_gives_the_answer_in_memory(m):
    X, y = data("normal", m, 3)
    expected = QuantileRegressor(alpha=0.01).fit(X, y)
    model = QuantileRegressor(alpha=0.01).fit(da.from_array(X, (m // 3, 3)), da.from_array(y))
    assert_allclose(model.coef_, expected.coef_, rtol=1e-9)


def test_nearly_equal_columns_are_told_apart():
    r = np.random.default_rng(0)
    start = 1.7e12 + 3e10 * r.random(500)
    length = r.exponential(5000, 500).round()
    y = length / 5000 + 0.1 * r.normal(size=500)
    model = QuantileRegressor(alpha=0).fit(np.column_stack([start, start + length]), y)
    plain = QuantileRegressor(alpha=0).fit(np.column_stack([start, length]), y)
    assert model.coef_[1] == pytest.approx(plain.coef_[1], rel=1e-6)


def test_a_wild_outlier_does_not_move_the_fit():
    X, y = data("normal", 101, 3)
    y[0] = 100
    expected = QuantileRegressor(alpha=0).fit(X, y).coef_
    y[0] = 1e12
    assert_allclose(QuantileRegressor(alpha=0).fit(X, y).coef_, expected, rtol=1e-8)


def test_certify_measures_the_distance_from_the_optimum():
    X, y = data("normal", 100, 3)
    model = linear_model.QuantileRegressor(alpha=0.01).fit(X, y)
    best = objective(model, X, y)
    assert certify(model, X, y).converged
    model.coef_ += 0.1
    assert certify(model, X, y).gap == pytest.approx(objective(model, X, y) - best)


def test_too_many_columns_are_refused(monkeypatch):
    monkeypatch.setattr(columns, "MOST_COLUMNS", 5)
    with pytest.raises(ValueError, match="at most 5 columns"):
        QuantileRegressor(alpha=0).fit(*data("normal", 30, 6))
