"""SVCCV and SVRCV against GridSearchCV over scikit-learn's SVC and SVR."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, svm
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate

from fastsearch import SVC, SVCCV, SVRCV, certify

GRID = {"C": [10, 1, 3], "gamma": [0.05, "scale"]}


@pytest.mark.parametrize(("classes", "scoring"), [(2, None), (2, "roc_auc"), (3, "f1_macro")])
def test_results_follow_grid_search(clf, backend, classes, scoring):
    X, y = clf(150, 4, classes)
    y, options = np.array(["a", "b", "c"])[y], {"tol": 1e-7, "class_weight": "balanced"}
    ours = SVCCV(Cs=GRID["C"], gammas=GRID["gamma"], cv=3, scoring=scoring, **options)
    ours.set_params(backend=backend).fit(X, y)
    theirs = GridSearchCV(svm.SVC(**options), GRID, cv=3, scoring=scoring).fit(X, y)
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name in ("split1_test_score", "mean_test_score", "std_test_score", "rank_test_score"):
        assert_allclose(ours.cv_results_[name], theirs.cv_results_[name])
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    for model in (ours, ours.best_estimator_):
        assert_allclose(model.decision_function(X), theirs.decision_function(X), atol=1e-4)
        assert certify(model, X, y).converged


@pytest.mark.parametrize("form", ["wide", "sparse", "precomputed"])
def test_large_weighted_folds_with_groups(clf, form):
    X, y = clf(1500, 100)
    X = {"wide": X, "sparse": sparse.csr_matrix(X * (X > 1.2)), "precomputed": X @ X.T / 100}[form]
    options = {"kernel": "precomputed" if form == "precomputed" else "rbf", "tol": 1e-6}
    given = {"sample_weight": np.arange(1500) % 3, "groups": np.arange(1500) % 7}
    grid = {"C": [0.1, 0.3, 1, 3], "gamma": [0.01]}
    ours = SVCCV(Cs=grid["C"], gammas=grid["gamma"], cv=GroupKFold(2), **options).fit(X, y, **given)
    theirs = GridSearchCV(SVC(**options), grid, cv=GroupKFold(2)).fit(X, y, **given)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_a_path_may_end_in_the_hard_margin(clf):
    X, y = clf(100, 4)
    scores = SVCCV(Cs=[1, 1e6, np.inf]).fit(X, y).cv_results_["mean_test_score"]
    assert scores[1] == scores[2]


def test_folds_that_stop_short_warn(clf):
    X, y = clf(100, 4)
    with pytest.warns(ConvergenceWarning, match="On a fold.*The final fit: Converged") as caught:
        model = SVCCV(Cs=[1e-3, 1e4], scoring=lambda m, X, y: -m.C, max_iter=3).fit(X, y)
    assert len(caught) == 1 and not model.certificate_.converged
    assert certify(model, X, y).converged


@pytest.mark.parametrize("grid", [{"Cs": []}, {"Cs": [1, -1]}, {"Cs": 3}, {"gammas": "scale"}])
def test_a_bad_grid_is_refused(clf, grid):
    with pytest.raises(ValueError, match="nonempty sequence"):
        SVCCV(**grid).fit(*clf(30, 2))


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_regression_follows_grid_search(reg, scoring):
    X, y = reg(120, 4)
    grid = GRID | {"epsilon": [0.05, 0.5]}
    options = {"cv": 3, "scoring": scoring}
    ours = SVRCV(Cs=grid["C"], epsilons=grid["epsilon"], gammas=grid["gamma"], tol=1e-7, **options)
    theirs = GridSearchCV(svm.SVR(tol=1e-7), grid, **options).fit(X, y)
    assert ours.fit(X, y).cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(*(m.cv_results_["mean_test_score"] for m in (ours, theirs)), atol=1e-5)
    for model in (ours, ours.best_estimator_):
        assert_allclose(model.predict(X), theirs.predict(X), atol=1e-4)
        assert certify(model, X, y).converged


def test_folds_of_huge_columns_are_scored_by_their_weights(clf):
    X, y = clf(100, 3)
    scores = SVCCV(kernel="linear", Cs=[1e4]).fit(X * [[1e8, 1, 1e6]], y).best_score_
    assert scores == SVCCV(kernel="linear", Cs=[1e4]).fit(X, y).best_score_


def test_probabilities_can_choose_and_follow(clf):
    X, y = clf(150, 3, classes=3)
    options = {"scoring": "neg_log_loss", "cv": 3}
    ours = SVCCV(Cs=[0.1, 3], probability=True, **options).fit(X, y)
    theirs = GridSearchCV(SVC(probability=True), {"C": [0.1, 3]}, **options).fit(X, y)
    assert_allclose(*(m.cv_results_["mean_test_score"] for m in (ours, theirs)), atol=0.01)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=0.01)


def test_a_training_fold_of_one_class_is_left_out(clf):
    X, _ = clf(60, 2)
    y = np.arange(60) < 6
    with pytest.warns(FitFailedWarning, match="1 of the training folds"):
        results = SVCCV(cv=KFold(3)).fit(X, y).cv_results_
    assert np.isnan(results["split0_test_score"]).all()
    others = results["split1_test_score"], results["split2_test_score"]
    assert_allclose(results["mean_test_score"], np.mean(others, axis=0))


@pytest.mark.parametrize("kind", [SVCCV, SVRCV])
def test_metadata_reaches_the_splitter_and_the_scorer(clf, kind):
    X, y = clf(60, 2)
    groups, seen = np.arange(60) % 6, []

    def metric(y_true, y_pred, marks):
        seen.append(len(set(marks)))
        return 1.0

    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(metric).set_score_request(marks=True)
        model = kind(Cs=[1], cv=GroupKFold(3), scoring=scorer)
        params = {"groups": groups, "marks": groups}
        cross_validate(model, X, y, cv=2, params=params, scoring=lambda *_: 0, error_score="raise")
    assert seen == [2] * 6
