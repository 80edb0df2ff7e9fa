"""Dask input on the local scheduler, judged by the same fit in memory."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import fastsearch as fs

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

UNEVEN = (50, 0, 1, 149, 100)
TOL = 1e-12
MODELS = [
    fs.Lasso(0.05, tol=TOL),
    fs.ElasticNet(0.05, tol=TOL, positive=True, fit_intercept=False, standardize=True),
    fs.LassoCV(alphas=8, tol=TOL),
    fs.ElasticNetCV(l1_ratio=[0.5, 1], alphas=5, cv=ShuffleSplit(2, random_state=0), tol=TOL),
    fs.LinearRegression(),
    fs.LinearRegression(positive=True),
    fs.Ridge(3.0, tol=TOL),
    fs.Ridge(3.0, solver="cg", tol=TOL**1.5),
    fs.LogisticRegression(tol=TOL),
    fs.LogisticRegression(tol=TOL, C=0.1, l1_ratio=1, class_weight="balanced"),
    fs.LogisticRegression(tol=TOL, C=np.inf),
    fs.LogisticRegressionCV(Cs=3, cv=2, tol=TOL),
]
REFUSING = [fs.SVC(), fs.SVR(), fs.SVCCV(), fs.LinearSVC(), fs.SGDClassifier(), fs.SGDRegressor()]
REFUSING += [fs.SVC(kernel=lambda A, B: A @ B.T)]


def made(model=None, m=300, n=8):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, n)) + 1
    y = X[:, :4] @ [2, -1, 0.5, 0] + 2 * rng.standard_normal(m)
    return X, np.where(y > 1, "yes", "no") if model is not None and is_classifier(model) else y


def frame(X):
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])


def assert_same_fit(ours, theirs):
    assert ours.certificate_.converged
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert_allclose(ours.certificate_.primal, theirs.certificate_.primal, rtol=1e-10)
    assert_allclose(ours.certificate_.dual, theirs.certificate_.dual, rtol=1e-10)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_uneven_chunks_give_the_fit_in_memory(model, backend):
    model, (X, y) = clone(model).set_params(backend=backend), made(model)
    weights = np.where(np.arange(300) < 50, 0, np.arange(300) % 3 + 1)  # One chunk weighs nothing.
    lazy = da.from_array(X, (UNEVEN, 3)), da.from_array(y, 77), da.from_array(weights, 120)
    fitted = clone(model).fit(*lazy)
    assert_same_fit(fitted, model.fit(X, y, weights))
    proof = fs.certify(fitted, *lazy, tol=1e-9)
    assert proof.converged
    assert_allclose(proof.primal, model.certificate_.primal, rtol=1e-10)


@pytest.mark.parametrize("model", [MODELS[k] for k in (0, 2, 6, 8)], ids=repr)
def test_frames_of_unknown_lengths(model):
    X, y = made(model)
    table = frame(X).astype({"x1": "Float64"}).assign(y=y, x2=X[:, 2] > 1)
    lazy = dd.from_pandas(table, npartitions=5).query("index < 60 or index > 130")
    table = table.query("index < 60 or index > 130")
    fitted = clone(model).fit(lazy.drop(columns="y"), lazy.y.repartition(npartitions=2))
    assert_same_fit(fitted, clone(model).fit(table.drop(columns="y"), table.y))
    assert_array_equal(fitted.feature_names_in_, table.columns[:-1])
    assert fitted.score(lazy.drop(columns="y"), lazy.y) == pytest.approx(
        fitted.score(table.drop(columns="y"), table.y)
    )


@pytest.mark.parametrize("model", [MODELS[k] for k in (0, 6, 8, 9)], ids=repr)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, np.float32])
def test_wide_chunks_of_any_storage(model, store):
    X, y = made(model, 80, 260)
    X = X * (X > 1)
    lazy = da.from_array(X, (30, -1)).map_blocks(store)
    assert_same_fit(clone(model).fit(lazy, y), clone(model).fit(store(X), y))


def test_many_chunks_of_an_array_of_unknown_length():
    X, y = made()
    keep = da.from_array(y > 0, 4)
    lazy = da.from_array(X, (4, -1))[keep]
    assert_same_fit(fs.Ridge().fit(lazy, y[y > 0]), fs.Ridge().fit(X[y > 0], y[y > 0]))
    assert np.isnan(lazy.shape[0])  # The user's array is as it was.


def test_ill_conditioned_least_squares_keeps_its_accuracy():
    X = np.vander(np.linspace(0, 1, 200), 10)[:, :-1]
    fitted = fs.LinearRegression().fit(da.from_array(X, (30, -1)), X.sum(axis=1) + 1)
    assert_allclose(fitted.coef_, 1, rtol=1e-7)
    assert_allclose(fitted.coef_, fs.LinearRegression().fit(X, X.sum(axis=1) + 1).coef_, rtol=1e-13)


@pytest.mark.parametrize("model", [fs.Lasso(0.1, tol=TOL), fs.Ridge([1.0, 5.0])], ids=repr)
def test_several_targets(model):
    X, y = made()
    Y = np.column_stack([y, X[:, 0] - y])
    lazy = da.from_array(X, (70, -1)), da.from_array(Y, (90, 1))
    assert_same_fit(clone(model).fit(*lazy), clone(model).fit(X, Y))


def test_classes_that_each_chunk_lacks():
    X, y = made()
    order = np.argsort(y)
    X, labels = X[order], np.digitize(y[order], [0, 3])
    model = fs.LogisticRegression(tol=TOL)
    with pytest.warns(DataConversionWarning):
        fitted = clone(model).fit(da.from_array(X, (60, -1)), da.from_array(labels[:, None], 50))
    assert_same_fit(fitted, model.fit(X, labels))


@pytest.mark.parametrize("n", [8, 320])
def test_paths(n):
    X, y = made(n=n)
    options = {"alphas": 6, "eps": 0.1, "tol": TOL}
    ours = fs.enet_path(da.from_array(X, (UNEVEN, -1)), da.from_array(y, 77), **options)
    for a, b in zip(ours, fs.enet_path(X, y, **options), strict=True):
        assert_allclose(a, b, atol=1e-6)


@pytest.mark.parametrize("n", [8, 320])
@pytest.mark.parametrize("cv", [KFold(3, shuffle=True, random_state=0), GroupKFold(3)])
def test_folds_are_those_in_memory(cv, n):
    (X, y), model = made(n=n), fs.LassoCV(cv=cv, alphas=4, eps=0.1, tol=TOL)
    groups = np.arange(300) % 7 if isinstance(cv, GroupKFold) else None
    fitted = clone(model).fit(da.from_array(X, (UNEVEN, -1)), y, groups=groups)
    assert_allclose(fitted.mse_path_, model.fit(X, y, groups=groups).mse_path_, rtol=1e-6)


def untouchable(shape):
    def fail(chunk):
        raise AssertionError("X was computed")

    return da.ones(shape, chunks=50).map_blocks(fail, meta=np.empty((0, 0)))


@pytest.mark.parametrize("model", REFUSING, ids=lambda model: type(model).__name__)
def test_other_models_refuse_by_name(model):
    y = np.arange(300) % 2
    for method in {"fit", "partial_fit"} & set(dir(model)):
        with pytest.raises(TypeError, match=f"{type(model).__name__} cannot be fitted"):
            getattr(clone(model), method)(untouchable((300, 8)), y)


PREDICTING = [fs.Lasso(), fs.LassoCV(), fs.Ridge(), fs.LinearRegression(), fs.LogisticRegression()]
PREDICTING += [*REFUSING, fs.LogisticRegressionCV(), fs.SGDClassifier("log_loss")]


@pytest.mark.parametrize("model", PREDICTING, ids=lambda model: type(model).__name__)
def test_every_model_predicts_lazily(model):
    X, y = made()
    model = clone(model).fit(X[:60], np.digitize(y[:60], [0, 3]))
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        if method := getattr(model, name, None):
            method(untouchable(X.shape))
            lazy, expected = method(da.from_array(X, (UNEVEN, 3))), method(X)
            assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
            assert_allclose(lazy.compute(), expected, atol=1e-10)


def test_a_later_fit_leaves_a_pending_prediction_alone():
    X, y = made()
    model = fs.Ridge().fit(X, y)
    expected, pending = model.predict(X), model.predict(da.from_array(X, 100))
    model.fit(X, -y)
    assert_allclose(pending.compute(), expected)


def test_prediction_checks_the_columns_at_once():
    X, y = made()
    lazy = dd.from_pandas(frame(X), npartitions=2)
    with pytest.raises(NotFittedError):
        fs.Ridge().predict(lazy)
    with pytest.raises(ValueError, match="feature names"):
        fs.Ridge().fit(lazy, y).predict(lazy[lazy.columns[::-1].tolist()])
    with pytest.raises(ValueError, match="expecting 8 features"):
        fs.Ridge().fit(X, y).predict(untouchable((10, 3)))


def spoiled(values, place, value):
    values = values.copy()
    values[place] = value
    return da.from_array(values, 100)


X, y = made()
LAZY = da.from_array(X, 100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoiled(X, (205, 3), np.nan), y), "starts at row 200: .* NaN at row 5, column 3"),
        ((LAZY, spoiled(y, 101, np.inf)), "starts at row 100: .* y contains infinity at row 1"),
        ((LAZY, y, spoiled(np.ones(300), 7, -1)), "negative at row 7"),
        ((LAZY, y, da.zeros(300)), "Every sample_weight is zero"),
        ((LAZY, y, np.ones((300, 2))), "sample_weight has shape"),
        ((LAZY, da.from_array(y[1:])), "300 rows, but y has 299"),
        ((LAZY, None), "requires y"),
        ((LAZY[:0], y[:0]), "at least one row"),
        ((LAZY[:, 0], y), "must be 2-D"),
        ((LAZY[:, LAZY[0] > 0], y), "rows of a known length"),
        ((LAZY, da.ma.masked_equal(spoiled(y, 105, -9999), -9999)), "y has a masked value"),
        ((LAZY, y, da.ma.masked_equal(spoiled(y * y, 5, 7), 7)), "weight has a masked value"),
        ((LAZY, np.ma.masked_equal(spoiled(y, 5, 7).compute(), 7)), "y has a masked value"),
        ((X, da.ma.masked_equal(spoiled(y, 5, 7), 7)), "y has a masked value at row 5"),
        ((LAZY * 1j, y), "Complex"),
        ((dd.from_pandas(frame(X).assign(x3="2020-01-31"), npartitions=2), y), "Column 'x3'"),
        ((LAZY.to_delayed()[0, 0], y), "pass an array, a data frame or a series"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    model = fs.Ridge()
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*arguments)
    assert not hasattr(model, "n_features_in_")


def test_dask_loads_only_for_parts():
    code = (
        "import sys, fastsearch as fs; X, y = [[0.], [1.], [3.]], [0, 1, 1];"
        "fs.lasso_path(X, y); fs.Ridge().fit(X, y).predict(X);"
        "fs.LogisticRegression().fit(X, y).predict(X); sys.exit('dask' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
