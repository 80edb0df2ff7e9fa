"""The descent loop by itself, on objectives whose minima are known in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsearch import InverseTime
from fastsearch.problems.certificate import from_gap
from fastsearch.runtime.context import Context, History
from fastsearch.solvers.first_order import descend

CURVATURE, TARGET = np.array([1.0, 4.0, 90.0]), np.array([1.0, -2.0, 0.001])


def run(rate, max_iter, l1=0.0, max_time=None):
    """Minimise 1 + CURVATURE (w - TARGET)^2 / 2 + l1 |w|; the gap is the true one."""
    best = np.sign(TARGET) * np.maximum(abs(TARGET) - l1 / CURVATURE, 0)

    def objective(w):
        return 1 + CURVATURE @ (w - TARGET) ** 2 / 2 + l1 * abs(w).sum()

    def evaluate(w):
        gradient = CURVATURE * (w - TARGET) + l1 * np.sign(w)
        return gradient, from_gap(objective(w), objective(w) - objective(best), 0, 1e-10)

    history = History(Context(max_time=max_time))
    answer = descend(evaluate, np.zeros(3), rate, lambda g: g, max_iter, history, smooth=not l1)
    return *answer, history.columns()["objective"]


@pytest.mark.parametrize("rate", [0.01, InverseTime(0.1, 9)])
def test_a_given_rate_takes_the_textbook_steps(rate):
    w = np.zeros(3)
    for t in range(1, 8):
        w = w - (0.01 if rate == 0.01 else 0.1 / (9 + t)) * CURVATURE * (w - TARGET)
    found, certificate, steps, objectives = run(rate, 7)
    assert_allclose(found, w, rtol=1e-14)
    assert steps == len(objectives) == 7
    assert "max_iter" in certificate.message


def test_the_safe_rate_converges():
    w, certificate, steps, _ = run(None, 1000)
    assert certificate.converged and steps < 100
    assert_allclose(w, TARGET, atol=1e-4)


@pytest.mark.parametrize("rate", [None, 0.003])
def test_subgradient_descent_keeps_its_best_point(rate):
    _, certificate, _, objectives = run(rate, 3000, l1=0.5)
    assert (np.diff(objectives) > 0).any()
    assert certificate.primal == min(objectives)
    assert certificate.gap < 1e-3


def test_divergence_is_named():
    assert "diverged" in run(0.1, 20)[1].message
    with pytest.raises(ValueError, match=r"diverged with learning_rate=0\.1"):
        run(0.1, 1000)


def test_no_time_leaves_the_start():
    w, certificate, steps, _ = run(None, 100, max_time=0)
    assert steps == 0 and not w.any() and "max_time" in certificate.message
