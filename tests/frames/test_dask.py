"""Dask's data frames on the local scheduler: factors, and rows that stay together."""

import gc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold

import fastsearch as fs
from fastsearch.data.features import Reading, read_parts
from fastsearch.runtime.context import Context
from tests.frames.tables import table

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

COLUMNS = ["a", "b", "c"]
REORDERINGS = {
    "set_index": lambda q: q.set_index("k"),
    "sort_values": lambda q: q.sort_values("k"),
    "merge": lambda q: q.merge(dd.from_dict({"k": range(9)}, 3), on="k", broadcast=False),
    "shuffle": lambda q: q.shuffle("k"),
    "unseeded": lambda q: q.map_partitions(lambda part: part.sample(frac=1)),
}


def exact(m=800):
    r = np.random.default_rng(0)
    rows = pd.DataFrame(r.normal(size=(m, 3)), columns=COLUMNS).assign(k=r.integers(0, 9, m))
    rows["w"] = rows.k % 2
    rows["y"] = rows.a + 2 * rows.b + 3 * rows.c + 100 * (1 - rows.w)
    return dd.from_pandas(rows, npartitions=6)


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_rows_stay_together(reorder):
    q = reorder(exact())
    model = fs.Ridge(1e-9).fit(q[COLUMNS], q.y, q.w)
    assert_allclose(model.coef_, [1, 2, 3])
    assert model.score(q[COLUMNS], q.y, q.w) == pytest.approx(1)
    assert fs.certify(model, q[COLUMNS], q.y, q.w).primal < 1e-6


def test_so_do_arrays_taken_from_a_shuffled_frame():
    q = exact().set_index("k")
    model = fs.Ridge(1e-9).fit(q[COLUMNS].to_dask_array(), q.y.values, q.w)
    assert_allclose(model.coef_, [1, 2, 3])
    assert model.score(q[COLUMNS].values, q.y, q.w.values) == pytest.approx(1)


def test_a_scorer_gets_rows_that_stay_together():
    q = REORDERINGS["unseeded"](exact())
    rows = q.compute()
    model = fs.LogisticRegressionCV(Cs=[1.0], scoring="roc_auc").fit(rows[COLUMNS], rows.a > 0)
    assert model.score(q[COLUMNS], q.a > 0) == model.score(rows[COLUMNS], rows.a > 0) > 0.99


def test_a_lazy_prediction_keeps_its_offset_with_its_rows():
    rows = exact().compute()
    model = fs.GLM().fit(rows[COLUMNS], 0 * rows.a, offset=rows.a)
    q = REORDERINGS["unseeded"](exact().shuffle("k"))
    assert_allclose(model.predict(q[COLUMNS], offset=q.a).compute(), 0, atol=1e-9)
    q = exact()
    for offset in (rows.a, q.a.values, q.a.repartition(npartitions=2)):
        assert_allclose(model.predict(q[COLUMNS], offset=offset).compute(), 0, atol=1e-9)


def test_groups_stay_with_their_rows():
    q, model = REORDERINGS["unseeded"](exact()), fs.LassoCV(alphas=[1e-3], cv=GroupKFold(2))
    assert_allclose(model.fit(q[COLUMNS], q.y, groups=q.w).mse_path_, 100**2, rtol=1e-3)


def test_an_offset_stays_with_its_rows():
    def mismatch(part):
        return part.weights @ np.abs(part.offset - 2 * part.y)

    q = exact().shuffle("k")
    for rows in (q, q.compute()):
        with Context() as context:
            parts, _ = read_parts(rows[COLUMNS], rows.y, None, context, Reading(), 2 * rows.y)
            fold = parts.on_rows(np.arange(500)).on_columns(np.arange(2))
            assert fold.has_offset and fold.total(mismatch) == 0


@pytest.mark.parametrize(
    "model",
    [
        fs.LinearRegression(categorical=["z"]),
        fs.ElasticNet(0.01, tol=1e-12, penalty_weights={"city": 2}),
        fs.LogisticRegression(tol=1e-12),
    ],
    ids=repr,
)
def test_factors_whose_levels_no_partition_has_all_of(model):
    X, y = table()
    X = X.assign(y=y > 3 if is_classifier(model) else y).sort_values("city", ignore_index=True)
    lazy = dd.from_pandas(X, npartitions=5).query("index < 18 or index > 35")
    lazy_X, X = lazy.drop(columns="y"), X.query("index < 18 or index > 35")
    fitted, expected = clone(model).fit(lazy_X, lazy.y), clone(model).fit(X.drop(columns="y"), X.y)
    assert_array_equal(fitted.coef_names_, expected.coef_names_)
    assert_allclose(fitted.coef_, expected.coef_, atol=1e-5)
    assert_allclose(fitted.predict(lazy_X).compute(), fitted.predict(X.drop(columns="y")))
    assert fs.certify(fitted, lazy_X, lazy.y, tol=1e-9).converged


def test_the_copy_on_disk_ends_with_the_fit(tmp_path):
    q = exact()
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        fs.Ridge().fit(q[COLUMNS], q.y)
    gc.collect()
    assert not list(tmp_path.iterdir())
