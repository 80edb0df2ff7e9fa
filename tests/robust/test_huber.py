"""Huber's regression, judged by scikit-learn's and by the cases where its scale is 0."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

from fastsearch import HuberRegressor, QuantileRegressor, certify
from tests.cases import regression


def contaminated(m, n, seed=0):
    X, y = regression(m, n, seed)
    y[::7] += 20
    return X, y


def objective(model, X, y, weights=1):
    t = np.abs(y - model.predict(X)) / model.scale_
    losses = np.where(t < model.epsilon, t**2, 2 * model.epsilon * t - model.epsilon**2)
    return np.sum(weights * model.scale_ * (1 + losses)) + model.alpha * model.coef_ @ model.coef_


@pytest.mark.parametrize("alpha", [0, 1e-4, 10])
@pytest.mark.parametrize(("epsilon", "intercept"), [(1.35, True), (1.1, True), (3, False)])
def test_it_is_at_least_as_good_as_a_tight_fit_of_its_namesake(backend, alpha, epsilon, intercept):
    X, y = contaminated(200, 5)
    weights = np.arange(200) % 3
    options = {"alpha": alpha, "epsilon": epsilon, "fit_intercept": intercept}
    theirs = linear_model.HuberRegressor(tol=1e-10, max_iter=1000, **options).fit(X, y, weights)
    model = HuberRegressor(tol=1e-10, backend=backend, **options).fit(
        sparse.csr_array(X), y, weights
    )
    assert objective(model, X, y, weights) <= objective(theirs, X, y, weights) * (1 + 1e-10)
    assert model.certificate_.primal == pytest.approx(objective(model, X, y, weights))
    assert_allclose([*model.coef_, model.scale_], [*theirs.coef_, theirs.scale_], atol=2e-3)
    assert_array_equal(model.outliers_[::7], theirs.outliers_[::7])


def test_an_epsilon_of_one_is_median_regression():
    X, y = contaminated(101, 3)
    median = QuantileRegressor(alpha=0).fit(X, y)
    assert_allclose(HuberRegressor(epsilon=1).fit(X, y).coef_, median.coef_, atol=1e-3)


@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_rows_that_lie_exactly_on_a_plane_have_no_scale(alpha):
    X, _ = regression(60, 3)
    y = X @ [1, 2, 3] + 20 * (np.arange(60) < 6)
    model = HuberRegressor(alpha=alpha).fit(X, y)
    assert_allclose([*model.coef_, model.scale_], [1, 2, 3, 0], atol=1e-4)


def test_more_columns_than_rows_give_the_shortest_exact_fit():
    X, y = regression(20, 60)
    shortest = np.linalg.lstsq(X, y)[0]
    assert_allclose(HuberRegressor(fit_intercept=False).fit(X, y).coef_, shortest, atol=1e-5)


@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_dask_gives_the_answer_in_memory(alpha):
    X, y = contaminated(300, 3)
    expected = HuberRegressor(alpha=alpha, tol=1e-10).fit(X, y)
    model = HuberRegressor(alpha=alpha).fit(da.from_array(X, (170, 3)), da.from_array(y))
    assert_allclose([*model.coef_, model.scale_], [*expected.coef_, expected.scale_], atol=1e-4)
    assert_array_equal(model.outliers_, expected.outliers_)
    assert not model.certificate_.dual > expected.certificate_.primal


def test_certify_measures_the_distance_from_the_optimum():
    X, y = contaminated(100, 3)
    best = HuberRegressor(tol=1e-12).fit(X, y).certificate_.primal
    model = linear_model.HuberRegressor().fit(X, y)
    model.coef_ += 0.1
    proof = certify(model, X, y)
    assert not proof.converged and proof.dual == pytest.approx(best)


@pytest.mark.parametrize("seed", [4, 65, 74, 99])
def test_a_scale_that_hardly_matters_is_certified(seed):
    """With a little over half as many columns as rows, the best scale is 0 or only just above."""
    r = np.random.default_rng(seed)
    m = r.choice([30, 50, 100])
    X = r.normal(size=(m, int(m * r.uniform(0.3, 0.9))))
    z, share = X @ r.normal(size=X.shape[1]), r.random(m)
    noisy = z + r.normal(size=m)
    wild = z + 5 * (share < 0.25) * r.normal(size=m)
    y = [noisy, wild, (share < 0.3) * np.exp(z / X.shape[1] ** 0.5)][seed % 3]
    X *= r.choice([1, 1e4])
    model = HuberRegressor().fit(X, y)
    assert model.certificate_.converged
    assert_allclose(objective(model, X, y), model.certificate_.primal, rtol=1e-6)
