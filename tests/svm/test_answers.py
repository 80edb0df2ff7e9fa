"""Right answers: closed forms, published values, LIBSVM, and a general QP solver."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel

from fastsearch import SVC, SVR, certify
from fastsearch.problems.kernel import cache
from fastsearch.solvers.smo import selection

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "rbf", "C": 5},
    {"kernel": "poly", "degree": 2, "coef0": 1, "gamma": "auto"},
    {"kernel": "sigmoid", "gamma": 0.01},
]


def test_the_small_hard_margin_case(backend):
    X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    model = SVC(kernel="linear", C=np.inf, backend=backend).fit(X, y)
    assert_allclose(model.coef_, [[0.5, 0.5]])
    assert_allclose(model.intercept_, [-2])
    assert_array_equal(model.support_, [2, 0])
    assert_allclose(model.dual_coef_, [[-0.25, 0.25]])
    assert_allclose(model.margin_, [2**0.5])
    assert_allclose([model.certificate_.primal, model.certificate_.dual], 0.25)


def test_heart_scale(shared_data, backend):
    known = json.loads((shared_data / "reference/published.json").read_text())["heart_scale"]
    X, y = load_svmlight_file(shared_data / "svmlight/heart_scale")
    model = SVC(C=known["C"], gamma=known["gamma"], backend=backend).fit(X, y)
    assert model.certificate_.dual == pytest.approx(-known["obj"], abs=1e-4)
    assert model.intercept_[0] == pytest.approx(-known["rho"], abs=2e-3)
    assert len(model.support_) == known["n_sv"]
    assert np.sum(abs(model.dual_coef_.data) == 1) == known["n_bounded_sv"]


@pytest.mark.parametrize("run", range(3))
def test_svmguide1(shared_data, run):
    published = json.loads((shared_data / "reference/published.json").read_text())
    known = published["svmguide1"]["runs"][run]
    X, y = load_svmlight_file(shared_data / "svmlight/svmguide1")
    T, t = load_svmlight_file(shared_data / "svmlight/svmguide1.t")
    if known["scaled"]:
        low, width = X.toarray().min(axis=0), np.ptp(X.toarray(), axis=0)
        X, T = (2 * (A.toarray() - low) / width - 1 for A in (X, T))
    model = SVC(C=known["C"], gamma=known["gamma"]).fit(X, y)
    scores = model.decision_function(T) * (2 * t - 1)  # One test row is within tol of the boundary.
    assert np.sum(scores > 1e-3) <= known["correct_of_4000"] <= np.sum(scores > -1e-3)
    if "obj" in known:
        assert model.certificate_.dual == pytest.approx(-known["obj"], abs=2e-3)
        assert model.intercept_[0] == pytest.approx(-known["rho"], abs=5e-3)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("options", KERNELS, ids=lambda o: o["kernel"])
def test_classifier_matches_libsvm(clf, backend, options, classes):
    X, y = clf(120, 4, classes)
    weights = np.random.default_rng(1).uniform(0.5, 2, 120)
    options = {"gamma": 0.3, "tol": 1e-7, "class_weight": {1: 2.0}} | options
    ours = SVC(**options, backend=backend).fit(X, y, weights)
    theirs = svm.SVC(**options).fit(X, y, weights)
    for name in ("support_", "n_support_", "support_vectors_", "class_weight_", "shape_fit_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=2e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    if options["kernel"] == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)


@pytest.mark.parametrize("options", KERNELS, ids=lambda o: o["kernel"])
def test_regressor_matches_libsvm(reg, backend, options):
    X, y = reg(80, 4)
    ours = SVR(**options, tol=1e-7, backend=backend).fit(X, y)
    theirs = svm.SVR(**options, tol=1e-7).fit(X, y)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_dual_matches_a_general_qp_solver(clf, backend, seed):
    X, y = clf(25, 3, seed=seed)
    signs = 2.0 * y - 1
    Q = np.outer(signs, signs) * rbf_kernel(X, gamma=0.5)
    best = optimize.minimize(
        lambda a: (a @ Q @ a / 2 - a.sum(), Q @ a - 1),
        np.zeros(25),
        jac=True,
        method="SLSQP",
        bounds=[(0, 3)] * 25,
        constraints=optimize.LinearConstraint(signs, 0, 0),
        options={"ftol": 1e-13, "maxiter": 500},
    )
    rough = SVC(C=3, gamma=0.5, tol=0.3, backend=backend).fit(X, y).certificate_
    assert rough.dual < -best.fun < rough.primal
    model = SVC(C=3, gamma=0.5, tol=1e-10, backend=backend).fit(X, y)
    assert_allclose([model.certificate_.dual, model.certificate_.primal], -best.fun, rtol=1e-8)
    assert_allclose(abs(model.dual_coef_[0]), best.x[model.support_], atol=1e-4)


@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize("options", KERNELS, ids=lambda o: o["kernel"])
def test_many_blocks_match_libsvm(clf, options, shrinking):
    X, y = clf(2500, 6)
    ours = SVC(**options, shrinking=shrinking).fit(X, y)
    assert certify(ours, X, y).converged
    theirs = svm.SVC(**options).fit(X, y)
    assert_allclose(ours.decision_function(X[:200]), theirs.decision_function(X[:200]), atol=0.01)


def test_many_blocks_of_regression(reg, backend):
    X, y = reg(1300, 4)
    ours = SVR(backend=backend).fit(X, y)
    assert certify(ours, X, y).converged
    assert_allclose(ours.predict(X), svm.SVR().fit(X, y).predict(X), atol=0.01)


def test_blocks_grow_when_progress_is_slow(clf, monkeypatch):
    monkeypatch.setattr(selection, "BLOCK", 8)  # Far fewer than the 40 free multipliers.
    X, y = clf(600, 40)
    assert certify(SVC(kernel="linear", C=10, max_iter=3000).fit(X, y), X, y).converged


def test_a_tolerance_beyond_float32_is_met(clf):
    X, y = clf(2500, 6)
    assert certify(SVC(tol=1e-9).fit(X, y), X, y).kkt_violation <= 1e-9


@pytest.mark.parametrize("cache_size", [1e-6, 1, 200])
def test_the_cache_changes_nothing(clf, backend, cache_size):
    X, y = clf(1200, 300)
    model = SVC(cache_size=cache_size, backend=backend).fit(X, y)
    assert certify(model, X, y).converged


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_wide_sparse_rows_match_libsvm(backend, kernel):
    X = sparse.random(700, 3000, density=0.01, format="csr", random_state=0)
    y = X[:, :1500].sum(axis=1).A1 > X[:, 1500:].sum(axis=1).A1
    ours, theirs = SVC(kernel=kernel, backend=backend).fit(X, y), svm.SVC(kernel=kernel).fit(X, y)
    assert sparse.issparse(ours.support_vectors_) and sparse.issparse(ours.dual_coef_)
    for T in (X[:50], X[:50].toarray()):
        assert_allclose(ours.decision_function(T), theirs.decision_function(T), atol=0.01)


def test_mostly_zero_dense_rows_with_a_far_column():
    rng = np.random.default_rng(0)
    X = (rng.random((2100, 60)) < 0.08) * 1.0
    X[:, 0] = 1e9 + rng.normal(size=2100)
    y = X[:, 0] - 1e9 + X[:, 1:20].sum(axis=1) > 1.5
    ours = SVC(gamma=0.1).fit(X, y)
    near = X - np.eye(60)[0] * 1e9
    theirs = svm.SVC(gamma=0.1).fit(near, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(near), atol=0.01)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("options", KERNELS[1:], ids=lambda o: o["kernel"])
def test_single_rows_score_as_many_do(clf, backend, options, storage, classes):
    X, y = clf(60, 19, classes)
    model = SVC(**options, decision_function_shape="ovo", backend=backend).fit(storage(X), y)
    for T in (X, sparse.csr_array(X)):
        assert_allclose(model.decision_function(T[:2]), model.decision_function(T)[:2], atol=1e-12)


def test_predictions_on_the_boundary_follow_the_float64_scores(clf):
    X, y = clf(400, 5)
    model = SVC(C=100).fit(X, y)
    low, high = X[model.predict(X) == 0][:150], X[model.predict(X) == 1][:150]
    for _ in range(28):
        middle = (low + high) / 2
        above = model.decision_function(middle)[:, None] > 0
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    assert not model.predict(low).any() and model.predict(high).all()


def test_columns_kept_in_16_bits_change_nothing(clf, monkeypatch):
    X, y = clf(2101, 33)
    expected = SVC(C=10).fit(X, y).certificate_
    monkeypatch.setattr(cache, "QUANTISED_ROWS", 0)
    monkeypatch.setattr(selection, "LARGEST_WHOLE", 0)
    model = SVC(C=10).fit(X, y)
    for found in (model.certificate_, certify(model, X, y)):
        assert found.converged and found.dual == pytest.approx(expected.dual, rel=1e-6)


@pytest.mark.parametrize("C", [0.1, 1e4])
def test_many_small_machines_match_libsvm(backend, C):
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=150)
    X, weights = rng.normal(size=(150, 4)) + np.eye(6, 4)[y], rng.integers(1, 4, 150)
    model = SVC(C=C, gamma=0.3, tol=1e-6, backend=backend, decision_function_shape="ovo")
    peer = svm.SVC(C=C, gamma=0.3, tol=1e-8, decision_function_shape="ovo").fit(X, y, weights)
    assert_allclose(
        model.fit(X, y, weights).decision_function(X), peer.decision_function(X), atol=1e-2
    )
    proof = certify(model, X, y, sample_weight=weights)
    assert proof.converged and model.certificate_.primal == pytest.approx(proof.primal)
