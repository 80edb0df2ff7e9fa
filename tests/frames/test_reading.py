"""What a table's columns are taken for, in `fit` and afterwards."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastsearch as fs
from fastsearch.data.layout import Layout
from tests.frames.tables import dummies, table

CITIES = [f"city[{city}]" for city in ("Bern", "Oslo", "Rome", "missing")]
NAMES = ["size[S]", "size[M]", "size[L]", "x", *CITIES, "z"]


def polars(X):
    return pl.from_pandas(X.astype({"size": str})).cast({"size": pl.Enum(["S", "M", "L"])})


def arrow(X):
    ordered = X.assign(size=X["size"].cat.as_ordered())
    return pa.concat_tables(pa.table(part) for part in (ordered[:40], ordered[40:]))


FORMS = {
    "pandas": lambda X: X,
    "objects": lambda X: X.astype({"city": object, "x": object, "z": "Int8"}),
    "spelt": lambda X: X.astype({"city": "string[python]", "z": str}),
    "arrow types": lambda X: arrow(X).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": polars,
    "polars categorical": lambda X: polars(X).cast({"city": pl.Categorical}),
    "arrow": arrow,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_kind_of_table_gives_the_one_hot_fit(form):
    X, y = table()
    model, expected = fs.Ridge().fit(form(X), y), fs.Ridge().fit(dummies(X), y)
    assert list(model.coef_names_) == NAMES and model.n_features_in_ == 4
    assert_allclose(model.coef_, expected.coef_, atol=1e-10)
    for other in FORMS.values():
        assert_allclose(model.predict(other(X)), expected.predict(dummies(X)))


def test_a_category_is_never_a_quantity():
    X, y = pd.DataFrame({"g": pd.Categorical([10, 20, 30] * 20)}), [0, 5, 0] * 20
    model = fs.LinearRegression().fit(X, y)
    assert_allclose(model.coef_, [0, 5, 0], atol=1e-12)
    for values in ([20, 30], [20.0, 30.0], ["20", "30"], pd.Categorical([20, 30], [30, 7, 20])):
        assert_allclose(model.predict(pd.DataFrame({"g": values})), [5, 0], atol=1e-12)


@pytest.mark.parametrize("categorical", [["z"], "z", [1], [-1], [False, True], pd.Index(["z"])])
def test_categorical_names_a_column_of_codes(categorical):
    X, y = table()
    model = fs.Ridge(categorical=categorical).fit(X[["x", "z"]], y)
    assert list(model.coef_names_) == ["x", "z[0]", "z[1]", "z[2]", "z[3]"]


@pytest.mark.parametrize("columns", [["x", "z"], ["x", "city"]])
def test_an_array_can_hold_factors(columns):
    X, y = table()
    A, expected = X[columns].to_numpy(), fs.Ridge(categorical=[1]).fit(X[columns], y)
    model = fs.Ridge(categorical=[1]).fit(A, y)
    assert_allclose(model.predict(A.tolist()), expected.predict(X[columns]))


def test_intervals_floats_and_dates_as_levels():
    X, y = table()
    days = np.datetime64("2020-01-01") + X.z.to_numpy()
    X = pd.DataFrame({"bin": pd.cut(X.x, [-9, 0, 9]), "day": days, "dose": np.float32(X.z / 10)})
    model = fs.Ridge(categorical=["day", "dose"]).fit(X, y)
    assert {"bin[(-9, 0]]", "day[2020-01-02]", "dose[0.1]"} < set(model.coef_names_)
    other = X.astype({"day": "datetime64[ns]"}).assign(dose=(X.dose.astype(float)).round(1))
    assert_array_equal(model.predict(other), model.predict(X))


def test_an_unseen_level_is_named_or_has_no_effect():
    X, y = table()
    kept = (X["size"] != "L") & X.city.notna()
    model = fs.Ridge().fit(X[kept], y[kept])
    with pytest.raises(ValueError, match=r"Column 'size' .* 'L'\. Set unseen"):
        model.predict(X)
    with pytest.raises(ValueError, match=r"Column 'city' .* a missing value"):
        model.predict(X[X["size"] != "L"])
    expected = np.delete(dummies(X), [2, 7], axis=1) @ model.coef_ + model.intercept_
    assert_allclose(model.set_params(unseen="ignore").predict(X), expected)


NUMBERS = [str(k / 4) for k in range(30)]


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*NUMBERS[:7], "?", *NUMBERS[8:]], r"numbers, but also the string '\?' at row 7"),
        (["0", "1", "n/a"] * 10, "'n/a' at row 2"),
        (["1,200", "950"] * 15, "'1,200' at row 0"),
        (["1\u00a0200,5", "2\u202f950"] * 15, "at row 0"),
        (["2020-01-31", "2020-02-01"] * 15, "dates"),
        (["31/01/2020 08:00", "3 Feb 2020"] * 15, "dates"),
        ([date(2020, 1, 31), None] * 15, "dates"),
        (np.arange(30).astype("datetime64[ms]"), "dates .* number"),
        (np.arange(30).astype("timedelta64[ms]"), "dates or times"),
        ([f"id{k}" for k in range(30)], "mostly unique"),
    ],
)
def test_doubtful_columns_are_refused_unless_named(build, values, message):
    X, y = build({"a": np.ones(30), "b": values}), np.arange(30)
    with pytest.raises(ValueError, match=f"Column 'b' .*{message}"):
        fs.Ridge().fit(X, y)
    assert len(fs.Ridge(categorical=["b"]).fit(X, y).categories_[1]) > 1


def test_a_columns_kind_is_fixed_by_the_fit():
    X, y = table()
    model = fs.Ridge().fit(X, y)
    assert_allclose(model.predict(X.astype({"z": "category"})), model.predict(X))
    with pytest.raises(ValueError, match=r"Column 'z' .* fitted as numbers, .* 'many' at row 0"):
        model.predict(X.assign(z="many"))
    with pytest.raises(ValueError, match=r"Column 'z' .* dates"):
        model.predict(X.assign(z=pd.Timestamp(0)))
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[X.columns[::-1]])
    assert not hasattr(model.fit(dummies(X), y), "categories_")


def test_dates_and_missing_values_outside_frames():
    X, y, days = np.ones((3, 2)), np.arange(3), np.arange(3).astype("datetime64[D]")
    for arguments in (
        (days[:, None], y),
        ([[1.5, day] for day in days], y),
        (X, days),
        (X, y, days),
    ):
        with pytest.raises(ValueError, match="dates"):
            fs.Ridge().fit(*arguments)
    with pytest.raises(ValueError, match="y contains NaN at row 1"):
        fs.Ridge().fit(X, pd.DataFrame({"a": pd.array([1, None, 2]), "b": [0.5, 1, 2]}))
    with pytest.raises(ValueError, match="y contains NaN at row 1"):
        fs.LogisticRegression().fit(X, pd.array(["a", None, "b"]))


@pytest.mark.parametrize("fill", [0, np.nan])
def test_sparse_columns_of_bools_and_floats(fill):
    X, y = table()
    mixed = pd.get_dummies(X, sparse=True).astype({"x": pd.SparseDtype(float, fill)})
    expected = fs.Ridge().fit(mixed.to_numpy(float), y)
    assert_allclose(fs.Ridge().fit(mixed, y).coef_, expected.coef_, atol=1e-9)
    beside = fs.Ridge().fit(mixed.assign(g=X["size"]), y)
    assert_allclose(beside.coef_[-3:], beside.coef_[2:5], atol=1e-9)


LAYOUT = Layout(3, np.array(["a", "g", "b"], object), {1: ["u", "v"]})


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (2, [2, 2, 2, 2]),
        ([1, 2, 3], [1, 2, 2, 3]),
        ([1, 2, 3, 4], [1, 2, 3, 4]),
        (pd.Series([1, 2, 3]), [1, 2, 2, 3]),
        (pd.Series({"b": 3, "a": 1, "g": 2}), [1, 2, 2, 3]),
        ({"g[v]": 5, "g": 2, 0: 0}, [0, 2, 5, 9]),
    ],
)
def test_a_per_column_parameter_is_spread_over_the_levels(value, expected):
    assert_array_equal(LAYOUT.spread(value, "p", 9), expected)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1, 2], "p has shape"),
        ({"c": 1}, "p names the column 'c'"),
        ({"a": "much"}, "p must hold numbers"),
        (pd.Series({"a": 1, "g": 2}), "no entry for the column 'b'"),
        (pd.Series([1, 2, 3, 4], list("agba")), "'a' twice"),
    ],
)
def test_a_bad_per_column_parameter_is_named(value, message):
    with pytest.raises(ValueError, match=message):
        LAYOUT.spread(value, "p", 1)


def test_groups_of_columns():
    assert_array_equal(LAYOUT.groups("columns"), [0, 1, 1, 2])
    assert_array_equal(LAYOUT.groups(["k", "l", "k"]), [0, 1, 1, 0])
    assert_array_equal(LAYOUT.groups({"b": 1}), [0, 1, 1, 2])


def test_few_sparse_entries_meet_only_their_coefficients():
    r = np.random.default_rng(0)
    X = sparse.random_array((60, 500), density=0.02, format="csr", random_state=r)
    few = sparse.vstack([X[:2], sparse.csr_array((1, 500)), X[2:3]], "csr")
    model = fs.LogisticRegression().fit(X, np.arange(60) % 3)
    expected = few.toarray() @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(few), expected)
    assert_allclose(model.sparsify().decision_function(few), expected)
