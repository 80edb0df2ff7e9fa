"""The hinge kernels and whole fits of the linear SVM."""

import numpy as np
import pytest
from scipy import sparse

import fastsearch
from benchmarks.datasets import made
from fastsearch.kernels.reference import hinge as reference

X, y = made(20_000, 50, 20, classes=True)
WIDE = sparse.random_array(
    (1000, 20_000), density=0.005, format="csr", random_state=np.random.default_rng(0)
)
LINES = WIDE.data, WIDE.indices, WIDE.indptr, np.empty(0)
SLACK, COSTS = 1 - y * X[:, 0], np.ones(len(y))
KINDS = {"hinge": {"loss": "hinge"}, "squared": {}, "l1": {"penalty": "l1"}}
SUMS = {
    "totals": (SLACK, COSTS / 2, COSTS, False),
    "respond": (SLACK, COSTS / 2, COSTS, COSTS, y, COSTS, np.empty((4, len(y)))),
    "slope": (SLACK, COSTS, COSTS, y, 0.5),
}


@pytest.mark.parametrize("name", SUMS)
def test_pass_over_rows(benchmark, kernels, name):
    found = benchmark(getattr(kernels.hinge, name), *SUMS[name])
    written = SUMS["respond"][-1].copy()
    expected = getattr(reference, name)(*SUMS[name])
    assert np.allclose(found or written, expected or SUMS["respond"][-1])


@pytest.mark.parametrize("K", [1, 16])
def test_sweep(benchmark, kernels, K):
    m, n = WIDE.shape
    squares = WIDE.power(2).sum(axis=1)
    settings = np.array([0, 1, 2, np.inf, 0, 1])
    problem = squares, np.ones(m), np.outer(y[:m], np.ones(K)), 0, settings, np.arange(m)

    def sweep():
        a, W = np.zeros((m, K)), np.zeros((n, K))
        kernels.dual_ascent.ascend(*LINES, *problem, 0, 0, 0, a, W, np.zeros((4, K)), np.ones(m))
        return a[:, 0], W[:, 0]

    a, w = benchmark(sweep)
    assert a.any() and np.allclose(w, (a * y[:m]) @ WIDE)


def test_small_newton(benchmark, kernels):
    problem, log = (
        (X[:2000], np.zeros(50), y[:2000], COSTS[:2000], COSTS[:2000], True, 1e-4),
        np.empty((50, 2)),
    )
    assert benchmark(lambda: kernels.squared_hinge.newton(*problem, np.zeros(51), log)) > 0


@pytest.mark.parametrize("kind", KINDS)
def test_tall_fit(benchmark, backend, kind):
    model = fastsearch.LinearSVC(**KINDS[kind], backend=backend)
    assert benchmark(model.fit, X, y).certificate_.converged


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_wide_fit(benchmark, backend, loss):
    model = fastsearch.LinearSVC(loss=loss, backend=backend)
    assert benchmark(model.fit, WIDE, y[:1000]).certificate_.converged
