"""probability=True, against folds solved from nothing, the true probabilities and LIBSVM's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import svm
from sklearn.calibration import _sigmoid_calibration
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

import fastsearch
from fastsearch import SVC, NuSVC
from fastsearch.estimators.kernel_svm.data import Training
from fastsearch.estimators.kernel_svm.training import FOLDS, deal_folds
from fastsearch.problems.kernel.probability import couple, fit_sigmoids


@pytest.mark.parametrize("m", [200, 2300])
@pytest.mark.parametrize("options", [{"C": 30}, {"nu": 0.4}, {"kernel": "linear"}], ids=str)
def test_the_sigmoid_is_that_of_folds_solved_from_nothing(clf, options, m):
    X, y = clf(m, 6)
    kind = NuSVC if "nu" in options else SVC
    model = kind(gamma=0.3, **options)
    folds, scores = deal_folds(Training(X, y, np.ones(m), np.arange(2)), 3), np.empty(m)
    for held_out in folds == np.arange(FOLDS)[:, None]:
        scores[held_out] = model.fit(X[~held_out], y[~held_out]).decision_function(X[held_out])
    scored = folds < (FOLDS if m < 1000 else 2)
    A, B = _sigmoid_calibration(scores[scored], y[scored])
    model.set_params(probability=True, random_state=3).fit(X, y)
    expected = expit(-(A * model.decision_function(X) + B))
    assert_allclose([model.probA_[0], model.probB_[0]], [A, -B], atol=0.02)
    assert np.quantile(abs(model.predict_proba(X)[:, 1] - expected), 0.8) < 0.005


@pytest.mark.filterwarnings("ignore:.*probability.*:FutureWarning")
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_as_well_calibrated_as_libsvm(clf, name, classes):
    (X, y), (T, t) = clf(400, 3, classes), clf(1000, 3, classes, seed=1)
    ours = getattr(fastsearch, name)(probability=True).fit(X, y)
    theirs = getattr(svm, name)(probability=True, random_state=0).fit(X, y)
    assert log_loss(t, ours.predict_proba(T)) < 1.02 * log_loss(t, theirs.predict_proba(T))
    assert_array_equal(ours.dual_coef_, getattr(fastsearch, name)().fit(X, y).dual_coef_)
    assert_allclose(np.exp(ours.predict_log_proba(T)), ours.predict_proba(T))


@pytest.mark.parametrize(("m", "classes"), [(2, 2), (5, 3), (90, 2), (90, 3)])
def test_prediction_score_and_probability_agree_on_noise(backend, m, classes):
    rng = np.random.default_rng(0)
    X, y, T = rng.normal(size=(m, 2)), np.arange(m) % classes, rng.normal(size=(2000, 2))
    model = SVC(probability=True, backend=backend).fit(X, y)
    p, scores = model.predict_proba(T), model.decision_function(T)
    assert_allclose(p.sum(axis=1), 1)
    assert_array_equal(p.argmax(axis=1), model.predict(T))
    assert_array_equal(p.argmax(axis=1), scores > 0 if classes == 2 else scores.argmax(axis=1))


def test_coupling_recovers_consistent_probabilities():
    p = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    first, second = np.triu_indices(5, 1)
    assert_allclose(couple(p[:, first] / (p[:, first] + p[:, second]), 5), p)


@pytest.mark.parametrize("shift", [0.3, 30])
def test_the_sigmoid_matches_scikit_learns(shift):
    rng = np.random.default_rng(0)
    positive = rng.random(300) < 0.2
    scores = rng.normal(size=300) + shift * positive
    expected = _sigmoid_calibration(scores, positive)
    found = fit_sigmoids(scores, positive, np.ones(300), np.array([300]))
    assert_allclose(found[:, 0], expected, rtol=1e-3)


def test_probabilities_need_a_fit_that_asked_for_them(clf):
    X, y = clf(40, 2)
    model = SVC(probability=True).fit(X, y).set_params(probability=False).fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)


def test_a_class_of_no_weight_has_next_to_no_probability(clf):
    X, y = clf(150, 2, classes=3)
    assert SVC(probability=True).fit(X, y, y != 1).predict_proba(X)[:, 1].max() < 0.05
