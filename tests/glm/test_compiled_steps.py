"""The compiled loop of proximal Newton steps, on every way that it shares out its work."""

import numpy as np
import pytest

from fastsearch import GLM, glm_path
from fastsearch.losses.tweedie import TweedieLog
from fastsearch.solvers import tuning
from fastsearch.solvers.newton.proximal import ProximalNewton
from tests.glm.problems import kkt_residual, made
from tests.glm.test_paths import assert_optimal

FAMILIES = ["binomial", "poisson", "cox"]


@pytest.fixture
def shared(monkeypatch):
    """Small problems take the ways of large ones: float32, and a part for each thread."""
    for name in "SMALL_ENTRIES", "PART_ROWS", "PART_ENTRIES", "SHARED_LOSS_ROWS":
        monkeypatch.setattr(tuning, name, 1)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("m, n, n_jobs", [(37, 90, 5), (150, 70, 2), (1100, 13, 1), (2100, 9, 3)])
def test_compiled_steps_alone_solve_a_path(family, m, n, n_jobs, shared, monkeypatch):
    monkeypatch.delattr(ProximalNewton, "_by_steps")
    X, y = made(family, m, n)
    options = {"sample_weight": np.arange(m) % 3 * 1.0, "offset": X[:, 5] / 4}
    settings = {"alphas": 20, "eps": 0.05, "n_jobs": n_jobs, "backend": "compiled", "tol": 1e-10}
    path = glm_path(X, y, family, **settings, **options)
    assert_optimal(path, X, y, **options)
    np.testing.assert_array_equal(path.coefs, glm_path(X, y, family, **settings, **options).coefs)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_path_goes_on_where_the_gram_matrix_would_be_too_large(backend, family, monkeypatch):
    monkeypatch.setattr(tuning, "LARGEST_PROXIMAL_GRAM", 8)
    X, y = made(family, 80, 25)
    path = glm_path(X, y, family, alphas=8, eps=0.02, tol=1e-11, backend=backend)
    assert np.count_nonzero(path.coefs[-1]) > 8
    assert_optimal(path, X, y)


def test_compiled_steps_on_float32_columns_reach_float64_digits(shared):
    X, y = made("poisson", 200, 30)
    X = X * np.pi
    model = GLM("poisson", 0.01, 1.0, tol=1e-13, n_jobs=2, backend="compiled").fit(X, y)
    assert kkt_residual("poisson", X, y, model.coef_, model.intercept_, 0.01) < 1e-10


def test_an_interrupt_within_a_part_of_the_compiled_steps_ends_the_fit(shared, monkeypatch):
    X, y = made("poisson", 200, 30)
    derivatives = TweedieLog.derivatives

    def interrupted(self, rows, z, *out):
        if len(z) < len(y):
            raise KeyboardInterrupt
        return derivatives(self, rows, z, *out)

    monkeypatch.setattr(TweedieLog, "derivatives", interrupted)
    with pytest.raises(KeyboardInterrupt):
        glm_path(X, y, "poisson", n_jobs=2, backend="compiled")
