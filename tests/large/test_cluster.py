"""Fits on worker processes."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

import fastsearch as fs
from benchmarks.cluster import scattered
from benchmarks.spilled import fit_claims, killing_a_worker, limited_workers, write_claims

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pytest.importorskip("distributed")

from fastsearch.data.chunks import GROUP_BYTES, Scheduler  # noqa: E402

M, N, TOL = 40_000, 10, 1e-11
LOGISTIC = fs.LogisticRegression(tol=TOL)


@pytest.fixture(scope="module")
def client():
    """Two worker processes that listen on loopback only."""
    with limited_workers(0) as client:
        yield client


@pytest.fixture
def rounds(monkeypatch):
    """A list that gains each round's results."""
    log, run = [], Scheduler.run

    def logged(*args):
        results, kept = run(*args)
        log.append(results)
        return results, kept

    monkeypatch.setattr(Scheduler, "run", logged)
    return log


def made(model):
    """Data that the workers make for themselves."""
    rng = da.random.default_rng(0)
    X = rng.standard_normal((M, N), chunks=((9000, 1000, 20_000, 10_000), -1))
    y = X[:, :3].sum(axis=1) + rng.standard_normal(M, chunks=7000)
    return X, y > 0.5 if is_classifier(model) else y


def assert_as_in_memory(fitted, X, y):
    expected = clone(fitted).fit(X.compute(), y.compute())
    assert fitted.certificate_.converged
    assert_allclose(fitted.coef_, expected.coef_, atol=1e-5)
    assert_allclose(fitted.certificate_.primal, expected.certificate_.primal, rtol=1e-10)


@pytest.mark.parametrize(
    ("model", "most"),
    [(fs.Lasso(0.01, tol=TOL), 3), (fs.LassoCV(tol=TOL), 5), (fs.Ridge(), 2), (LOGISTIC, 25)],
    ids=repr,
)
def test_few_rounds_bring_back_little(client, rounds, model, most):
    X, y = made(model)
    fitted = clone(model).fit(X, y)
    assert len(rounds) <= most
    assert max(len(pickle.dumps(results)) for results in rounds) < M
    assert_as_in_memory(fitted, X, y)


def test_a_tall_path_takes_one_round(client, rounds):
    X, y = made(fs.Lasso())
    coefs = fs.lasso_path(X, y, tol=TOL)[1]
    assert len(rounds) == 1
    assert_allclose(coefs, fs.lasso_path(X.compute(), y.compute(), tol=TOL)[1], atol=1e-6)


def test_a_wide_lasso_sends_only_small_gram_matrices(client, rounds):
    X = da.random.default_rng(0).standard_normal((1000, 3000), chunks=(500, -1))
    y = X[:, :5].sum(axis=1)
    fitted = fs.Lasso(0.1, tol=TOL).fit(X, y)
    assert len(pickle.dumps(rounds)) < X.nbytes / 10
    assert_as_in_memory(fitted, X, y)


def test_chunks_that_each_hold_one_class(client):
    X, y = (values.compute() for values in made(LOGISTIC))
    X, y = da.from_array(X[np.argsort(y)], (5000, -1)), da.from_array(np.sort(y))
    assert_as_in_memory(clone(LOGISTIC).fit(X, y), X, y)


def test_folds_keep_their_rows_when_the_workers_hold_chunks_in_turn(client):
    model = fs.LogisticRegressionCV(Cs=2, cv=2, scoring="neg_log_loss", tol=TOL)
    X, y = (values.compute()[:900] for values in made(model))
    fitted = clone(model).fit(scattered(X, client), scattered(y, client))
    assert_allclose(fitted.scores_[True], model.fit(X, y).scores_[True], rtol=1e-6)


@pytest.mark.parametrize(("size", "count"), [(1, 2), (GROUP_BYTES / 2, 4), (9 * GROUP_BYTES, 8)])
def test_a_task_visits_as_many_of_a_workers_chunks_as_fit_in_memory(client, size, count):
    scheduler = Scheduler()
    [chunks] = scheduler.spread(scattered(np.ones((80, 2)), client))
    groups = scheduler.groups(chunks, size)
    assert len(groups) == count and sorted(np.concatenate(groups)) == list(range(8))
    assert all(len({k % 2 for k in group}) == 1 for group in groups)


def test_parquet_files_with_text_labels(client, tmp_path):
    X, y = (values.compute() for values in made(LOGISTIC))
    table = pd.DataFrame(X[:900]).add_prefix("x").assign(y=np.where(y[:900], "yes", "no"))
    dd.from_pandas(table, npartitions=3).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    X, y = lazy.drop(columns="y"), lazy.y
    fitted = clone(LOGISTIC).fit(X, y)
    assert_as_in_memory(fitted, X, y)
    assert_array_equal(fitted.predict(X).compute(), fitted.predict(X.compute()))


def test_a_workers_error_reaches_the_user(client):
    X, y = made(fs.Ridge())
    with pytest.raises(ValueError, match=r"In the chunk that starts at row \d+: .* NaN"):
        fs.Ridge().fit(da.where(X > 4, np.nan, X), y)


def test_a_time_limit_keeps_the_best_point(client):
    with pytest.warns(ConvergenceWarning):
        fitted = fs.LogisticRegression(max_time=1e-3).fit(*made(LOGISTIC))
    assert np.isfinite(fitted.certificate_.primal)


def test_a_worker_dies_in_a_fit_to_parquet_files_that_the_workers_cannot_hold(tmp_path):
    """The limit counts only the data, since Python alone takes far more."""
    limit = 500_000
    write_claims(tmp_path, files=6, rows=2000, numbers=10)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) > 2 * limit
    with limited_workers(limit, spill=False, pause=False, terminate=False) as client:
        with killing_a_worker(client, after=6) as killed:  # The rows have scores by then.
            fitted = fit_claims(dd.read_parquet(tmp_path))
        assert killed[0] not in client.run(os.getpid).values()
        counts = client.run(lambda dask_worker: dict(dask_worker.data.cumulative_metrics))
        assert any(own.get(("disk-read", "bytes"), 0) > limit for own in counts.values())
    expected = fit_claims(pd.read_parquet(tmp_path))
    assert fitted.certificate_.converged and "region[missing]" in fitted.coef_names_
    assert_array_equal(fitted.coef_names_, expected.coef_names_)
    assert_allclose(fitted.coef_, expected.coef_, atol=1e-7)
