"""Summaries, judged by the textbook's formulas on explicit matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.exceptions import ConvergenceWarning

from fastsearch import GLM, GLMCV, CoxRegression, LinearRegression, LogisticRegression
from fastsearch.inference import design
from tests.cases import STORAGES, classification, regression

KINDS = ["nonrobust", "HC0", "HC1", "HC3", "clustered"]


def choice(kind, clusters):
    return {"clusters": clusters} if kind == "clustered" else {"cov_type": kind}


def textbook(A, y, kind, clusters):
    """The standard errors of least squares on the columns of A."""
    pseudo = np.linalg.pinv(A, rcond=1e-13)
    m, k = len(A), np.linalg.matrix_rank(A)
    e = y - A @ (pseudo @ y)
    if kind == "nonrobust":
        return np.linalg.norm(pseudo, axis=1) * (e @ e / (m - k)) ** 0.5
    if kind == "clustered":
        sums = pd.DataFrame((pseudo * e).T).groupby(clusters).sum().to_numpy()
        return (
            np.linalg.norm(sums, axis=0) * (len(sums) / (len(sums) - 1) * (m - 1) / (m - k)) ** 0.5
        )
    factor = {"HC0": 1, "HC1": (m / (m - k)) ** 0.5, "HC3": 1 / (1 - (A * pseudo.T).sum(axis=1))}
    return np.linalg.norm(pseudo * e * factor[kind], axis=1)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def table(m=600, levels=70):
    r = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": 50 + r.normal(size=m), "many": np.arange(m) % levels, "few": r.choice(list("abc"), m)}
    )
    return (
        X.astype({"many": "category"}),
        X["x"].to_numpy() * (1 + r.normal(size=m)),
        r.integers(12, size=m),
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", ["C", "F32", "csr", "csc"])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares(kind, storage, intercept):
    X, y = regression(50, 4)
    X = (X + 3).astype(np.float32).astype(float)
    clusters = np.arange(50) % 7
    model = LinearRegression(fit_intercept=intercept).fit(X, y)
    summary = model.summary(STORAGES[storage](X), y, **choice(kind, clusters))
    assert_allclose(
        summary.std_error, textbook(with_ones(X) if intercept else X, y, kind, clusters)
    )
    assert summary.names[0] == ("(Intercept)" if intercept else "x0")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["frame", "csr"])
def test_a_large_factor_is_absorbed_to_the_same_effect(kind, form, monkeypatch):
    monkeypatch.setattr(design, "BLOCK_ENTRIES", 1000)
    X, y, clusters = table()
    dummies = pd.get_dummies(X, drop_first=True).to_numpy(float)
    X = X if form == "frame" else sparse.csr_array(dummies)
    summary = LinearRegression().fit(X, y).summary(X, y, **choice(kind, clusters))
    assert_allclose(summary.std_error, textbook(with_ones(dummies), y, kind, clusters))
    assert_allclose(summary.coef, np.linalg.lstsq(with_ones(dummies), y)[0])
    assert form == "csr" or summary.names[1:3] + summary.names[-2:] == [
        "x",
        "many[1]",
        "few[b]",
        "few[c]",
    ]


def test_tests_and_intervals_are_those_of_a_straight_line():
    X, y = regression(12, 3)
    summary = LinearRegression().fit(X[:, :1], y).summary(X[:, :1], y)
    line = stats.linregress(X[:, 0], y)
    assert_allclose(summary.p_value[1], line.pvalue)
    assert_allclose(summary.conf_int(0.9)[1], stats.t.interval(0.9, 10, line.slope, line.stderr))
    assert_allclose(summary.to_pandas().loc["x0", "std_error"], line.stderr)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "model", [LinearRegression(), GLM("gamma"), GLM("poisson"), CoxRegression(ties="breslow")]
)
def test_weights_count_as_repeated_rows(model, kind):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(60, 2)), r.poisson(3, 60) + 1.0
    if isinstance(model, CoxRegression):
        y = np.column_stack([y, r.random(60) < 0.7])
        kind = kind.replace("HC3", "HC0")
    weights, clusters = np.arange(60) % 4, np.arange(60) % 8
    rows = np.repeat(np.arange(60), weights)
    weighted = model.fit(X, y, weights).summary(X, y, weights, **choice(kind, clusters))
    repeated = model.summary(X[rows], y[rows], **choice(kind, clusters[rows]))
    assert_allclose(weighted.to_pandas(), repeated.to_pandas(), rtol=1e-6)
    assert_allclose(weighted.aic, repeated.aic)


@pytest.mark.parametrize("storage", ["C", "csr"])
@pytest.mark.parametrize(
    ("extra", "confounded"),
    [
        (lambda X: 3 * X[:, 1], ["x1"]),
        (lambda X: X[:, 0] - X[:, 1] + 5, ["(Intercept)", "x0", "x1"]),
        (lambda X: 0 * X[:, 0], []),
        (lambda X: 0 * X[:, 0] + 2, ["(Intercept)"]),
    ],
)
@pytest.mark.parametrize("model", [LinearRegression(), GLM("gamma"), CoxRegression()], ids=str)
def test_a_dependent_column_is_left_out_and_named(storage, extra, confounded, model):
    X, y = regression(40, 3)
    y = np.exp(y / y.std() + np.random.default_rng(1).normal(size=40))
    if isinstance(model, CoxRegression):
        y = np.column_stack([y, np.ones(40)])
        confounded = [name for name in confounded if name != "(Intercept)"]
    plain = model.fit(X, y).summary(X, y, cov_type="HC0").to_pandas()
    X = STORAGES[storage](np.column_stack([X, extra(X)]))
    summary = model.fit(X, y).summary(X, y, cov_type="HC0")
    assert summary.unidentified == ["x3"] and summary.confounded == confounded
    assert ", ".join(confounded) in str(summary)
    assert_allclose(summary.to_pandas()[:-1], plain, rtol=1e-6)


def test_a_factor_nested_in_an_absorbed_one():
    X, y, clusters = table()
    plain = LinearRegression().fit(X, y).summary(X, y, clusters=clusters).to_pandas()
    X["coarse"] = np.where(X["many"].astype(int) < 68, "low", "top")
    summary = LinearRegression().fit(X, y).summary(X, y, clusters=clusters)
    assert summary.unidentified == ["coarse[top]"]
    assert summary.confounded == ["many[68]", "many[69]"]
    assert_allclose(summary.to_pandas()[:-1], plain, rtol=1e-6)


def test_of_an_absorbed_factor_that_comes_last_a_level_is_left_out():
    X, y, _ = table()
    X.insert(0, "coarse", np.where(X["many"].astype(int) < 68, "low", "top"))
    summary = LinearRegression().fit(X, y).summary(X, y)
    assert summary.unidentified == ["many[69]"]
    Z = pd.get_dummies(X, drop_first=True, dtype=float).drop(columns="many_69")
    expected = LinearRegression().fit(Z, y).summary(Z, y)
    assert_allclose(np.sort(summary.coef)[:-1], np.sort(expected.coef), rtol=1e-6)


def test_a_reference_level_with_no_counts_is_no_dependence():
    X = pd.DataFrame({"g": list("aaabbbccc"), "u": np.arange(9) % 3, "v": np.arange(9) % 3})
    y = np.array([0, 0, 0, 1, 2, 3, 4, 5, 9])
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        summary = GLM("poisson").fit(X, y).summary(X, y)
    assert summary.unidentified == ["(Intercept)", "g[b]", "g[c]", "v"]


@pytest.mark.parametrize("storage", ["C", "csr"])
def test_nearly_equal_columns_keep_their_digits(storage):
    r = np.random.default_rng(0)
    start, length = (1.7e12 + 3e10 * r.random(500)).round(), r.exponential(5000, 500).round()
    y = length / 5000 + r.normal(size=500)
    X, plain = (
        STORAGES[storage](np.column_stack([start, start + length])),
        np.column_stack([start, length]),
    )
    expected = LinearRegression().fit(plain, y).summary(plain, y, cov_type="HC3").to_pandas()
    found = LinearRegression().fit(X, y).summary(X, y, cov_type="HC3").to_pandas()
    assert_allclose(found.loc["x1"][:3], expected.loc["x1"][:3], rtol=1e-6)


def test_a_level_with_no_counts_has_no_estimate():
    X = pd.DataFrame({"g": list("aaabbbccc")})
    y = np.array([1, 2, 3, 0, 0, 0, 4, 5, 9])
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        summary = GLM("poisson").fit(X, y).summary(X, y)
    assert summary.unidentified == ["g[b]"]
    assert_allclose(summary.coef[[0, 2]], np.log([2, 3]))
    assert_allclose(summary.std_error[[0, 2]], np.sqrt([1 / 6, 1 / 6 + 1 / 18]))


def test_separable_classes_have_no_estimates():
    X, _ = classification(40, 2)
    with pytest.warns(ConvergenceWarning), pytest.raises(ValueError, match="separable"):
        LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0).summary(X, X[:, 0] > 0)


def test_a_column_that_is_constant_in_each_stratum_has_no_estimate():
    r = np.random.default_rng(0)
    strata = np.arange(80) % 3
    X = np.column_stack([r.normal(size=80), strata])
    y = np.column_stack([r.exponential(size=80), np.ones(80)])
    assert CoxRegression().fit(X, y, strata=strata).summary(X, y, strata=strata).unidentified == [
        "x1"
    ]


def test_a_table_shows_names_as_text_and_a_long_one_in_part():
    X, y, _ = table()
    X = X.rename(columns={"x": "<b>"})
    summary = LinearRegression().fit(X, y).summary(X, y)
    assert "&lt;b&gt;" in summary._repr_html_() and "<b>" not in summary._repr_html_()
    assert "few[c]" in str(summary) and "few[c]" not in repr(summary) and "13 more" in repr(summary)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(), "C=numpy.inf"),
        (GLM(alpha=0.1), "alpha=0"),
        (GLM(lower_bounds=0), "no bounds"),
        (GLMCV(alphas=2, cv=2), "Refit a GLM with"),
        (LinearRegression(positive=True), "positive=False"),
        (LogisticRegression(C=np.inf, class_weight="balanced"), "class_weight"),
    ],
)
def test_a_model_whose_errors_would_mislead_refuses(model, message):
    X, y = classification(60, 3)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y).summary(X, y)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.arange(30.0)}, "not at the optimum"),
        ({"X": np.full((30, 3), np.nan)}, "NaN"),
        ({"cov_type": "HC2"}, "cov_type"),
        ({"clusters": np.zeros(30)}, "two clusters"),
        ({"clusters": np.arange(29)}, "clusters has shape"),
        ({"clusters": [None, *range(29)]}, "missing"),
        ({"sample_weight": 0.1}, "counts as s rows"),
        ({"offset": np.ones(30)}, "offset"),
    ],
)
def test_bad_input_is_named(changes, message):
    X, y = regression(30, 3)
    with pytest.raises(ValueError, match=message):
        LinearRegression().fit(X, y).summary(**{"X": X, "y": y} | changes)
