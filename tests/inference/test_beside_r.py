"""Coefficients, errors and paths on public tables, beside R's. figures.R holds the recipes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastsearch import (
    GLM,
    CoxRegression,
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    QuantileRegressor,
    glm_path,
)

FIGURES = json.loads(Path(__file__).with_name("figures.json").read_text())
SIX_DIGITS = 1e-6
PATIENTS = ["age", "sex", "kappa", "lambda", "mgus"]
POLICIES = ["coverage", "ageph", "bm", "power"]


@pytest.fixture(scope="module")
def flchain(shared_data):
    return pd.read_parquet(shared_data / "flchain.parquet")


@pytest.fixture(scope="module")
def claims(shared_data):
    return pd.read_parquet(shared_data / "claims.parquet").head(20_000)


def check(name, model, X, y, clusters, **data):
    expected = FIGURES[name]
    summary = model.fit(X, y, **data).summary(X, y, **data)
    fitted = np.append(getattr(model, "intercept_", []), model.coef_[model.coef_ != 0])
    assert_allclose(fitted, expected["coef"], rtol=SIX_DIGITS)
    assert_allclose(summary.coef, expected["coef"], rtol=SIX_DIGITS)
    assert_allclose(summary.p_value, expected["p_value"], rtol=1e-4, atol=1e-300)
    assert_allclose(
        [summary.deviance, summary.aic],
        np.array([expected["deviance"], expected["aic"]], float),
        rtol=1e-9,
    )
    for kind in expected.keys() & {"nonrobust", "HC0", "HC1", "HC3", "clustered"}:
        choice = {"clusters": clusters} if kind == "clustered" else {"cov_type": kind}
        errors = model.summary(X, y, **data, **choice).std_error
        assert_allclose(errors, expected[kind], rtol=SIX_DIGITS, err_msg=kind)


@pytest.mark.parametrize(
    ("name", "model", "target", "columns"),
    [
        ("gaussian", LinearRegression(), "kappa", ["age", "sex", "lambda", "mgus"]),
        ("gaussian", GLM(), "kappa", ["age", "sex", "lambda", "mgus"]),
        ("logit", LogisticRegression(C=np.inf), "death", PATIENTS),
        ("logit", GLM("binomial"), "death", PATIENTS),
        ("probit", GLM("binomial", link="probit"), "death", PATIENTS),
        ("cloglog", GLM("binomial", link="cloglog"), "death", ["age", "sex", "mgus"]),
    ],
)
def test_patients(flchain, name, model, target, columns):
    check(name, model, flchain[columns], flchain[target], flchain["sample.yr"])


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (GLM("poisson"), "nclaims"),
        (GLM("negative_binomial", theta=1.5), "nclaims"),
        (GLM("tweedie", power=1.5), "amount"),
    ],
)
def test_policies_with_their_exposure(claims, model, target):
    offset = np.log(claims["expo"])
    check(model.family, model, claims[POLICIES], claims[target], claims["postcode"], offset=offset)


def test_costs(claims):
    costs = claims[claims["amount"] > 0]
    check("gamma", GammaRegressor(alpha=0), costs[POLICIES], costs["amount"], costs["postcode"])


@pytest.mark.parametrize("name", ["efron", "breslow", "stratified"])
def test_survival(flchain, name):
    model = CoxRegression(ties="breslow" if name == "breslow" else "efron")
    X, y = flchain[PATIENTS], flchain[["futime", "death"]]
    strata = flchain["sample.yr"] if name == "stratified" else None
    check(name, model, X, y, flchain["age"], strata=strata)
    assert model.score(X, y, strata=strata) == pytest.approx(FIGURES[name]["concordance"])


def test_quantile(flchain):
    X = flchain[["age", "sex", "lambda", "mgus"]]
    model = QuantileRegressor(quantile=0.9, alpha=0).fit(X, flchain["kappa"])
    fitted = np.append(model.intercept_, np.delete(model.coef_, 1))
    assert_allclose(fitted, FIGURES["quantile"]["coef"], rtol=1e-8)


@pytest.mark.parametrize("family", ["poisson", "binomial", "cox"])
def test_paths(claims, flchain, family):
    expected = FIGURES[f"{family}_path"]
    blood = flchain[["age", "kappa", "lambda", "mgus"]]
    drivers = claims[["ageph", "bm", "power", "agec", "fleet"]]
    X, y, options = {
        "poisson": (drivers, claims["nclaims"], {"offset": np.log(claims["expo"])}),
        "binomial": (blood, flchain["death"], {}),
        "cox": (blood, flchain[["futime", "death"]], {"ties": "breslow"}),
    }[family]
    penalty = {"alphas": expected["alphas"], "l1_ratio": expected["l1_ratio"]}
    path = glm_path(X, y, family=family, tol=1e-12, **penalty, **options)
    assert_allclose(path.coefs, expected["coefs"], rtol=SIX_DIGITS, atol=1e-8)
