"""The inner loops against scikit-learn's pairwise kernels, and against their NumPy forms."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from fastsearch.problems.kernel.cache import CachedMatrix
from fastsearch.problems.kernel.dual import Dual, Norm
from fastsearch.problems.kernel.functions import Kernel
from fastsearch.runtime.context import Context


@given(
    m=st.integers(1, 150) | st.just(700),
    width=st.integers(1, 140) | st.just(600),
    n=st.integers(1, 40) | st.just(400),
    name=st.sampled_from(["linear", "poly", "rbf", "sigmoid"]),
    storage=st.sampled_from(["dense", "sparse"]),
    precision=st.sampled_from(["exact", "fast", "cached"]),
)
def test_products_and_blocks(backend, m, width, n, name, storage, precision):
    rng = np.random.default_rng([m, width, n])
    X = rng.normal(size=(m, n))
    X = X if storage == "dense" else sparse.csr_array(X * (X > 1.3))
    X *= min(1, (40 / n) ** 0.5)
    rows, cols, coef = rng.permutation(m), rng.permutation(m)[:width], rng.normal(size=width)[:m]
    expected = pairwise_kernels(X, X[cols], name, filter_params=True, gamma=0.1, coef0=0.5)
    error = (1e-5 if precision == "fast" else 1e-12) * max(abs(expected).max(), 1)
    with Context(backend, 2) as context:
        K = Kernel(name, 0.1, 3, 0.5).matrix(X, X, context)
        K = {"exact": K, "fast": K.fast, "cached": CachedMatrix(K, rows, 8 * m * 20)}[precision]
        K.keep(cols, cols >= 0)
        K.focus(rows[::3])
        assert_allclose(K.product(rows, cols, coef), expected[rows] @ coef, atol=error)
        assert_allclose(K.square(cols)[:, : len(cols)], expected[cols], atol=error)


@pytest.mark.parametrize("epsilon", [0.0, 0.2])
@pytest.mark.parametrize("relaxation", [1.0, 1.4])
@pytest.mark.parametrize("m", [2, 7, 70])
def test_both_builds_take_the_same_steps(m, relaxation, epsilon):
    rng = np.random.default_rng(m)
    X, y, bound = rng.normal(size=(m, 3)), rng.normal(size=m), rng.random(m)
    found = []
    for backend, lazy in product(("compiled", "numpy"), (False, True)):
        context = Context(backend)
        dual = Dual.at_zero(np.arange(m), y, -bound, bound, context.kernels, epsilon=epsilon)
        block = Kernel("rbf", 0.3).matrix(X, X, context).block(dual.ids, lazy)
        dual.descend(block, dual.survey(), 1e-9, 4, relaxation)
        assert_allclose(dual.residual, y - rbf_kernel(X, gamma=0.3) @ dual.beta, atol=1e-14)
        survey = dual.survey()
        found.append(np.r_[dual.beta, dual.slopes(survey).ravel(), survey, dual.gap(survey)])
    assert_allclose(found, [found[0]] * 4, atol=1e-13)


@pytest.mark.parametrize("radius", [3.0, 1e3])
@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("precision", ["exact", "fast"])
def test_steps_keep_to_a_bounded_norm(backend, name, precision, radius):
    rng = np.random.default_rng(0)
    X, y, bound = rng.normal(size=(40, 3)), rng.normal(size=40), rng.random(40)
    context = Context(backend)
    terms = {"norm": Norm.BOUNDED, "radius": radius}
    dual = Dual.at_zero(np.arange(40), y, -bound, bound, context.kernels, **terms)
    K = Kernel(name, 0.1, 3, 0.5).matrix(X, X, context)
    block = (K.fast if precision == "fast" else K).block(dual.ids, lazy=True)
    dual.descend(block, dual.survey(), 1e-4, 10**4)
    values = pairwise_kernels(X, X, name, filter_params=True, gamma=0.1, coef0=0.5)
    assert_allclose(dual.residual, y - values @ dual.beta, atol=1e-5)
    assert abs(dual.beta).sum() + dual.slack == pytest.approx(radius)
    assert dual.survey().violation < 1.1e-4 and (dual.slack > 0) == (radius > 40)


def test_outlying_rows_keep_their_distances_in_float32(backend):
    X = np.random.default_rng(0).normal(size=(50, 4))
    X[:6] += 100
    K = Kernel("rbf", 0.3).matrix(X, X, Context(backend)).fast
    assert K.dtype == np.float32
    assert_allclose(K.square(np.arange(50))[:, :50], rbf_kernel(X, gamma=0.3), atol=1e-5)


def test_sums_of_16_bit_values(backend):
    kernels = Context(backend).kernels
    rng = np.random.default_rng(0)
    values, coef = rng.random((11, 101), np.float32), rng.normal(size=9)
    values[0, 3:5] = 0, 1.00002
    stored, sums = np.empty(values.shape, np.uint16), np.zeros(98)
    kernels.stored.quantise(values, stored)
    kernels.stored.quantised_sum(stored, np.arange(9), coef, 3, sums)
    assert_allclose(sums, coef @ values[:9, 3:], atol=5e-5)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_whole_matrix_serves_blocks_and_products(backend, storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 30)) * (rng.random((700, 30)) < 0.2)
    ids = rng.permutation(700)[:603]
    some, coef, expected = ids[::50].copy(), rng.normal(size=13), rbf_kernel(X, gamma=0.1)
    with Context(backend, 2) as context:
        Z = storage(X)
        K = Kernel("rbf", 0.1).matrix(Z, Z, context).whole(ids)
        assert_allclose(K.block(ids).values[:, :603], expected[np.ix_(ids, ids)], atol=1e-13)
        assert_allclose(K.product(ids, some, coef), expected[np.ix_(ids, some)] @ coef, atol=1e-13)
        dual = Dual.at_zero(some, coef, -1.0, np.ones(13), context.kernels)
        dual.descend(K.block(some), dual.survey(), 1e-9, 1000)
    assert_allclose(dual.residual, coef - expected[np.ix_(some, some)] @ dual.beta, atol=1e-13)
    assert dual.survey().violation < 2e-9
