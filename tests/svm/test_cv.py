"""SVCCV against GridSearchCV over scikit-learn's SVC."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold

from fastsearch import SVC, SVCCV, certify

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
