"""The losses, their conjugates and the gap's kernels, against differences and definitions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from fastsearch.data.samples import Samples, as_matrix
from fastsearch.kernels import select
from fastsearch.losses.logistic import Logistic, Softmax
from fastsearch.problems.smooth.hessian import hessian, hessian_product, thinned
from fastsearch.problems.smooth.objective import Objective
from fastsearch.problems.smooth.rough import rough_product
from fastsearch.runtime.context import Context
from tests.cases import STORAGES

LOSSES = pytest.mark.parametrize(
    "loss", [Logistic(), Softmax(3), Softmax(11)], ids=["2", "3", "11"]
)


def rows(loss, m, size):
    r = np.random.default_rng(0)
    z = size * r.normal(size=(m, *loss.outputs))
    return z, r.integers(0, (*loss.outputs, 2)[0], m), r.uniform(-0.3, 2, m).clip(0)


@LOSSES
@pytest.mark.parametrize("size", [0, 1, 30, 1e4])
def test_values_and_fenchel_equality(backend, loss, size):
    z, y, s = rows(loss, 37, size)
    samples = Samples(as_matrix(np.ones((37, 1)), Context(backend)), y, s)
    slope, curvature = np.empty_like(z), np.empty_like(z)
    value = loss.derivatives(samples, z, slope, curvature)
    full = z if loss.outputs else np.c_[0 * z, z]
    logs = full - logsumexp(full, axis=1, keepdims=True)
    assert value == pytest.approx(-s @ logs[np.arange(37), y], rel=1e-13)
    residual = s[:, None] * (np.exp(logs) - np.eye(full.shape[1])[y])
    np.testing.assert_allclose(slope, residual if loss.outputs else residual[:, 1], atol=1e-13)
    assert (curvature >= 0).all() and (s * (1 + 1e-15) >= curvature.T).all()
    assert value + loss.conjugate(samples, slope) == pytest.approx(np.vdot(slope, z), abs=1e-9)
    assert loss.conjugate(samples, -slope) == loss.conjugate(samples, 9 * slope) == np.inf


@pytest.mark.parametrize("loss", [Logistic(), Softmax(2)])
def test_a_tiny_loss_keeps_its_digits(backend, loss):
    z = np.array([[0, 200.0]] if loss.outputs else [200.0])
    row = Samples(as_matrix(np.ones((1, 1)), Context(backend)), np.array([1]), np.ones(1))
    value = loss.expand(row, z).value
    assert value == pytest.approx(np.exp(-200), rel=1e-13, abs=0)


@LOSSES
@pytest.mark.parametrize("storage", ["C", "F", "C32", "strided", "csr", "csc32", "csr-int64"])
@pytest.mark.parametrize("m", [41, 9001])
def test_derivatives_by_finite_differences(backend, loss, storage, m):
    r = np.random.default_rng(1)
    X = (r.normal(size=(m, 30)) * (r.random((m, 30)) < 0.3)).astype(np.float32).astype(float)
    with Context(backend, 2) as context:
        samples = Samples(as_matrix(STORAGES[storage](X), context), *rows(loss, m, 1)[1:])
        objective = Objective.of(samples, loss, fit_intercept=True)[0]
        theta, d = r.normal(size=(2, 31, *loss.outputs)) / 3
        below, point, above = (objective.at(theta + t * d) for t in (-1e-5, 0, 1e-5))
        slope = (above.loss - below.loss) / 2e-5
        assert np.vdot(point.gradient, d) == pytest.approx(slope, rel=1e-6)
        change = (above.gradient - below.gradient) / 2e-5
        np.testing.assert_allclose(hessian_product(objective, point, d), change, atol=1e-8 * m)
        if m < 100:
            H = hessian(replace(objective, norms=np.ones(31)), point, np.arange(31))
            np.testing.assert_allclose(H @ d.ravel(), change.ravel(), atol=1e-8 * m)


@pytest.mark.parametrize("storage", ["C", "F", "C32", "csr"])
@pytest.mark.parametrize(("m", "n", "K"), [(5, 1, 3), (2101, 16, 17), (43, 900, 4)])
@pytest.mark.parametrize("size", [1e-100, 1, 1e100])
def test_rough_products_are_the_hessians(backend, storage, m, n, K, size):
    r = np.random.default_rng(3)
    X, (_, y, s) = r.integers(90, 99, (m, n)).astype(float), rows(Softmax(K), m, 1)
    theta, d = r.normal(size=(2, n + 1, K))
    Z = np.c_[X - s @ X / s.sum(), np.ones(m)]
    p, dz = softmax(Z @ theta / n, axis=1), Z @ d
    expected = Z.T @ (s[:, None] * p * (dz - (p * dz).sum(axis=1, keepdims=True)))
    with Context(backend, 2) as context:
        samples = Samples(as_matrix(STORAGES[storage](X), context), y, s * size)
        objective = Objective.of(samples, Softmax(K), fit_intercept=True)[0]
        product = rough_product(objective, objective.at(theta / n), s.sum() * size, np.inf)
        np.testing.assert_allclose(product(d / size), expected, atol=1e-5 * abs(expected).max())


def test_thinning_keeps_the_heavy_rows_and_the_running_total(backend):
    weights = np.random.default_rng(4).lognormal(0, 2, 1000) * (np.arange(1000) % 3)
    kept, unit = thinned(select(backend), weights, 0.2), 5 * weights.mean()
    assert np.count_nonzero(kept) <= 200 and not kept[weights == 0].any()
    np.testing.assert_array_equal(kept[weights > unit], weights[weights > unit])
    assert abs(np.cumsum(kept - weights)).max() <= 0.5001 * unit


def test_the_ridge_gap_is_the_worst_over_its_interval(backend):
    r = np.random.default_rng(2)
    w, g = r.normal(size=(2, 12, 3))
    l2, norms, error = r.random(12) + 0.1, r.random(12), np.array([0, 0.1, 0.2])
    ends = [sign * np.outer(norms, error) - g for sign in (-1, 1)]
    fenchel = [l2[:, None] * w**2 / 2 + c**2 / (2 * l2[:, None]) - c * w for c in ends]
    gap, violation = select(backend).slack.ridge_gap(w, g, l2, norms, error)
    assert gap == pytest.approx(np.maximum(*fenchel).sum())
    assert violation == pytest.approx(abs(g + l2[:, None] * w).max())
