"""Every estimator inside scikit-learn's meta-estimators. Each must still learn the data."""

import numpy as np
import pytest
import sklearn
from sklearn import ensemble, multiclass, multioutput
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import RANSACRegressor
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

import fastsearch
from tests.product.catalogue import (
    CLASSIFIERS,
    DEFAULTS,
    KERNEL,
    LINEAR,
    MULTI_TASK,
    REGRESSORS,
    SURVIVAL,
    data,
    make,
)

# The meta-estimators take one target, or split several.
PLAIN = [name for name in REGRESSORS if name not in MULTI_TASK + SURVIVAL]

SEEDED = {"random_state": 0}
FOR_CLASSIFIERS = {
    "bagging": lambda model: ensemble.BaggingClassifier(model, 3, **SEEDED),
    "boosting": lambda model: ensemble.AdaBoostClassifier(model, n_estimators=2, **SEEDED),
    "stacking": lambda model: ensemble.StackingClassifier([("a", model)], cv=2),
    "voting": lambda model: ensemble.VotingClassifier([("a", model)]),
    "calibration": lambda model: CalibratedClassifierCV(model, cv=2),
    "threshold": lambda model: TunedThresholdClassifierCV(model, cv=2, thresholds=5),
    "one-vs-rest": multiclass.OneVsRestClassifier,
    "one-vs-one": multiclass.OneVsOneClassifier,
    "multi-output": multioutput.MultiOutputClassifier,
    "chain": multioutput.ClassifierChain,
}
FOR_REGRESSORS = {
    "bagging": lambda model: ensemble.BaggingRegressor(model, 3, **SEEDED),
    "boosting": lambda model: ensemble.AdaBoostRegressor(model, n_estimators=2, **SEEDED),
    "stacking": lambda model: ensemble.StackingRegressor([("a", model)], cv=2),
    "ransac": lambda model: RANSACRegressor(model, min_samples=0.7, max_trials=2, **SEEDED),
    "multi-output": multioutput.MultiOutputRegressor,
    "chain": multioutput.RegressorChain,
}
PAIRS = [(name, meta) for name in CLASSIFIERS for meta in FOR_CLASSIFIERS]
PAIRS += [(name, meta) for name in PLAIN for meta in FOR_REGRESSORS]


@pytest.mark.parametrize(("name", "meta"), PAIRS)
def test_it_learns_inside(name, meta):
    X, y = data(name, 90)
    if meta in ("multi-output", "chain"):
        y = np.column_stack([y, y])
    wrap = (FOR_CLASSIFIERS if name in CLASSIFIERS else FOR_REGRESSORS)[meta]
    assert wrap(make(name)).fit(X, y).score(X, y) > 0.65


@pytest.mark.parametrize("name", CLASSIFIERS + REGRESSORS)
def test_pipeline_in_a_grid_search(name):
    X, y = data(name, 120)
    pipeline = make_pipeline(StandardScaler(), make(name))
    search = GridSearchCV(pipeline, {f"{name.lower()}__n_jobs": [2]}, cv=2, error_score="raise")
    assert search.fit(X, y).best_score_ > 0.65


@pytest.mark.parametrize("name", [name for name in LINEAR if name in CLASSIFIERS + REGRESSORS])
def test_feature_selection(name):
    X, y = data(name, 200)
    by_size = SelectFromModel(make(name), max_features=2, threshold=-np.inf)
    for selector in by_size, RFE(make(name), n_features_to_select=2, step=2):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [0, 1]


def test_self_training():
    X, y = data("LogisticRegression", 90)
    model = SelfTrainingClassifier(make("LogisticRegression"))
    assert model.fit(X, np.where(np.arange(90) < 30, y, -1)).score(X, y) > 0.75


@pytest.mark.parametrize(
    "name", [name for name in CLASSIFIERS if name not in KERNEL and not name.endswith("CV")]
)
def test_bagging_may_draw_no_row_of_a_rare_class(name):
    X, _ = data(name, 90)
    y = np.arange(90) < 2
    X[y] += 5
    bagging = ensemble.BaggingClassifier(make(name), 12, **SEEDED).fit(X, y)
    assert not all(y[rows].any() for rows in bagging.estimators_samples_)
    assert bagging.score(X, y) == 1


def test_ransac_knows_how_many_rows_least_squares_needs():
    X, y = data("LinearRegression", 90)
    y[:15] += 50
    ransac = RANSACRegressor(fastsearch.LinearRegression(), **SEEDED).fit(X, y)
    assert np.allclose(ransac.estimator_.coef_, [2, -1, 0.5, 0], atol=0.1)


@pytest.mark.parametrize("name", [name for name in DEFAULTS if name.endswith("CV")])
def test_groups_are_routed_to_the_inner_splitter(name):
    X, y = data(name, 90)
    groups = np.arange(90) // 6
    model = make(name, cv=GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_validate(model, X, y, cv=GroupKFold(2), params={"groups": groups})
    train, test = next(GroupKFold(2).split(X, y, groups))
    model.set_params(cv=list(GroupKFold(3).split(X[train], y[train], groups[train])))
    score = model.fit(X[train], y[train]).score(X[test], y[test])
    assert routed["test_score"][0] == pytest.approx(score)
