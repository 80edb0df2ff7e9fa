"""Every estimator on a table with factors, judged by its fit to the one-hot columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import RFE, SelectFromModel

import fastsearch as fs
from fastsearch.data import rows
from tests.frames.tables import dummies, table
from tests.product.catalogue import ALL, CLASSIFIERS, EXACT, make, scores, target, tight


def data(name):
    X, y = table()
    return X, (y > np.median(y)) * 1 if name in CLASSIFIERS else target(name, y)


@pytest.mark.parametrize("name", ALL)
def test_factors_are_their_one_hot_columns(name, tmp_path):
    X, y = data(name)
    model, plain = tight(name, 1e-10).fit(X, y), tight(name, 1e-10).fit(dummies(X), y)
    expected = scores(plain, dummies(X))
    slack = (1e-4 if name in EXACT else 0.2) * np.abs(expected).max()
    found = scores(model, X)
    if name.startswith("Cox"):  # Under L1, a factor's levels may all shift at no cost.
        found += np.mean(expected - found)
    assert_allclose(found, expected, atol=slack)
    assert fs.certify(model, X, y).primal == pytest.approx(model.certificate_.primal, rel=1e-5)
    fs.save(model, tmp_path / "model.npz")
    assert_array_equal(scores(fs.load(tmp_path / "model.npz"), X), scores(model, X))


@pytest.mark.parametrize("name", [n for n in ALL if "penalty_weights" in make(n).get_params()])
def test_penalty_weights_match_by_name(name, tmp_path):
    X, y = data(name)
    weights = pd.Series({"z": 2, "city": np.inf, "x": 0.5, "size": 1})
    model = make(name, penalty_weights=weights).fit(X, y)
    assert not model.coef_[..., 4:8].any() and model.coef_[..., :4].any()
    fs.save(model, tmp_path / "model.npz")
    proof = fs.certify(fs.load(tmp_path / "model.npz"), X, y)
    assert proof.primal == pytest.approx(model.certificate_.primal)


@pytest.mark.parametrize(("intercept", "references"), [(True, [0, 4]), (False, [4])])
def test_an_unpenalised_fit_has_reference_levels(intercept, references):
    X, y = table()
    kept = np.delete(dummies(X), references, axis=1)
    design = np.column_stack([kept, np.ones(len(y))]) if intercept else kept
    expected = np.zeros(9)
    expected[np.delete(np.arange(9), references)] = np.linalg.lstsq(design, y)[0][: kept.shape[1]]
    for model in (fs.LinearRegression(), fs.Ridge(0)):
        model.set_params(fit_intercept=intercept).fit(X, y)
        assert_allclose(model.coef_, expected, atol=1e-10)
        assert_array_equal(model.references_, references)
        assert fs.certify(model, X, y).converged


def test_the_reference_is_the_first_level_with_weight():
    X, y = table()
    model = fs.LinearRegression().fit(X, y, sample_weight=X["size"] != "S")
    expected = fs.LinearRegression().fit(X[X["size"] != "S"], y[X["size"] != "S"])
    assert_allclose(model.coef_, [0, *expected.coef_], atol=1e-10)


def test_logistic_references_give_the_log_odds_ratios():
    X = pd.DataFrame({"g": ["b"] * 4 + ["a"] * 3})
    model = fs.LogisticRegression(C=np.inf, tol=1e-12).fit(X, [1, 1, 1, 0, 1, 0, 0])
    assert_allclose([*model.intercept_, *model.coef_[0]], np.log([1 / 2, 1, 6]), atol=1e-5)


def test_a_bounded_fit_uses_every_level():
    X, y = table()
    model = fs.LinearRegression(positive=True).fit(X[["size"]], -y)
    assert_allclose(model.predict(X[["size"]]), pd.Series(-y).groupby(X["size"]).transform("mean"))


def test_bounds_that_only_shift_a_factor_leave_the_fit_as_it_was():
    X, y = table()
    free, bounded = (
        fs.GLM("gamma", lower_bounds=b).fit(X, np.exp(y / 4)) for b in (None, {"city": 0})
    )
    assert bounded.certificate_.converged and not len(bounded.references_)
    assert_allclose(bounded.predict(X), free.predict(X), rtol=1e-3)


def test_a_factor_enters_whole_as_a_group():
    X, y = table()
    path = fs.glm_path(X, y, alphas=12, feature_groups="columns")
    assert {*np.count_nonzero(path.coefs[:, 4:8], axis=1)} == {0, 4}


def test_a_stream_knows_the_categories_that_its_first_rows_lack():
    X, y = table()
    first = X["size"] != "L"
    model = fs.SGDRegressor(random_state=0).partial_fit(X[first], y[first])
    assert model.coef_[2] == 0 and model.partial_fit(X, y).coef_[2] != 0


def test_sgd_writes_out_a_few_rows_at_a_time(backend, monkeypatch):
    (X, y), model = (
        table(),
        fs.SGDRegressor(random_state=0, learning_rate="constant", backend=backend),
    )
    expected = model.fit(X, y).coef_
    monkeypatch.setattr(rows, "SMALL", 0)
    monkeypatch.setattr(rows, "EXPANDED_ENTRIES", 64)
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-9)


def test_folds_that_lack_a_level_and_any_scorer():
    X, y = data("LogisticRegressionCV")
    X.loc[0, "city"] = "Riga"
    model = make("LogisticRegressionCV", scoring="roc_auc")
    expected = make("LogisticRegressionCV", scoring="roc_auc").fit(dummies(X), y).scores_[1]
    assert_allclose(model.fit(X, y).scores_[1], expected, atol=0.01)


def test_selectors_choose_whole_columns_or_refuse():
    X, y = table()
    with pytest.raises(ValueError, match="importance_getter='column_norms_'"):
        SelectFromModel(fs.Lasso(0.1)).fit(X, y)
    with pytest.raises(ValueError, match="RFE needs one coefficient for each column"):
        RFE(fs.Ridge(categorical=[1])).fit(X[["x", "z"]], y)
    selector = SelectFromModel(fs.Ridge(), threshold=1, importance_getter="column_norms_")
    assert list(selector.fit(X, y).get_feature_names_out()) == ["size", "x", "city"]


def test_paths():
    X, y = table()
    ours = fs.enet_path(X, y, alphas=5, tol=1e-12, penalty_weights={"x": 0})
    theirs = fs.enet_path(dummies(X), y, alphas=5, tol=1e-12, penalty_weights=np.arange(9) != 3)
    assert_allclose(ours[1], theirs[1], atol=1e-5)
