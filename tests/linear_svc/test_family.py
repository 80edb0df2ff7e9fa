"""LinearSVR, Crammer and Singer's classifier and l1_min_c, against LIBLINEAR and LIBSVM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import svm
from sklearn.datasets import load_iris, load_wine

from fastsearch import LinearSVC, LinearSVR, LogisticRegression, certify, l1_min_c
from tests.cases import STORAGES, classification, regression

LOSSES = ["epsilon_insensitive", "squared_epsilon_insensitive"]
JOINT = {"multi_class": "crammer_singer"}


def tube_objective(model, X, y, weights=1.0):
    errors = np.maximum(abs(y - model.predict(X)) - model.epsilon, 0)
    return model.coef_ @ model.coef_ / 2 + model.C * np.sum(
        weights * errors ** (1 + (model.loss == LOSSES[1]))
    )


def joint_objective(model, X, y):
    scores = model.decision_function(X) + 1 - np.eye(len(model.classes_))[y]
    return (
        np.square(model.coef_).sum() / 2
        + model.C * (scores.max(axis=1) - scores[range(len(y)), y]).sum()
    )


def words(m, n, classes):
    X = sparse.random_array(
        (m, n), density=12 / n, random_state=np.random.default_rng(0), format="csr"
    )
    X = sparse.csr_array(X.toarray())  # LIBLINEAR takes only 32-bit indices.
    return X, (X @ np.random.default_rng(0).normal(size=(n, classes))).argmax(axis=1)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("epsilon", [0, 0.3])
@pytest.mark.parametrize(
    ("shape", "storage"), [((80, 4), "F"), ((20, 60), "C"), ((60, 400), "csr")]
)
def test_regression_without_an_intercept_is_liblinears(backend, loss, epsilon, shape, storage):
    X, y = regression(*shape)
    X = STORAGES[storage](X * (abs(X) > 1))
    s = np.random.default_rng(0).uniform(0.5, 2, len(y))
    settings = {"loss": loss, "epsilon": epsilon, "C": 0.3, "fit_intercept": False, "tol": 1e-9}
    ours = LinearSVR(**settings, backend=backend).fit(X, 3 * y, s)
    theirs = svm.LinearSVR(**settings, max_iter=10**6, random_state=0).fit(X, 3 * y, s)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    assert ours.certificate_.primal == pytest.approx(tube_objective(ours, X, 3 * y, s))
    assert certify(theirs, X, 3 * y, s).dual == pytest.approx(ours.certificate_.primal, rel=1e-5)


@pytest.mark.parametrize("shape", [(200, 5), (30, 90)])
def test_regressions_free_intercept_is_libsvms(shape):
    X, y = regression(*shape)
    ours = LinearSVR(epsilon=0.1, C=0.1, tol=1e-10).fit(X + 1e3, y + 1e6)
    theirs = svm.SVR(kernel="linear", epsilon=0.1, C=0.1, tol=1e-8).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_[0], atol=1e-4)
    assert certify(ours, X + 1e3, y + 1e6, tol=1e-6).converged


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("epsilon", [0, 0.05])
def test_a_tall_regression_is_a_minimum(loss, epsilon):
    X, y = regression(20_000, 3)
    model = LinearSVR(loss=loss, epsilon=epsilon, tol=1e-9).fit(X, y)
    best = tube_objective(model, X, y)
    assert model.certificate_.primal == pytest.approx(best, rel=1e-10)
    for step in 1e-4 * np.vstack([np.eye(3), -np.eye(3)]):
        model.coef_ += step
        assert tube_objective(model, X, y) > best
        model.coef_ -= step


@pytest.mark.parametrize("loss", LOSSES)
def test_a_tube_that_holds_every_row_costs_nothing(loss):
    X, y = regression(40, 3)
    for target, epsilon in (y, 50), (0 * y + 2, 0):
        model = LinearSVR(loss=loss, epsilon=epsilon).fit(X, target)
        assert tube_objective(model, X, target) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("data", ["iris", "two", "words", "wide"])
@pytest.mark.filterwarnings("ignore:Liblinear failed")  # In scikit-learn 1.9.0. It is near enough.
def test_crammer_singer_without_an_intercept_is_liblinears(backend, data):
    X, y = load_iris(return_X_y=True)
    X, y = {
        "iris": (X[::3] - X.mean(axis=0), y[::3]),
        "two": classification(50, 4),
        "words": words(60, 400, 5),
        "wide": (classification(20, 50)[0], np.arange(20) % 4),
    }[data]
    settings = JOINT | {"fit_intercept": False, "tol": 1e-8, "class_weight": {1: 2}, "C": 0.5}
    ours = LinearSVC(**settings, backend=backend).fit(X, y)
    theirs = svm.LinearSVC(**settings, random_state=0).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=2e-3)
    assert certify(theirs, X, y).dual == pytest.approx(ours.certificate_.primal, rel=1e-5)


def test_crammer_singers_free_intercepts_are_a_general_solvers():
    X, y = load_iris(return_X_y=True)
    X, y = X[::10], y[::10]
    Y = np.eye(3)[y]

    def slacks(v):
        scores = X @ v[:12].reshape(4, 3) + v[12:15] - Y
        return (v[15:, None] - scores + scores[Y > 0][:, None]).ravel()

    found = optimize.minimize(
        lambda v: v[:12] @ v[:12] / 2 + v[15:].sum(),
        np.zeros(30),
        method="SLSQP",
        constraints={"type": "ineq", "fun": slacks},
        options={"ftol": 1e-12},
    )
    model = LinearSVC(**JOINT, tol=1e-9).fit(X + 1e3, y)
    assert joint_objective(model, X + 1e3, y) == pytest.approx(found.fun)
    assert model.certificate_.dual == pytest.approx(found.fun)


@pytest.mark.parametrize("data", ["wine", "words", "tall"])
def test_crammer_singer_is_certified_and_goes_on_from_where_it_was(data):
    X, y = (
        load_wine(return_X_y=True)
        if data == "wine"
        else words(*{"words": (300, 2000), "tall": (3000, 30)}[data], 4)
    )
    model = LinearSVC(**JOINT, warm_start=True).fit(X, y)
    assert model.certificate_.primal == pytest.approx(joint_objective(model, X, y))
    assert certify(model, X, y).converged and model.fit(X, y).n_iter_ == 0
    model.coef_ *= 0.5
    assert not certify(model, X, y).converged


def test_crammer_singer_leaves_out_a_class_of_no_weight():
    X, y = load_iris(return_X_y=True)
    model = LinearSVC(**JOINT, tol=1e-9).fit(X, y, y != 1)
    without = LinearSVC(**JOINT, tol=1e-9).fit(X[y != 1], y[y != 1])
    assert_allclose(model.coef_[2] - model.coef_[0], without.coef_[0], atol=1e-4)
    assert 1 not in model.predict(X)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("classes", [3, 20])
@pytest.mark.parametrize("storage", ["C", "csr"])
def test_classes_that_share_their_sweeps_get_their_own_machines(loss, classes, storage):
    X, y = words(300, 1000, classes)
    model = LinearSVC(loss=loss).fit(X.toarray() if storage == "C" else X, y)
    assert "coordinate ascent" in model.plan_.route
    alone = [LinearSVC(loss=loss, tol=1e-8).fit(X, y == k) for k in range(classes)]
    assert (
        model.certificate_.dual
        <= sum(m.certificate_.primal for m in alone)
        <= model.certificate_.primal
    )
    assert_allclose(model.coef_, [m.coef_[0] for m in alone], atol=0.05)


@pytest.mark.parametrize("loss", ["squared_hinge", "log"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_l1_min_c_is_where_the_first_coefficient_enters(loss, intercept, classes):
    X, y = load_iris(return_X_y=True)
    X, y = X[20:], np.minimum(y[20:], classes - 1)
    least = l1_min_c(sparse.csr_array(X), y, loss=loss, fit_intercept=intercept)
    model = LogisticRegression(l1_ratio=1) if loss == "log" else LinearSVC("l1")
    model.set_params(fit_intercept=intercept, tol=1e-10)
    assert not model.set_params(C=0.999 * least).fit(X, y).coef_.any()
    assert model.set_params(C=1.01 * least).fit(X, y).coef_.any()
    if classes == 2 and not intercept:
        assert least == pytest.approx(svm.l1_min_c(X, y, loss=loss, fit_intercept=False))


def test_l1_min_c_refuses_columns_that_say_nothing():
    with pytest.raises(ValueError, match="Ill-posed"):
        l1_min_c([[0, 0], [0, 0]], [0, 1])
