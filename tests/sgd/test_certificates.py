import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import linear_model

from fastsearch import Loss, SGDClassifier, SGDRegressor, certify
from fastsearch.kernels import select
from fastsearch.problems.row_loss import row_loss
from tests.cases import classification, regression

LOSSES = {
    "hinge": lambda y, p: np.maximum(1 - y * p, 0),
    "perceptron": lambda y, p: np.maximum(-y * p, 0),
    "squared_hinge": lambda y, p: np.maximum(1 - y * p, 0) ** 2,
    "modified_huber": lambda y, p: np.where(y * p < -1, -4 * y * p, np.maximum(1 - y * p, 0) ** 2),
    "log_loss": lambda y, p: np.logaddexp(0, -y * p),
    "squared_error": lambda y, p: (y - p) ** 2 / 2,
    "huber": lambda y, p: np.where(abs(y - p) < 0.1, (y - p) ** 2 / 2, 0.1 * abs(y - p) - 0.005),
    "epsilon_insensitive": lambda y, p: np.maximum(abs(y - p) - 0.1, 0),
    "squared_epsilon_insensitive": lambda y, p: np.maximum(abs(y - p) - 0.1, 0) ** 2,
}
SMOOTH = ["squared_hinge", "modified_huber", "log_loss", "squared_error"]


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("ratio", [0.0, 0.4, 1.0])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_bounds_bracket_the_optimum(loss, ratio, intercept):
    (X, y), s = classification(60, 3), np.linspace(0, 2, 60)

    def objective(v):
        w, b = v[:-1], v[-1] * intercept
        penalty = ratio * np.abs(w).sum() + (1 - ratio) * w @ w / 2
        return s @ LOSSES[loss](2 * y - 1, X @ w + b) / 60 + 0.05 * penalty

    model = SGDClassifier(loss, penalty="elasticnet", l1_ratio=ratio, alpha=0.05, tol=None)
    model.set_params(fit_intercept=intercept, random_state=0)
    duals = []
    for epochs, backend in (1, "numpy"), (3, "compiled"), (300, "compiled"):
        model.set_params(max_iter=epochs, backend=backend).fit(X, y, sample_weight=s)
        v = np.append(model.coef_, model.intercept_)
        assert_allclose(model.certificate_.primal, objective(v), 1e-12, 1e-15)
        duals.append(model.certificate_.dual)
    best = minimize(objective, v, method="Nelder-Mead", tol=1e-7).fun
    assert 0 <= min(duals) <= max(duals) <= best + 1e-12
    if loss in SMOOTH:
        assert model.certificate_.gap < 0.01 * best


@pytest.mark.parametrize("form", [np.array, sparse.csc_array])
def test_the_kkt_violation_is_the_gradient(backend, form):
    X, y = regression(50, 4)
    model = SGDRegressor(alpha=0.1, max_iter=1, tol=None, backend=backend).fit(form(X), y)
    r = model.predict(X) - y
    gradient = np.append(X.T @ r / 50 + 0.1 * model.coef_, r.mean())
    assert_allclose(model.certificate_.kkt_violation, np.abs(gradient).max())


def test_certify_tells_a_good_model_of_scikit_learns_from_a_poor_one():
    X, y = classification(200, 4)
    y = y + (X[:, 2] > 0)
    settings = {"loss": "log_loss", "alpha": 0.1, "tol": None, "random_state": 0}
    good = linear_model.SGDClassifier(max_iter=300, class_weight="balanced", **settings).fit(X, y)
    ours = SGDClassifier(max_iter=100, class_weight="balanced", **settings).fit(X, y)
    poor = linear_model.SGDClassifier(max_iter=1, **settings).fit(X, y)
    assert certify(good.sparsify(), X, y).converged
    assert not certify(poor, X, y).converged
    assert_allclose(certify(good, X, y).primal, ours.certificate_.primal, 1e-3)
    assert certify(ours, X, y).gap == pytest.approx(ours.certificate_.gap)


def test_no_penalty_has_no_dual_and_says_so():
    X, y = regression(200, 4)
    model = SGDRegressor(penalty=None, random_state=0).fit(X * 1e6, y)
    assert np.isnan(model.certificate_.gap)
    assert "No dual bound" in model.certificate_.message
    assert certify(model, X * 1e6, y).converged
    model.coef_ = model.coef_ * 0.9
    assert not certify(model, X * 1e6, y).converged


def test_the_logistic_loss_is_accurate_at_any_score(backend):
    p = np.concatenate([np.linspace(-40, 40, 4001), [-1e300, -700, 700, 1e300]])
    kernels = select(backend)
    values, slopes = row_loss("log_loss", 0, kernels).evaluate(kernels, np.ones(len(p)), p)
    assert_allclose(values, np.logaddexp(0, -p), 2e-15, 1e-306)
    assert_allclose(slopes, -expit(-p), 2e-15, 1e-306)


def test_nearly_dependent_columns_do_not_fool_certify_without_a_penalty():
    r = np.random.default_rng(0)
    a, d = r.normal(size=(2, 300))
    X, y = np.column_stack([a, a + 1e-5 * d]), a + d + 0.1 * r.normal(size=300)
    model = SGDRegressor(penalty=None, tol=1e-6, random_state=0).fit(X, y)
    assert model.score(X, y) < 0.6
    assert not certify(model, X, y, tol=0.01).converged
    *model.coef_, model.intercept_[0] = np.linalg.lstsq(np.column_stack([X, np.ones(300)]), y)[0]
    assert certify(model, X, y, tol=1e-6).converged


def test_certify_judges_a_users_loss_with_its_penalty():
    X, y = regression(200, 4)
    weights = np.linspace(0, 3, 200)
    squared = Loss(lambda y, p: (p - y) ** 2 / 2, lambda y, p: p - y)
    model = SGDRegressor(squared, alpha=0.5, backend="numpy", max_iter=1, tol=None).fit(X, y)
    for alpha, optimal in (0.5, True), (0.4, False):
        exact = linear_model.Ridge(200 * alpha).fit(X, y, weights)
        model.coef_, model.intercept_ = exact.coef_, exact.intercept_
        assert certify(model, X, y, weights, tol=1e-6).converged == optimal


def test_the_message_names_the_rule_and_what_the_gap_proves():
    X, y = regression(200, 4)
    proof = SGDRegressor(alpha=0.1, random_state=0).fit(X, y).certificate_
    assert (
        "5 epochs in a row bettered the running objective by less than tol=0.001" in proof.message
    )
    assert f"by more than {100 * proof.gap / proof.primal:.3g}%" in proof.message
    held_out = SGDRegressor(early_stopping=True, random_state=0).fit(X, y).certificate_
    assert "validation score" in held_out.message
