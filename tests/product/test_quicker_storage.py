"""Fits that take X in a quicker storage than it came in give the model that X itself would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastsearch as fs
from fastsearch.data.compressed import CompressedMatrix
from fastsearch.data.samples import as_matrix
from fastsearch.data.sparse import SparseMatrix
from fastsearch.runtime.context import Context
from fastsearch.solvers import tuning
from tests.cases import unsorted

MODELS = {
    "ridge logistic": lambda: fs.LogisticRegression(tol=1e-10),
    "softmax": lambda: fs.LogisticRegression(tol=1e-10),
    "poisson": lambda: fs.GLM("poisson", 0.01, tol=1e-10),
    "squared hinge": lambda: fs.LinearSVC(C=0.1, tol=1e-10),
    "hinge": lambda: fs.LinearSVC(C=0.1, loss="hinge", tol=1e-10),
    "joint hinge": lambda: fs.LinearSVC(C=0.1, multi_class="crammer_singer", tol=1e-10),
    "tube": lambda: fs.LinearSVR(C=0.1, loss="squared_epsilon_insensitive", tol=1e-10),
    "search": lambda: fs.ElasticNetCV(alphas=[0.1, 0.03], cv=2, tol=1e-10),
}


def compress_small_matrices(monkeypatch):
    for name in "SMALL", "CACHED_ENTRIES":
        monkeypatch.setattr(f"fastsearch.data.compressed.{name}", 0)


def rare_counts(name, m, n):
    r = np.random.default_rng(0)
    X = r.poisson(0.05, (m, n)) * 1.0
    X[r.integers(m, size=n), np.arange(n)] = 1
    z = X @ r.normal(size=n) + r.normal(size=m)
    edges = [1 / 3, 2 / 3] if name in ("softmax", "joint hinge") else [0.5]
    return X, np.searchsorted(np.quantile(z, edges), z)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("shape", [(400, 60), (150, 250)])
@pytest.mark.parametrize("standardised", [True, False])
def test_dense_columns_that_mostly_repeat_one_value(name, shape, standardised, monkeypatch):
    X, y = rare_counts(name, *shape)
    X = (X - X.mean(axis=0)) / X.std(axis=0) if standardised else X
    plain = MODELS[name]().fit(X, y)
    with monkeypatch.context() as patch:
        compress_small_matrices(patch)
        patch.setattr(tuning, "SMALL_LOGISTIC_BYTES", -(10**9))
        quicker = as_matrix(X, Context()).compressed(shift=True)
        assert isinstance(quicker, CompressedMatrix if standardised else SparseMatrix)
        model = MODELS[name]().fit(X, y)
        assert fs.certify(plain, X, y, tol=1e-8).converged
    assert fs.certify(model, X, y, tol=1e-8).converged
    assert_allclose(model.coef_, plain.coef_, atol=1e-4)


@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_among_repeated_ones_is_named(row, value, monkeypatch):
    compress_small_matrices(monkeypatch)
    X, y = rare_counts("hinge", 400, 60)
    X[row, 3] = value
    with pytest.raises(ValueError, match=f"row {row}, column 3"):
        fs.LinearSVC().fit(X - 1, y)


@pytest.mark.parametrize("name", MODELS)
def test_rows_as_a_vectoriser_leaves_them(name):
    X, y = rare_counts(name, 200, 2500)
    plain, model = (MODELS[name]().fit(A, y) for A in (sparse.csr_array(X), unsorted(X)))
    assert_allclose(model.coef_, plain.coef_, atol=1e-4)


def test_wide_unsorted_rows_are_read_where_they_lie(monkeypatch):
    X, y = rare_counts("hinge", 200, 2500)
    A = unsorted(X)
    monkeypatch.setattr(SparseMatrix, "array", property(lambda _: pytest.fail("It was sorted.")))
    for model in fs.LogisticRegression(), fs.LinearSVC(), fs.SGDClassifier():
        assert model.fit(A, y).score(A, y) > 0.9
