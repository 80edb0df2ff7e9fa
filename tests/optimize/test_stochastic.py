import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from fastsearch import InverseTime, minimize_stochastic

X = np.random.default_rng(0).normal(size=(300, 3))
y = X @ [2, -1, 0.5] + 0.1 * np.random.default_rng(1).normal(size=300)


def gradient(w, i, X, y):
    return 2 * ((X[i] * w).sum() - y[i]) * X[i]


def fit(grad=gradient, data=(X, y), **settings):
    return minimize_stochastic(grad, np.zeros(3), 300, data, **{"random_state": 0} | settings)


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_the_default_rate_reaches_least_squares(batch_size, scale):
    result = fit(data=(scale * X, scale * y), batch_size=batch_size, maxiter=30)
    assert result.success
    assert_allclose(result.x, np.linalg.lstsq(X, y)[0], atol=1e-2)


def test_one_whole_batch_is_gradient_descent():
    w = np.zeros(3)
    for t in range(1, 6):
        w = w - 0.5 / (2 + t) * 2 * X.T @ (X @ w - y) / 300
    result = fit(batch_size=300, learning_rate=InverseTime(0.5, 2), maxiter=5)
    assert_allclose(result.x, w)
    assert not result.success


def test_the_rate_counts_updates_across_epochs():
    """With the rate 1 / t, descent on (x - i)^2 / 2 keeps the running mean of the samples."""
    result = minimize_stochastic(
        lambda x, i: x - i, 9, 1001, learning_rate=InverseTime(1), maxiter=3, record=True
    )
    assert_allclose(result.iterates, [[9], [500], [500], [500]])


def test_a_numba_gradient_runs_the_same_loop_compiled():
    compiled = njit(gradient)
    for batch_size in (1, 32):
        settings = {"batch_size": batch_size, "maxiter": 3}
        assert_allclose(fit(compiled, **settings).x, fit(**settings).x, rtol=1e-12)


def test_a_seed_fixes_the_answer():
    assert_array_equal(fit(maxiter=1).x, fit(maxiter=1).x)
    assert (fit(maxiter=1).x != fit(maxiter=1, random_state=1).x).all()


def test_a_random_state_is_a_seed():
    first, second = (fit(maxiter=1, random_state=np.random.RandomState(0)).x for _ in range(2))
    assert_array_equal(first, second)


def test_divergence_is_reported():
    result = fit(learning_rate=3.0)
    assert "diverged" in result.message
    assert np.isfinite(result.x).all()


def test_a_maximum_is_no_success():
    assert not minimize_stochastic(lambda x, i: -x, [0.0], 5, learning_rate=0.1).success


def test_the_time_limit():
    assert "time ran out" in fit(max_time=0.01, maxiter=10**9).message


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="grad must have shape"):
        fit(lambda w, i, X, y: 1.0)
    with pytest.raises(ValueError, match="batch_size"):
        fit(batch_size=0)
