"""Ridge and least squares against closed forms, scikit-learn and NIST's certified values."""

import pickle
import tracemalloc
import warnings
from fractions import Fraction
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from benchmarks import nist
from benchmarks.sweep.cases import indicators, words
from fastsearch import InverseTime, LinearRegression, Ridge, certify
from fastsearch.runtime.context import Context
from tests.cases import STORAGES, regression

SOLVERS = ["newton", "cg", "gradient"]


def by_svd(X, y, penalties=0.0, weights=None, intercept=True):
    """The shortest minimiser, its intercept and the objective, from the stacked system."""
    s = np.ones(len(y)) if weights is None else weights
    center, y_center = (s @ X / s.sum(), s @ y / s.sum()) if intercept else (0 * X[0], 0.0)
    A = np.vstack([(X - center) * s[:, None] ** 0.5, np.diag((penalties + 0 * X[0]) ** 0.5)])
    b = np.append((y - y_center) * s**0.5, 0 * X[0])
    w = np.linalg.lstsq(A, b, rcond=1e-12)[0]
    return w, y_center - center @ w, np.sum((A @ w - b) ** 2)


@given(
    m=st.integers(1, 40),
    n=st.integers(1, 40),
    alpha=st.sampled_from([0, 1e-3, 1, 1e3]),
    intercept=st.booleans(),
    storage=st.sampled_from(sorted(STORAGES)),
    solver=st.sampled_from(["auto", "cg"]),
)
def test_any_shape_matches_the_svd(backend, m, n, alpha, intercept, storage, solver):
    r = np.random.default_rng(m * n)
    X = ((r.normal(size=(m, n)) + 1) * r.uniform(0.2, 5, n)).astype(np.float32).astype(float)
    y, s = r.normal(size=m), np.append(1.0, r.integers(0, 4, m - 1))
    model = Ridge(alpha, fit_intercept=intercept, solver=solver, tol=1e-13, backend=backend)
    model.fit(STORAGES[storage](X), y, s)
    w, b, optimum = by_svd(X, y, alpha, s, intercept)
    assert_allclose(np.append(model.coef_, model.intercept_), np.append(w, b), atol=1e-5)
    assert model.certificate_.primal == pytest.approx(optimum, rel=1e-12, abs=1e-12)
    assert not model.certificate_.dual > optimum * (1 + 1e-12) + 1e-12


@pytest.mark.parametrize("closeness", [1, 0.05, 1e-4])
@pytest.mark.parametrize("shape", [(1100, 260), (6000, 37), (130, 500)])
@pytest.mark.parametrize("storage", ["C", "F"])
def test_no_digits_are_lost_to_float32(backend, closeness, shape, storage):
    X, y = regression(*shape)
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    X[1] = X[0] + closeness * X[1]
    X[:, 2], X[:, 3] = 7.1, X[:, 3] + 100
    s = np.arange(len(y)) % 3
    model = Ridge(1e-3, backend=backend).fit(STORAGES[storage](X), y, s)
    w, b, _ = by_svd(X, y, 1e-3, s)
    assert_allclose(model.coef_, w, atol=1e-9 * np.abs(w).max())
    assert model.intercept_ == pytest.approx(b) and model.coef_[2] == 0


@pytest.mark.parametrize("shape", [(200, 1500), (2600, 1200)])
@pytest.mark.parametrize("storage", ["csr", "csc"])
def test_damping_frequent_words_keeps_the_shortest_answer(backend, shape, storage):
    r = np.random.default_rng(0)
    X = words(*shape, r).toarray()
    X[:, -1], X[-1] = X[:, 1] + X[:, 50], X[0]
    y = r.normal(size=len(X))
    model = LinearRegression(solver="cg", backend=backend).fit(STORAGES[storage](X), y)
    X, w = X - X.mean(axis=0), model.coef_
    assert_allclose((y - X @ w) @ X, 0, atol=1e-6)
    assert w[-1] == pytest.approx(w[1] + w[50], abs=1e-7)
    if len(X) < len(w):
        assert_allclose(w, np.linalg.lstsq(X, y, rcond=1e-10)[0], atol=1e-6)


@pytest.mark.parametrize("storage", ["csr", "csr-int64"])
def test_threads_share_the_compiled_steps_and_repeat(storage):
    r = np.random.default_rng(0)
    X, y = STORAGES[storage](words(8000, 300, r).toarray()), r.normal(size=8000)
    first, second = (Ridge(solver="cg", tol=1e-12, n_jobs=3).fit(X, y).coef_ for _ in range(2))
    assert (first == second).all()
    assert_allclose(first, Ridge(solver="newton").fit(X, y).coef_, atol=1e-4)


def test_a_long_conjugate_gradient_counts_every_step(backend):
    r = np.random.default_rng(0)
    X, y = indicators(300, 500, r), r.normal(size=300)
    model = Ridge(0.01, solver="cg", backend=backend).fit(X, y)
    assert 100 < model.n_iter_[0] == len(model.history_["gap"])
    assert model.certificate_.primal == pytest.approx(by_svd(X.toarray(), y, 0.01)[2], rel=1e-6)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert model.set_params(max_iter=90).fit(X, y).n_iter_ == [90]


@pytest.mark.parametrize("name", nist.NAMES)
def test_nist(shared_data, backend, name):
    problem = nist.read(shared_data, name)
    theirs = max(nist.digits(linear_model.LinearRegression(tol=t), *problem) for t in (0, 1e-6))
    assert nist.digits(LinearRegression(backend=backend), *problem) >= max(theirs - 1, 5.5)


def test_one_newton_step_suffices(backend):
    X, y = regression(200, 10)
    model = Ridge(3.0, backend=backend).fit(X, y)
    assert_allclose(model.coef_, linear_model.Ridge(3.0).fit(X, y).coef_, rtol=1e-11)
    assert model.n_iter_ == [1] and model.solver_ == "newton"
    assert model.history_["objective"] == [model.certificate_.primal]


@pytest.mark.parametrize("shape", [(60, 8), (8, 60)])
@pytest.mark.parametrize("storage", ["C", "csr"])
def test_dependent_columns_give_the_shortest_answer(backend, shape, storage):
    X, y = regression(*shape)
    groups = np.eye(3)[np.arange(len(y)) % 3]
    X = np.column_stack([X, 100 * X[:, 0], X[:, 1] - X[:, 2], groups, 0 * y, 0 * y + 7.1])
    X, y = np.vstack([X, X[:1]]), np.append(y, 5)
    model = LinearRegression(backend=backend).fit(STORAGES[storage](X), y)
    theirs = linear_model.LinearRegression(tol=1e-10).fit(X, y)
    assert_allclose(model.coef_, theirs.coef_, atol=1e-9)
    assert not model.coef_[-2:].any()
    assert model.rank_ == theirs.rank_
    assert_allclose(model.singular_, theirs.singular_, atol=1e-9)


def test_twin_columns_share_equally_whatever_the_scales():
    X, y = regression(100, 4)
    units = np.array([1e9, 1e-6, 1, 1])
    w = LinearRegression().fit((X * units)[:, [0, 0, 1, 2, 3]], y).coef_
    assert_allclose(w, (by_svd(X, y)[0] / units)[[0, 0, 1, 2, 3]] / [2, 2, 1, 1, 1], rtol=1e-9)


@pytest.mark.parametrize("storage", ["C", "csr"])
def test_wide_raw_columns_with_a_faint_penalty_are_certified(storage):
    X, y = regression(60, 120)
    X = (X + 10) * np.geomspace(1e-2, 1e3, 120)
    certificate = Ridge(1e-5).fit(STORAGES[storage](X), y).certificate_
    assert certificate.dual == pytest.approx(by_svd(X, y, 1e-5)[2], rel=1e-6)


@pytest.mark.parametrize("condition", [1e4, 1e7, 1e10])
def test_as_accurate_as_qr(backend, condition):
    r = np.random.default_rng(1)
    U, V = np.linalg.qr(r.normal(size=(300, 12)))[0], np.linalg.qr(r.normal(size=(12, 12)))[0]
    X, w = U * np.geomspace(1, 1 / condition, 12) @ V, r.normal(size=12)
    model = LinearRegression(fit_intercept=False, backend=backend).fit(X, X @ w)
    assert_allclose(model.coef_, w, atol=1e-15 * condition)


def by_fractions(X, Y, weights, alpha, intercept):
    """The intercepts above the coefficients, by Gauss and Jordan in exact arithmetic."""
    A = np.vectorize(Fraction)(np.column_stack([np.ones(len(X)) * intercept, X, Y]))
    n = X.shape[1] + 1
    M = (A[:, :n].T * np.vectorize(Fraction)(weights)) @ A
    M[range(n), range(n)] += [1 - intercept, *[Fraction(alpha)] * (n - 1)]
    for j in range(n):
        row = M[j] / M[j, j]
        M -= np.outer(M[:, j], row)
        M[j] = row
    return M[:, n:].astype(float)


@pytest.mark.parametrize("storage", ["C", "F", "csr", "csc"])
@pytest.mark.parametrize(("alphas", "intercept"), [([0, 0], True), ([0, 1e-9], False)])
def test_large_residuals_on_frail_columns(storage, alphas, intercept):
    """Here a QR solve's error grows with the square of the condition number."""
    r = np.random.default_rng(0)
    X, s = r.uniform(1, 2, (150, 1)) ** np.arange(1, 8), r.uniform(0.5, 2, 150)
    Q = np.linalg.qr(np.column_stack([0 * s + 1, X]) * s[:, None] ** 0.5, "complete")[0]
    Y = X @ np.ones((7, 2)) + intercept + Q[:, -2:] / s[:, None] ** 0.5 * [100, 1]
    model = Ridge(alphas, fit_intercept=intercept).fit(STORAGES[storage](X), Y, s)
    found = np.vstack([model.intercept_ + np.zeros(2), model.coef_.T])
    for k, alpha in enumerate(alphas):
        assert_allclose(found[:, k], by_fractions(X, Y, s, alpha, intercept)[:, k], rtol=1e-8)


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
@pytest.mark.parametrize("shape", [(50, 6), (6, 50)])
def test_several_targets_with_their_own_alphas(backend, solver, shape):
    X, y = regression(*shape)
    Y, alphas = np.column_stack([y, 1e6 * X[:, 0] + 3, 0 * y + 2]), np.array([0.5, 20, 0.5])
    model = Ridge(alphas, solver=solver, tol=1e-12, backend=backend).fit(X, Y)
    theirs = linear_model.Ridge(alphas).fit(X, Y)
    assert_allclose(model.predict(X + 1), theirs.predict(X + 1), rtol=1e-4, atol=1e-5)
    assert certify(theirs, X, Y).primal == pytest.approx(model.certificate_.primal)


@pytest.mark.parametrize("name", ["Ridge", "LinearRegression"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("targets", [(), (1,), (2,)])
def test_shapes_are_scikit_learns(name, intercept, targets):
    X, y = regression(20, 4)[0], np.random.default_rng(1).normal(size=(20, *targets))
    ours = globals()[name](fit_intercept=intercept).fit(X, y)
    theirs = getattr(linear_model, name)(fit_intercept=intercept).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(40, 5), (10, 15)])
@pytest.mark.parametrize("first", [0, 0.3])
def test_penalty_weights_and_standardize(solver, shape, first):
    X, y = regression(*shape)
    X *= np.geomspace(0.1, 30, shape[1])
    p = np.append([first, np.inf], np.full(shape[1] - 2, 2.0))
    model = Ridge(4.0, penalty_weights=p, standardize=True, solver=solver, tol=1e-12).fit(X, y)
    kept = np.isfinite(p)
    w, _, optimum = by_svd(X[:, kept], y, (4 * p * X.var(axis=0))[kept])
    assert_allclose(model.coef_, np.insert(w, 1, 0), rtol=1e-4, atol=1e-6)
    assert certify(model, X, y).primal == pytest.approx(optimum)


@pytest.mark.parametrize("alpha", [0, 5.0])
@pytest.mark.parametrize("intercept", [True, False])
def test_positive(backend, alpha, intercept):
    X, y = regression(50, 8)
    model = Ridge(alpha, positive=True, fit_intercept=intercept, backend=backend).fit(X, y + 1)
    A = np.vstack([X - intercept * X.mean(axis=0), alpha**0.5 * np.eye(8)])
    w, norm = optimize.nnls(A, np.append(y + 1 - intercept * (y.mean() + 1), np.zeros(8)))
    assert_allclose(model.coef_, w, atol=1e-8)
    for certificate in model.certificate_, certify(model, X, y + 1):
        assert certificate.converged and certificate.primal == pytest.approx(norm**2)


@pytest.mark.parametrize("rate", [0.1, InverseTime(1, 4)])
def test_gradient_descent_is_the_textbooks(rate):
    X, y = regression(40, 5)
    w = np.zeros(5)
    for t in range(1, 7):
        w -= (0.1 if rate == 0.1 else 1 / (4 + t)) * (X.T @ (X @ w - y) + 2 * w) / 40
    model = Ridge(2.0, fit_intercept=False, solver="gradient", learning_rate=rate, max_iter=6)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert_allclose(model.fit(X, y).coef_, w, rtol=1e-12)
    with pytest.raises(ValueError, match="diverged"):
        Ridge(solver="gradient", learning_rate=rate).fit(1e3 * X, y)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("model", [Ridge, LinearRegression])
def test_raw_california(shared_data, model, solver):
    with np.load(shared_data / "california.npz") as data:
        X, y = data["X"].astype(float), data["y"].astype(float)
    fit = model(solver=solver).fit(X, y)
    assert fit.certificate_.primal == pytest.approx(by_svd(X, y, float(model is Ridge))[2], 1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_timestamp_column_does_no_harm(solver):
    X, y = regression(300, 4)
    stamped = np.column_stack([X, 1.7e9 + 1e6 * np.random.default_rng(5).normal(size=300)])
    model = Ridge(solver=solver).fit(stamped, y)
    assert model.certificate_.primal <= by_svd(X, y, 1.0)[2] * (1 + 1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(60, 8), (8, 20)])
def test_extreme_scales(solver, shape):
    X, y = regression(*shape)
    plain = LinearRegression().fit(X, y).predict(X)
    for x_unit, y_unit in (1e120, 1), (1, 1e-100), (1e-100, 1e8):
        model = LinearRegression(solver=solver).fit(X * x_unit, y * y_unit)
        assert_allclose(model.predict(X * x_unit) / y_unit, plain, atol=1e-3)
    assert_allclose(Ridge(solver=solver).fit(X * 1e120, y).predict(X * 1e120), plain, atol=1e-3)
    with pytest.raises(ValueError, match="too small"):
        Ridge(solver=solver).fit(X * 1e-170, y)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("model", [Ridge, LinearRegression])
def test_nothing_to_explain(model, solver):
    X, y = regression(30, 4)
    for A, b in (X, 0 * y + 0.3), (0 * X + 0.7, y):
        fit = model(solver=solver).fit(A, b)
        assert not fit.coef_.any() and fit.intercept_ == pytest.approx(b.mean())
        assert certify(fit, A, b).converged


@pytest.mark.parametrize("shape", [(50, 6), (6, 50)])
@pytest.mark.parametrize("alpha", [0, 2.0])
def test_certify_brackets_the_optimum_of_a_spoilt_model(shape, alpha):
    X, y = regression(*shape)
    X[:, -1] = 3
    model = linear_model.Ridge(alpha, solver="svd" if alpha else "lsqr", tol=1e-14).fit(X, y)
    assert certify(model, X, y).converged
    model.coef_, model.intercept_ = model.coef_ + 0.01, model.intercept_ + 0.1
    primal = np.sum((y - model.predict(X)) ** 2) + alpha * model.coef_ @ model.coef_
    certificate = certify(model, X, y)
    assert not certificate.converged and certificate.primal == pytest.approx(primal)
    assert certificate.dual == pytest.approx(by_svd(X, y, alpha)[2], abs=1e-7)


def test_large_sparse_goes_by_conjugate_gradient(backend):
    X = sparse.random_array(
        (3000, 2000), density=0.004, random_state=np.random.default_rng(0), format="csr"
    )
    y = np.random.default_rng(0).normal(size=3000)
    model = Ridge(tol=1e-12, backend=backend).fit(X, y)
    assert "conjugate gradient" in model.plan_.route
    assert model.solver_ == "cg" and len(model.history_["gap"]) == model.n_iter_[0]
    assert_allclose(model.coef_, linear_model.Ridge(tol=1e-12).fit(X, y).coef_, atol=1e-5)
    with pytest.raises(ValueError, match="use solver='cg'"):
        Ridge(solver="newton").fit(sparse.eye_array(10**5), np.arange(10**5))


def timestamps_and_levels(m, levels):
    """The target is the difference of two raw columns, plus an effect for each level."""
    r = np.random.default_rng(0)
    level = r.integers(levels, size=m)
    start, duration = 1.7e12 + 3e10 * r.random(m), r.exponential(5000, m)
    one_hot = sparse.csr_array((np.ones(m), (np.arange(m), level)), (m, levels))
    X = sparse.hstack([one_hot, np.column_stack([start, start + duration])], format="csr")
    return X, duration / 5000 + r.normal(size=levels)[level]


@pytest.mark.parametrize("model", [Ridge, LinearRegression])
@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_sparse_timestamps_give_the_dense_fit(model, solver):
    X, y = timestamps_and_levels(2000, 100)
    fit = model(solver=solver).fit(X, y)
    assert fit.score(X, y) > 0.998
    assert_allclose(fit.predict(X), model().fit(X.toarray(), y).predict(X), atol=1e-3)
    lazy = linear_model.Ridge(solver="sparse_cg").fit(X, y)
    assert lazy.score(X, y) < 0.9 and not certify(lazy, X, y).converged


@pytest.mark.parametrize("model", [Ridge(0.01), LinearRegression()])
def test_a_weak_direction_among_too_many_columns_to_factor(model):
    X, y = timestamps_and_levels(30_000, 9000)
    r = np.random.default_rng(1)
    first, difference = r.normal(size=(2, len(y)))
    twins = np.column_stack([first, first + 1e-7 * difference])
    y = y + r.normal(size=len(y)) / 100
    assert model.fit(X, y).score(X, y) > 0.999 and certify(model, X, y).converged
    if isinstance(model, LinearRegression):
        X, y = sparse.hstack([X[:, :-2], twins], format="csr"), y + 100 * difference
        blind = linear_model.LinearRegression().fit(X, y)
        assert blind.score(X, y) < 0.9 and not certify(blind, X, y).converged
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            assert model.fit(X, y).score(X, y) > 0.999


@pytest.mark.parametrize("shape", [(1500, 1100), (1100, 1500)])
@pytest.mark.parametrize("looks", [2, 5, 9])
def test_the_factorisation_is_abandoned_when_the_time_runs_out(monkeypatch, shape, looks):
    asked = count()
    monkeypatch.setattr(Context, "expired", property(lambda _: next(asked) >= looks))
    X, y = regression(*shape)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = LinearRegression(n_jobs=1).fit(X, y)
    assert not model.coef_.any() and not hasattr(model, "singular_")
    assert model.certificate_.primal == pytest.approx(len(y) * y.var())


def test_singular_values_wait_until_they_are_read_or_saved():
    X, y = regression(50, 20)
    model = LinearRegression().fit(X, y)
    assert "singular_" not in vars(model)
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert_allclose(vars(pickle.loads(pickle.dumps(model)))["singular_"], expected)
    assert_allclose(model.fit(2 * X, y).singular_, 2 * expected)


@pytest.mark.parametrize("solver", SOLVERS)
def test_out_of_time_keeps_the_warm_start(solver):
    X, y = regression(50, 5)
    model = Ridge(solver=solver, warm_start=True).fit(X, y)
    before = model.coef_
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(alpha=30.0, max_time=0).fit(X, y)
    assert_allclose(model.coef_, before)


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_a_memory_map_is_not_copied(tmp_path, dtype):
    r = np.random.default_rng(0)
    X = r.integers(-9, 9, (60_000, 200), np.int16).astype(dtype)
    X[:, 1] = X[:, 0]
    np.save(tmp_path / "X.npy", X)
    X, y, model = np.load(tmp_path / "X.npy", "r"), X[:, 0] + 1.0, LinearRegression(n_jobs=2)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * 8 / 10
    assert_allclose(model.coef_[:3], [0.5, 0.5, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"alpha": -1}, "alpha"),
        ({"alpha": [np.nan]}, "alpha"),
        ({"alpha": [1, 2]}, "number of penalties"),
        ({"learning_rate": 0.1}, "learning_rate"),
        ({"positive": True, "solver": "cg"}, "positive"),
        ({"penalty_weights": [1, 2]}, "penalty_weights"),
    ],
)
def test_bad_parameters_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Ridge(**settings).fit(*regression(20, 4))
