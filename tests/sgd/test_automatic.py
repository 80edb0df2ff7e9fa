"""The default rate needs no tuning, and minimises the documented objective."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model

from fastsearch import LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from fastsearch.data.rows import Rows
from fastsearch.data.samples import as_matrix
from fastsearch.problems.row_loss import CLASSIFICATION, REGRESSION
from fastsearch.runtime.context import Context
from fastsearch.solvers.sgd import learner, scaling
from tests.cases import classification, regression

FORMS = pytest.mark.parametrize("form", [np.array, sparse.csr_array])


def raw(X):
    """Columns of very different sizes and origins."""
    return X * np.logspace(-1, 3, X.shape[1]) + np.linspace(0, 500, X.shape[1])


@FORMS
@pytest.mark.parametrize(
    ("scale", "shift", "y_scale", "y_shift"),
    [(30, 0, 1, 0), (1, 0, 1, 20), (1, 1e8, 1e-5, 0), (1e120, 0, 1e8, 1e12)],
)
def test_units_and_origins_do_not_matter(backend, form, scale, shift, y_scale, y_shift):
    X, y = regression(300, 4)
    X, y = form(X * scale + shift), y * y_scale + y_shift
    assert SGDRegressor(random_state=0, backend=backend).fit(X, y).score(X, y) > 0.997


@FORMS
def test_a_timestamp_column_does_no_harm(form):
    X, y = classification(300, 4)
    stamped = np.column_stack([X, 1.7e9 + 1e6 * np.random.default_rng(1).normal(size=300)])
    model = SGDClassifier("log_loss", random_state=0)
    assert (
        model.fit(form(stamped), y).certificate_.primal < 1.01 * model.fit(X, y).certificate_.primal
    )


@FORMS
@pytest.mark.parametrize("batch", [1, 16, 400])
@pytest.mark.parametrize("alpha", [1e-3, 1.0])
def test_long_runs_approach_newtons_optimum(form, batch, alpha):
    weights = np.random.default_rng(2).exponential(size=400) ** 2
    settings = {"alpha": alpha, "batch_size": batch, "max_iter": 400, "tol": None}
    X, y = regression(400, 6)
    exact = Ridge(400 * alpha).fit(raw(X), y, weights)
    model = SGDRegressor(random_state=0, **settings).fit(form(raw(X)), y, sample_weight=weights)
    best = weights @ (exact.predict(raw(X)) - y) ** 2 / 800 + alpha / 2 * exact.coef_ @ exact.coef_
    assert model.certificate_.dual - 1e-12 <= best <= model.certificate_.primal + 1e-12
    assert model.certificate_.primal <= best * (1 + 1e-4)

    X, y = classification(400, 6)
    exact = LogisticRegression(C=1 / (400 * alpha), tol=1e-12).fit(raw(X), y, weights)
    model = SGDClassifier("log_loss", random_state=0, **settings)
    model.fit(form(raw(X)), y, sample_weight=weights)
    assert_allclose(model.predict_proba(raw(X)), exact.predict_proba(raw(X)), atol=0.01)


@FORMS
@pytest.mark.parametrize("ratio", [0.5, 1.0])
def test_l1_finds_the_support(form, ratio):
    X, y = regression(500, 30)
    X = X * np.linspace(1, 5, 30)
    exact = linear_model.ElasticNet(0.3, l1_ratio=ratio, tol=1e-12).fit(X, y)
    model = SGDRegressor(penalty="elasticnet", alpha=0.3, l1_ratio=ratio, tol=1e-6)
    model.set_params(random_state=0).fit(form(X), y)
    assert_allclose(model.coef_, exact.coef_, atol=0.01)
    assert ((model.coef_ != 0) == (exact.coef_ != 0)).all()


@pytest.mark.parametrize("loss", REGRESSION)
def test_every_regression_loss_fits_raw_data(loss):
    X, y = regression(300, 4)
    X, y = raw(X) * 1e4, 1e3 * y + 1e5
    assert SGDRegressor(loss, random_state=0).fit(X, y).score(X, y) > 0.995


@pytest.mark.parametrize("loss", CLASSIFICATION)
def test_every_classification_loss_fits_raw_data(loss):
    X, y = classification(500, 4)
    assert SGDClassifier(loss, random_state=0).fit(raw(X), y).score(raw(X), y) > 0.78


@FORMS
def test_constant_columns_get_zero(backend, form):
    X, y = regression(100, 4)
    X = np.column_stack([X, np.zeros(100), np.full(100, 1e9 / 7), X[:, 0]])
    model = SGDRegressor(random_state=0, backend=backend).fit(form(X), y)
    assert model.score(X, y) > 0.99
    assert not model.coef_[4:6].any()
    assert_allclose(model.fit(form(X), np.full(100, 3.0)).predict(X), 3)


@pytest.mark.parametrize(("form", "rows"), [(np.array, 1), (np.array, 50), (sparse.csr_array, 4)])
def test_a_stream_of_raw_rows(form, rows):
    X, y = regression(1000, 4)
    X, y, model = form(raw(X)), y + 1e4, SGDRegressor(random_state=0)
    for start in range(0, 1000, rows):
        model.partial_fit(X[start : start + rows], y[start : start + rows])
    assert model.score(X, y) > 0.995


@pytest.mark.parametrize("name", ["california", "flights"])
def test_real_unscaled_data(shared_data, name):
    with np.load(shared_data / f"{name}.npz") as file:
        parts = None if "X" in file else (file["data"], file["indices"], file["indptr"])
        X = sparse.csr_array(parts, file["shape"], float) if parts else file["X"]
        y = file["y"]
    exact = Ridge(1e-6).fit(X, y).score(X, y)
    assert SGDRegressor(random_state=0).fit(X, y).score(X, y) > exact - 0.002


@given(
    n=st.integers(3, 40),
    loss=st.sampled_from(CLASSIFICATION + REGRESSION),
    form=st.sampled_from([np.array, np.float32, sparse.csr_array]),
    scaled=st.booleans(),
    batch=st.sampled_from([1, 1, 6]),
    average=st.booleans(),
    penalty=st.sampled_from([None, "l1", "l2", "elasticnet"]),
    intercept=st.booleans(),
)
def test_backends_agree(n, loss, form, scaled, batch, average, penalty, intercept):
    X, y = classification(40, n, seed=n)
    X = form((X if scaled else raw(X)) * (np.random.default_rng(n).random(X.shape) < 0.8))
    model = SGDClassifier(loss, penalty=penalty, alpha=0.01, batch_size=batch, average=average)
    model.set_params(fit_intercept=intercept, max_iter=3, tol=None, random_state=n)
    compiled = model.set_params(backend="compiled").fit(X, y).decision_function(X)
    assert_allclose(
        model.set_params(backend="numpy").fit(X, y).decision_function(X), compiled, 1e-7, 1e-9
    )


@FORMS
def test_replicas_give_one_model_on_any_threads_and_backend(form, monkeypatch):
    X, y = regression(1001, 9)
    X, model = (
        form(raw(X)),
        SGDRegressor(penalty="elasticnet", max_iter=3, tol=None, random_state=0),
    )
    alone = model.fit(X, y).coef_
    monkeypatch.setattr(scaling, "REPLICA_ROWS", 0)
    monkeypatch.setattr(scaling, "REPLICA_WORK", 0)
    replicas = model.set_params(n_jobs=2).fit(X, y).coef_
    assert model.score(X, y) > 0.995
    assert (replicas != alone).any()
    assert (model.set_params(n_jobs=1).fit(X, y).coef_ == replicas).all()
    assert_allclose(model.set_params(backend="numpy").fit(X, y).coef_, replicas, 1e-7)


@pytest.mark.parametrize("rate", ["auto", "optimal"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_l1_leaves_exact_zeros_under_a_loss_with_a_kink(rate, shuffle):
    r = np.random.default_rng(0)
    y = np.arange(40) % 2
    X = np.column_stack([(2 * y - 1) * r.uniform(1, 2, 40), r.normal(size=(40, 8)) / 2])
    for epochs in 50, 500:
        model = SGDClassifier(penalty="l1", alpha=0.2, max_iter=epochs, tol=None, shuffle=shuffle)
        model.set_params(learning_rate=rate, random_state=0).fit(X, y)
        assert np.flatnonzero(model.coef_).tolist() == [0]


def test_adjacent_rows_stay_together_only_where_they_are_unrelated():
    X, y = regression(20_000, 60)
    with Context() as context:
        rows = Rows(as_matrix(X, context))
        run = rows.run_length(y)
        assert run > 1
        assert (np.sort(rows.shuffled(np.arange(19_999), 0, run)) == np.arange(19_999)).all()
        assert rows.run_length(np.sort(y > 0) * 1.0) == 1
        assert Rows(as_matrix(X.cumsum(axis=0), context)).run_length(0 * y) == 1


@pytest.mark.parametrize("late", ["same", "new", "wider", "shifted", "NaN"])
def test_the_first_rows_steer_a_large_fit_only_if_the_rest_are_like_them(late):
    X, y = regression(18_000, 60)
    X[:9000, 0] *= {"new": 0, "wider": 1e-6}.get(late, 1)
    X[9000:, 0] += {"shifted": 1e3, "NaN": np.nan}.get(late, 0)
    model = SGDRegressor(max_iter=4, tol=None, random_state=0)
    if late == "NaN":
        with pytest.raises(ValueError, match="NaN at row 9000"):
            model.fit(X, y)
    else:
        assert model.fit(X, y).score(X, y) > Ridge().fit(X, y).score(X, y) - 1e-3


@pytest.mark.parametrize("loss", CLASSIFICATION + REGRESSION)
def test_backends_agree_on_rows_that_share_a_step(loss):
    X, y = classification(301, 3)
    y = y + (X[:, 2] > 0)
    model = SGDClassifier(loss, class_weight={0: 2}, max_iter=3, tol=None, random_state=0)
    weights = np.arange(301) % 3
    compiled, plain = (
        model.set_params(backend=backend).fit(X, y, sample_weight=weights).decision_function(X)
        for backend in ("compiled", "numpy")
    )
    assert_allclose(compiled, plain, 1e-7, 1e-9)


def test_a_large_frame_with_a_common_level_before_a_timestamp():
    r = np.random.default_rng(0)
    m = 2**17
    levels = {name: pd.Categorical(r.geometric(0.8, m).clip(1, 3)) for name in "abcdefgh"}
    z = r.normal(size=m)
    X = pd.DataFrame(levels | {"time": 1.7e9 + 1e3 * z})
    y = z + X["a"].cat.codes + 0.1 * r.normal(size=m)
    assert SGDRegressor(max_iter=2, tol=None, random_state=0).fit(X, y).score(X, y) > 0.99


@FORMS
@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
@pytest.mark.parametrize("scaled", [False, True])
def test_classes_in_lanes_give_one_model_on_any_threads_and_backend(
    form, penalty, scaled, monkeypatch
):
    X, score = regression(203, 7)
    y = np.argsort(np.argsort(score)) * 9 // 203
    X = form((X if scaled else raw(X)) * (np.random.default_rng(0).random(X.shape) < 0.8))
    model = SGDClassifier("log_loss", penalty=penalty, alpha=0.01, random_state=0, n_jobs=1)
    alone = model.fit(X, y).coef_
    monkeypatch.setattr(learner, "JOINT_SHARED_WORK", 0)
    assert (model.set_params(n_jobs=2).fit(X, y).coef_ == alone).all()
    assert_allclose(model.set_params(backend="numpy").fit(X, y).coef_, alone, 1e-7, 1e-10)


@FORMS
def test_classes_in_lanes_approach_their_own_optima(form):
    X, score = regression(400, 6)
    y = np.argsort(np.argsort(score)) * 5 // 400
    model = SGDClassifier("log_loss", alpha=0.01, max_iter=400, tol=None, random_state=0)
    scores = model.fit(form(raw(X)), y).decision_function(raw(X))
    for k in range(5):
        exact = LogisticRegression(C=1 / 4, tol=1e-12).fit(raw(X), y == k)
        assert_allclose(expit(scores[:, k]), exact.predict_proba(raw(X))[:, 1], atol=0.02)
