import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from benchmarks.datasets import made
from fastsearch import Loss, SGDClassifier, SGDRegressor
from fastsearch.data.rows import Rows
from fastsearch.data.samples import as_matrix
from fastsearch.problems.row_loss import row_loss
from fastsearch.runtime.context import Context
from fastsearch.solvers.sgd.rates import Schedule

M = 2000
FIVE_EPOCHS = {"max_iter": 5, "tol": None, "random_state": 0}
SQUARED = Loss(lambda y, p: (p - y) ** 2 / 2, lambda y, p: p - y)


@pytest.fixture(params=["dense", "sparse"])
def data(request):
    if request.param == "dense":
        return made(M, 100, 30, classes=True)
    rng = np.random.default_rng(0)
    X = sparse.random_array((M, 20_000), density=0.005, format="csr", random_state=rng)
    return X, np.sign(X @ rng.standard_normal(20_000))


@pytest.fixture
def pieces(data, backend):
    """An iterate, the arguments by which it reads every row, and a loss."""
    (X, y), context = data, Context(backend)
    rows, n = Rows(as_matrix(X, context)), X.shape[1]
    h = np.linspace(1, 2, n)
    iterate = context.kernels.stochastic.Iterate(np.zeros(n), 0.0, h, np.zeros(n), rows.sparse)
    order = rows.shuffled(np.arange(M), 0)
    return iterate, rows.reader(y, np.ones(M))(order), row_loss("log_loss", 0, context.kernels)


def test_descend(benchmark, pieces, data):
    iterate, arguments, loss = pieces
    benchmark(iterate.descend, *arguments, loss, Schedule(1e-3), 1.0, 1.0, 1)
    iterate.settle()
    X, y = data
    assert np.mean(y * (X @ iterate.coef) > 0) > 0.8


def test_sum_gradients(benchmark, pieces, data):
    iterate, arguments, loss = pieces
    X, y = data

    def gradient():
        out = np.zeros((2, X.shape[1] + 11))
        iterate.sum_gradients(*arguments, loss, out)
        return out[:, : X.shape[1]].sum(axis=0)

    assert_allclose(benchmark(gradient), X.T @ y / -2, atol=1e-9)


def test_norms(benchmark, pieces, data):
    iterate, arguments, _ = pieces
    X, out = data[0], np.empty(M)
    benchmark(iterate.norms, *arguments, out)
    assert_allclose(np.sort(out), np.sort(X**2 @ (1 / np.linspace(1, 2, X.shape[1]))))


def test_shuffle(benchmark, kernels):
    order = np.arange(50_000)
    benchmark(kernels.stochastic.shuffle, order, 0)
    assert np.mean(np.diff(order) == 1) < 0.01 and np.array_equal(np.sort(order), np.arange(50_000))


def test_classifier(benchmark, data, backend):
    model = SGDClassifier("log_loss", backend=backend, **FIVE_EPOCHS)
    assert benchmark(model.fit, *data).score(*data) > 0.85


@pytest.mark.parametrize("loss", ["squared_error", SQUARED], ids=["built-in", "user"])
def test_a_users_loss(benchmark, backend, loss):
    X, y = made(M, 100, 30)
    model = SGDRegressor(loss, backend=backend, **FIVE_EPOCHS).fit(X, y)
    assert benchmark(model.fit, X, y).score(X, y) > 0.85
