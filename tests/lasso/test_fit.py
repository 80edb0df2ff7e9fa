import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from fastsearch import ElasticNet, InverseTime, Lasso, certify, enet_path, lasso_path
from fastsearch.solvers import plan, tuning
from tests.cases import STORAGES, regression
from tests.lasso.judges import correlated, kkt_residual, objective


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(60, 12), (25, 140)])
def test_agrees_with_scikit_learn(backend, storage, shape):
    X, y = correlated(*shape, density=0.6)
    weights = np.random.default_rng(0).random(len(y))
    ours = ElasticNet(0.05, l1_ratio=0.8, tol=1e-12, backend=backend)
    theirs = linear_model.ElasticNet(0.05, l1_ratio=0.8, tol=1e-14, max_iter=10**5)
    ours.fit(STORAGES[storage](X), y, weights), theirs.fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.predict(STORAGES[storage](X)), theirs.predict(X), atol=1e-6)
    assert ours.backend_ == backend


@given(
    st.integers(2, 40),
    st.integers(1, 60),
    st.sampled_from([1e-3, 0.03, 0.5]),
    st.sampled_from([0, 0.3, 1]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.integers(0, 999),
)
def test_any_point_brackets_the_optimum(backend, m, n, alpha, l1_ratio, flags, seed):
    (X, y), r, (intercept, positive, weighted) = (
        correlated(m, n, seed),
        np.random.default_rng(seed),
        flags,
    )
    p = r.choice([0, 0.5, 1, 2, np.inf], n, p=[0.1, 0.2, 0.4, 0.2, 0.1]) if weighted else np.ones(n)
    model = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=intercept, positive=positive)
    model.set_params(penalty_weights=p, tol=1e-11, backend=backend).fit(X, y)
    w, b = model.coef_, model.intercept_
    assert kkt_residual(X, y, w, b, alpha, l1_ratio, p, positive) < 1e-5
    optimum = objective(X, y, w, b, alpha, l1_ratio, p=p)
    for noise in (0, 1e-6, 1e-2, 1):
        model.coef_ = w * np.exp(noise * r.normal(size=n)) * (r.random(n) > noise / 2)
        model.intercept_ = b + noise * intercept
        proof = certify(model, X, y)
        primal = objective(X, y, model.coef_, model.intercept_, alpha, l1_ratio, p=p)
        assert proof.primal == pytest.approx(primal, rel=1e-9, abs=1e-12)
        assert proof.dual - 1e-11 <= optimum <= proof.primal * (1 + 1e-10) + 1e-12


@pytest.mark.parametrize(
    ("route", "storage"),
    [
        (plan.PACKED_GRAM, "C"),
        (plan.STREAMED_GRAM, "C"),
        (plan.SWEEPS, "csr"),
        (plan.SWEEPS, "C"),
        (plan.MATRIX_FREE, "C"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.2, "positive": True}])
def test_every_route_reaches_the_optimum(backend, route, storage, options, monkeypatch):
    monkeypatch.setattr(tuning, "SMALL_ENTRIES", 0)
    monkeypatch.setattr(tuning, "SMALL_LASSO_ENTRIES", 0)
    monkeypatch.setattr(plan, "for_least_squares", lambda *_: plan.Plan(route, "forced"))
    if (route, storage) == (plan.SWEEPS, "C"):  # Dense sweeps exist only in float32.
        monkeypatch.setattr("fastsearch.solvers.subproblem.Subproblem.refine", lambda self: None)
    X, y = correlated(150, 400, density=0.3)
    model = ElasticNet(0.03, **{"l1_ratio": 1} | options, tol=1e-11, backend=backend)
    assert model.fit(STORAGES[storage](X), y).plan_.route == route
    assert kkt_residual(X, y, model.coef_, model.intercept_, 0.03, **options) < 1e-6


@pytest.mark.parametrize("storage", ["C", "F32", "csc"])
@pytest.mark.parametrize("shape", [(300, 3000), (6000, 150)])
def test_large_fits_and_paths_on_threads(storage, shape):
    X, y = correlated(*shape, density=0.2)
    model = Lasso(0.003, tol=1e-9, n_jobs=2).fit(STORAGES[storage](X), y)
    assert kkt_residual(X, y, model.coef_, model.intercept_, 0.003) < 1e-7
    alphas, W, _ = enet_path(STORAGES[storage](X), y, alphas=25, eps=0.02, tol=1e-14, n_jobs=2)
    for alpha, w in zip(alphas, W.T, strict=True):
        assert kkt_residual(X, y, w, 0, alpha, 0.5) < 1e-6


def test_no_l1_is_ridge_and_no_penalty_is_least_squares(backend):
    X, y = correlated(40, 90)
    ridge = ElasticNet(0.01, l1_ratio=0, fit_intercept=False, tol=1e-13, backend=backend).fit(X, y)
    assert_allclose(ridge.coef_, np.linalg.solve(X.T @ X + 0.4 * np.eye(90), X.T @ y), atol=1e-6)
    assert_allclose(Lasso(0, backend=backend).fit(X, y).predict(X), y, atol=1e-5)
    X = X[:, :20] * np.geomspace(1e-6, 1e6, 20)
    plain = Lasso(0, fit_intercept=False, tol=1e-13, backend=backend).fit(X, y)
    unit = np.linalg.norm(X, axis=0)
    assert_allclose(plain.coef_ * unit, np.linalg.lstsq(X / unit, y)[0], atol=1e-4)
    plain.set_params(positive=True).fit(X, y)
    assert_allclose(plain.coef_ * unit, optimize.nnls(X / unit, y)[0], atol=1e-4)


def test_standardize_is_a_fit_on_scaled_columns(backend):
    X, y = correlated(50, 8)
    X = X * np.geomspace(1e-3, 1e3, 8) + 5
    model = ElasticNet(0.1, standardize=True, tol=1e-12, backend=backend).fit(X, y)
    scaled = linear_model.ElasticNet(0.1, tol=1e-14).fit(X / X.std(axis=0), y)
    assert_allclose(model.coef_ * X.std(axis=0), scaled.coef_, atol=1e-7)


@pytest.mark.parametrize("targets", [1, 3])
def test_several_targets_have_scikit_learns_shapes(backend, targets):
    X, y = regression(40, 6)
    Y = np.column_stack([y, 2 - y, X[:, 5]])[:, :targets]
    ours, theirs = (
        Lasso(0.1, backend=backend).fit(X, Y),
        linear_model.Lasso(0.1, tol=1e-12).fit(X, Y),
    )
    for name in ("coef_", "intercept_", "dual_gap_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4, strict=True)
    assert ours.predict(X).shape == theirs.predict(X).shape
    assert certify(theirs, X, Y).primal == pytest.approx(ours.certificate_.primal)


@pytest.mark.parametrize("storage", ["C", "csr"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"positive": True, "fit_intercept": False},
        {"standardize": True, "l1_ratio": 1, "tol": 1e-8},
        {"penalty_weights": [0, np.inf, 1, 1, 1, 2]},
    ],
)
def test_targets_together_are_as_each_alone(backend, storage, options):
    X, y = correlated(40, 6)
    X[:, 3], s = 7, np.arange(40) % 3
    Y = np.column_stack([0 * y + 1, 1e9 * y, y, 1e-9 * y, X[:, 5]])
    X, model = STORAGES[storage](X), ElasticNet(0.01, backend=backend, **options)
    alone = [model.fit(X, target, s).certificate_.primal for target in Y.T]
    model.fit(X, Y, s)
    assert model.certificate_.converged and model.coef_.shape == (5, 6)
    for w, b, target, optimum in zip(model.coef_, model.intercept_, Y.T, alone, strict=True):
        model.coef_, model.intercept_ = w, b
        assert certify(model, X, target, s).primal == pytest.approx(optimum, rel=1e-5, abs=1e-30)


def test_warm_start_begins_at_the_last_fit(backend):
    X, y = correlated(50, 200)
    model = Lasso(0.05, warm_start=True, backend=backend).fit(X, y)
    optimum = model.certificate_.primal
    assert model.fit(X, y).history_["objective"] == pytest.approx([optimum])
    with pytest.raises(ValueError, match="Cannot start from"):
        model.fit(X[:, :10], y)
    assert model.n_features_in_ == 200


def test_certify_exposes_a_fit_that_stopped_early():
    X, y = correlated(40, 100)
    theirs = linear_model.Lasso(0.01, tol=0.05).fit(X, y)
    proof, optimum = certify(theirs, X, y), Lasso(0.01, tol=1e-12).fit(X, y).certificate_.primal
    assert not proof.converged
    assert proof.dual <= optimum < proof.primal


def test_iteration_limit_warns_and_keeps_a_better_point(backend):
    X, y = correlated(200, 2000)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model = Lasso(0.01, max_iter=1, backend=backend).fit(X, y)
    assert objective(X, y, model.coef_, model.intercept_, 0.01) < y.var() / 2


def test_subgradient_steps_are_the_textbooks(backend):
    X, y = regression(30, 4)
    w = np.zeros(4)
    for t in range(1, 4):
        w -= 1 / (4 + t) * (X.T @ (X @ w - y) / 30 + 0.1 * np.sign(w))
    model = Lasso(0.1, fit_intercept=False, max_iter=3, solver="subgradient", backend=backend)
    with pytest.warns(ConvergenceWarning):
        model.set_params(learning_rate=InverseTime(1, 4)).fit(X, y)
    assert_allclose(model.coef_, w)
    model.set_params(learning_rate=None, max_iter=300).fit(X * 100, y)
    best = Lasso(0.1, fit_intercept=False).fit(X * 100, y).certificate_.primal
    assert model.certificate_.primal == pytest.approx(best)


@pytest.mark.parametrize("scale", [1e-5, 1e8])
def test_scaling_y_and_alpha_scales_the_coefficients(backend, scale):
    X, y = regression(60, 8)
    plain, scaled = (Lasso(0.1 * s, backend=backend).fit(X, y * s) for s in (1, scale))
    assert_allclose(scaled.coef_, scale * plain.coef_, rtol=1e-10)


def test_tiny_alpha_recovers_the_exact_support(backend):
    X = np.random.default_rng(0).normal(size=(50, 120))
    model = Lasso(1e-6, backend=backend).fit(X, X[:, :4] @ [3, -2, 1, 2])
    assert np.flatnonzero(model.coef_).tolist() == [0, 1, 2, 3]


def test_offset_float32_columns_give_the_float64_answer(backend):
    X, y = regression(5000, 5)
    X = (X + 1e4).astype(np.float32)
    expected = linear_model.Lasso(0.01, tol=1e-12).fit(X.astype(float), y)
    model = Lasso(0.01, backend=backend).fit(sparse.csc_matrix(X), y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)


def test_extreme_scale_is_solved_or_named(backend):
    X, y = regression(60, 8)
    plain, huge = (Lasso(0.1 * s, backend=backend).fit(X * s, y) for s in (1, 1e120))
    assert_allclose(huge.coef_ * 1e120, plain.coef_, rtol=1e-6)
    assert Lasso(0.1, backend=backend).fit(X * 1e120, y).score(X * 1e120, y) > 0.99
    for scale, cause in ((1e-170, "too small"), (1e170, "too large")):
        with pytest.raises(ValueError, match=cause):
            Lasso(backend=backend).fit(X * scale, y)


@pytest.mark.parametrize("alpha", [0, 0.05])
def test_constant_and_repeated_columns(backend, alpha):
    X, y = regression(40, 4)
    wider = np.column_stack([X, np.full(40, 0.7), np.zeros(40), X[:, 0]])
    model, plain = (Lasso(alpha, tol=1e-10, backend=backend).fit(A, y) for A in (wider, X))
    assert model.coef_[4] == model.coef_[5] == 0
    assert_allclose(model.predict(wider), plain.predict(X), atol=1e-5)
    model.fit(wider, np.full(40, 0.1))
    assert not model.coef_.any() and model.intercept_ == 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": np.nan}, "alpha must be"),
        ({"l1_ratio": 2}, "l1_ratio must be"),
        ({"penalty_weights": [1, 2]}, "penalty_weights has shape"),
        ({"penalty_weights": [1, np.nan, 1]}, "entry 1"),
        ({"learning_rate": 0.1}, "only to solver='subgradient'"),
        ({"solver": "subgradient", "positive": True}, "cannot hold positive"),
    ],
)
def test_bad_parameters_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        ElasticNet(**options).fit(*regression(10, 3))


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (np.empty((0, 3)), [], "at least one row"),
        (np.ones((3, 2)), [1, 2], "inconsistent"),
        (np.ones((2, 2)), [1, np.nan], "y contains NaN at row 1"),
        ([[1, np.inf], [1, 2]], [1, 2], "infinity at row 0, column 1"),
        ([["a", "b"]], [1], "must hold numbers"),
    ],
)
def test_a_path_names_bad_data(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        lasso_path(X, y)


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F"), ("i4", "C")])
def test_tall_x_is_not_copied(dtype, order):
    X = np.random.default_rng(0).integers(-9, 9, (100_000, 250), "i1").astype(dtype, order)
    y, model = X[:, :3] @ [2, -1, 0.5], Lasso(0.01)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * X.nbytes


def test_a_path_loads_neither_scikit_learn_nor_numba():
    program = (
        "import sys, fastsearch; fastsearch.lasso_path([[1., 2], [3, 5]], [1, 2]);"
        "print({'sklearn', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_nearly_dependent_columns_survive_a_float32_hessian():
    r = np.random.default_rng(0)
    X = r.random((900, 1)) ** (np.arange(170) % 8 + 1) * (1 + 1e-3 * r.normal(size=(900, 170)))
    y = X[:, :5].sum(axis=1) + r.normal(size=900)
    model = Lasso(1e-6).fit(X, y)
    assert kkt_residual(X, y, model.coef_, model.intercept_, 1e-6) < 1e-9


def test_an_elastic_net_with_more_coefficients_than_rows(backend):
    X, y = correlated(100, 1400)
    X, s = X + 50, np.arange(100) % 4
    X[0] = 1e60  # Its weight is 0.
    ours = ElasticNet(2, l1_ratio=0.02, backend=backend, tol=1e-10).fit(X, y, s)
    theirs = linear_model.ElasticNet(2, l1_ratio=0.02, tol=1e-12).fit(X[1:], y[1:], s[1:])
    assert np.count_nonzero(ours.coef_) > 300
    assert_allclose(ours.coef_, theirs.coef_, atol=2e-5)


@pytest.mark.parametrize("seed", range(3))
def test_few_rows_and_columns_of_very_unequal_units(seed):
    r = np.random.default_rng(seed)
    X = r.normal(size=(30, 700)) * 10 ** r.uniform(-6, 6, 700)
    y = r.normal(size=30)
    model = ElasticNet(20.0, l1_ratio=0, fit_intercept=False, max_iter=60).fit(X, y)
    exact = X.T @ np.linalg.solve(X @ X.T + 20 * 30 * np.eye(30), y)
    assert model.certificate_.converged
    assert_allclose(X @ model.coef_, X @ exact, atol=1e-6)
