"""Logistic regression's kernels, and whole fits by each route."""

import numpy as np
import pytest

import fastsearch
from benchmarks import datasets
from fastsearch.data.samples import Samples, as_matrix
from fastsearch.problems.logistic import Logistic, Softmax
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


def expansion(kernels, loss):
    z = np.random.default_rng(0).normal(size=(50_000, *loss.outputs))
    y, s, slope, curvature = np.arange(len(z)) % 2, np.ones(len(z)), z.copy(), z.copy()
    loss.derivatives(kernels, z, y, s, slope, curvature)
    return z, y, s, slope, curvature


@LOSSES
def test_derivatives(benchmark, kernels, loss):
    assert benchmark(loss.derivatives, kernels, *expansion(kernels, loss)) > 0


@LOSSES
def test_conjugate(benchmark, kernels, loss):
    _, y, s, slope, _ = expansion(kernels, loss)
    assert benchmark(loss.conjugate, kernels, slope, y, s) < 0


def test_softmax_bend(benchmark, kernels):
    z, *_, curvature = expansion(kernels, Softmax(10))
    assert benchmark(lambda: Softmax(10).bend(kernels, curvature, z.copy())).any()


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
        assert benchmark(lambda: rough_product(objective, point, len(TALL[0]), 0.5)(d)).any()


def test_gap(benchmark, kernels):
    w, g = np.random.default_rng(0).normal(size=(2, 100_000, 1))
    ones, slack = np.ones(len(w)), kernels.slack

    def gap():
        terms = g, ones, 0 * ones, ones, slack.dual_squares(g, ones) * 1e-9
        return slack.penalty_gap(w, *terms, slack.feasible_scale(*terms))[0]

    assert benchmark(gap) > 0


def test_gather_weigh_and_sweep(benchmark, kernels):
    X, j = datasets.made(M, 5 * K, 10)[0], np.arange(K)
    a, roots, zeros = np.empty((K, M), np.float32), np.ones(M, np.float32), np.zeros(K)

    def round_of_one_sweep():
        sums, w, u = np.empty((3, K)), np.zeros(K), np.zeros(M + 1, np.float32)
        kernels.columns.gather(X, 5 * j, zeros, zeros + M**-0.5, a)
        kernels.columns.weigh_dense(a, j, roots, roots, sums)
        problem = zeros, sums[1], sums[2], zeros + 0.1, zeros, False, 0.0
        return kernels.columns.sweep_dense(a, j, roots, j, *problem, w, u)

    assert benchmark(round_of_one_sweep) > 0


def test_weigh_sparse(benchmark, kernels, news):
    A = news[0][:2000].tocsc()
    rows, sums = np.ones((2000, 2), np.float32), np.empty((3, A.shape[1]))
    source = A.data, A.indices, A.indptr[:-1], np.ones(A.shape[1])
    target = np.empty(A.nnz, np.float32), np.empty_like(A.indices), A.indptr
    benchmark(kernels.columns.weigh_sparse, *source, rows, *target, sums)
    assert sums[1].sum() == pytest.approx(2000, rel=1e-3)


def test_dual_epoch(benchmark, kernels, news):
    X, y = news[0], (news[1] > 0) * 1
    rows = X.data, X.indices, X.indptr, np.arange(2000), np.full(len(y), 10.0), 0.02
    start = lambda: (np.eye(2)[y], np.zeros((X.shape[1] + 1, 1), np.float32))  # noqa: E731
    assert benchmark(lambda: kernels.dual_logistic.ascend(*rows, *start())) > 0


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
