"""Inputs on which support vector machines commonly fail, mostly in silence."""

import _thread
import multiprocessing
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm

from fastsearch import SVC, SVR, certify


@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_shift_moves_only_the_intercept(clf, backend, kernel, storage):
    X, y = clf(60, 2)
    near = SVC(kernel=kernel, gamma=0.5, tol=1e-8, backend=backend).fit(X, y)
    far = SVC(kernel=kernel, gamma=0.5, tol=1e-8, backend=backend).fit(storage(X + 1e4), y)
    assert_allclose(far.decision_function(X + 1e4), near.decision_function(X), atol=1e-6)


def test_untidy_sparse_input_is_read_and_left_alone(clf):
    X, y = clf(60, 4)
    halves = np.repeat(X[:, ::-1] / 2, 2, axis=1).ravel()
    columns = np.tile(np.repeat([3, 2, 1, 0], 2), 60).astype(np.int64)
    untidy = sparse.csr_array((halves.copy(), columns.copy(), np.arange(61) * 8), X.shape)
    found = SVC().fit(untidy, y).decision_function(untidy)
    assert_allclose(found, SVC().fit(X, y).decision_function(X), atol=1e-9)
    assert_array_equal(untidy.indices, columns)
    assert_array_equal(untidy.data, halves)


@pytest.mark.parametrize("model", [SVC(class_weight="balanced", tol=1e-10), SVR(tol=1e-10)])
def test_integer_weights_repeat_rows(clf, model):
    X, y = clf(80, 3, classes=3)
    counts = np.random.default_rng(0).integers(0, 4, 80)
    method = "predict" if isinstance(model, SVR) else "decision_function"
    repeated = getattr(model.fit(X.repeat(counts, axis=0), y.repeat(counts)), method)(X)
    assert_allclose(getattr(model.fit(X, y, counts), method)(X), repeated, atol=1e-7)
    assert_array_equal(X[model.support_], model.support_vectors_)


@pytest.mark.parametrize("absent", range(3))
def test_a_class_of_weight_zero_never_wins(backend, absent):
    y = np.arange(60) % 3
    X = np.random.default_rng(0).normal(size=(60, 2)) + 20 * y[:, None]
    model = SVC(backend=backend).fit(X, y, y != absent)
    assert_array_equal(model.predict(X)[y != absent], y[y != absent])
    assert absent not in model.predict(X)
    assert certify(model, X, y, y != absent).converged


@pytest.mark.parametrize("m", [40, 1500])
def test_a_huge_scale_converges(clf, m):
    X, y = clf(m, 2)
    model = SVC(kernel="linear").fit(X * 1e4, y)
    assert_allclose(model.coef_ * 1e4, svm.SVC(kernel="linear", C=300).fit(X, y).coef_, rtol=0.02)


@pytest.mark.parametrize(("m", "n"), [(40, 2), (3000, 2), (1500, 50)])
def test_overlapping_classes_have_no_hard_margin(clf, m, n):
    with pytest.raises(ValueError, match="cannot be separated"):
        SVC(kernel="linear", C=np.inf).fit(*clf(m, n))


@pytest.mark.parametrize("m", [30, 2000])
def test_equal_rows_with_opposite_labels(clf, m):
    X, y = clf(m, 5)
    X[-1], y[-1] = X[0], 1 - y[0]
    with pytest.raises(ValueError, match="cannot be separated"):
        SVC(C=np.inf).fit(X, y)
    assert certify(SVC().fit(X, y), X, y).converged


@pytest.mark.parametrize(("m", "gap"), [(50, 0.3), (3000, 1e-3)])
def test_a_hard_margin_separates(clf, backend, m, gap):
    X, _ = clf(m, 3)
    y = np.sign(X[:, 0])
    X[:, 0] += gap * y
    model = SVC(kernel="linear", C=np.inf, tol=1e-6, backend=backend).fit(X, y)
    assert (y * model.decision_function(X)).min() == pytest.approx(1, abs=1e-6)
    assert model.margin_[0] == pytest.approx(1 / np.linalg.norm(model.coef_))
    assert model.margin_[0] >= gap and model.certificate_.gap < 1e-5 * model.certificate_.primal


def test_an_indefinite_kernel_has_no_hard_margin(clf):
    with pytest.raises(ValueError, match="cannot be separated"):
        SVC(kernel="sigmoid", C=np.inf).fit(*clf(300, 4))


def test_regression_without_slack(reg):
    X, y = reg(60, 3)
    assert abs(SVR(C=np.inf).fit(X, y).predict(X) - y).max() < 0.101
    with pytest.raises(ValueError, match="cannot be fitted"):
        SVR(C=np.inf, kernel="linear", epsilon=0.01).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("scale", [1e120, 1e-170, 1e200])
@pytest.mark.parametrize("gamma", ["scale", 1.0])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_extreme_scales_end_in_an_answer_or_advice(clf, backend, kind, kernel, gamma, scale):
    X, y = clf(40, 2)
    try:
        model = kind(kernel=kernel, gamma=gamma, backend=backend).fit(X * scale, y)
    except ValueError as error:
        assert "rescale" in str(error)
    else:
        assert np.isfinite(model.predict(X * scale)).all() and np.isfinite(model.intercept_).all()


def test_distant_points_keep_their_distances():
    X = np.array([[0], [1], [1e9], [1e9 + 1]])
    model = SVC(gamma=1, C=100).fit(X, [0, 1, 0, 1])
    assert_allclose(model.decision_function(X), [-1, 1, -1, 1], atol=1e-3)


def test_ctrl_c_ends_a_long_fit(clf):
    X, y = clf(150_000, 20)
    model, timer = SVC(C=100), threading.Timer(0.2, _thread.interrupt_main)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            model.fit(X, y)
    finally:
        timer.cancel()
    assert not hasattr(model, "support_")


def multipliers(data):
    return SVC().fit(*data).dual_coef_


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_give_one_model(clf):
    data = clf(2000, 5)
    state, first = np.random.get_state()[1].copy(), multipliers(data)
    with ThreadPoolExecutor(8) as pool:
        others = list(pool.map(multipliers, [data] * 8))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        others.append(pool.apply_async(multipliers, [data]).get(30))
    for other in [*others, SVC(n_jobs=1).fit(*data).dual_coef_]:
        assert_array_equal(other, first)
    assert_array_equal(np.random.get_state()[1], state)


def test_tied_votes(clf):
    rng = np.random.default_rng(0)
    X, y, T = rng.normal(size=(90, 2)), np.arange(90) % 3, rng.normal(size=(2000, 2))
    model = SVC(tol=1e-8).fit(X, y)
    scores = model.decision_function(T)
    tied = np.round(scores).max(axis=1) == 1
    assert tied.any()
    assert_array_equal(model.predict(T), np.where(tied, 0, scores.argmax(axis=1)))
    assert_array_equal(model.set_params(break_ties=True).predict(T), scores.argmax(axis=1))


def test_one_class_is_refused(clf):
    with pytest.raises(ValueError, match="one class"):
        SVC().fit(clf(10, 2)[0], np.ones(10))


@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_no_support_vectors(reg, kernel, storage):
    X, y = reg(30, 3)
    model = SVR(kernel=kernel, epsilon=100).fit(storage(X), y)
    assert len(model.support_) == 0 and certify(model, X, y).gap == 0
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix])
def test_all_zero_rows(backend, storage):
    model = SVC(backend=backend).fit(storage(np.zeros((9, 3))), np.arange(9) < 6)
    assert model.predict(storage(np.zeros((2, 3)))).all()


def test_memory_stays_within_the_cache(clf):
    X, y = clf(4000, 300)
    SVC().fit(X[:600], y[:600])
    tracemalloc.start()
    SVC(cache_size=20, tol=1e-7).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20 + 3 * X.nbytes
