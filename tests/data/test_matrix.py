import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastsearch.data import samples
from fastsearch.data.samples import as_matrix
from fastsearch.runtime.context import Context
from tests.cases import STORAGES, untidy

FORMS = STORAGES | {"int16": lambda X: X.astype(np.int16), "swapped": lambda X: X.astype(">f8")}


def check_operations(form, backend, m, n, seed):
    r = np.random.default_rng(seed)
    X = (r.integers(-9, 9, (m, n)) * (r.random((m, n)) < 0.4)).astype(float)
    X[:, 0] += 100
    w, W, c, scale = r.normal(size=n), r.normal(size=(n, 3)), r.normal(size=n), r.random(n) + 0.5
    y, Y, s = r.normal(size=m), r.normal(size=(m, 3)), r.integers(0, 3, m).astype(float)
    s[0], Z, columns = 1, X - c, r.permutation(n)[: max(1, 2 * n // 3)]
    close = lambda a, b: assert_allclose(a, b, atol=1e-12 * (np.abs(b).max() + 1e3))  # noqa: E731
    with Context(backend, n_jobs=2) as context:
        A = as_matrix(FORMS[form](X), context)
        for v, t in ((w, y), (W, Y)):
            close(A.matvec(v), X @ v)
            close(A.matvec(v, c), Z @ v)
            close(A.rmatvec(t, c), Z.T @ t)
            residual, gradient = A.residual(v, t, s, c)
            close(residual, t - Z @ v)
            close(gradient, (Z.T * s) @ (t - Z @ v))
        moments, mean = A.moments(s, y), s @ X / s.sum()
        close(moments.mean, mean)
        close(moments.squares, s @ (X - mean) ** 2)
        close(moments.cross, (s * y) @ (X - mean))
        for chosen in (columns, np.arange(n)):
            gram = ((Z * scale)[:, chosen].T * s) @ (Z * scale)[:, chosen]
            close(A.gram(s, chosen, c, scale), gram)
            assert_allclose(A.gram(s, chosen, c, scale, np.float32), gram, atol=1e-5 * gram.max())
        close(A.take_columns(columns).matvec(w[columns]), X[:, columns] @ w[columns])
        close(A.take_rows(np.arange(m)[::-2]).matvec(w), X[::-2] @ w)


@given(st.sampled_from(list(FORMS)), st.integers(1, 150), st.integers(1, 70), st.integers(0, 99))
def test_operations_agree_with_numpy(backend, form, m, n, seed):
    check_operations(form, backend, m, n, seed)


@pytest.mark.parametrize("form", FORMS)
def test_operations_agree_in_blocks_on_threads(backend, form, monkeypatch):
    monkeypatch.setattr(samples, "SMALL", 0)
    check_operations(form, backend, 4001, 71, 0)


@pytest.mark.parametrize("form", STORAGES)
def test_constant_column_has_no_variance_and_an_offset_one_keeps_its_own(backend, form):
    X = np.column_stack([np.full(50, 0.1), 1e6 + np.arange(50.0) % 2]).astype(np.float32)
    A = as_matrix(STORAGES[form](X.astype(float)), Context(backend))
    assert_allclose(A.moments(np.full(50, 0.3)).squares, [0, 0.3 * 50 / 4], rtol=1e-13)


@pytest.mark.parametrize("form", STORAGES)
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_non_finite_value_is_located_even_at_weight_zero(backend, form, value, name):
    X = np.ones((9, 5))
    X[6, 3] = value
    A = as_matrix(STORAGES[form](X), Context(backend))
    for first_pass in (A.check_finite, lambda: A.moments((np.arange(9) != 6) * 1.0)):
        with pytest.raises(ValueError, match=f"{name} at row 6, column 3"):
            first_pass()


@pytest.mark.parametrize("index", [-1, 4, 2**31 - 1])
def test_sparse_index_out_of_range_is_refused(backend, index):
    X = sparse.csr_array(np.eye(4))
    X.indices[2] = index
    with pytest.raises(ValueError, match=f"index {index}, which is out of range"):
        as_matrix(X, Context(backend))


def test_broken_indptr_is_refused(backend):
    X = sparse.csc_array(np.eye(4))
    X.indptr[2] = 99
    with pytest.raises(ValueError, match="indptr"):
        as_matrix(X, Context(backend))


def test_untidy_matrix_is_left_untouched(backend):
    X = untidy(np.arange(12.0).reshape(3, 4))
    data, indices = X.data.copy(), X.indices.copy()
    assert as_matrix(X, Context(backend)).size == 11
    assert np.array_equal(X.data, data) and np.array_equal(X.indices, indices)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("m", [1, 6])
def test_residual_of_few_coefficients_on_long_rows(backend, form, m):
    r = np.random.default_rng(0)
    X, c, y, s = r.integers(-9, 9, (m, 1501)) * 1.0, r.normal(size=1501), *r.random((2, m))
    w = r.normal(size=1501) * (np.arange(1501) % 50 == 0)
    with Context(backend) as context:
        residual, gradient = as_matrix(FORMS[form](X), context).residual(w, y, s, c)
    assert_allclose(residual, y - (X - c) @ w, atol=1e-10)
    assert_allclose(gradient, (s * residual) @ (X - c), atol=1e-9)
