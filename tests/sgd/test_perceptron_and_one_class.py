import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model, svm

from fastsearch import Perceptron, SGDOneClassSVM, certify
from tests.cases import classification

IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 4}


def cloud(m, n=3):
    return np.random.default_rng(0).normal(2, 1, size=(m, n))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("case", [{}, {"penalty": "l2", "alpha": 0.01, "class_weight": {0: 3}}])
def test_the_perceptrons_steps_equal_scikit_learns(backend, classes, case):
    X, y = classification(60, 19)
    y = y + (classes == 3) * (X[:, 2] > 0)
    ours = Perceptron(backend=backend, **IN_ORDER, **case).fit(X, y)
    theirs = linear_model.Perceptron(**IN_ORDER, **case).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    assert certify(theirs, X, y).primal == pytest.approx(ours.certificate_.primal)


def test_the_perceptron_separates_what_can_be_separated():
    X, _ = classification(300, 5)
    X = X[np.abs(X[:, 0] - X[:, 1]) > 0.3]
    y = X[:, 0] > X[:, 1]
    assert Perceptron().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("rate", ["optimal", "constant", "invscaling"])
@pytest.mark.parametrize("case", [{}, {"average": 30}, {"fit_intercept": False}], ids=str)
def test_the_one_class_steps_equal_scikit_learns(backend, rate, case):
    X = cloud(40)
    settings = IN_ORDER | case | {"nu": 0.21, "learning_rate": rate}
    ours = SGDOneClassSVM(backend=backend, **settings)
    theirs = linear_model.SGDOneClassSVM(**settings)
    for model in ours, theirs:
        model.fit(X, coef_init=np.array([0.1, 0.2, 0.3]), offset_init=0.5).partial_fit(X[:7])
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert_allclose(ours.offset_, theirs.offset_)
    assert (ours.predict(X) == theirs.predict(X)).all()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("scale", "rate"), [(1e-2, "optimal"), (1e-2, "auto"), (1, "auto")])
def test_the_one_class_bounds_bracket_libsvms_optimum(form, scale, rate):
    X = cloud(200)
    weights = np.random.default_rng(1).exponential(size=200) * scale
    nu = 0.2
    exact = svm.OneClassSVM(kernel="linear", nu=nu, tol=1e-10).fit(X, sample_weight=weights)
    w, r = exact.coef_[0] / (200 * nu), exact.offset_[0] / (200 * nu)
    best = np.mean(weights * (np.maximum(r - X @ w, 0) + nu * (1 - r))) + nu * w @ w / 2
    model = SGDOneClassSVM(nu, learning_rate=rate, tol=None, random_state=0)
    for epochs in 1, 1000:
        proof = model.set_params(max_iter=epochs).fit(form(X), sample_weight=weights).certificate_
        assert proof.dual - 1e-7 <= best <= proof.primal + 1e-7
    assert certify(model, X, sample_weight=weights).gap == pytest.approx(proof.gap)
    assert np.average(model.predict(X) < 0, weights=weights) == pytest.approx(nu, abs=0.06)


@pytest.mark.parametrize("nu", [0.05, 0.5])
@pytest.mark.parametrize("case", [{}, {"average": True}, {"fit_intercept": False}], ids=str)
def test_the_one_class_default_suits_raw_columns(backend, nu, case):
    X = cloud(300, 5) * [0.1, 1, 3, 10, 30] + 100
    model = SGDOneClassSVM(nu, random_state=0, backend=backend, max_iter=20, tol=None, **case)
    proof = model.fit(X).certificate_
    if model.fit_intercept:
        assert proof.gap < 0.02 * abs(proof.primal)
        assert model.history_["objective"][-1] == pytest.approx(proof.primal, rel=0.01)
        assert np.mean(model.predict(X) < 0) == pytest.approx(nu, abs=0.04)
    else:
        assert model.offset_ == 0


def test_a_stream_of_raw_rows_finds_the_one_class_offset():
    X = cloud(3000, 5) + 20
    model = SGDOneClassSVM(0.2, random_state=0)
    for rows in np.split(X, 100):
        model.partial_fit(rows)
    assert np.mean(model.predict(X) < 0) == pytest.approx(0.2, abs=0.07)
