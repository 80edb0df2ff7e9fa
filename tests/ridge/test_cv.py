"""The cross-validated ridges and the classifier, against refits and scikit-learn."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_validate

from fastsearch import Ridge, RidgeClassifier, RidgeClassifierCV, RidgeCV, certify
from tests.cases import STORAGES, classification, regression

ALPHAS = [30.0, 1e-3, 1.0]


def assert_same_choice(ours, theirs):
    for name in ("alpha_", "best_score_", "coef_", "intercept_"):
        assert_allclose(
            getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-9, strict=True
        )


@pytest.mark.parametrize("shape", [(20, 5), (12, 30)])
@pytest.mark.parametrize("storage", ["C", "F", "csr"])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_closed_form_is_the_refits_even_on_raw_columns(backend, shape, storage, intercept):
    X, y = regression(*shape)
    X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    X[:, 1] += 1e5
    X[:, 4] = X[:, 3]
    s = np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"fit_intercept": intercept, "scoring": "r2", "store_cv_results": True}
    found = RidgeCV(ALPHAS, **options, backend=backend).fit(STORAGES[storage](X), y, s).cv_results_
    for i in 0, 7:
        others = np.arange(len(y)) != i
        refits = [
            Ridge(a, fit_intercept=intercept).fit(X[others], y[others], s[others]) for a in ALPHAS
        ]
        assert_allclose(found[i], [fit.predict(X)[i] for fit in refits], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("shape", [(40, 6), (15, 25)])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "alpha_per_target": True},
        {"scoring": "r2", "store_cv_results": True},
        {"cv": 3},
        {
            "cv": 3,
            "scoring": lambda model, X, y, **_: (
                -abs(model.predict(X) - y.T[:1].T).max() * X.shape[1]
            ),
        },
    ],
)
def test_the_regressor_is_scikit_learns(shape, targets, options):
    X, y = regression(*shape)
    r = np.random.default_rng(1)
    Y = (y[:, None] * [1, 0, 3] + r.normal(size=(len(y), 3)))[:, : (*targets, 1)[0]]
    Y, s = Y.reshape(-1, *targets), r.uniform(0.5, 2, len(y))
    if targets != (3,) and (callable(options.get("scoring")) or "alpha_per_target" in options):
        return assert_same_choice(RidgeCV(ALPHAS).fit(X, Y), linear_model.RidgeCV(ALPHAS).fit(X, Y))
    s = None if callable(options.get("scoring")) else s
    ours = RidgeCV(ALPHAS, **options).fit(X, Y, s)
    theirs = linear_model.RidgeCV(ALPHAS, **options).fit(X, Y, s)
    assert_same_choice(ours, theirs)
    if "store_cv_results" in options:
        assert_allclose(ours.cv_results_, theirs.cv_results_, rtol=1e-6, strict=True)
    assert certify(theirs, X, Y, s).primal == pytest.approx(ours.certificate_.primal)


@pytest.mark.parametrize("labels", ["two", "three", "multilabel"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_classifiers_are_scikit_learns(labels, class_weight):
    X, y = load_iris(return_X_y=True)
    X, y = X[20:], y[20:]
    names = np.array(["c", "a", "b"])
    y = {"two": y == 1, "three": names[y], "multilabel": 1 * np.column_stack([y > 0, y == 1])}[
        labels
    ]
    ours = RidgeClassifier(3, class_weight=class_weight).fit(sparse.csr_array(X), y)
    theirs = linear_model.RidgeClassifier(3, class_weight=class_weight).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-8, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert certify(theirs, X, y).primal == pytest.approx(ours.certificate_.primal)
    for options in [{}, {"cv": 3}, {"scoring": "accuracy"}][: 3 if labels == "three" else 2]:
        options |= {"class_weight": class_weight}
        theirs = linear_model.RidgeClassifierCV(ALPHAS, **options).fit(X, y)
        assert_same_choice(RidgeClassifierCV(ALPHAS, **options).fit(X, y), theirs)


def test_a_scorer_of_two_classes_sees_their_labels_and_scores():
    X, y = classification(50, 4)
    model = RidgeClassifierCV(ALPHAS, scoring="roc_auc", store_cv_results=True).fit(X, y)
    areas = [roc_auc_score(y, scores) for scores in model.cv_results_[:, 0].T]
    assert model.best_score_ == pytest.approx(max(areas))


def test_groups_reach_the_splitter():
    X, y = regression(60, 4)
    groups = np.arange(60) % 6
    splits = list(GroupKFold(3).split(X, y, groups))
    model = RidgeCV(ALPHAS, cv=GroupKFold(3))
    assert_same_choice(model.fit(X, y, groups=groups), RidgeCV(ALPHAS, cv=splits).fit(X, y))
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_validate(model, X, y, params={"groups": groups})["test_score"].min() > 0.9


@pytest.mark.parametrize("options", [{}, {"scoring": "accuracy"}, {"cv": 3}])
def test_dask_gives_the_choice_that_memory_does(options):
    dask_array = pytest.importorskip("dask.array")
    X, y = load_iris(return_X_y=True)
    chunks = dask_array.from_array(X, (40, 4)), dask_array.from_array(y, 40)
    model = RidgeClassifierCV(ALPHAS, **options).fit(*chunks)
    assert_same_choice(model, RidgeClassifierCV(ALPHAS, **options).fit(X, y))


def test_with_constant_columns_a_row_is_predicted_by_the_others_mean():
    y = np.arange(5.0)
    model = RidgeCV(store_cv_results=True).fit(np.ones((5, 2)), y)
    assert_allclose(model.cv_results_[:, 0], (y - (y.sum() - y) / 4) ** 2)


def test_a_search_out_of_time_says_so():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert np.isnan(RidgeCV(max_time=0).fit(*regression(50, 5)).best_score_)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"alphas": [0, 1]}, "alphas"),
        ({"alphas": []}, "alphas"),
        ({"alphas": [-1], "cv": 3}, "alphas"),
        ({"cv": 3, "store_cv_results": True}, "incompatible"),
        ({}, "pass cv=5"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        RidgeCV(**settings).fit(sparse.eye_array(9000), np.arange(9000))
