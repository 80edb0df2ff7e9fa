"""Linear models on a read-only memory map."""

import mmap
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

import fastsearch as fs
from fastsearch.data.dense import is_mapped

M, N = 160_000, 250
MODELS = [
    fs.Lasso(0.05),
    fs.LassoCV(alphas=5, eps=0.1, cv=2),
    fs.LinearRegression(),
    fs.Ridge(),
    fs.LogisticRegression(C=0.01),
    fs.LogisticRegression(C=0.002, l1_ratio=1),
    fs.LinearSVC(C=0.001),
    fs.SGDRegressor(max_iter=2, tol=None, random_state=0),
    fs.SGDClassifier(max_iter=2, tol=None, random_state=0),
]


@pytest.fixture(scope="module", params=["C", "F"])
def mapped(request, tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("mapped") / "X.npy"
    X = rng.random((M, N))
    np.save(path, np.asarray(X, order=request.param))
    yield np.load(path, mmap_mode="r"), X[:, :10].sum(axis=1) - 5 + rng.standard_normal(M) / 3
    path.unlink()


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_extra_memory_is_a_tenth_of_x_and_a_few_vectors(mapped, model):
    (X, y), model = mapped, clone(model).set_params(n_jobs=2)
    y = y > 0 if is_classifier(model) else y
    clone(model).fit(X[:100, :5], y[:100])  # Imports are no part of a fit's memory.
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    vectors = 24 if is_classifier(model) else 12
    assert peak < X.nbytes / 10 + 8 * vectors * (M + N)
    assert_allclose(fs.certify(model, X, y).primal, model.certificate_.primal, rtol=1e-8)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_one_pass_of_prediction_finds_a_bad_entry_in_an_unused_column(
    order, value, targets, backend
):
    X = np.asarray(np.random.default_rng(0).random((40, 9)), order=order)
    model = fs.Lasso(1e6, backend=backend).fit(X, np.ones((40, *targets)))
    X[7, 3] = value
    with pytest.raises(ValueError, match="row 7, column 3"):
        model.predict(X)


def test_a_map_is_known_however_it_became_an_array():
    pages = mmap.mmap(-1, 64)
    assert is_mapped(np.frombuffer(pages).reshape(2, 4).T)
    assert is_mapped(np.ndarray((2, 4), buffer=pages)[1:])
    assert not is_mapped(np.frombuffer(memoryview(bytes(64))))


def test_a_wide_map_is_solved_without_its_gram_matrix(tmp_path):
    X = np.random.default_rng(0).standard_normal((1100, 4000))
    np.save(tmp_path / "X.npy", X)
    model = fs.Ridge(tol=1e-14).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), X[:, 0])
    assert model.solver_ == "cg"
    assert_allclose(model.coef_, fs.Ridge().fit(X, X[:, 0]).coef_, atol=1e-6)


CAPPED = """
import re, resource, sys, numpy as np, pytest, fastsearch as fs
X = np.load(sys.argv[1], mmap_mode="r")
y = np.array(X[:, 0])
models = fs.Lasso(0.01, n_jobs=2), fs.Ridge(n_jobs=2), fs.LogisticRegression(C=0.01, n_jobs=2)
for model in models:
    model.fit(X[:3000], y[:3000] > 0.5)  # Load the libraries, and start their threads.
used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 4,) * 2)
pytest.raises(MemoryError, np.array, X)
for model in models:
    assert model.fit(X, y > 0.5).score(X, y > 0.5) > 0.7
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux applies the cap to all memory")
def test_a_file_four_times_the_memory_that_is_left(mapped):
    subprocess.run([sys.executable, "-c", CAPPED, mapped[0].filename], check=True)
