"""LinearSVC against a general QP solver, LIBSVM, LIBLINEAR and the optimality conditions."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import svm
from sklearn.datasets import load_iris, load_svmlight_file
from sklearn.exceptions import ConvergenceWarning

from fastsearch import LinearSVC, certify
from tests.cases import STORAGES, classification

KINDS = [{"loss": "hinge"}, {"loss": "squared_hinge"}, {"penalty": "l1"}]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=["hinge", "squared", "l1"])


def objective(model, X, y, weights=1.0):
    w, slack = model.coef_[0], 1 - np.where(y > 0, 1, -1) * model.decision_function(X)
    loss = np.sum(weights * np.maximum(slack, 0) ** (1 if model.loss == "hinge" else 2))
    return model.C * loss + (abs(w).sum() if model.penalty == "l1" else w @ w / 2)


def dual_optimum(X, y, costs, loss, intercept):
    signs = 2.0 * y - 1
    Q = X @ X.T * np.outer(signs, signs) + np.diag(0.5 / costs) * (loss != "hinge")
    found = optimize.minimize(
        lambda a: (a @ Q @ a / 2 - a.sum(), Q @ a - 1),
        0 * costs,
        jac=True,
        method="SLSQP",
        bounds=[(0, c if loss == "hinge" else None) for c in costs],
        constraints=[{"type": "eq", "fun": signs.dot, "jac": lambda a: signs}] * intercept,
        options={"ftol": 1e-12, "maxiter": 200},
    )
    return -found.fun


def test_the_small_hard_margin_case(backend):
    model = LinearSVC(loss="hinge", C=1e6, tol=1e-12, backend=backend)
    model.fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert_allclose([*model.coef_[0], *model.intercept_], [0.5, 0.5, -2], atol=1e-9)
    assert model.certificate_.dual == pytest.approx(0.25)


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")  # From SciPy 1.13's SLSQP.
@example(m=29, n=9, C=0.001, loss="hinge", intercept=True, storage="C")  # The sweeps crawl.
@given(
    m=st.integers(2, 30),
    n=st.integers(2, 30),
    C=st.sampled_from([1e-3, 0.1, 10]),
    loss=st.sampled_from(["hinge", "squared_hinge"]),
    intercept=st.booleans(),
    storage=st.sampled_from(sorted(STORAGES)),
)
def test_the_certificate_brackets_a_qp_solvers_optimum(backend, m, n, C, loss, intercept, storage):
    X, y = classification(m, n, seed=m + n)
    X, y[:2] = (X + 0.5).astype(np.float32).astype(float), (0, 1)
    s = np.random.default_rng(m).uniform(0.5, 2, m)
    model = LinearSVC(loss=loss, C=C, fit_intercept=intercept, tol=1e-7, backend=backend)
    certificate = model.fit(STORAGES[storage](X), y, s).certificate_
    optimum = dual_optimum(X, y, C * s, loss, intercept)
    assert certificate.primal == pytest.approx(objective(model, X, y, s), rel=1e-10)
    assert certificate.dual * (1 - 1e-7) <= optimum <= certificate.primal * (1 + 1e-7)


@pytest.mark.parametrize("shape", [(200, 5), (3000, 12), (60, 1600)])
def test_the_free_intercept_is_libsvms(backend, shape):
    X, y = classification(*shape)
    model = LinearSVC(loss="hinge", C=0.1, tol=1e-10, backend=backend).fit(X + 3, y)
    theirs = svm.SVC(kernel="linear", C=0.1, tol=1e-6).fit(X - X.mean(axis=0), y)
    assert_allclose(
        model.decision_function(X + 3), theirs.decision_function(X - X.mean(axis=0)), atol=2e-3
    )


@every_kind
@pytest.mark.parametrize("class_weight", [None, {0: 3, 2: 0.2}])
def test_without_an_intercept_it_is_liblinear(backend, kind, class_weight):
    X, y = load_iris(return_X_y=True)
    X = X - X.mean(axis=0)
    settings = kind | {"fit_intercept": False, "class_weight": class_weight, "tol": 1e-9}
    model = LinearSVC(**settings, backend=backend).fit(X, y)
    theirs = svm.LinearSVC(**settings, max_iter=10**6, random_state=0).fit(X, y)
    assert_allclose(model.coef_, theirs.coef_, atol=1e-3)
    assert model.intercept_ == 0.0
    judged = certify(theirs, X, y)
    assert judged.converged and judged.primal == pytest.approx(model.certificate_.primal)


@pytest.mark.parametrize("storage", ["C", "csr"])
def test_l1_meets_the_optimality_conditions(backend, storage):
    X, y = classification(150, 30)
    model = LinearSVC("l1", C=0.05, tol=1e-12, backend=backend).fit(STORAGES[storage](X), y)
    w, signs = model.coef_[0], 2 * y - 1
    pull = 0.1 * signs * np.maximum(1 - signs * model.decision_function(X), 0)
    assert 0 < np.count_nonzero(w) < 30 and abs(pull.sum()) < 1e-7
    assert_allclose((pull @ X)[w != 0], np.sign(w[w != 0]), atol=1e-6)
    assert abs(pull @ X).max() < 1 + 1e-6


@every_kind
def test_unscaled_svmguide1_converges(shared_data, kind):
    X, y = load_svmlight_file(shared_data / "svmlight" / "svmguide1")
    model = LinearSVC(**kind).fit(X, y)
    assert model.certificate_.primal == pytest.approx(objective(model, X, y))
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("storage", ["C", "F32"])
@pytest.mark.parametrize("levels", [1, 1024])
def test_a_tall_fit_is_a_minimum(backend, storage, levels):
    X, y = classification(20_000, 4)
    X, order = np.round(X * levels) / levels, np.argsort(y)  # With few levels, many rows tie.
    model = LinearSVC(loss="hinge", tol=1e-9, backend=backend)
    best = objective(model.fit(STORAGES[storage](X[order]), y[order]), X, y)
    assert model.certificate_.primal == pytest.approx(best, rel=1e-12)
    for step in 1e-3 * np.vstack([np.eye(4), -np.eye(4)]):
        model.coef_ += step
        assert objective(model, X, y) > best
        model.coef_ -= step


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("storage", ["csr", "csc32", "csr-int64", "untidy"])
def test_wide_sparse_data_gives_the_dense_model(loss, storage):
    X, y = classification(150, 600)
    X = (X * (abs(X) > 1)).astype(np.float32).astype(float)
    X[7] = 0
    dense, model = (LinearSVC(loss=loss, tol=1e-10).fit(A, y) for A in (X, STORAGES[storage](X)))
    assert_allclose(model.decision_function(X), dense.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_newton_takes_over_wide_data_with_a_raw_column(loss):
    X = sparse.random_array(
        (200, 2000), density=0.02, random_state=np.random.default_rng(0)
    ).toarray()
    y = classification(200, 2)[1]
    plain = LinearSVC(loss=loss).fit(X, y).certificate_.primal
    X[:, 0] = 1.7e5 + 1e3 * np.random.default_rng(1).normal(size=200)
    assert LinearSVC(loss=loss).fit(sparse.csr_array(X), y).certificate_.primal < 1.01 * plain


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("shape", [(40, 100), (300, 140), (200, 5)])
@pytest.mark.parametrize("C", [1e6, 1e14])
def test_a_huge_c_on_separable_classes_gives_the_hard_margin(loss, shape, C):
    X, y = classification(*shape)
    X[:, 0] += 8 * y
    model = LinearSVC(loss=loss, C=C, max_iter=150).fit(X, y)
    least = np.square(svm.SVC(kernel="linear", C=1e4, tol=1e-7).fit(X, y).coef_).sum() / 2
    assert objective(model, X, y) == pytest.approx(least, rel=2e-4)
    assert model.certificate_.gap <= 1e-4 * model.certificate_.primal


def test_a_weak_l1_penalty_on_wide_data_nears_the_linear_programme():
    X, y = classification(60, 600)
    rows = (1 - 2 * y)[:, None] * np.column_stack([X, -X, np.ones(60), -np.ones(60)])
    least = optimize.linprog(np.r_[np.ones(1200), 0, 0], rows, -np.ones(60)).fun
    model = LinearSVC("l1", C=1e4).fit(X, y)
    assert objective(model, X, y) == pytest.approx(least, rel=2e-4)


@pytest.mark.parametrize("storage", ["C", "csr"])
def test_wide_data_far_from_the_origin_needs_no_intercept(storage):
    X, y = classification(40, 1700)
    model = LinearSVC(loss="hinge", fit_intercept=False, max_iter=100)
    w = model.fit(STORAGES[storage](X + 100), y).coef_[0]
    margins = (2 * y - 1) * ((X + 100) @ w)
    on_margin = ((2 * y - 1)[:, None] * (X + 100))[margins < 1.01]
    assert margins.min() > 0.99 and optimize.nnls(on_margin.T, w)[1] < 0.02 * np.linalg.norm(w)


@pytest.mark.parametrize("shape", [(300, 130), (100_000, 3)])
def test_a_squared_hinge_too_large_for_one_call_is_stationary(backend, shape):
    X, y = classification(*shape)
    model, signs = LinearSVC(tol=1e-14, backend=backend).fit(X, y), 2 * y - 1
    pull = 2 * signs * np.maximum(1 - signs * model.decision_function(X), 0)
    assert_allclose([*pull @ X, pull.sum()], [*model.coef_[0], 0], atol=1e-4)


def test_a_large_wide_x_in_fortran_order_is_swept_in_blocks():
    X, y = classification(300, 4000)
    X, y = X[np.argsort(y)], np.sort(y)
    by_rows, model = (LinearSVC(tol=1e-8).fit(A, y) for A in (X, np.asfortranarray(X)))
    assert_allclose(model.coef_, by_rows.coef_, atol=1e-5)


@every_kind
def test_a_shift_moves_only_the_intercept(backend, kind):
    X, y = classification(60, 2)
    plain, shifted = (LinearSVC(**kind, tol=1e-10, backend=backend).fit(A, y) for A in (X, X + 1e4))
    assert_allclose(shifted.coef_, plain.coef_, atol=1e-5)


@every_kind
@pytest.mark.parametrize("storage", ["C", "csr"])
def test_a_timestamp_column_does_no_harm(kind, storage):
    X, y = classification(300, 4)
    stamped = np.column_stack([X, 1.7e9 + 1e6 * np.random.default_rng(5).normal(size=300)])
    primal = LinearSVC(**kind).fit(STORAGES[storage](stamped), y).certificate_.primal
    assert primal <= LinearSVC(**kind).fit(X, y).certificate_.primal * (1 + 1e-4)


@every_kind
@pytest.mark.parametrize("unit", [1e-6, 1e4])
@pytest.mark.parametrize("shape", [(40, 2), (30, 60)])
def test_large_and_small_units_converge(backend, kind, unit, shape):
    X, y = classification(*shape)
    model = LinearSVC(**kind, backend=backend).fit(X * unit, y)
    assert model.certificate_.primal == pytest.approx(objective(model, X * unit, y), rel=1e-5)


@every_kind
@pytest.mark.parametrize("unit", [1e120, 1e-170, 1e200])
@pytest.mark.parametrize("storage", ["C", "csr"])
def test_extreme_units_end_finite_or_in_a_clear_error(kind, unit, storage):
    X, y = classification(40, 3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            model = LinearSVC(**kind).fit(STORAGES[storage](X * unit), y)
        except ValueError as error:
            assert "rescale" in str(error)
        else:
            assert model.certificate_.primal == pytest.approx(objective(model, X * unit, y))
            assert model.certificate_.primal <= len(y)


@every_kind
def test_integer_weights_repeat_rows(kind):
    X, y = load_iris(return_X_y=True)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    model = LinearSVC(**kind, class_weight="balanced", tol=1e-12)
    weighted = model.fit(X, y, counts).decision_function(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    assert_allclose(weighted, repeated, atol=1e-5)


@every_kind
@pytest.mark.parametrize("absent", [0, 1])
def test_a_class_of_weight_zero_is_left_out(kind, absent):
    y = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 2)) + 20 * y[:, None]
    by_rows = LinearSVC(**kind).fit(X, y, y != absent)
    for model in by_rows, LinearSVC(**kind, class_weight={absent: 0}).fit(X, y):
        assert model.score(X[y != absent], y[y != absent]) == 1
        assert absent not in model.predict(X)


@every_kind
def test_degenerate_rows(backend, kind):
    X = classification(20, 3)[0]
    for A in np.vstack([X, X]), np.zeros((40, 3)), sparse.csr_array((40, 3)):
        model = LinearSVC(**kind, tol=1e-9, backend=backend).fit(A, np.arange(40) // 20)
        assert_allclose(model.coef_, 0, atol=1e-3)
        assert model.certificate_.primal == pytest.approx(40)


@every_kind
def test_certify_sees_a_spoilt_model(kind):
    X, y = classification(100, 5)
    model = LinearSVC(**kind, tol=1e-8).fit(X, y)
    assert certify(model, X, y).converged
    model.coef_, model.intercept_ = model.coef_ * 0.8, model.intercept_ + 0.1
    certificate = certify(model.sparsify(), X, y)
    assert not certificate.converged
    assert certificate.primal == pytest.approx(objective(model.densify(), X, y))
    assert certificate.dual == pytest.approx(model.certificate_.dual)


@every_kind
@pytest.mark.parametrize("shape", [(100, 300), (4000, 20)])
def test_limits_keep_the_best_point_for_a_warm_start(kind, shape):
    X, y = classification(*shape)
    model = LinearSVC(**kind, tol=1e-9, max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        first = model.fit(X, y).certificate_
    assert first.primal == pytest.approx(objective(model, X, y))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_iter=1000, max_time=0).fit(X, y)
    assert model.certificate_.primal == pytest.approx(first.primal)
    model.set_params(max_time=None).fit(X, y)
    assert first.dual <= model.certificate_.primal < first.primal
    assert len(model.history_["gap"]) >= model.n_iter_ > 0
    assert model.fit(X, y).n_iter_ <= 1


def test_fits_in_threads_are_identical():
    X, y = classification(100, 200)
    before = np.random.get_state()[1].copy()
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda _: LinearSVC(loss="hinge").fit(X, y), range(8)))
    assert len({model.coef_.tobytes() for model in models}) == 1
    assert_array_equal(np.random.get_state()[1], before)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"multi_class": "ovo"}, "multi_class"),
        ({"penalty": "l1", "loss": "hinge"}, "squared_hinge"),
        ({"C": np.inf}, "C must"),
        ({"class_weight": {0: 0, 1: 0}}, "weight"),
    ],
)
def test_bad_parameters_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        LinearSVC(**settings).fit(*classification(20, 4))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_few_wide_rows_with_raw_columns_take_few_steps(loss):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(20, 4000)), np.arange(20) % 2
    X[:, :6] += 1e6 * r.normal(size=6)
    X = sparse.csr_array(X * (r.random(X.shape) < 0.1))
    model = LinearSVC(loss=loss).fit(X, y)
    assert model.certificate_.converged
    assert model.n_iter_ < 40
    margins = (2 * y - 1) * model.decision_function(X)
    assert margins.min() == pytest.approx(1, abs=0.01)
