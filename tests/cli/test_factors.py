from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import fastsearch
from fastsearch.io import delimited

FIT = "fit t.csv --target y --model linear-regression"


@pytest.fixture
def frame(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "town": rng.choice(["St. Louis", "Ames, IA", "Zug"], 60),
            "metres": rng.normal(size=60) * 1000,
            "code": rng.choice([2, 10, 30], 60),
        }
    )
    effects = 0.5 * (frame.town == "Zug") + (frame.code == 10)
    frame["y"] = frame.metres / 200 + effects + rng.normal(size=60) / 100
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ","}])
def test_text_and_codes_are_factors(run, frame, dialect, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 300)
    frame.to_csv("t.csv", index=False, **dialect)
    fit = run(f"{FIT} --categorical code --out m.npz")
    assert "'town' (3 levels), 'code' (3 levels)" in fit.out
    assert run("show m.npz --json").facts["factors"]["code"] == [2, 10, 30]
    dummies = pd.get_dummies(frame.drop(columns="y"), columns=["town", "code"], drop_first=True)
    expected = LinearRegression().fit(dummies, frame.y).predict(dummies)
    assert_allclose(fastsearch.load("m.npz").predict(frame.drop(columns="y")), expected)
    frame.iloc[:2, ::-1].to_csv("new.csv", index=False)
    assert_allclose(np.loadtxt(run("predict m.npz new.csv").out.split()[1:]), expected[:2])
    assert run("fit t.csv --warm-start m.npz").code == 0


def test_effects_are_ranked_per_standard_deviation(run, frame):
    run(f"{FIT} --categorical code --out m.npz")
    lines = run("show m.npz").out.split("per standard deviation\n")[1].splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["'metres'", "'code[10]'", "'town[Zug]'"]
    effect = float(lines[0].split()[-1].strip("()"))
    assert effect == pytest.approx(frame.metres.std(ddof=0) / 200, rel=0.01)


def test_an_unseen_level_is_an_error_unless_ignored(run, frame):
    run(f"{FIT} --out m.npz")
    frame.assign(town="Oslo").to_csv("new.csv", index=False)
    assert "'Oslo'" in run("predict m.npz new.csv").err
    assert run("predict m.npz new.csv --unseen ignore").code == 0


def test_a_model_from_python_finds_its_levels_in_a_file(run, frame):
    X = frame[["town"]].map(" {}".format).assign(code=frame.code.astype("category"))
    X.loc[0, "town"] = None
    model = fastsearch.Ridge().fit(X, frame.y)
    fastsearch.save(model, "m.npz")
    X.to_csv("new.csv", index=False)
    assert_allclose(np.loadtxt(run("predict m.npz new.csv").out.split()[1:]), model.predict(X))


def test_parquets_categories_keep_their_order(run, frame):
    towns = ["Zug", "Ames, IA", "St. Louis"]
    frame.astype({"town": pd.CategoricalDtype(towns), "code": "category"}).to_parquet("t.parquet")
    facts = run("fit t.parquet --target y --model ridge --json").facts
    assert facts["factors"] == {"town": towns, "code": [2, 10, 30]}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "?"] * 20, "'z', row 3 of the data: '?'"),
        (["n/a"] * 59 + ["1"], "'z', row 1 of the data: 'n/a'"),
        (["12%", "7%"] * 30, "'z', row 1 of the data: '12%'"),
        (["none"] * 20 + [str(i) for i in range(40)], "'z', row 1 of the data: 'none'"),
        (["2020-01-01", "2020-01-02"] * 30, "'z' holds dates"),
        ([f"id{i}" for i in range(60)], "identifiers"),
    ],
)
@pytest.mark.parametrize("block", [200, 1 << 20])
def test_what_is_no_factor_needs_the_flag(run, frame, cells, message, block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", block)
    frame.assign(z=cells).to_csv("t.csv", index=False)
    assert message in run(FIT).err
    assert run("fit t.csv --target y --model ridge --categorical z").code == 0


def test_parameters_may_name_columns(run, frame):
    line = "fit t.csv --target y --model lasso --set alpha=1e6 --ignore town --plot p.svg --json"
    facts = run(line, "--set", "penalty_weights={code: 0}").facts
    assert np.flatnonzero(facts["coef"]).tolist() == [1]
    assert "<!-- code -->" in Path("p.svg").read_text()


def test_summary_clusters_the_errors(run, frame):
    frame.drop(columns="code").to_csv("t.csv", index=False)
    summary = run(f"{FIT} --summary --clusters town --json").facts["summary"]
    A = np.column_stack([np.ones(60), frame.metres])
    inverse = np.linalg.inv(A.T @ A)
    residuals = frame.y.to_numpy() - A @ inverse @ A.T @ frame.y
    sums = pd.DataFrame(A * residuals[:, None]).groupby(frame.town).sum().to_numpy()
    covariance = inverse @ sums.T @ sums @ inverse * (3 / 2) * (59 / 58)
    assert summary["names"] == ["(Intercept)", "metres"]
    assert_allclose(summary["std_error"], np.sqrt(covariance.diagonal()))
    assert "town[Zug]" in run(f"{FIT} --summary --clusters town --categorical town").out
