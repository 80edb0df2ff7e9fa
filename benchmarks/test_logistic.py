"""Logistic regression's kernels, and whole fits by each route."""

import numpy as np
import pytest
from scipy import sparse

import fastsearch
from benchmarks import datasets
from fastsearch.data.blocks import column_block
from fastsearch.data.samples import Samples, as_matrix
from fastsearch.losses.logistic import Logistic, Softmax
from fastsearch.problems.smooth.hessian import hessian_product
from fastsearch.problems.smooth.objective import Objective
from fastsearch.problems.smooth.rough import rough_product
from fastsearch.runtime.context import Context

LOSSES = pytest.mark.parametrize("loss", [Logistic(), Softmax(10)], ids=["binary", "softmax"])
M, K = 2000, 200  # A working set's rows and columns.
TALL = datasets.made(50_000, 50, 20, classes=True)
WIDE = datasets.made(500, 3000, 30, classes=True)
FITS = {
    "cholesky": (TALL, {"solver": "newton"}),
    "cg": (WIDE, {"solver": "cg"}),
    "gradient": (TALL, {"solver": "gradient"}),
    "l1-gram": (TALL, {"l1_ratio": 1}),
    "l1-sweeps": (WIDE, {"l1_ratio": 1, "C": 0.1}),
    "multinomial": ((TALL[0][:5000], TALL[0][:5000, :10].argmax(axis=1)), {}),
}


def expansion(backend, loss):
    z = np.random.default_rng(0).normal(size=(50_000, *loss.outputs))
    X = as_matrix(np.ones((len(z), 1)), Context(backend))
    return loss.expand(Samples(X, np.arange(len(z)) % 2, np.ones(len(z))), z)


@LOSSES
def test_derivatives(benchmark, backend, loss):
    at = expansion(backend, loss)
    assert benchmark(loss.derivatives, at, at.scores, at.slope, at.curvature) > 0


@LOSSES
def test_conjugate(benchmark, backend, loss):
    at = expansion(backend, loss)
    assert benchmark(loss.fenchel_gap, at, at.slope) == pytest.approx(0, abs=1e-6)


def test_softmax_hessian_product(benchmark, backend):
    at = expansion(backend, Softmax(10))
    product = benchmark(lambda: Softmax(10).hessian_product(at, at.scores.copy()))
    assert product.any() and abs(product.sum(axis=1)).max() < 1e-12


def objective_on(loss, context):
    X, y = TALL[0], np.arange(len(TALL[0])) % 2
    return Objective.of(Samples(as_matrix(X, context), y, np.ones(len(y))), loss, True)[0]


@LOSSES
def test_fused_pass(benchmark, backend, loss):
    with Context(backend) as context:
        objective = objective_on(loss, context)
        assert benchmark(objective.at, objective.zeros() + 0.1).loss > 0


def test_sample_and_rough_product(benchmark, backend):
    with Context(backend) as context:
        objective = objective_on(Softmax(10), context)
        point, d = objective.at(objective.zeros()), np.eye(*objective.zeros().shape)
        product = benchmark(lambda: rough_product(objective, point, len(TALL[0]), 0.5)(d))
        exact = hessian_product(objective, point, d)
    assert np.linalg.norm(product - exact) < 0.1 * np.linalg.norm(exact)


def test_gap(benchmark, kernels):
    w, g = np.random.default_rng(0).normal(size=(2, 100_000, 1))
    ones, slack = np.ones(len(w)), kernels.slack

    def gap():
        return slack.ridge_gap(w, g, ones, ones, slack.dual_squares(g, ones) * 1e-15)[0]

    assert benchmark(gap) == pytest.approx(((w + g) ** 2).sum() / 2)


@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_gather_weigh_and_multiply(benchmark, backend, storage):
    X, j = datasets.made(M, 5 * K, 10)[0], 5 * np.arange(K)
    X *= abs(X) > 1.5
    A = as_matrix(X if storage == "dense" else sparse.csr_array(X), Context(backend))

    def round_of_one_step():
        block = column_block(A, np.zeros(5 * K), np.ones(5 * K), np.float32)
        block.extend(j)
        block.reweight(np.ones(M))
        return block.rmatvec(block.matvec(np.ones(K)))

    expected = X[:, j].T @ X[:, j].sum(axis=1)
    np.testing.assert_allclose(benchmark(round_of_one_step), expected, atol=1e-2)


def test_dual_epoch(benchmark, kernels, news):
    X, y = news[0], (news[1] > 0) * 1
    rows = X.data, X.indices, X.indptr, np.arange(2000), np.full(len(y), 10.0), 0.02
    start = lambda: (np.eye(2)[y], np.zeros((X.shape[1] + 1, 1), np.float32))  # noqa: E731
    assert benchmark(lambda: kernels.dual_logistic.ascend(*rows, *start())) > 0


@pytest.mark.parametrize("size", [1, 5], ids=["columns", "groups"])
def test_path(benchmark, size):
    X, y = WIDE
    options = {"feature_groups": np.arange(X.shape[1]) // size} if size > 1 else {}
    path = benchmark(fastsearch.glm_path, X, y > 0, "binomial", 30, eps=0.1, **options)
    assert all(proof.converged for proof in path.certificates)


@pytest.mark.parametrize("case", FITS)
def test_fit(benchmark, backend, case):
    data, options = FITS[case]
    model = fastsearch.LogisticRegression(**options, backend=backend)
    assert benchmark(model.fit, *data).certificate_.converged


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_fit_text(benchmark, backend, news, l1_ratio):
    model = fastsearch.LogisticRegression(l1_ratio=l1_ratio, backend=backend)
    assert benchmark(model.fit, news[0][:3000], news[1][:3000]).certificate_.converged


def test_cross_validation(benchmark, backend):
    model = fastsearch.LogisticRegressionCV(Cs=5, l1_ratios=[0.5], cv=3, backend=backend)
    assert benchmark(model.fit, *datasets.made(72, 2000, 10, classes=True)).certificate_.converged
