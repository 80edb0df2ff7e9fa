"""Matrices of codes, judged by NumPy on their one-hot columns."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastsearch as fs
from fastsearch.data import bundles, one_hot, schur
from fastsearch.data.coded import Coded, code_type
from fastsearch.data.samples import as_matrix
from fastsearch.kernels import select
from fastsearch.runtime import threads
from fastsearch.runtime.context import Context
from fastsearch.solvers import tuning


def made(m, sizes, numbers, store=np.asarray, seed=0):
    """A `Coded` in which some rows have no level and one level is left out, and its dense form."""
    r, sizes = np.random.default_rng(seed), np.array(sizes)
    codes = np.array([r.integers(0, size + f % 2, m) for f, size in enumerate(sizes)])
    values = r.integers(-3, 4, (m, numbers)) + np.arange(numbers) * 10.0
    is_level = r.permutation(np.arange(sizes.sum() + numbers) >= numbers)
    X = np.empty((m, len(is_level)))
    X[:, is_level] = np.hstack(
        [c[:, None] == np.arange(k) for c, k in zip(codes, sizes, strict=True)]
    )
    X[:, ~is_level] = values
    hidden = np.flatnonzero(is_level)[-1:]
    X[:, hidden] = 0
    coded = Coded.of(
        codes.astype([code_type(sizes), np.int32][seed % 2]), sizes, store(values), is_level
    )
    return coded.without(hidden), X


def close(a, b):
    assert_allclose(a, b, atol=1e-11 * (np.abs(b).max(initial=0) + 1))


def check_operations(A, X):
    r, (m, n) = np.random.default_rng(0), X.shape
    c, scale, s = r.normal(size=n), r.random(n) + 0.5, r.integers(0, 3, m) + np.eye(m)[0]
    Z, columns = X - c, r.permutation(n)[: max(1, 2 * n // 3)]
    for shape in ((), (3,)):
        w, y = r.normal(size=(n, *shape)), r.normal(size=(m, *shape))
        close(A.matvec(w), X @ w)
        close(A.matvec(w, c), Z @ w)
        close(A.rmatvec(y, c), Z.T @ y)
        residual, gradient = A.residual(w, y, s, c)
        close(residual, y - Z @ w)
        close(gradient, (Z.T * s) @ (y - Z @ w))
    moments, mean = A.moments(s, y[:, 0].copy()), s @ X / s.sum()
    close(moments.mean, mean)
    close(moments.squares, s @ (X - mean) ** 2)
    assert not moments.squares[np.ptp(X[s > 0], axis=0) == 0].any()
    close(moments.cross, (s * y[:, 0]) @ (X - mean))
    for chosen in (columns, np.arange(n), columns[:1]):
        scaled, out = (Z * scale)[:, chosen], np.empty((len(chosen), m))
        close(A.gram(s, chosen, c, scale), (scaled.T * s) @ scaled)
        A.gather(chosen, c, scale, out)
        close(out, scaled.T)
        close(sparse.csc_array(A.sparse_columns(chosen), (m, len(chosen))).toarray(), X[:, chosen])
        close(A.take_columns(chosen).matvec(w[chosen]), X[:, chosen] @ w[chosen])
    assert A.gram(s, columns, c, scale, np.float32).dtype == np.float32
    close(A.take_rows(np.arange(m)[::-2]).matvec(w), X[::-2] @ w)
    close(sparse.csr_array(A.sparse_rows(), A.shape).toarray(), X)
    close(A.dense_rows(slice(1, None)), X[1:])


@settings(max_examples=15)
@given(
    st.integers(2, 700),
    st.lists(st.integers(1, 12), min_size=1, max_size=10),
    st.sampled_from([0, 1, 3, 20]),
    st.sampled_from([np.asarray, np.float32, sparse.csc_array]),
    st.integers(0, 99),
)
def test_operations_agree_with_numpy(backend, m, sizes, numbers, store, seed):
    coded, X = made(m, sizes, numbers, store, seed)
    with patch.object(bundles, "FEWEST_CODES", 600), Context(backend) as context:
        check_operations(as_matrix(coded, context), X)


def test_operations_agree_on_threads(backend, monkeypatch):
    monkeypatch.setattr(threads, "MIN_SHARED_WORK", 1000)
    monkeypatch.setattr(threads, "MAX_CALL_WORK", 5000)
    monkeypatch.setattr(bundles, "FEWEST_CODES", 0)
    coded, X = made(1500, [3, 2, 40, 7, 5, 2, 19], 2)
    with Context(backend, n_jobs=3) as context:
        check_operations(as_matrix(coded, context), X)


def test_a_nan_is_located_in_the_users_table():
    coded = Coded.of(np.uint16([[0, 1, 2]]), np.array([3]), np.c_[[1, np.nan, 2]], np.arange(4) < 3)
    with pytest.raises(ValueError, match="NaN at row 1, column 1"):
        as_matrix(coded, Context()).moments(np.ones(3))


@pytest.mark.parametrize(("numbers", "intercept"), [(0, True), (2, True), (0, False), (2, False)])
def test_the_preconditioner_is_exact_with_one_large_factor(
    backend, numbers, intercept, monkeypatch
):
    monkeypatch.setattr(bundles, "FEWEST_CODES", 0)
    (coded, X), r = made(400, [3, 90, 5], numbers), np.random.default_rng(0)
    s, n = r.random(400), X.shape[1]
    center = s @ X / s.sum() if intercept else None
    Z = np.column_stack([X - center if intercept else X, np.ones(400)])
    ridge = np.append(r.random(n) + 0.1, 0 if intercept else np.inf)
    ridge[[1, 17]] = np.inf
    kept, g, expected = np.isfinite(ridge), r.normal(size=n + 1), np.zeros(n + 1)
    expected[kept] = np.linalg.solve(((Z.T * s) @ Z + np.diag(ridge))[kept][:, kept], g[kept])
    with Context(backend) as context:
        solution = as_matrix(coded, context).preconditioner(s, ridge, center)(g)
    assert_allclose(solution, expected, atol=1e-4)


def test_the_preconditioner_undoes_nesting(monkeypatch):
    monkeypatch.setattr(schur, "FLOPS_PER_CODE", 0)
    r = np.random.default_rng(0)
    region = r.integers(0, 4, 20_000)
    codes = np.uint16([region, *(20 * region + r.integers(0, 20, (2, 20_000)))])
    coded = Coded.of(codes, np.array([4, 80, 80]), np.empty((20_000, 0)), np.ones(164, bool))
    Z, ridge = (
        sparse.hstack([coded.one_hot(select("auto")), np.ones((20_000, 1))]),
        np.append(np.ones(164), 0),
    )
    with Context() as context:
        inverse = as_matrix(coded, context).preconditioner(np.ones(20_000), ridge, None)
    spectrum = np.linalg.eigvals([inverse(row) for row in Z.T @ Z + np.diag(ridge)]).real
    assert 0.5 < spectrum.min() < spectrum.max() < 2


def test_nested_factors_get_the_shortest_solution_in_few_steps(monkeypatch):
    monkeypatch.setattr(one_hot, "FEWEST_ENTRIES", 0)
    monkeypatch.setattr(tuning, "SMALL_RIDGE_SYSTEM", 0)
    monkeypatch.setattr(schur, "FLOPS_PER_CODE", 0)
    r = np.random.default_rng(0)
    a = r.integers(0, 120, 2000)
    factors = a, a // 20 * 15 + r.integers(0, 15, 2000), a // 40
    X = np.column_stack([*(np.eye(f.max() + 1)[f] for f in factors), 1e-3 * r.normal(size=2000)])
    y = X @ r.normal(size=X.shape[1]) + r.normal(size=2000)
    model = fs.LinearRegression(solver="cg").fit(sparse.csr_array(X), y)
    assert_allclose(model.coef_, np.linalg.lstsq(X - X.mean(axis=0), y)[0], atol=1e-6)
    assert model.n_iter_[0] < 100


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_factors_are_found_in_a_one_hot_matrix(backend, layout, monkeypatch):
    monkeypatch.setattr(one_hot, "FEWEST_ENTRIES", 0)
    X = made(600, [3, 30, 2, 9], 2)[1]
    with Context(backend) as context:
        A = one_hot.with_factors(as_matrix(sparse.csr_array(X).asformat(layout), context))
        assert len(A.array.codes) <= 6  # A numeric column may cut a factor in two.
        assert_array_equal(A.dense_rows(slice(None)), X)
        words = as_matrix(
            sparse.csr_array(np.random.default_rng(0).random((600, 50)) < 0.1), context
        )
        assert one_hot.with_factors(words) is words
