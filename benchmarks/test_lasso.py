"""The matrix kernels, the coordinate kernels and whole Lasso fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastsearch
from benchmarks.datasets import made
from fastsearch.data.blocks import column_block
from fastsearch.data.samples import as_matrix
from fastsearch.penalties.elastic_net import elastic_net
from fastsearch.runtime.context import Context
from fastsearch.solvers.quadratic.gram import GramQuadratic
from fastsearch.solvers.quadratic.sweeps import SweptQuadratic

X, y = made(500, 2000, 40)
(m, n), ALPHA = X.shape, np.abs(X.T @ y).max() / len(y) / 20
STORAGES = {
    "C": X,
    "F": np.asfortranarray(X),
    "csr": sparse.csr_array(X * (np.abs(X) > 1.5)),
    "csc": sparse.csc_array(X * (np.abs(X) > 1.5)),
}
ONES, WINDOW = np.ones(n), np.ones((m, 16))
PASSES = {  # Each pass, and its result on the dense array D.
    "matvec": (lambda A: A.matvec(ONES), lambda D: D @ ONES),
    "rmatvec": (lambda A: A.rmatvec(y), lambda D: y @ D),
    "window": (lambda A: A.rmatvec(WINDOW), lambda D: D.T @ WINDOW),
    "residual": (lambda A: A.residual(ONES, y, ONES[:m])[1], lambda D: (y - D @ ONES) @ D),
    "moments": (lambda A: A.moments(ONES[:m], y).squares, lambda D: m * D.var(axis=0)),
    "gram": (
        lambda A: A.gram(ONES[:m], np.arange(500), ONES, ONES, np.float32),
        lambda D: (D[:, :500] - 1).T @ (D[:, :500] - 1),
    ),
    "inspect": (lambda A: as_matrix(A.array, A.context).shape, np.shape),
}


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", PASSES)
def test_pass_over_x(benchmark, backend, storage, name):
    timed, expected = PASSES[name]
    with Context(backend) as context:
        result = benchmark(timed, as_matrix(STORAGES[storage], context))
    dense = sparse.csr_array(STORAGES[storage]).toarray()
    assert_allclose(result, expected(dense), rtol=1e-5, atol=1e-8)


def test_gram_descent(benchmark, backend):
    H, g, penalty = X[:, :300].T @ X[:, :300] / m, y @ X[:, :300] / m, elastic_net(300, 1)

    def solve():
        quadratic = GramQuadratic(H, Context(backend))
        return quadratic.minimize(np.zeros(300), g.copy(), penalty.times(ALPHA), 1e-9)

    assert benchmark(solve)


def test_sparse_sweeps(benchmark, backend):
    A, penalty = as_matrix(STORAGES["csc"], Context(backend)), elastic_net(300, 1).times(ALPHA)
    block = column_block(A, np.zeros(n), ONES, np.float32)
    block.extend(np.arange(300))
    quadratic = SweptQuadratic(block, np.full(m, 1 / m), centred=False)
    g = A.rmatvec(y)[:300] / m
    assert benchmark(lambda: quadratic.minimize(np.zeros(300), g.copy(), penalty, 1e-4))


def test_excess(benchmark, kernels):
    G = X.T @ WINDOW
    excess = benchmark(kernels.elastic_net.excess, G, ONES[:16], elastic_net(n, 1).terms)
    assert_allclose(excess, np.abs(G).max(axis=1) - 1)


@pytest.mark.parametrize("storage", STORAGES)
def test_lasso_fit(benchmark, backend, storage):
    model = fastsearch.Lasso(ALPHA, backend=backend)
    assert benchmark(model.fit, STORAGES[storage], y).certificate_.converged


def test_lasso_path(benchmark, backend):
    path = benchmark(fastsearch.lasso_path, STORAGES["F"], y, alphas=30, eps=0.05, backend=backend)
    last = fastsearch.Lasso(path[0][-1], fit_intercept=False).fit(X, y)
    assert_allclose(path[1][:, -1], last.coef_, atol=1e-2)


def test_lasso_cv(benchmark, backend):
    model = fastsearch.LassoCV(alphas=30, backend=backend)
    assert benchmark(model.fit, X[:, :100], y).certificate_.converged
