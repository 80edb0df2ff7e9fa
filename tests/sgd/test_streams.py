"""partial_fit on rows that bring new columns, and on very wide sparse rows."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastsearch import Ridge, SGDClassifier, SGDRegressor, certify
from fastsearch.solvers.sgd import narrow


@pytest.mark.parametrize(
    ("form", "rows", "batch", "level"),
    [(np.array, 1, 1, 1), (sparse.csr_array, 1, 8, 1e4), (np.array, 2, 1, 1), (np.array, 5, 5, 1)],
)
def test_a_column_that_appears_late_is_learnt(form, rows, batch, level):
    r = np.random.default_rng(0)
    X = np.column_stack([r.normal(size=600), level * (np.arange(600) >= 500)])
    y = 10 + X @ [2, 1 / level] + r.normal(size=600) / 2
    model = SGDRegressor(batch_size=batch, random_state=0)
    errors = []
    slopes = []
    for start in range(0, 600, rows):
        at = slice(start, start + rows)
        if start > 50:
            errors.extend(model.predict(X[at]) - y[at])
        model.partial_fit(form(X[at]), y[at])
        slopes.append(model.coef_[1] * level)
    assert np.abs(errors).max() < 5
    assert np.mean(slopes[550 // rows :]) == pytest.approx(1, abs=0.3)


def words(m, n, seed=0):
    """Each row holds 4 of 60 words, which are scattered over n columns."""
    r = np.random.default_rng(seed)
    vocabulary = r.choice(n, 60, replace=False)
    columns = vocabulary[(60 * r.random((m, 4)) ** 2).astype(int)]
    X = sparse.csr_array((r.uniform(1, 2, 4 * m), columns.ravel(), 4 * np.arange(m + 1)), (m, n))
    return X, X @ r.normal(size=n) + 0.1 * r.normal(size=m)


def stream(model, X, y, rows, **classes):
    for start in range(0, len(y), rows):
        model.partial_fit(X[start : start + rows], y[start : start + rows], **classes)
    return model


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": "constant"},
        {"learning_rate": "optimal", "average": True},
        {"learning_rate": "constant", "average": 13},
        {"learning_rate": "invscaling", "penalty": "elasticnet", "eta0": 0.3, "average": True},
        {"learning_rate": "pa1", "penalty": None},
    ],
    ids=str,
)
def test_leaving_out_empty_columns_changes_nothing(backend, settings, monkeypatch):
    X, y = words(60, 5003)
    y = np.digitize(y, [-1, 1])
    model = SGDClassifier(alpha=0.03, random_state=0, backend=backend, **settings)
    narrowed = stream(pickle.loads(pickle.dumps(model)), X, y, 10, classes=[0, 1, 2])
    monkeypatch.setattr(narrow, "MIN_COLUMNS", np.inf)
    whole = stream(model, X, y, 10, classes=[0, 1, 2])
    assert_allclose(narrowed.coef_, whole.coef_, atol=1e-10)
    assert_allclose(narrowed.intercept_, whole.intercept_, atol=1e-10)
    for name in "primal", "dual", "kkt_violation":
        assert_allclose(getattr(narrowed.certificate_, name), getattr(whole.certificate_, name))


def test_a_wide_stream_at_the_automatic_rate_reaches_the_ridge():
    X, y = words(400, 5003)
    exact = Ridge(400 * 0.05).fit(X, y)
    model = SGDRegressor(alpha=0.05, random_state=0).fit(X[:50], y[:50])
    batches = np.tile(np.arange(400).reshape(-1, 16), (10, 1))
    path = [model.partial_fit(X[rows], y[rows]).coef_ for rows in batches]
    assert_allclose(np.mean(path[150:], axis=0), exact.coef_, rtol=0.05, atol=0.05)
    assert model.certificate_.primal == pytest.approx(certify(model, X[-16:], y[-16:]).primal)
    model.partial_fit(X.toarray(), y)  # The statistics of the two forms meet.
    seen = sparse.vstack([X[:50], *[X] * 11]).toarray()
    assert_allclose(model._state["memory"]["seen"]["mean"], seen.mean(axis=0))
    assert_allclose(model._state["memory"]["seen"]["squares"], len(seen) * seen.var(axis=0))


def test_a_call_on_wide_rows_allocates_little_beyond_the_new_coefficients():
    X, y = words(96, 2**20)
    model = stream(SGDRegressor(), X[:64], y[:64], 32)
    earlier, copy = model.coef_, model.coef_.copy()
    tracemalloc.start()
    model.partial_fit(X[64:], y[64:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * model.coef_.nbytes
    assert (earlier == copy).all()


def test_wide_rows_may_be_empty_and_their_faults_name_the_column():
    X, y = words(20, 5003)
    model = SGDRegressor(random_state=0).partial_fit(sparse.csr_array((3, 5003)), [2, 2, 2])
    assert_allclose(model.predict(X), 2)
    X.data[0] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row 0, column {X.indices[0]}"):
        model.partial_fit(X, y)
