import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

from fastsearch import ElasticNetCV, Lasso, LassoCV, certify, enet_path
from tests.cases import STORAGES, regression
from tests.lasso.judges import correlated


@pytest.mark.parametrize("storage", ["C", "csr"])
@pytest.mark.parametrize("shape", [(90, 12), (30, 220)])
@pytest.mark.parametrize("cv", [3, ShuffleSplit(2, test_size=0.3, random_state=0)])
@pytest.mark.parametrize("intercept", [True, False])
def test_agrees_with_scikit_learn(backend, storage, shape, cv, intercept):
    X, y = correlated(*shape, density=0.7)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    options = {
        "l1_ratio": [0.4, 1],
        "alphas": 18,
        "eps": 0.05,
        "cv": cv,
        "fit_intercept": intercept,
    }
    ours = ElasticNetCV(**options, tol=1e-11, backend=backend).fit(STORAGES[storage](X), y, weights)
    theirs = linear_model.ElasticNetCV(**options, tol=1e-12, max_iter=10**5).fit(X, y, weights)
    for name in ("alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-5, atol=1e-6)
    assert certify(theirs, X, y, weights).primal == pytest.approx(ours.certificate_.primal)


def test_each_fold_is_standardised_by_its_own_rows(backend):
    X, y = correlated(60, 8)
    X[0, 0] = 1e9
    model = LassoCV(alphas=[0.1, 0.01], cv=3, standardize=True, tol=1e-12, backend=backend).fit(
        X, y
    )
    for k, (train, test) in enumerate(KFold(3).split(X)):
        fold = Lasso(0.01, standardize=True, tol=1e-12).fit(X[train], y[train])
        assert model.mse_path_[1, k] == pytest.approx(
            np.mean((fold.predict(X[test]) - y[test]) ** 2)
        )


def test_one_standard_error_rule(backend):
    X, y = correlated(80, 30)
    model = LassoCV(alphas=30, rule="1se", backend=backend).fit(X, y)
    mean, best = model.mse_path_.mean(axis=1), model.mse_path_.mean(axis=1).argmin()
    within = mean <= mean[best] + model.mse_path_[best].std(ddof=1) / 5**0.5
    assert model.alpha_ == model.alphas_[within].max() > model.alphas_[best] == model.alpha_min_
    assert_allclose(model.coef_, Lasso(model.alpha_).fit(X, y).coef_, atol=1e-4)


def test_grid_starts_where_the_first_penalised_column_enters(backend):
    X, y = correlated(50, 6)
    p = [0, 2, 1, 1, np.inf, 0.5]
    _, W, _ = enet_path(X, y, alphas=2, eps=0.99, penalty_weights=p, tol=1e-12, backend=backend)
    assert (np.abs(W) > 1e-9).sum(axis=0).tolist() == [1, 2]


def test_ridge_gets_a_grid_and_groups_reach_the_splitter(backend):
    X, y = correlated(40, 5)
    model = ElasticNetCV(l1_ratio=0, alphas=5, cv=GroupKFold(4), backend=backend)
    assert model.fit(X, y, groups=np.arange(40) % 4).mse_path_.shape == (5, 4)


def test_fold_without_weight_is_named():
    X, y = correlated(20, 3)
    with pytest.raises(ValueError, match="Fold 0 has no test row"):
        LassoCV().fit(X, y, sample_weight=np.arange(20) >= 4)


@pytest.mark.parametrize("kind", [LassoCV, ElasticNetCV])
def test_warm_start_begins_the_final_fit_at_the_last(kind):
    X, y = correlated(60, 8)
    model = kind(alphas=5, warm_start=True).fit(X, y)
    cold = model.history_["objective"]
    assert model.fit(X, y).history_["objective"] == pytest.approx(cold[-1:]) and len(cold) > 1
    with pytest.raises(ValueError, match="Cannot start from"):
        model.fit(X[:, 1:], y)


@pytest.mark.parametrize("shape", [(60, 8), (30, 220)])
def test_the_search_ends_when_the_time_does(shape):
    with pytest.warns(ConvergenceWarning, match="On a fold.*time"):
        model = LassoCV(alphas=7, max_time=0, n_jobs=1).fit(*correlated(*shape))
    assert model.mse_path_.shape == (7,)


@pytest.mark.parametrize("storage", ["C", "F", "csr"])
def test_wide_folds_whose_every_coefficient_is_zero(backend, storage):
    X, y = correlated(20, 50)
    model = LassoCV(alphas=[1e3], cv=2, backend=backend).fit(STORAGES[storage](X), y)
    halves = y.reshape(2, -1)
    assert_allclose(model.mse_path_, np.mean((halves - halves.mean(axis=1)[::-1, None]) ** 2, 1))


@pytest.mark.parametrize("kind", [LassoCV, ElasticNetCV])
@pytest.mark.parametrize("seed", range(3))
def test_a_large_negative_coefficient_held_at_zero_gives_no_warning(kind, seed):
    X, y = regression(100, 6, seed)
    y = y - 500 * X[:, 4]
    model = kind(positive=True).fit(X, y)
    assert model.certificate_.converged
    assert model.coef_[4] == 0
