"""Given rates take the textbook's steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

from fastsearch import InverseTime, SGDClassifier, SGDRegressor
from fastsearch.data import rows
from fastsearch.problems.row_loss import CLASSIFICATION, REGRESSION
from tests.cases import STORAGES, classification, regression

IN_ORDER = {"shuffle": False, "tol": None}
FORMS = pytest.mark.parametrize("form", [np.array, sparse.csr_array])


def model_of(fitted):
    return np.column_stack([np.atleast_2d(fitted.coef_), fitted.intercept_]).ravel()


def textbook(X, y, rate, alpha, batch, epochs, weights=1.0):
    """Every iterate of mini-batch descent on half the squared error."""
    A, s = np.column_stack([X, np.ones(len(y))]), np.broadcast_to(weights, len(y))
    w, path = np.zeros(A.shape[1]), []
    for start in list(range(0, len(y), batch)) * epochs:
        at = slice(start, start + batch)
        eta = rate(len(path) + 1)
        gradient = A[at].T @ (s[at] * (A[at] @ w - y[at])) / len(y[at])
        w = np.append(max(1 - eta * alpha, 0) * w[:-1], w[-1]) - eta * gradient
        path.append(w)
    return np.array(path)


def holey(m, n):
    X, y = regression(m, n)
    return X * (np.random.default_rng(1).random(X.shape) < 0.5), y


def test_two_steps_by_hand(backend):
    # Rate 1/4, residual -1: w = (1/4, 1/2), b = 1/4. Rate 1/5, residual 1/2: w shrinks by 9/10.
    model = SGDRegressor(alpha=0.5, learning_rate=InverseTime(1, 3), max_iter=1, **IN_ORDER)
    model.set_params(backend=backend).fit([[1, 2], [3, -1]], [1, 0])
    assert_allclose(model_of(model), [0.225 - 0.3, 0.45 + 0.1, 0.25 - 0.1])
    assert model.t_ == 3
    assert_allclose(model.history_["objective"], [(0.5 + 0.125) / 2 + (0.075**2 + 0.55**2) / 4])


@FORMS
@pytest.mark.parametrize("batch", [1, 7, 30, 1000])
@pytest.mark.parametrize("average", [False, True, 3])
def test_batches_and_averages(backend, form, batch, average):
    (X, y), weights = holey(30, 19), np.arange(30) % 3
    rate = InverseTime(0.5, 20)
    model = SGDRegressor(alpha=0.3, learning_rate=rate, max_iter=4, backend=backend, **IN_ORDER)
    model.set_params(batch_size=batch, average=average).fit(form(X), y, sample_weight=weights)
    path = textbook(X, y, rate, 0.3, batch, 4, weights)
    assert_allclose(model_of(model), path[average - 1 :].mean(0) if average else path[-1], 1e-9)
    assert model.t_ == len(path) + 1


@FORMS
@pytest.mark.parametrize("rate", [InverseTime(0.01, 0), InverseTime(0.015, 0), InverseTime(8, 999)])
def test_a_penalty_that_wipes_out_the_weights_never_flips_them(backend, form, rate):
    X, y = holey(60, 5)
    model = SGDRegressor(alpha=100, learning_rate=rate, max_iter=2, average=True, **IN_ORDER)
    model.set_params(backend=backend).fit(form(X), y, coef_init=np.zeros(5))
    assert_allclose(model_of(model), textbook(X, y, rate, 100, 1, 2).mean(0), 1e-7)


@FORMS
def test_batches_longer_than_a_call(backend, form, monkeypatch):
    monkeypatch.setattr(rows, "MAX_SPAN", 8)
    (X, y), rate = holey(50, 4), InverseTime(3, 10)
    model = SGDRegressor(alpha=0.1, learning_rate=rate, max_iter=3, batch_size=20, **IN_ORDER)
    model.set_params(backend=backend, average=True).fit(form(X), y)
    assert_allclose(model_of(model), textbook(X, y, rate, 0.1, 20, 3).mean(0))


def test_single_gradients_average_to_the_full_one(backend):
    (X, y), start = classification(12, 3), np.array([0.3, -0.2, 0.1])
    model = SGDClassifier("log_loss", alpha=0.1, learning_rate="constant", eta0=1, max_iter=1)
    model.set_params(tol=None, backend=backend)

    def gradient(**fit):
        return np.append(start, 0.5) - model_of(model.fit(X, y, start, 0.5, **fit))

    slopes = 1 / (1 + np.exp(-X @ start - 0.5)) - y
    exact = np.append(X.T @ slopes / 12 + 0.1 * start, slopes.mean())
    singles = []
    for i in range(12):
        model.classes_, model.n_features_in_, model.t_ = np.arange(2), 3, 1
        model.coef_, model.intercept_ = start[None], np.array([0.5])
        singles.append(np.append(start, 0.5) - model_of(model.partial_fit(X[[i]], y[[i]])))
    assert_allclose(np.mean(singles, axis=0), exact)
    model.set_params(batch_size=12)
    assert_allclose(gradient(), exact)


@FORMS
def test_a_full_batch_with_l1_is_proximal_gradient(backend, form):
    X, y = holey(40, 8)
    w = np.zeros(8)
    for _ in range(9):
        w = w - 0.5 * X.T @ (X @ w - y) / 40
        w = np.sign(w) * np.maximum(np.abs(w) - 0.5 * 0.2, 0)
    model = SGDRegressor(penalty="l1", alpha=0.2, learning_rate="constant", eta0=0.5, max_iter=9)
    model.set_params(batch_size=40, tol=None, fit_intercept=False, backend=backend)
    assert_allclose(model.fit(form(X), y).coef_, w)
    assert 0 < np.count_nonzero(w) < 8


CASES = [{"loss": loss, "learning_rate": "invscaling"} for loss in CLASSIFICATION + REGRESSION] + [
    {"learning_rate": "optimal", "alpha": 0.01},
    {"learning_rate": "optimal", "alpha": 0.01, "loss": "log_loss", "average": 40},
    {"learning_rate": "constant", "class_weight": {0: 2, 1: 0.5, 2: 3}},
    {"learning_rate": "pa1", "eta0": 0.3, "penalty": None},
    {"learning_rate": "pa2", "eta0": 0.3},
    {"learning_rate": "adaptive", "tol": 1e-3, "max_iter": 200, "penalty": None, "eta0": 0.5},
]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_classifier_steps_equal_scikit_learns(backend, case, classes):
    X, y = classification(40, 5)
    y = y + (classes == 3) * (X[:, 2] > 0)
    settings = IN_ORDER | {"max_iter": 3} | case
    ours = SGDClassifier(backend=backend, **settings).fit(X, y)
    theirs = linear_model.SGDClassifier(**settings).fit(X, y)
    assert_allclose(model_of(ours), model_of(theirs), 1e-7, 1e-10)
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)


@pytest.mark.parametrize("rate", ["pa1", "pa2", "invscaling", "optimal"])
def test_regressor_steps_equal_scikit_learns(backend, rate):
    (X, y), weights = regression(40, 5), np.linspace(0, 2, 40)
    settings = IN_ORDER | {"loss": "epsilon_insensitive", "learning_rate": rate, "max_iter": 3}
    ours = SGDRegressor(backend=backend, **settings).fit(X, y, sample_weight=weights)
    theirs = linear_model.SGDRegressor(**settings).fit(X, y, sample_weight=weights)
    assert_allclose(model_of(ours), model_of(theirs), 1e-7)


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_the_same_model(backend, storage):
    X, y = holey(50, 21)
    X = X.astype(np.float32).astype(float)
    model = SGDRegressor(penalty="elasticnet", alpha=0.05, learning_rate="invscaling", tol=None)
    model.set_params(max_iter=3, random_state=0, average=True)
    expected = model_of(model.fit(X, y))
    assert_allclose(
        model_of(model.set_params(backend=backend).fit(STORAGES[storage](X), y)), expected
    )


@pytest.mark.parametrize("average", [False, 50])
def test_partial_fits_add_up_to_a_fit(backend, average):
    X, y = holey(40, 5)
    settings = IN_ORDER | {"learning_rate": "invscaling", "average": average, "backend": backend}
    stream = SGDRegressor(**settings)
    for part in np.split(np.arange(40), [1, 25]) * 2:
        stream.partial_fit(X[part], y[part])
    assert_allclose(model_of(stream), model_of(SGDRegressor(max_iter=2, **settings).fit(X, y)))
