"""Certificates against the objectives written out, for our models and scikit-learn's."""

import numpy as np
import pytest
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from fastsearch import SVC, SVR, certify


def squared_norm(model):
    b = model.dual_coef_[0]
    return b @ rbf_kernel(model.support_vectors_, gamma=model.gamma) @ b


@pytest.mark.parametrize("kind", [SVC, svm.SVC])
def test_classifier_objectives(clf, kind):
    X, y = clf(150, 3)
    weights = np.random.default_rng(0).integers(0, 3, 150)
    model = kind(C=2, gamma=0.4, tol=0.1).fit(X, y, weights)
    hinge = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
    found = certify(model, X, y, weights)
    assert found.primal == pytest.approx(squared_norm(model) / 2 + 2 * weights @ hinge)
    assert found.dual == pytest.approx(abs(model.dual_coef_).sum() - squared_norm(model) / 2)
    assert found.converged == (kind is SVC)  # Another library's model is held to 1e-3.


@pytest.mark.parametrize("kind", [SVR, svm.SVR])
def test_regressor_objectives(reg, kind):
    X, y = reg(150, 3)
    model = kind(C=2, gamma=0.4, epsilon=0.3, tol=0.1).fit(X, y)
    b, loss = model.dual_coef_[0], np.maximum(abs(y - model.predict(X)) - 0.3, 0)
    found, half = certify(model, X, y), squared_norm(model) / 2
    assert found.primal == pytest.approx(half + 2 * loss.sum())
    assert found.dual == pytest.approx(y[model.support_] @ b - 0.3 * abs(b).sum() - half)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_fit_reports_what_certify_finds(clf, backend, kernel):
    X, y = clf(150, 3, classes=3)
    model = SVC(kernel=kernel, backend=backend).fit(X + 50, y)
    found = certify(model, X + 50, y)
    for name in ("primal", "dual", "gap", "kkt_violation"):
        assert getattr(model.certificate_, name) == pytest.approx(getattr(found, name), abs=1e-7)


def test_a_sampled_check_says_so(clf):
    X, y = clf(6000, 8)
    model = SVC().fit(X, y)
    assert "sampled rows" in model.certificate_.message
    assert certify(model, X, y).dual == pytest.approx(model.certificate_.dual, rel=1e-6)


def test_spoiled_models_fail(clf):
    X, y = clf(100, 3)
    model = SVC().fit(X, y)
    assert not certify(model, X, 1 - y).converged
    smaller = certify(model.set_params(C=0.5), X, y)
    assert "constraints" in smaller.message
    assert smaller.dual <= SVC(C=0.5).fit(X, y).certificate_.primal
    model.set_params(C=1).intercept_ += 0.1
    assert certify(model, X, y).kkt_violation == pytest.approx(0.1, abs=1e-3)
    with pytest.raises(ValueError, match="same order"):
        certify(model, X[::-1], y[::-1])


def test_an_indefinite_kernel_has_no_dual_bound(clf, backend):
    X, y = clf(100, 3)
    for kernel, data in [("sigmoid", X), ("precomputed", np.tanh(X @ X.T - 1))]:
        found = SVC(kernel=kernel, backend=backend).fit(data, y).certificate_
        assert found.converged and np.isnan(found.dual) and "indefinite" in found.message


@pytest.mark.parametrize(("name", "limit"), [("max_iter", 1), ("max_time", 0)])
def test_a_fit_that_stops_short_warns_and_goes_on(clf, name, limit):
    X, y = clf(1500, 4)
    with pytest.warns(ConvergenceWarning, match=name):
        model = SVC(warm_start=True, **{name: limit}).fit(X, y)
    early = model.certificate_
    assert model.fit_status_ == 1 and model.predict(X).shape == y.shape
    model.set_params(max_iter=-1, max_time=None).fit(X, y)
    assert early.dual < model.certificate_.dual < early.primal


def test_an_impossible_tolerance_ends_with_a_warning(clf):
    with pytest.warns(ConvergenceWarning, match="Rounding"):
        assert SVC(tol=1e-300).fit(*clf(100, 3)).certificate_.kkt_violation < 1e-12
