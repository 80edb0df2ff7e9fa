"""The short rounds of a plain fit, and the updated Cholesky factor under them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

from fastsearch import ElasticNet, Lasso, lasso_path
from fastsearch.kernels import select
from fastsearch.solvers import plan, tuning
from tests.lasso.judges import correlated, kkt_residual, objective


def check_bracket(model, X, y, weights=None):
    settings = {name: model.get_params()[name] for name in ("alpha", "fit_intercept")}
    best = linear_model.ElasticNet(**settings, l1_ratio=model.l1_ratio, tol=1e-13, max_iter=10**5)
    best.fit(X, y, weights)
    ours, optimum = (
        objective(X, y, m.coef_, m.intercept_, model.alpha, model.l1_ratio, weights)
        for m in (model, best)
    )
    proof = model.certificate_
    assert proof.converged
    assert proof.primal == pytest.approx(ours, rel=1e-10)
    assert proof.dual <= optimum * (1 + 1e-12)


@pytest.fixture
def sampled(monkeypatch):
    monkeypatch.setattr(tuning, "COLUMNS_PER_PASS", 1)
    monkeypatch.setattr(tuning, "SMALL_ENTRIES", 0)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("tol", [0.3, 1e-2, 1e-6])
@pytest.mark.parametrize("float32_from", [1, 99])
def test_a_samples_gram_matrix(backend, sampled, monkeypatch, intercept, tol, float32_from):
    monkeypatch.setattr(tuning, "ROUGH_LASSO_COLUMNS", float32_from)
    X, y = correlated(9000, 10)
    X, weights = X + 2, np.random.default_rng(0).random(len(y))
    model = ElasticNet(0.01, fit_intercept=intercept, tol=tol, backend=backend).fit(X, y, weights)
    assert model.plan_ == plan.SAMPLED_GRAM
    check_bracket(model, X, y, weights)


@pytest.mark.parametrize("fault", ["rare column", "outlying row", "no weight"])
def test_a_sample_that_misleads_gives_way(backend, sampled, fault):
    X, y = correlated(9000, 10)
    weights = np.ones(len(y))
    if fault == "rare column":
        X[:, 0] = np.arange(len(y)) == 1
        y[1] = 500
    elif fault == "outlying row":
        X[1] *= 300
    else:
        weights[::7] = 0  # The sample's rows.
    model = Lasso(0.01, backend=backend).fit(X, y, weights)
    assert model.plan_ != plan.SAMPLED_GRAM
    check_bracket(model, X, y, weights)


@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("alpha", [0.01, 1e3])
@pytest.mark.parametrize("m", [50, 9000])
def test_a_nan_is_named_in_any_row(backend, sampled, m, alpha, weight):
    X, y = correlated(m, 10)
    X[1, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 1, column 3"):
        Lasso(alpha, backend=backend).fit(X, y, np.where(np.arange(m) == 1, weight, 1))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("allowed", "swept"), [(500, True), (1, False)])
def test_sweeps_on_trial(backend, monkeypatch, storage, allowed, swept):
    for name in "SMALL_ENTRIES", "WHOLE_GRAM", "SWEPT_COLUMNS":
        monkeypatch.setattr(tuning, name, 0)
    monkeypatch.setattr(plan, "trial_sweeps", lambda block, support: allowed)
    X, y = correlated(200, 120, density=0.3)
    model = ElasticNet(0.01, backend=backend).fit(storage(X), y)
    assert (model.plan_ == plan.SWEEPS_FIRST) == swept
    check_bracket(model, X, y)


@pytest.mark.parametrize("seed", range(4))
def test_a_path_on_which_many_columns_leave(backend, seed):
    X, y = correlated(45, 150, seed)
    alphas, W, _ = lasso_path(X, y, eps=1e-4, alphas=60, tol=1e-10, backend=backend)
    assert np.count_nonzero((W[:, :-1] != 0) & (W[:, 1:] == 0)) > 5
    knots, _, exact = linear_model.lars_path(X, y, method="lasso")
    expected = [np.interp(alphas, knots[::-1], row[::-1]) for row in exact]
    assert_allclose(W, expected, atol=1e-5)


@pytest.mark.parametrize("l2", [0, 0.3])
def test_the_gap_in_one_call(backend, l2):
    X, y = correlated(30, 8)
    X, y, l1 = X - X.mean(axis=0), y - y.mean(), 0.1
    w = np.random.default_rng(0).normal(size=8) * (np.arange(8) % 2)
    r = y - X @ w
    corr, alpha = X.T @ r / 30, l1 + l2
    primal, gap, kkt = select(backend).elastic_net.judge_squares(l1, l2, w, corr, r @ r / 60)
    t, beyond = min(l1 / np.abs(corr).max(), 1), np.maximum(np.abs(corr) - l1, 0)
    duals = [t * r @ (y - t * r / 2) / 30]
    duals += [r @ (y - r / 2) / 30 - beyond @ beyond / (2 * l2)] if l2 else []
    assert primal == pytest.approx(objective(X, y, w, 0, alpha, l1 / alpha))
    assert primal - gap == pytest.approx(max(duals))
    assert kkt == pytest.approx(kkt_residual(X, y, w, 0, alpha, l1 / alpha))
