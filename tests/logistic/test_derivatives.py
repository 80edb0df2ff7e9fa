"""The losses, their conjugates and the gap's kernels, against differences and definitions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from fastsearch.data.samples import Samples, as_matrix
from fastsearch.kernels import select
from fastsearch.problems.logistic import Logistic, Softmax
from fastsearch.problems.penalty import Penalty
from fastsearch.problems.smooth.hessian import hessian, hessian_product
from fastsearch.problems.smooth.objective import Objective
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
    (z, y, s), kernels = rows(loss, 37, size), select(backend)
    slope, curvature = np.empty_like(z), np.empty_like(z)
    value = loss.derivatives(kernels, z, y, s, slope, curvature)
    full = z if loss.outputs else np.c_[0 * z, z]
    logs = full - logsumexp(full, axis=1, keepdims=True)
    assert value == pytest.approx(-s @ logs[np.arange(37), y], rel=1e-13)
    residual = s[:, None] * (np.exp(logs) - np.eye(full.shape[1])[y])
    np.testing.assert_allclose(slope, residual if loss.outputs else residual[:, 1], atol=1e-13)
    assert (curvature >= 0).all() and (s * (1 + 1e-15) >= curvature.T).all()
    assert value + loss.conjugate(kernels, slope, y, s) == pytest.approx(
        np.vdot(slope, z), abs=1e-9
    )
    assert (
        loss.conjugate(kernels, -slope, y, s) == loss.conjugate(kernels, 9 * slope, y, s) == np.inf
    )


@pytest.mark.parametrize("loss", [Logistic(), Softmax(2)])
def test_a_tiny_loss_keeps_its_digits(backend, loss):
    z = np.array([[0, 200.0]] if loss.outputs else [200.0])
    value = loss.derivatives(select(backend), z, np.array([1]), np.ones(1), 0 * z, 0 * z)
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
        bend = (above.gradient - below.gradient) / 2e-5
        np.testing.assert_allclose(hessian_product(objective, point, d), bend, atol=1e-8 * m)
        if m < 100:
            H = hessian(replace(objective, norms=np.ones(31)), point, np.arange(31))
            np.testing.assert_allclose(H @ d.ravel(), bend.ravel(), atol=1e-8 * m)


def test_the_penalty_gap_is_the_worst_over_its_interval(backend):
    r, slack = np.random.default_rng(2), select(backend).slack
    w, g = r.normal(size=(2, 12, 3)) * (r.random((2, 12, 3)) < 0.6)
    l1, l2, norms = np.tile([0, 0.5, 0.7], 4), np.tile([2, 0, 0.3], 4), r.random(12)
    error, h = np.array([0, 0.1, 0.2]), Penalty(l1[:, None, None], l2[:, None, None])
    t = slack.feasible_scale(g, l1, l2, norms, error) * (1 - 1e-15)
    ends = [t * (sign * np.outer(norms, error) - g)[..., None] for sign in (-1, 1)]
    gap, violation = slack.penalty_gap(w, g, l1, l2, norms, error, t)
    assert gap == pytest.approx(np.maximum(*(h.gap(w[..., None], v) for v in ends)).sum())
    assert violation == pytest.approx(h.violation(w[..., None], -g[..., None]).max())
    assert any(np.isinf(h.conjugate(1.001 * v)).any() for v in ends)
