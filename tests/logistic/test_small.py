"""The compiled loop for a small X under a ridge, against scikit-learn's exact Newton steps."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from fastsearch import LogisticRegression, LogisticRegressionCV
from fastsearch.solvers import plan, tuning
from tests.logistic.test_fits import classes, kkt_violation, objective


def awkward(m, n, K):
    """Correlated columns that are half zeros, one of them empty; and some rows of no weight."""
    r = np.random.default_rng(n)
    X, y = classes(m, n, K)
    X = (X + X[:, :1]) * (r.random((m, n)) < 0.5)
    X[:, -1], y[:K] = 0, range(K)
    s = r.uniform(0.5, 2, m)
    s[K::7] = 0
    return X.astype(np.float32).astype(float), y, s


def optimum(X, y, s, **options):
    model = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)
    return objective(model.fit(X, y, s), X, y, s)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("m", "n", "K"), [(131, 7, 2), (70, 93, 2), (150, 31, 3), (203, 8, 27)])
def test_the_gap_brackets_the_optimum_at_every_step(backend, m, n, K, intercept, form):
    X, y, s = awkward(m, n, K)
    options = {"C": 30.0, "fit_intercept": intercept}
    least = optimum(X, y, s, **options)
    model = LogisticRegression(**options, backend=backend).fit(form(X), y, s)
    assert model.plan_ == plan.SMALL_LOGISTIC and model.certificate_.converged
    assert model.certificate_.primal == pytest.approx(objective(model, X, y, s), rel=1e-11)
    primal, gap = (np.array(model.history_[name]) for name in ("objective", "gap"))
    assert (primal - gap <= least * (1 + 1e-11)).all() and (np.diff(primal) <= 0).all()


@pytest.mark.parametrize("K", [2, 5])
def test_each_point_of_a_path_is_optimal(backend, K):
    X, y, s = awkward(120, 12, K)
    train, test = np.arange(90), np.arange(90, 120)
    search = LogisticRegressionCV(cv=[(train, test)], use_legacy_attributes=False, backend=backend)
    search.fit(X, y, s)
    rows = X[train], y[train], s[train]
    for C, table in zip(search.Cs_, search.coefs_paths_[0, 0], strict=True):
        model = LogisticRegression(C=C)
        model.coef_, model.intercept_ = table[:, :-1], table[:, -1]
        assert objective(model, *rows) <= optimum(*rows, C=C) * (1 + 1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_fit_cut_short_reports_its_own_point(backend, form):
    X, y, s = awkward(150, 10, 3)
    X -= s @ X / s.sum()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LogisticRegression(max_iter=1, backend=backend).fit(form(X), y, s)
    assert model.certificate_.kkt_violation == pytest.approx(kkt_violation(model, X, y, s))
    assert model.certificate_.dual <= optimum(X, y, s) < model.certificate_.primal


@pytest.mark.parametrize("K", [2, 4])
@pytest.mark.parametrize("sparse_rows", [True, False])
def test_the_routes_for_a_large_x_agree(backend, monkeypatch, K, sparse_rows):
    X, y = classes(400, 1200 if sparse_rows else 40, K)
    X = sparse.csr_array(X * (abs(X) > 2) / 15) if sparse_rows else X
    small = LogisticRegression(backend=backend).fit(X, y)
    monkeypatch.setattr(tuning, "SMALL_LOGISTIC_BYTES", -np.inf)
    large = LogisticRegression(backend=backend).fit(X, y)
    assert large.plan_ != small.plan_
    assert objective(large, X, y) == pytest.approx(objective(small, X, y), rel=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("K", "room"), [(2, 1), (5, 0), (5, 1), (5, 5)])
def test_threads_share_the_passes_and_repeat_their_answer(monkeypatch, K, room, form):
    monkeypatch.setattr(tuning, "LOGISTIC_PART", 1)
    monkeypatch.setattr(tuning, "SMALL_LOGISTIC_FACTORS", room * 22**2)
    X, y, s = awkward(1001, 21, K)
    first, second = (LogisticRegression(C=30.0, n_jobs=3).fit(form(X), y, s) for _ in range(2))
    assert first.plan_ == plan.SMALL_LOGISTIC and np.array_equal(first.coef_, second.coef_)
    assert objective(first, X, y, s) <= optimum(X, y, s, C=30.0) * (1 + 1e-6)
