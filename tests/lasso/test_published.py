import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import lars_path

from fastsearch import Lasso, LassoCV, lasso_path, soft_threshold
from fastsearch.kernels import select
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from tests.lasso.judges import correlated


@pytest.fixture(scope="module")
def published(shared_data):
    return json.loads((shared_data / "reference/published.json").read_text())


def test_soft_threshold():
    assert soft_threshold([-3, -1, 0, 0.5, 1, 2.5], 1).tolist() == [-2, 0, 0, 0, 0, 1.5]
    assert soft_threshold(3.0, np.inf) == 0
    assert soft_threshold(np.uint8([1, 200]), np.uint8(2)).tolist() == [0, 198]
    assert soft_threshold(np.int8(-128), 2) == -126
    with pytest.raises(ValueError, match="threshold"):
        soft_threshold(1.0, -1)


def test_one_sweep_is_the_textbook_update(backend):
    X, y = correlated(30, 6)
    m, lam, w = 30, 0.3, np.linspace(-1, 1, 6)
    expected = w.copy()
    for j in range(6):
        e = X @ expected - X[:, j] * expected[j] - y
        a, b = 2 / m * X[:, j] @ X[:, j], 2 / m * X[:, j] @ e
        expected[j] = np.sign(-b) * max(abs(b / a) - lam / a, 0)
    kernels, g = select(backend).coordinate, 2 / m * X.T @ (y - X @ w)
    H, l1 = 2 / m * X.T @ X, np.full(6, lam)
    kernels.descend(H, w, g, ElasticNetPenalty.of(l1, 0).terms, 0.0, 1, kernels.Factor(1e-15))
    assert_allclose(w, expected, atol=1e-14)
    assert_allclose(g, 2 / m * X.T @ (y - X @ w), atol=1e-14)


def test_a_sweep_crosses_zero_however_short_the_move(backend):
    kernels, w, corr = select(backend).sweeps, np.array([1e-9]), np.array([-1.001])
    column = np.ones(1), np.zeros(1, np.int32), np.arange(2, dtype=np.int32)
    quadratic = np.zeros(1), np.ones(1), corr, ElasticNetPenalty.of(np.ones(1), 0).terms
    kernels.descend_sparse(*column, *quadratic, 0.1, w, np.zeros(2), 1)
    assert_allclose(w, -0.001 + 1e-9)


def test_diabetes_path(backend, shared_data, published):
    data, facts = np.load(shared_data / "reference/diabetes_lars.npz"), published["diabetes_lars"]
    X, y = data["X"], data["y"] - data["y"].mean()
    _, W, _ = lasso_path(X, y, alphas=1500, eps=1e-5, tol=1e-10, backend=backend)
    changes = np.argwhere(np.diff((W != 0).T * 1, axis=0))
    actions = [(j + 1) * (1 if W[j, a + 1] else -1) for a, j in changes]
    assert actions == facts["lasso_actions_1_based"]
    at_1000 = W[:, np.argmax(np.abs(W).sum(axis=0) >= 1000)]
    assert set(np.flatnonzero(at_1000) + 1) == set(facts["active_at_l1_norm_1000"])
    unpenalised = Lasso(0, backend=backend).fit(X, y)
    assert np.abs(unpenalised.coef_).sum() == pytest.approx(facts["l1_norm_at_ols"], abs=0.05)


@pytest.mark.parametrize(("name", "alpha"), [("ls", 0), ("lasso", 0.2092)])
def test_prostate(backend, shared_data, published, name, alpha):
    data, facts = np.load(shared_data / "reference/prostate_esl.npz"), published["prostate_esl"]
    X, y, train = data["X"], data["y"], data["train"]
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    model = Lasso(alpha, standardize=True, backend=backend).fit(X[train], y[train])
    assert_allclose([model.intercept_, *model.coef_], facts[name]["coef"], atol=6e-4)
    error = np.mean((model.predict(X[~train]) - y[~train]) ** 2)
    assert error == pytest.approx(facts[name]["test_mse"], abs=6e-4)


def test_glmnet_example(backend, shared_data, published):
    data = np.load(shared_data / "reference/glmnet_quickstart.npz")
    X, y, facts = data["X"], data["y"], published["glmnet_quickstart"]["default_fit"]
    plain = Lasso(0.04, fit_intercept=False, tol=1e-12, backend=backend).fit(X, y)
    assert_allclose(plain.coef_, data["beta_cvx"], atol=1e-8)
    model = Lasso(facts["lambda"], standardize=True, backend=backend).fit(X, y)
    assert_allclose(model.coef_[:7], facts["first_7_coef"], atol=2e-4)
    assert model.intercept_ == pytest.approx(facts["intercept"], abs=2e-4)
    search = LassoCV(alphas=3, standardize=True, backend=backend).fit(X, y)
    assert search.alphas_[0] == pytest.approx(facts["lambda_max"], abs=5e-4)


@pytest.mark.parametrize("shape", [(80, 25), (30, 150)])
def test_path_passes_through_the_knots_of_lars(backend, shape):
    X, y = correlated(*shape)
    knots, _, expected = lars_path(X, y, method="lasso", alpha_min=1e-2)
    _, W, _ = lasso_path(X, y, alphas=knots, tol=1e-12, backend=backend)
    assert_allclose(W, expected, atol=1e-7)
