"""The kernel machines: their inner loops, and whole fits."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from benchmarks.datasets import made, rings
from fastsearch import SVC, SVCCV, SVR
from fastsearch.problems.kernel.cache import CachedMatrix
from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.functions import Kernel
from fastsearch.runtime.context import Context

X, y = rings(4000, 50)
ROWS, COLS, COEF = np.arange(4000), np.arange(512), np.ones(512)


def dual_of(rows, kernels):
    ends = 10 * y[rows]
    return Dual.at_zero(rows, y[rows], ends.clip(max=0), ends.clip(0), kernels)


@pytest.fixture
def one_thread(backend):
    with Context(backend) as context:
        yield lambda points: Kernel("rbf", 0.02).matrix(points, points, context)


def test_product_float32(benchmark, one_thread):
    benchmark(one_thread(X).fast.product, ROWS, COLS, COEF)


def test_product_float64(benchmark, one_thread):
    benchmark(one_thread(X).product, ROWS, COLS, COEF)


def test_product_sparse(benchmark, one_thread):
    benchmark(one_thread(sparse.csr_array(X * (X > 1.3))).fast.product, ROWS, COLS, COEF)


def test_product_cached(benchmark, one_thread):
    K = CachedMatrix(one_thread(X).fast, ROWS, 2**24)
    K.product(ROWS, COLS, COEF)
    benchmark(K.product, ROWS, COLS, COEF)


def test_block(benchmark, one_thread):
    benchmark(one_thread(X).fast.square, COLS)


def test_smo_steps(benchmark, one_thread, kernels):
    block = one_thread(X).fast.block(COLS)

    def steps():
        dual = dual_of(COLS, kernels)
        return dual.descend(block, dual.survey(), 1e-3, 100)

    assert benchmark(steps) == 100


def test_survey(benchmark, kernels):
    dual = dual_of(ROWS, kernels)
    survey = dual.survey()
    benchmark(lambda: (dual.survey(), dual.slopes(survey), dual.gap(survey)))


def test_svc_fit(benchmark, backend):
    benchmark.pedantic(SVC(C=10, backend=backend).fit, (X, y), rounds=3)


def test_svr_fit(benchmark, backend):
    benchmark.pedantic(SVR(backend=backend).fit, made(2000, 20, 5), rounds=3)


def test_svc_predict(benchmark, backend):
    benchmark(SVC(C=10).fit(X, y).set_params(backend=backend).predict, X)


@pytest.mark.parametrize("search", ["SVCCV", "GridSearchCV"])
def test_grid_search(benchmark, search):
    Cs, gammas = [0.1, 1, 10, 100, 1000], [0.005, 0.02, 0.08]
    ours, grid = SVCCV(Cs=Cs, gammas=gammas), GridSearchCV(SVC(), {"C": Cs, "gamma": gammas})
    benchmark.pedantic((ours if search == "SVCCV" else grid).fit, (X[:2000], y[:2000]))
