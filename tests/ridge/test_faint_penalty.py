"""As alpha falls to 0, ridge regression tends to the shortest least-squares solution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastsearch import Ridge


@pytest.mark.parametrize("alpha", [1e-20, 1e-16, 1e-14, 1e-13, 1e-12, 1e-10])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.csc_array])
def test_a_faint_ridge_on_wide_data_gives_the_shortest_solution(backend, form, alpha):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 100)) * rng.uniform(0.5, 2, 100), rng.normal(size=50)
    shortest = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert_allclose(Ridge(alpha, backend=backend).fit(form(X), y).coef_, shortest, atol=1e-5)
