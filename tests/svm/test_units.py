"""Targets and columns in any units: the same model, and no false certificate."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from fastsearch import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify, load, save


@pytest.mark.parametrize("unit", [1e-5, 1e-30, 1e8])
@pytest.mark.parametrize("m", [100, 2200])
def test_the_targets_units_change_nothing(reg, m, unit):
    X, y = reg(m, 3)
    for model, scaled in [
        (SVR(C=10, epsilon=0.01), SVR(C=10 * unit, epsilon=0.01 * unit, tol=max(unit, 1) / 1e3)),
        (NuSVR(C=10), NuSVR(C=10 * unit, tol=max(unit, 1) / 1e3)),
    ]:
        found = scaled.fit(X, y * unit).predict(X) / unit
        assert_allclose(found, model.fit(X, y).predict(X), atol=0.01)
        assert certify(scaled, X, y * unit).converged


def test_libsvms_constant_is_not_certified(reg):
    X, y = reg(100, 3)
    found = certify(svm.SVR(C=1e-4, epsilon=1e-7).fit(X, y * 1e-5), X, y * 1e-5)
    assert found.kkt_violation < 1e-3 and not found.converged and "gap" in found.message


@pytest.mark.parametrize("kind", [NuSVC, OneClassSVM])
def test_a_tiny_kernel_changes_nothing(clf, kind):
    X, y = clf(200, 3)
    X += 2
    expected = kind(kernel="linear", tol=1e-6).fit(X, y).predict(X)
    assert np.mean(kind(kernel="linear").fit(X * 1e-4, y).predict(X * 1e-4) != expected) < 0.02


@pytest.mark.parametrize("C", [1e3, 1e10])
def test_a_huge_cost_closes_its_gap(clf, C):
    X, y = clf(150, 10)
    found = certify(SVC(C=C).fit(X, y), X, y)
    assert found.converged and found.gap < 0.01 * found.primal


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("m", [60, 3000])
def test_huge_columns_give_the_linear_programs_answer(clf, m, storage, tmp_path):
    X, y = clf(m, 3)
    signs, raw = 2 * y - 1, storage((X + np.array([0, 5, 0])) * [1e8, 1e6, 1e4])
    margins = sparse.hstack([signs[:, None] * np.c_[X, np.ones(m)], sparse.eye(m)])
    bounds = [(None, None)] * 4 + [(0, None)] * m
    best = optimize.linprog(np.r_[np.zeros(4), np.ones(m)], -margins, -np.ones(m), bounds=bounds)
    save(SVC(kernel="linear").fit(raw, y), tmp_path / "model")
    model = load(tmp_path / "model")
    hinge = np.maximum(1 - signs * model.decision_function(raw), 0).sum()
    assert_allclose([hinge, model.certificate_.dual], best.fun, rtol=1e-5)
    assert certify(model, raw, y).converged


def exact(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def awkward_columns(rng, m):
    """Huge, tiny, far, nearly dependent and one-hot columns, and a signal that they hold."""
    Z = rng.normal(size=(m, 4))
    signal = Z @ rng.normal(size=4) + rng.choice([0, 0.5]) * rng.normal(size=m)
    Z[:, 1] = Z[:, 0] + Z[:, 1] * rng.choice([1, 1e-6])
    X = (Z + rng.choice([0, 1e3], 4)) * 10.0 ** rng.integers(-6, 6, 4)
    return np.c_[X, np.eye(3)[rng.integers(3, size=m)]], signal


@pytest.mark.parametrize("seed", range(60))
def test_no_false_certificate(seed):
    """Both objectives are computed again in rational arithmetic."""
    rng = np.random.default_rng(seed)
    X, y = awkward_columns(rng, rng.choice([8, 40]))
    C, unit = 10.0 ** rng.integers(-3, 3), 10.0 ** rng.integers(-6, 3)
    regression, epsilon = seed % 2, 0.0
    if regression:
        y, epsilon = y * unit, 0.1 * unit
        model = SVR(kernel="linear", C=C, epsilon=epsilon)
    else:
        y = np.where(y > np.median(y), 1, -1)
        model = SVC(kernel="linear", C=C)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if regression else "error", ConvergenceWarning)
        model.fit(sparse.csr_array(X) if seed % 3 else X, y)
    if not model.certificate_.converged:
        return
    w, b = (exact(sparse.csr_array(a).toarray()[0]) for a in (model.coef_, model.dual_coef_))
    errors = exact(y) - exact(X) @ w - Fraction(model.intercept_[0])
    losses = np.maximum(abs(errors) - Fraction(epsilon) if regression else y * errors, 0)
    primal = float(w @ w / 2 + Fraction(C) * losses.sum())
    rows = model.support_
    v = b @ (exact(X[rows]) - exact(X.mean(axis=0)))
    dual = float(b @ exact(y[rows]) - Fraction(epsilon) * abs(b).sum() - v @ v / 2)
    assert abs(b).max(initial=0) <= C and abs(b.sum()) <= 1e-10 * abs(b).sum()
    assert primal - dual <= 0.0101 * primal


@pytest.mark.parametrize("shape", [(20, 200), (300, 10)])
def test_separable_raw_columns_give_the_certified_hard_margin(shape):
    X = np.random.default_rng(0).normal(size=shape)
    y = X[:, 0] > 0
    model = SVC(kernel="linear").fit(X * 1e9, y)
    assert model.certificate_.converged and certify(model, X * 1e9, y).converged
    assert_allclose(
        model.coef_ * 1e9, svm.SVC(kernel="linear", C=1e6, tol=1e-7).fit(X, y).coef_, atol=1e-3
    )
