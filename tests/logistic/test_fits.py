"""LogisticRegression against scikit-learn, the optimality conditions and its own certificate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import logsumexp
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsearch import InverseTime, LogisticRegression, LogisticRegressionCV, certify
from tests.cases import STORAGES, classification


def classes(m, n, K, seed=0):
    r = np.random.default_rng(seed)
    X = r.normal(size=(m, n))
    return X, (X[:, :4] @ r.normal(size=(min(n, 4), K)) + r.gumbel(size=(m, K))).argmax(axis=1)


def objective(model, X, y, s=1.0, p=1.0):
    z = X @ model.coef_.T + model.intercept_
    z = np.c_[np.zeros(len(z)), z] if z.shape[1] == 1 else z
    loss, w, r = logsumexp(z, axis=1) - z[np.arange(len(y)), y], model.coef_, model.l1_ratio
    return model.C * np.sum(s * loss) + np.sum(p * (r * abs(w) + (1 - r) * w**2 / 2))


def kkt_violation(model, X, y, s=1.0, p=1.0):
    residual = model.predict_proba(X) - np.eye(len(model.classes_))[y]
    residual = model.C * (s * residual.T)[-len(model.coef_) :]
    w, r = model.coef_, model.l1_ratio
    g = residual @ X + p * (1 - r) * w
    violation = np.where(w == 0, abs(g) - p * r, abs(g + p * r * np.sign(w)))
    return max(violation.max(), model.fit_intercept * abs(residual.sum(axis=1)).max())


@parametrize_with_checks([LogisticRegression(tol=1e-12), LogisticRegressionCV(Cs=3, tol=1e-12)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("solver", ["auto", "newton", "cg", "gradient"])
@pytest.mark.parametrize("K", [2, 4])
@pytest.mark.parametrize("C", [0.3, np.inf])
@pytest.mark.parametrize("intercept", [True, False])
def test_smooth_fits_match_scikit_learn(backend, solver, K, C, intercept):
    X, y = classes(200, 6, K)
    options = {"C": C, "fit_intercept": intercept, "tol": 1e-12}
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", **options).fit(X + 1, y)
    ours = LogisticRegression(solver=solver, backend=backend, **options).fit(X + 1, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=2e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=5e-5)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-5)
    assert np.isnan(ours.certificate_.gap) == (np.inf == C)


@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.4, 1.0])
def test_l1_fits_match_saga(backend, K, l1_ratio):
    X, y = classes(120, 10, K)
    options = {"C": 0.2, "l1_ratio": l1_ratio, "tol": 1e-12, "max_iter": 10_000}
    theirs = linear_model.LogisticRegression(solver="saga", random_state=0, **options).fit(X, y)
    ours = LogisticRegression(backend=backend, **options).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(("K", "l1_ratio", "n"), [(2, 0, 8), (3, 0, 8), (2, 1, 300), (3, 0.5, 8)])
def test_storages_agree(storage, K, l1_ratio, n):
    X, y = classes(90, n, K)
    X = np.where(abs(X) > 0.5, X, 0).astype(np.float32).astype(float)
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-11).fit(STORAGES[storage](X), y)
    assert kkt_violation(model, X, y) < 1e-4


@pytest.mark.parametrize(
    ("m", "n", "K", "l1_ratio", "form"),
    [
        (60, 700, 2, 0, np.asarray),
        (60, 700, 5, 0, sparse.csr_array),
        (60, 700, 5, 0, sparse.csc_array),
        (80, 500, 2, 0.5, np.asarray),
        (200, 500, 2, 1, sparse.csr_array),
        (60, 400, 3, 1, np.asfortranarray),
        (60, 100, 12, 0.5, np.asarray),
        (60, 30, 4, 1, sparse.csr_array),
        (3000, 100, 2, 0, np.asarray),
        (3000, 100, 3, 0, lambda X: X.astype(np.float32)),
        (3000, 100, 2, 1, np.asarray),
        (110_000, 20, 2, 0, np.asarray),
        (110_000, 20, 2, 1, np.asfortranarray),
    ],
)
def test_every_route_meets_the_optimality_conditions(backend, m, n, K, l1_ratio, form):
    X, y = classes(m, n, K)
    y[:K] = range(K)
    X = (X + 0.5).astype(np.float32).astype(float)
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-10, backend=backend).fit(form(X), y)
    assert kkt_violation(model, X, y) < 1e-4 * np.sqrt(m)
    assert model.certificate_.primal == pytest.approx(objective(model, X, y), rel=1e-11)


@given(
    st.integers(0, 999),
    st.sampled_from([2, 3]),
    st.sampled_from([0, 0.5, 1]),
    st.integers(-2, 3),
    st.booleans(),
    st.sampled_from([0.3, 1e-2, 1e-4]),
)
def test_the_certificate_brackets_the_optimum(backend, seed, K, l1_ratio, power, intercept, tol):
    r = np.random.default_rng(seed)
    X, y = classes(80, 7, K, seed)
    X, y[:K] = X * 10.0 ** r.integers(-1, 2, 7) + r.normal(size=7), range(K)
    s, p = r.uniform(0.1, 2, 80), np.r_[r.uniform(0.5, 2, 6), seed % 2]
    options = {"C": 10.0**power, "l1_ratio": l1_ratio, "fit_intercept": intercept}
    model = LogisticRegression(**options, tol=1e-11, penalty_weights=p, backend=backend)
    optimum = objective(model.fit(X, y, s), X, y, s, p)
    assert kkt_violation(model, X, y, s, p) < 1e-3 * max(model.C, 1)
    proof = model.set_params(tol=tol).fit(X, y, s).certificate_
    assert proof.primal == pytest.approx(objective(model, X, y, s, p), rel=1e-10)
    assert proof.dual <= optimum * (1 + 1e-10) and proof.gap <= tol * proof.primal


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_penalty_weights_and_standardize(backend, l1_ratio):
    X, y = classification(150, 5)
    X, options = X * [1, 10, 0.1, 5, 1], {"C": 0.1, "l1_ratio": l1_ratio, "tol": 1e-12}
    scaled = LogisticRegression(**options).fit(X[:, :4] / X[:, :4].std(axis=0), y)
    p = [1, 1, 1, 1, np.inf]
    model = LogisticRegression(**options, standardize=True, penalty_weights=p, backend=backend)
    coef = model.fit(X, y).coef_[0] * X.std(axis=0)
    np.testing.assert_allclose(coef, [*scaled.coef_[0], 0], atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new"), [("l1", {"l1_ratio": 1}), ("l2", {}), (None, {"C": np.inf})]
)
def test_the_older_penalty_parameter_is_honoured(old, new):
    X, y = classification(80, 4)
    expected = LogisticRegression(**new).fit(X, y).coef_
    np.testing.assert_array_equal(LogisticRegression(old).fit(X, y).coef_, expected)


@pytest.mark.parametrize("rate", [0.5, InverseTime(2, 3)])
def test_gradient_descent_takes_the_textbook_steps(backend, rate):
    X, y = classification(50, 3)
    Z, v = np.c_[X + 1, np.ones(50)], np.zeros(4)
    for t in range(1, 6):
        gradient = Z.T @ (1 / (1 + np.exp(-Z @ v)) - y) + v * [1, 1, 1, 0]
        v = v - (rate(t) if callable(rate) else rate) * gradient / 50
    model = LogisticRegression(solver="gradient", learning_rate=rate, max_iter=5, backend=backend)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model.fit(X + 1, y)
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_], v, rtol=1e-10)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_history_and_warm_start(l1_ratio):
    X, y = classes(100, 300, 3)
    model = LogisticRegression(l1_ratio=l1_ratio, warm_start=True, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        first = model.fit(X, y).certificate_.primal
    history = model.set_params(max_iter=100).fit(X, y).history_
    assert len(history["seconds"]) == model.n_iter_[0] > 0
    assert np.all(np.diff([first, *history["objective"]]) <= 1e-12)
    assert history["gap"][-1] == model.certificate_.gap
    assert model.fit(X, y).n_iter_[0] == 0
    with pytest.raises(ValueError, match="same columns"):
        model.fit(X[:, :5], y)


def test_a_time_limit_keeps_a_usable_model():
    X, y = classification(100, 5)
    with pytest.warns(ConvergenceWarning, match="time ran out"):
        model = LogisticRegression(max_time=0).fit(X, y)
    assert model.predict_proba(X)[:, 1] == pytest.approx(y.mean())


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize("options", [{"solver": "lbfgs"}, {"solver": "saga", "l1_ratio": 1}])
def test_certify_measures_scikit_learns_shortfall(K, options):
    X, y = classes(200, 6, K)
    X = np.c_[X, np.full(200, 2.0)]
    options = options | {"class_weight": "balanced", "C": 1.0}
    rough = linear_model.LogisticRegression(tol=0.03, random_state=0, **options).fit(X, y)
    best = LogisticRegression(tol=1e-12, **options).fit(X, y)
    proof, s = certify(rough, X, y), (len(y) / K / np.bincount(y))[y]
    assert proof.primal == pytest.approx(objective(rough, X, y, s), rel=1e-12)
    assert proof.gap == pytest.approx(proof.primal - objective(best, X, y, s), rel=0.02)
    assert not proof.converged and certify(best, X, y).converged


@pytest.mark.parametrize(
    "options",
    [
        {"C": 0},
        {"l1_ratio": 2},
        {"solver": "cg", "l1_ratio": 1},
        {"learning_rate": 0.1},
        {"penalty_weights": [1, -1, 1]},
    ],
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        LogisticRegression(**options).fit(*classification(20, 3))


@pytest.mark.parametrize("K", [2, 3, 17])
@pytest.mark.parametrize("intercept", [True, False])
def test_short_sparse_rows_are_solved_from_the_dual(backend, monkeypatch, K, intercept):
    monkeypatch.setattr("fastsearch.solvers.tuning.SMALL_LOGISTIC_BYTES", -np.inf)
    r = np.random.default_rng(0)
    X = sparse.random_array((150, 1500), density=0.02, format="csr", random_state=r) / 3
    y, s = np.arange(150) % K, r.integers(0, 3, 150)
    options = {"C": 5, "fit_intercept": intercept, "backend": backend}
    best = LogisticRegression(**options, tol=1e-13).fit(X, y, s)
    assert kkt_violation(best, X, y, s) < 1e-5
    monkeypatch.setattr("fastsearch.solvers.newton.directions.solve_cg", None)
    model = LogisticRegression(**options).fit(X, y, s)
    assert objective(model, X, y, s) == pytest.approx(objective(best, X, y, s), rel=1e-6)


@pytest.mark.parametrize("storage", ["C", "F32", "csr", "csc32"])
@pytest.mark.parametrize(("l1_ratio", "intercept"), [(1, True), (0.5, False)])
def test_sweeps_alone_reach_the_optimum(backend, monkeypatch, storage, l1_ratio, intercept):
    monkeypatch.setattr("fastsearch.solvers.tuning.SWEEPS_PER_GRAM", 0)
    monkeypatch.setattr("fastsearch.solvers.tuning.CHEAP_NANOSECONDS", 0)
    monkeypatch.setattr("fastsearch.solvers.tuning.SMALL_ENTRIES", 0)
    monkeypatch.setattr("fastsearch.solvers.newton.proximal.GramQuadratic", None)
    X, y = classification(101, 210)
    X, s = np.where(X > -0.3, X, 0).astype(np.float32).astype(float), np.arange(101) % 3
    model = LogisticRegression(C=0.2, l1_ratio=l1_ratio, fit_intercept=intercept, tol=1e-10)
    assert (
        kkt_violation(model.set_params(backend=backend).fit(STORAGES[storage](X), y, s), X, y, s)
        < 1e-4
    )


@pytest.mark.parametrize("K", [2, 3])
def test_l1_without_a_gram_matrix(backend, monkeypatch, K):
    monkeypatch.setattr("fastsearch.solvers.tuning.LARGEST_PROXIMAL_GRAM", 0)
    X, y = classes(100, 12, K)
    model = LogisticRegression(l1_ratio=1, tol=1e-9, backend=backend).fit(X, y)
    assert kkt_violation(model, X, y) < 1e-5
