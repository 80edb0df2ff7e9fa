import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsearch.linalg import cholesky, jittered_cholesky, pivoted_cholesky, solve_semidefinite
from fastsearch.runtime.context import Context


def gram(rows, n):
    A = np.random.default_rng(0).normal(size=(rows, n))
    return A.T @ A


@pytest.mark.parametrize("n", [1, 7, 16, 30, 67, 1100])
def test_solves_whatever_the_units(backend, n):
    units = np.geomspace(1e-60, 1e60, n)
    H, x = gram(2 * n, n), np.linspace(1, 2, n)
    scaled = H * units * units[:, None]
    with Context(backend, n_jobs=2) as context:
        factor = cholesky(np.tril(scaled), context)
    assert_allclose(factor.solve(units * (H @ x)) * units, x, rtol=1e-10)
    assert_allclose(factor.inverse() * units * units[:, None] @ H, np.eye(n), atol=1e-10)


def test_estimates_the_least_eigenvalue(backend):
    H = np.array([[1, 1 - 1e-9], [1 - 1e-9, 1]])
    assert 0.5e-9 < cholesky(H, Context(backend)).least_eigenvalue() < 2e-9
    H = gram(50, 45)
    least = np.linalg.eigvalsh(H / np.sqrt(np.outer(H.diagonal(), H.diagonal())))[0]
    assert 0.99 * least < cholesky(H, Context(backend)).least_eigenvalue() < 3 * least


@pytest.mark.parametrize("H", [[[1, 2], [2, 1]], [[1, np.nan], [np.nan, 1]], [[0, 0], [0, 1]]])
def test_refuses_what_is_not_definite(backend, H):
    assert cholesky(np.array(H, float), Context(backend)) is None
    assert jittered_cholesky(np.array(H, float), Context(backend)) is None


@pytest.mark.parametrize("single", [False, True])
def test_a_floor_leaves_out_the_later_of_dependent_variables(backend, single):
    A = np.random.default_rng(0).normal(size=(200, 41))
    A[:, 5], A[:, 33] = A[:, 0] - A[:, 2], A[:, 6:20].sum(axis=1)
    H, kept = A.T @ A, np.delete(np.arange(41), [5, 33])
    factor = cholesky(H, Context(backend), floor=1e-4, single=single)
    assert_allclose(np.flatnonzero(factor.reciprocals), kept)
    x = np.isin(np.arange(41), kept) * 1.0
    assert_allclose(factor.solve(H @ x), x, atol=1e-5 if single else 1e-13)


def test_jitter_is_no_more_than_rounding_needs():
    H = gram(5, 40)
    factor = jittered_cholesky(H)
    assert 0 < factor.jitter < 1e-11
    assert_allclose(H @ factor.solve(H[0]), H[0], atol=1e-8)


@pytest.mark.parametrize(("rank", "n"), [(0, 3), (7, 20), (100, 1100), (400, 1100)])
def test_finds_the_rank_and_the_shortest_solution(rank, n):
    A = np.random.default_rng(0).normal(size=(rank, n))
    A /= np.maximum(np.linalg.norm(A, axis=0), 1e-300)
    H, b = A.T @ A, np.cos(np.arange(n))
    with Context() as context:
        assert len(pivoted_cholesky(H, 1e-10, context).kept) == rank
        x = solve_semidefinite(H, b, context)
    inverse = np.linalg.pinv(A)
    assert_allclose(x, inverse @ (b @ inverse), atol=1e-8)


def test_stops_when_the_time_is_up():
    H = np.eye(1100)
    with Context(max_time=0) as context:
        assert jittered_cholesky(H, context) is None
        assert not solve_semidefinite(H, np.ones(1100), context).any()
