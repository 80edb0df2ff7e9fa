"""Penalties so weak that the gradient's rounding error alone would keep a first-order gap open."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from sklearn.base import clone, is_classifier

import fastsearch as fs
from tests.product.precise import Objective, logistic, squared

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
ROWS = 40


def data(seed, m, n):
    r = np.random.default_rng(seed)
    X = r.normal(size=(m, n))
    return r, X, X[:, :3] @ r.normal(size=3) + r.normal(size=m)


def assert_brackets(model, X, y, best):
    for proof in model.certificate_, fs.certify(model, X, y):
        assert proof.converged
        assert proof.dual <= best * (1 + 1e-9)
        assert proof.primal == pytest.approx(best, rel=model.tol)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("model", "objective"),
    [
        (fs.Lasso(0.001), Objective(squared, 0.25 / ROWS, l1=0.001)),
        (fs.ElasticNet(0.1), Objective(squared, 0.25 / ROWS, 0.05, 0.05)),
        (fs.LogisticRegression(), Objective(logistic, 0.5, l2=1)),
        (fs.LogisticRegression(l1_ratio=1), Objective(logistic, 0.5, l1=1)),
    ],
)
def test_far_columns_without_an_intercept(model, objective, seed):
    r, X, y = data(seed, ROWS, 5)
    X += 1e6 * r.uniform(0.5, 2, 5)
    y = np.sign(y) if is_classifier(model) else y
    best = objective.optimum(np.vstack([X, -X]), np.append(y, -y))  # Its intercept is 0.
    assert_brackets(clone(model).set_params(fit_intercept=False).fit(X, y), X, y, best)


@pytest.mark.parametrize("alpha", [1e-6, 1e-9])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_units_that_span_twelve_digits(storage, alpha):
    _, X, y = data(0, 12, 10)
    X *= np.logspace(-6, 6, 10)
    best = Objective(squared, 0.5 / 12, l1=alpha).optimum(X, y)
    assert_brackets(fs.Lasso(alpha).fit(storage(X), y), storage(X), y, best)


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_lasso_ends_at_basis_pursuit(seed):

    r, X, y = data(seed, 20, 400)
    X += 3 * r.normal(size=(20, 1))
    X *= 10 ** r.uniform(-6, 6, 400)
    model = fs.Lasso(1e-6).fit(X, y)
    A = (X - X.mean(axis=0))[1:] / 1e6
    shortest = linprog(np.ones(800), A_eq=np.hstack([A, -A]), b_eq=(y - y.mean())[1:]).fun / 1e6
    assert np.abs(model.coef_).sum() == pytest.approx(shortest, rel=1e-3)
    assert fs.certify(model, X, y).converged


@pytest.mark.parametrize(
    "model",
    [
        fs.LogisticRegression(),
        fs.LogisticRegression(l1_ratio=1),
        fs.GLM("poisson", alpha=0.01, l1_ratio=1),
        fs.GLM(alpha=0.01, l1_ratio=1, feature_groups=np.arange(12) // 3),
    ],
)
def test_other_losses_and_penalties_on_far_columns(model):
    _, X, y = data(0, 300, 12)
    X, y = X + 1e5, np.digitize(y, [-1, 1])
    assert fs.certify(clone(model).set_params(fit_intercept=False).fit(X, y), X, y).converged
