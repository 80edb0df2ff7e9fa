"""Inputs on which logistic solvers commonly fail in silence."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastsearch import LogisticRegression, certify
from tests.cases import classification, read_only

SOLVERS = pytest.mark.parametrize(
    "options", [{"solver": "newton"}, {"solver": "cg"}, {"l1_ratio": 1}, {"C": np.inf}], ids=str
)


@SOLVERS
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("K", [2, 3])
def test_a_timestamp_column_does_no_harm(backend, options, form, K):
    X, y = classification(300, 4)
    y[::7] = K - 1
    stamped = np.c_[X, 1.7e9 + 1e6 * np.random.default_rng(1).normal(size=300)]
    model = LogisticRegression(**options, backend=backend)
    without = model.fit(X, y).certificate_.primal
    assert model.fit(form(stamped), y).certificate_.primal <= without * (1 + 1e-6)


@SOLVERS
@pytest.mark.parametrize("K", [2, 3])
def test_integer_weights_repeat_rows(backend, options, K):
    X, y = classification(120, 4)
    y[::5] = K - 1
    counts = np.random.default_rng(0).integers(0, 4, 120)
    model = LogisticRegression(
        **options, class_weight="balanced", standardize=True, tol=1e-13, backend=backend
    )
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_proba(X)
    np.testing.assert_allclose(model.fit(X, y, counts).predict_proba(X), repeated, atol=1e-6)


@pytest.mark.parametrize("absent", range(3))
@pytest.mark.parametrize("intercept", [True, False])
def test_a_class_of_weight_zero_is_never_predicted(backend, absent, intercept):
    y = np.arange(60) % 3
    X = 10 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(60, 3))
    model = LogisticRegression(fit_intercept=intercept, backend=backend).fit(X, y, y != absent)
    assert model.score(X, y, y != absent) == 1
    assert certify(model, X, y, y != absent).converged


@pytest.mark.parametrize("solver", ["newton", "cg"])
@pytest.mark.parametrize("K", [2, 3])
def test_separable_classes_are_reported_whatever_the_tolerance(backend, solver, K):
    X, _ = classification(100, 3)
    y, found = np.digitize(X[:, 0], [0, 0.8][: K - 1]), []
    for tol in 1e-2, 1e-10:
        with pytest.warns(ConvergenceWarning, match="classes are separable"):
            model = LogisticRegression(C=np.inf, tol=tol, solver=solver, backend=backend).fit(X, y)
        assert model.score(X, y) == 1
        found.append(model.coef_)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("K", [2, 3])
def test_a_category_of_one_class_is_reported(backend, K):
    X, y = classification(200, 3)
    y[::4] = K - 1
    X = np.c_[X, (y == 1) & (np.arange(200) < 30)]
    with pytest.warns(ConvergenceWarning, match="classes are separable"):
        LogisticRegression(C=np.inf, tol=1e-3, backend=backend).fit(X, y)


@pytest.mark.parametrize("seed", range(32))
def test_separation_by_an_unpenalised_column_is_reported(backend, seed):
    X = np.random.default_rng(seed).normal(size=(100, 3))
    with pytest.warns(ConvergenceWarning, match="classes are separable"):
        LogisticRegression(penalty_weights=[0, 1, 1], backend=backend).fit(X, X[:, 0] > 0)


@SOLVERS
@pytest.mark.parametrize("K", [2, 3])
def test_extreme_scales(backend, options, K):
    X, y = classification(100, 3)
    y[::5] = K - 1
    unpenalised = LogisticRegression(C=np.inf, tol=1e-12).fit(X, y).coef_
    model = LogisticRegression(**options, backend=backend)
    contrasts = np.diff(model.fit(X * 1e120, y).coef_ * 1e120, axis=0, prepend=0)[K > 2 :]
    np.testing.assert_allclose(
        contrasts, np.diff(unpenalised, axis=0, prepend=0)[K > 2 :], atol=1e-2
    )
    assert np.isfinite(model.fit(X * 1e-120, y).coef_).all()
    with pytest.raises(ValueError, match="too small"):
        model.fit(X * 1e-170, y)


@SOLVERS
def test_constant_zero_and_duplicated_columns(backend, options):
    X, y = classification(100, 3)
    X = read_only(np.c_[X, X[:, 0], np.full(100, 0.1), np.zeros(100)])
    w = LogisticRegression(**options, backend=backend).fit(X, y).coef_[0]
    assert not w[4:].any() and w[0] + w[3] > 1
    assert "l1_ratio" in options or w[0] == pytest.approx(w[3])


@SOLVERS
@pytest.mark.parametrize("intercept", [True, False])
def test_no_column_varies(backend, options, intercept):
    y = np.arange(40) % 4 == 0
    model = LogisticRegression(**options, fit_intercept=intercept, backend=backend)
    probability = model.fit(np.zeros((40, 2)), y).predict_proba([[1, 1]])[0, 1]
    assert probability == pytest.approx(0.25 if intercept else 0.5)


def test_a_wild_warm_start_recovers(backend):
    X, y = classification(100, 3)
    model = LogisticRegression(warm_start=True, backend=backend).fit(X, y)
    optimum, model.coef_ = model.certificate_.primal, model.coef_ * -1e4
    assert model.fit(X, y).certificate_.primal == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_memory_map_is_not_copied(tmp_path, monkeypatch, l1_ratio):
    monkeypatch.setattr("fastsearch.data.blocks.base.COPIED_BYTES", 0)
    X, y = classification(30_000, 250)
    np.save(tmp_path / "X.npy", X)
    model = LogisticRegression(l1_ratio=l1_ratio, n_jobs=2).fit(X[:100], y[:100])
    tracemalloc.start()
    model.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10 + 16 * y.nbytes


@pytest.mark.parametrize("name", ["california", "flights"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_raw_columns_converge_at_the_defaults(shared_data, name, l1_ratio):
    file = np.load(shared_data / f"{name}.npz")
    parts = lambda: (file["data"], file["indices"], file["indptr"])  # noqa: E731
    X = file["X"] if "X" in file else sparse.csr_array(parts(), file["shape"])
    y = file["y"] > np.median(file["y"])
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert model.n_iter_[0] < 25 and model.score(X, y) > 0.7


def test_sweeps_give_way_on_nearly_equal_columns(monkeypatch):
    monkeypatch.setattr("fastsearch.solvers.tuning.SWEEPS_PER_GRAM", 0)
    monkeypatch.setattr("fastsearch.solvers.tuning.CHEAP_NANOSECONDS", 0)
    monkeypatch.setattr("fastsearch.solvers.tuning.SMALL_ENTRIES", 0)
    X, y = classification(60, 600)
    X = X / 20 + np.random.default_rng(1).normal(size=(60, 1))
    assert LogisticRegression(C=1e4, l1_ratio=0.5).fit(X, y).n_iter_[0] < 20


def test_many_duplicated_columns_with_no_penalty():
    X, y = classification(4000, 260)
    y = y ^ (np.arange(4000) % 5 == 0)
    model = LogisticRegression(C=np.inf, solver="newton", tol=1e-12)
    single = model.fit(X, y).coef_
    np.testing.assert_allclose(
        model.fit(np.c_[X, X], y).coef_, np.c_[single, single] / 2, atol=1e-3
    )


@SOLVERS
@pytest.mark.parametrize("size", [1e-100, 1e100])
def test_weights_and_C_trade_off_at_any_size(backend, options, size):
    X, y = classification(100, 3)
    model = LogisticRegression(**options, tol=1e-12, backend=backend)
    expected = model.fit(X, y).coef_
    model.set_params(C=model.C / size).fit(X, y, np.full(100, size))
    np.testing.assert_allclose(model.coef_, expected, atol=1e-4)
