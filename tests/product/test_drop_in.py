"""The estimators inside scikit-learn's own machinery, and beside its classes."""

import inspect
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context, linear_model, svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastsearch
from fastsearch.estimators import ESTIMATORS
from tests.product.catalogue import (
    ALL,
    EXACT,
    MULTI_TASK,
    POSITIVE,
    REGRESSORS,
    SURVIVAL,
    data,
    make,
    scores,
)

TWINS = {name: getattr(linear_model, name, None) or getattr(svm, name, None) for name in ALL}
TWINS = {name: twin for name, twin in TWINS.items() if twin}
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in ALL if name not in SURVIVAL])  # Their y is odd.
def test_check_estimator(name):
    model = getattr(fastsearch, name)(**({"tol": 1e-12} if name in EXACT else {}))
    excused = {} if name in EXACT else dict.fromkeys(WEIGHT_CHECKS, "the rows' order matters")
    if name == "NuSVC":
        model.set_params(nu=0.35)  # The weight checks' classes allow no more.
        excused = {"check_class_weight_classifiers": "both classes' multipliers have one sum"}
    results = check_estimator(model, expected_failed_checks=excused, on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize("name", TWINS)
def test_takes_scikit_learns_parameters_and_has_its_attributes(name):
    ours, theirs = getattr(fastsearch, name)(), TWINS[name]()
    assert set(theirs.get_params()) <= set(ours.get_params())
    positional = lambda model: inspect.getfullargspec(type(model)).args  # noqa: E731
    assert positional(ours)[: len(positional(theirs))] == positional(theirs)
    ours.set_params(**theirs.get_params())
    X, y = data(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours.fit(X, y), theirs.fit(X, y)
        for attribute, value in vars(theirs).items():
            if attribute.endswith("_") and not attribute.startswith("_"):
                shaped = "support" not in attribute and attribute != "dual_coef_"
                found = getattr(ours, attribute)
                assert value is None or not shaped or np.shape(found) == np.shape(value), attribute


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames(name, library):
    X, y = data(name)
    frame = library.DataFrame(dict(zip("abcd", X.T, strict=True)))
    model = make(name).fit(frame, library.Series(y) if y.ndim == 1 else y)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_allclose(scores(model, frame), scores(make(name).fit(X, y), X), atol=1e-3)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("abdc")])


def test_a_grid_search_in_other_processes():
    X, y = data("Lasso", 120)
    other_targets = MULTI_TASK + POSITIVE + SURVIVAL
    grid = [{"model": [make(name)]} for name in REGRESSORS if name not in other_targets]
    pipeline = Pipeline([("scale", StandardScaler()), ("model", make("Lasso"))])
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert search.cv_results_["mean_test_score"].min() > 0.6


@pytest.mark.parametrize(
    ("interface", "kind"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]
)
def test_sparse_attributes_follow_the_configured_interface(interface, kind):
    with config_context(sparse_interface=interface):
        assert type(make("SGDRegressor").fit(*data("SGDRegressor")).sparsify().coef_) is kind


def test_the_manual_names_what_we_lack():
    manual = (Path(__file__).parents[2] / "docs" / "scikit-learn.md").read_text()
    section = manual.split("## What is missing")[1].split("## ")[0]
    lacking = {*linear_model.__all__, *svm.__all__} - {*fastsearch.__all__}
    assert {name for name in lacking if f"`{name}`" not in section} == set()


def test_the_catalogue_has_every_estimator():
    assert sorted(ALL) == sorted(ESTIMATORS)
