"""NuSVC, NuSVR and OneClassSVM against LIBSVM, and against what nu promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import fastsearch
from fastsearch import SVR, NuSVC, NuSVR, OneClassSVM, certify

NAMES = ["NuSVC", "NuSVR", "OneClassSVM"]
KERNELS = [{"kernel": "linear"}, {"kernel": "rbf"}, {"kernel": "poly", "degree": 2, "coef0": 1}]


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.fixture
def problem(clf, reg):
    def make(name, m, classes=2):
        X, y = reg(m, 4) if name == "NuSVR" else clf(m, 4, classes)
        return X + (name == "OneClassSVM") * 2, y

    return make


@pytest.mark.parametrize("options", KERNELS, ids=lambda o: o["kernel"])
@pytest.mark.parametrize("name", NAMES)
def test_small_fits_match_libsvm(problem, backend, name, options):
    X, y = problem(name, 90, classes=3)
    weights = np.random.default_rng(1).uniform(0.5, 2, 90)
    options = {"nu": 0.55, "gamma": 0.3, "tol": 1e-7} | options
    ours = getattr(fastsearch, name)(**options, backend=backend).fit(X, y, weights)
    theirs = getattr(svm, name)(**options).fit(X, y, weights)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, rtol=1e-3, atol=5e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-4, atol=1e-4)
    assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-3)
    for model in (ours, theirs):
        found = certify(model, X, y, weights, tol=1e-3)
        assert found.converged and found.dual == pytest.approx(ours.certificate_.dual)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("name", NAMES)
def test_large_fits_match_libsvm(problem, name, kernel):
    X, y = problem(name, 2100)
    ours = getattr(fastsearch, name)(kernel=kernel).fit(X, y)
    theirs = getattr(svm, name)(kernel=kernel).fit(X, y)
    assert certify(ours, X, y).converged
    assert_allclose(
        scores(ours, X[:200]), scores(theirs, X[:200]), atol=0.02 + 1e-4 * abs(theirs.intercept_[0])
    )


@pytest.mark.parametrize("nu", [0.05, 0.4, 1.0])
def test_nu_lies_between_the_errors_and_the_support_vectors(clf, nu):
    X, _ = clf(700, 20)
    y = X[:, 0] > np.median(X[:, 0])
    classifier, novelty = NuSVC(nu=nu).fit(X, y), OneClassSVM(nu=nu).fit(X)
    margins = {classifier: (2 * y - 1) * scores(classifier, X) - 1, novelty: scores(novelty, X)}
    for model, margin in margins.items():
        assert np.mean(margin < -2e-3) <= nu <= len(model.support_) / 700
    assert np.mean(novelty.predict(X) < 0) <= nu


def test_a_tube_of_no_width_gives_the_plain_regression(reg, backend):
    X, y = reg(40, 6)
    options = {"C": 100, "tol": 1e-8, "backend": backend}
    ours = NuSVR(nu=0.9, **options).fit(X, y)
    assert_allclose(ours.dual_coef_, SVR(epsilon=0, **options).fit(X, y).dual_coef_, atol=1e-5)
    assert certify(ours, X, y).converged


@pytest.mark.parametrize("name", NAMES)
def test_weights_storage_and_warm_starts_change_nothing(problem, name):
    X, y = problem(name, 80)
    counts = np.arange(80) % 3
    model = getattr(fastsearch, name)(tol=1e-9, warm_start=True)
    expected = scores(model.fit(X.repeat(counts, axis=0), y.repeat(counts)), X)
    model.set_params(nu=0.7).fit(X, y)
    model.set_params(nu=0.5).fit(sparse.csr_array(X), y, counts)
    assert_allclose(scores(model, X), expected, atol=1e-6)
    assert not np.any(model.fit(X, y, counts).n_iter_)


def test_an_infeasible_nu_is_named_with_a_feasible_one(clf):
    X, _ = clf(90, 3)
    y = np.repeat(["a", "b", "c"], [30, 50, 10])
    with pytest.raises(ValueError, match=r"infeasible.*'c'.*'b'.*nu <= 0.3332"):
        NuSVC(nu=0.4).fit(X, y)
    assert NuSVC(nu=1 / 3).fit(X, y).certificate_.converged
    assert NuSVC(nu=0.9, class_weight="balanced").fit(X, y).certificate_.converged


@pytest.mark.parametrize("m", [60, 2500])
@pytest.mark.parametrize("kind", [NuSVC, OneClassSVM])
def test_no_margin_is_said(kind, m):
    X = np.random.default_rng(0).normal(size=(m, 2))
    with pytest.warns(ConvergenceWarning, match="no margin exists"):
        model = kind(nu=0.2, kernel="linear").fit(X, np.arange(m) % 2)
    assert np.isfinite(scores(model, X)).all()


def test_a_vanishing_margin_is_not_chased(clf):
    with pytest.warns(ConvergenceWarning, match="raise nu"):
        NuSVC(nu=0.2, max_iter=1000).fit(*clf(600, 2))


def test_the_one_class_methods_agree(clf):
    X, _ = clf(200, 2)
    ours, theirs = OneClassSVM(nu=0.2, tol=1e-8).fit(X), svm.OneClassSVM(nu=0.2, tol=1e-8).fit(X)
    assert_allclose(ours.offset_, theirs.offset_, rtol=1e-6)
    assert_allclose(ours.score_samples(2 * X), theirs.score_samples(2 * X), atol=1e-4)
    assert_array_equal(ours.predict(2 * X), theirs.predict(2 * X))
