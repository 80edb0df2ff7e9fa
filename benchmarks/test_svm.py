"""The kernel machines: their inner loops, and whole fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from benchmarks.datasets import made, rings
from fastsearch import SVC, SVCCV, SVR
from fastsearch.problems.kernel.cache import CachedMatrix
from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.functions import Kernel
from fastsearch.runtime.context import Context

X, y = rings(4000, 50)
ROWS, COLS, COEF = np.arange(4000), np.arange(512), np.ones(512)


def check_product(product, points=X):
    assert_allclose(product, rbf_kernel(points, points[COLS], gamma=0.02) @ COEF, rtol=1e-4)


def dual_of(rows, kernels):
    ends = 10 * y[rows]
    return Dual.at_zero(rows, y[rows], ends.clip(max=0), ends.clip(0), kernels)


@pytest.fixture
def one_thread(backend):
    with Context(backend) as context:
        yield lambda points: Kernel("rbf", 0.02).matrix(points, points, context)


def test_product_float32(benchmark, one_thread):
    check_product(benchmark(one_thread(X).fast.product, ROWS, COLS, COEF))


def test_product_float64(benchmark, one_thread):
    check_product(benchmark(one_thread(X).product, ROWS, COLS, COEF))


def test_product_sparse(benchmark, one_thread):
    points = sparse.csr_array(X * (X > 1.3))
    check_product(benchmark(one_thread(points).fast.product, ROWS, COLS, COEF), points)


def test_product_cached(benchmark, one_thread):
    K = CachedMatrix(one_thread(X).fast, ROWS, 2**24)
    K.product(ROWS, COLS, COEF)
    check_product(benchmark(K.product, ROWS, COLS, COEF))


def test_block(benchmark, one_thread):
    block = benchmark(one_thread(X).fast.square, COLS)
    assert_allclose(block, rbf_kernel(X[COLS], gamma=0.02), rtol=1e-4)


def test_smo_steps(benchmark, one_thread, kernels):
    block = one_thread(X).fast.block(COLS)

    def steps():
        dual = dual_of(COLS, kernels)
        return dual.descend(block, dual.survey(), 1e-3, 100)

    assert benchmark(steps) == 100


def test_survey(benchmark, kernels):
    dual = dual_of(ROWS, kernels)
    survey = dual.survey()
    *_, gap = benchmark(lambda: (dual.survey(), dual.slopes(survey), dual.gap(survey)))
    assert gap == pytest.approx(10 * len(y))  # At w = 0, every row has a hinge loss of 1.


def test_svc_fit(benchmark, backend):
    model = benchmark.pedantic(SVC(C=10, backend=backend).fit, (X, y), rounds=3)
    assert model.certificate_.converged


def test_svr_fit(benchmark, backend):
    model = benchmark.pedantic(SVR(backend=backend).fit, made(2000, 20, 5), rounds=3)
    assert model.certificate_.converged


def test_svc_predict(benchmark, backend):
    model = SVC(C=10).fit(X, y).set_params(backend=backend)
    assert np.mean(benchmark(model.predict, X) == y) > 0.95


@pytest.mark.parametrize("search", ["SVCCV", "GridSearchCV"])
def test_grid_search(benchmark, search):
    Cs, gammas = [0.1, 1, 10, 100, 1000], [0.005, 0.02, 0.08]
    ours, grid = SVCCV(Cs=Cs, gammas=gammas), GridSearchCV(SVC(), {"C": Cs, "gamma": gammas})
    model = benchmark.pedantic((ours if search == "SVCCV" else grid).fit, (X[:2000], y[:2000]))
    assert model.best_score_ > 0.65
