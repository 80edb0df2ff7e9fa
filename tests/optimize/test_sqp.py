import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, isotonic_regression, rosen

from benchmarks.optimize import designs
from benchmarks.optimize.hock_schittkowski import PROBLEMS
from fastsearch import minimize, solve_qp


def test_hock_and_schittkowski_in_about_as_many_values_as_slsqp():
    ratios = []
    for problem in PROBLEMS.values():
        result = minimize(**problem.arguments())
        assert result.success and result.kkt.satisfied and not result.kkt.global_optimum
        assert problem.error(result.x) < 1e-7 and problem.violation(result.x) < 1e-6
        theirs = scipy.optimize.minimize(**problem.arguments(), method="SLSQP").nfev
        ratios.append([result.nfev_search / theirs, result.nfev / theirs])
    assert (np.exp(np.log(ratios).mean(axis=0)) < [1.5, 4]).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_spring_is_designed_from_any_start(seed):
    x0 = np.random.default_rng(seed).uniform(designs.SPRING_BOUNDS.lb, designs.SPRING_BOUNDS.ub)
    result = minimize(**designs.spring(x0))
    assert result.success
    assert_allclose(result.fun, designs.SPRING_WEIGHT, rtol=1e-7)


def test_a_plain_budget_is_not_differenced_at_every_step():
    C, calls = designs.covariance(100), []
    budget = {"type": "eq", "fun": lambda w: calls.append(1) or w.sum() - 1}
    result = minimize(**designs.minimum_variance(C) | {"constraints": budget})
    expected = solve_qp(C, np.zeros(100), LinearConstraint(np.ones(100), 1, 1), Bounds(0))
    assert result.success and len(calls) < 20 * 100
    assert_allclose(result.x, expected.x, atol=1e-8)


def test_a_bidiagonal_constraint_on_thousands_of_variables():
    rng = np.random.default_rng(0)
    y, weights = np.linspace(0, 1, 4000) + 0.1 * rng.normal(size=4000), rng.uniform(1, 10, 4000)
    result = minimize(**designs.monotone_fit(y, weights))
    assert result.success
    assert_allclose(result.x, isotonic_regression(y, weights=weights).x, atol=1e-8)


def test_a_sparse_nonlinear_jacobian():
    """The nearest point on each of many circles."""
    targets = np.random.default_rng(0).normal(size=(600, 2))
    circles = NonlinearConstraint(
        lambda x: x[::2] ** 2 + x[1::2] ** 2,
        1,
        1,
        jac=lambda x: sparse.csr_array((2 * x, np.arange(1200), np.arange(0, 1201, 2))),
    )
    t = targets.ravel()
    result = minimize(
        lambda x: ((x - t) @ (x - t), 2 * (x - t)), np.ones(1200), jac=True, constraints=circles
    )
    assert result.success
    assert_allclose(result.x, (targets.T / np.hypot(*targets.T)).T.ravel(), atol=1e-6)


def test_a_start_at_which_the_linearisation_has_no_solution():
    circle = {"type": "eq", "fun": lambda x: x @ x - 1}
    result = minimize(lambda x: x.sum(), [0, 0], constraints=circle)
    assert result.success
    assert_allclose(result.x, -(0.5**0.5))


def test_repeated_nonlinear_equalities():
    rows = [{"type": "eq", "fun": lambda x, k=k: k * (x @ x - 1)} for k in (1, 3, -0.7)]
    result = minimize(lambda x: x @ [1, 2, 2], [1, 0.3, 0.2], constraints=rows)
    assert result.success
    assert_allclose(result.x, -np.array([1, 2, 2]) / 3)


def test_a_saddle_on_the_constraint_is_left():
    plane = LinearConstraint([0, 0, 1], 0, 0)
    result = minimize(
        lambda x: x[0] ** 2 + (x[1] ** 2 - 1) ** 2 + x[2], [1, 0, 1], constraints=plane
    )
    assert result.success
    assert_allclose(np.abs(result.x), [0, 1, 0], atol=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_ill_conditioning_gives_no_false_success(seed):
    rng = np.random.default_rng(seed)
    n = (4, 30)[seed % 2]
    F = np.linalg.qr(rng.normal(size=(n, n)))[0] * np.geomspace(1, 1e-5, n)
    best, a = rng.normal(size=(2, n))
    result = minimize(
        lambda x: np.sum(((x - best) @ F) ** 2),
        np.zeros(n),
        jac=lambda x: 2 * F @ ((x - best) @ F),
        constraints=LinearConstraint(a, a @ best, a @ best),
    )
    assert result.success
    assert_allclose(result.x, best, atol=1e-4)


@pytest.mark.parametrize("jac", [lambda x: -2 * x, lambda x: 2 * (x - [1, 0]), lambda x: 0 * x])
def test_a_wrong_gradient_gives_no_false_success(jac):
    result = minimize(lambda x: x @ x, [2, 3], jac=jac, constraints=LinearConstraint([1, 1], 1))
    assert not result.success or result.fun < 0.5 + 1e-8


def test_bounds_alone_get_a_kkt_report():
    result = minimize(rosen, [0, 0], bounds=[(None, 0.5), (None, None)])
    assert result.success and result.kkt.satisfied and result.multipliers.shape == (0,)
    assert_allclose(result.kkt.bound_multipliers, [1, 0], atol=1e-5)


def test_the_callback_and_the_record_see_the_same_iterates():
    seen = []
    result = minimize(**PROBLEMS[71].arguments(), callback=seen.append, options={"record": True})
    assert_allclose(seen, result.iterates[1:], rtol=0)
    assert len(seen) == result.nit and (seen[-1] == result.x).all()
    assert minimize(**PROBLEMS[71].arguments(), options={"maxiter": 2}).nit == 2


def test_a_constraint_in_single_precision():
    circle = {"type": "eq", "fun": lambda x: np.square(x.astype(np.float32)).sum() - 1}
    result = minimize(np.sum, [3, -1], constraints=circle, tol=1e-4)
    assert result.success
    assert_allclose(result.x, -(0.5**0.5), atol=1e-3)
