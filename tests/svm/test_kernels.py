"""The inner loops against scikit-learn's pairwise kernels, and against their NumPy forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from fastsearch.kernels import select
from fastsearch.problems.kernel.cache import CachedMatrix
from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.functions import Kernel
from fastsearch.runtime.context import Context


@given(
    m=st.integers(1, 150) | st.just(2100),
    width=st.integers(1, 140),
    n=st.integers(1, 40),
    name=st.sampled_from(["linear", "poly", "rbf", "sigmoid"]),
    storage=st.sampled_from(["dense", "sparse"]),
    precision=st.sampled_from(["exact", "fast", "cached"]),
)
def test_products_and_blocks(backend, m, width, n, name, storage, precision):
    rng = np.random.default_rng([m, width, n])
    X = rng.normal(size=(m, n))
    X = X if storage == "dense" else sparse.csr_array(X * (X > 1.3))
    rows, cols, coef = rng.permutation(m), rng.permutation(m)[:width], rng.normal(size=width)[:m]
    expected = pairwise_kernels(X, X[cols], name, filter_params=True, gamma=0.1, coef0=0.5)
    error = (1e-5 if precision == "fast" else 1e-12) * max(abs(expected).max(), 1)
    with Context(backend, 2) as context:
        K = Kernel(name, 0.1, 3, 0.5).matrix(X, X, context)
        K = {"exact": K, "fast": K.fast, "cached": CachedMatrix(K, rows, 8 * m * 20)}[precision]
        assert_allclose(K.product(rows, cols, coef), expected[rows] @ coef, atol=error)
        assert_allclose(K.square(cols)[:, : len(cols)], expected[cols], atol=error)


@pytest.mark.parametrize("epsilon", [0.0, 0.2])
@pytest.mark.parametrize("relaxation", [1.0, 1.4])
@pytest.mark.parametrize("m", [2, 7, 33])
def test_both_builds_take_the_same_steps(m, relaxation, epsilon):
    rng = np.random.default_rng(m)
    K, y, bound = rbf_kernel(rng.normal(size=(m, 3))), rng.normal(size=m), rng.random(m)
    found = []
    for backend in ("compiled", "numpy"):
        dual = Dual.at_zero(np.arange(m), y, -bound, bound, epsilon, select(backend))
        dual.kernels.descend(np.pad(K, [(0, 0), (0, 16)]), dual.state, epsilon, relaxation, 1e-9, 4)
        assert_allclose(dual.residual, y - K @ dual.beta, atol=1e-14)
        found.append(np.r_[dual.beta, dual.slopes().ravel(), dual.survey(), dual.gap(0.1)])
    assert_allclose(*found, atol=1e-13)
