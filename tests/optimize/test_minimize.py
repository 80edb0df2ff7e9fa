import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import Bounds, lsq_linear, rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.sparse.linalg import aslinearoperator

from fastsearch import InverseTime, minimize

SMOOTH = ["gradient", "newton", "cg", "coordinate", "lbfgs"]
X = np.random.default_rng(0).normal(size=(40, 4))
y = X @ [2, -1, 0, 0.5] + 0.1 * np.random.default_rng(1).normal(size=40)
FIT = np.linalg.lstsq(X, y)[0]


def squares(w):
    return np.mean((X @ w - y) ** 2)


def squares_gradient(w):
    return 2 * X.T @ (X @ w - y) / len(y)


def squares_hessian(w):
    return 2 * X.T @ X / len(y)


@pytest.mark.parametrize("jac", [None, squares_gradient])
@pytest.mark.parametrize("method", [*SMOOTH, "subgradient", None])
def test_every_method_solves_least_squares(method, jac):
    result = minimize(squares, np.zeros(4), method=method, jac=jac)
    assert result.success
    assert_allclose(result.x, FIT, atol=1e-7)
    assert result.fun == squares(result.x)


@pytest.mark.parametrize("jac", [None, rosen_der])
@pytest.mark.parametrize("method", ["gradient", "newton", "cg", "lbfgs"])
def test_rosenbrock(method, jac):
    result = minimize(rosen, [-1.2, 1], method=method, jac=jac)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-7)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"method": "cg"},
        {"method": "newton"},
        {"hess": rosen_hess},
        {"hessp": rosen_hess_prod},
        {"hess": lambda x: sparse.csr_array(rosen_hess(x))},
        {"hess": lambda x: aslinearoperator(rosen_hess(x))},
    ],
)
def test_many_variables_with_each_form_of_hessian(given):
    result = minimize(rosen, np.zeros(40), jac=rosen_der, **given)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-7)


def test_a_large_problem_is_checked_without_a_matrix():
    weights = np.linspace(1, 50, 20_000)
    result = minimize(
        lambda x: (weights @ np.cosh(x - 1), weights * np.sinh(x - 1)), 0 * weights, jac=True
    )
    assert result.success
    assert result.njev < 1000
    assert_allclose(result.x, 1, atol=1e-7)


@pytest.mark.parametrize("rate", [0.1, InverseTime(1.0, 4.0)])
def test_gradient_descent_takes_the_textbook_steps(rate):
    path = [np.zeros(4)]
    for t in range(1, 8):
        eta = 0.1 if rate == 0.1 else 1 / (4 + t)
        path.append(path[-1] - eta * squares_gradient(path[-1]))
    options = {"learning_rate": rate, "maxiter": 7, "record": True}
    result = minimize(squares, path[0], method="gradient", jac=squares_gradient, options=options)
    assert_allclose(result.iterates, path, rtol=1e-14)
    assert_allclose(result.fun_values, [squares(w) for w in path])
    assert (result.nit, result.success, result.status) == (7, False, 1)


@pytest.mark.parametrize("jac", [None, squares_gradient])
def test_a_constant_rate_converges(jac):
    result = minimize(squares, np.zeros(4), jac=jac, options={"learning_rate": 0.05})
    assert result.success
    assert_allclose(result.x, FIT, atol=1e-7)


def test_a_small_rate_goes_on_after_the_values_stop_changing():
    result = minimize(lambda x: 1 + (x[0] - 1) ** 2, 0, options={"learning_rate": 0.002})
    assert result.success
    assert_allclose(result.x, 1, atol=1e-7)


def test_too_high_a_rate_is_reported():
    result = minimize(squares, np.zeros(4), jac=squares_gradient, options={"learning_rate": 5})
    assert not result.success
    assert "diverged" in result.message
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize("options", [{}, {"learning_rate": 1}, {"learning_rate": 1, "maxiter": 1}])
def test_one_newton_step_solves_least_squares(options):
    result = minimize(
        squares,
        np.zeros(4),
        jac=squares_gradient,
        hess=squares_hessian,
        method="newton",
        options=options,
    )
    assert (result.success, result.nit) == (True, 1)
    assert_allclose(result.x, FIT, rtol=1e-12)


@pytest.mark.parametrize("jac", [None, lambda x: 2 * x])
def test_coordinate_descent_moves_along_one_axis_at_a_time(jac):
    result = minimize(
        lambda x: x @ x, [2, 1], method="coordinate", jac=jac, options={"record": True}
    )
    assert result.success
    assert_allclose(result.iterates[:3], [[2, 1], [0, 1], [0, 0]], atol=1e-10)


def test_nonlinear_conjugate_gradient_ends_in_n_steps_on_a_quadratic():
    result = minimize(squares, np.zeros(4), method="cg", jac=squares_gradient)
    assert (result.success, result.nit) == (True, 4)


def lasso(w):
    return squares(w) + 0.3 * np.abs(w).sum()


def lasso_subgradient(w):
    return squares_gradient(w) + 0.3 * np.sign(w)


@pytest.mark.parametrize("method", ["subgradient", "coordinate"])
def test_a_minimum_at_a_kink(method):
    from sklearn.linear_model import Lasso

    expected = Lasso(alpha=0.15, fit_intercept=False, tol=1e-14).fit(X, y).coef_
    result = minimize(lasso, np.zeros(4), method=method, jac=lasso_subgradient)
    assert expected[2] == 0
    assert result.success
    assert_allclose(result.x, expected, atol=1e-6)


def test_subgradient_descent_returns_the_best_point_seen():
    options = {"learning_rate": 0.3, "maxiter": 30, "record": True}
    result = minimize(
        lasso, np.zeros(4), method="subgradient", jac=lasso_subgradient, options=options
    )
    assert (np.diff(result.fun_values) > 0).any()
    assert result.fun == result.fun_values.min()
    assert_array_equal(result.iterates[1], -0.3 * lasso_subgradient(np.zeros(4)))


@pytest.mark.parametrize("jac", [None, squares_gradient])
@pytest.mark.parametrize("method", [*SMOOTH, "subgradient"])
def test_bounds_hold_at_every_call(method, jac):
    lower, upper = np.array([-1, -0.5, 0.25, -np.inf]), np.array([1, 3, 0.25, np.inf])

    def guarded(w):
        assert ((lower <= w) & (w <= upper)).all()
        return squares(w)

    result = minimize(guarded, [5, 1, 0, 0], method=method, jac=jac, bounds=Bounds(lower, upper))
    expected = lsq_linear(X, y, (lower, upper + 1e-13), method="bvls").x
    assert result.success
    assert_allclose(result.x, expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("method", ["newton", "cg", "lbfgs", "gradient"])
def test_many_active_bounds(method, seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(60, 15 + 10 * seed)), rng.normal(size=60)
    result = minimize(
        lambda w: (np.sum((A @ w - b) ** 2), 2 * A.T @ (A @ w - b)),
        np.zeros(A.shape[1]),
        method=method,
        jac=True,
        bounds=[(0, 0.2)] * A.shape[1],
    )
    assert result.success
    assert_allclose(result.x, lsq_linear(A, b, (0, 0.2), method="bvls").x, atol=1e-7)


def test_arguments_reach_every_function_and_x0_is_left_alone():
    def spoiling(x, a):
        x -= a
        return x @ x

    x0 = np.zeros(2)
    result = minimize(
        spoiling, x0, 3.0, jac=lambda x, a: 2 * (x - a), hess=lambda x, a: 2 * np.eye(2)
    )
    assert_allclose(result.x, 3)
    assert not x0.any()


def test_callbacks_follow_scipy():
    seen = []
    result = minimize(rosen, [-1.2, 1], callback=seen.append, options={"record": True})
    assert_array_equal(seen, result.iterates[1:])

    def stop(intermediate_result):
        if intermediate_result.fun < 1:
            raise StopIteration

    result = minimize(rosen, [-1.2, 1], callback=stop)
    assert (result.success, result.status) == (False, 99)
    assert 0.01 < result.fun < 1


@pytest.mark.parametrize("constraints", [(), {"type": "<=", "fun": np.sum}])
@pytest.mark.parametrize("max_time", [0, 0.02])
def test_the_time_limit_keeps_the_best_point(max_time, constraints):
    def slow(x):
        time.sleep(0.001)
        return rosen(x)

    result = minimize(slow, [-1.2, 1], constraints=constraints, options={"max_time": max_time})
    assert "time ran out" in result.message
    assert result.fun == rosen(result.x) <= rosen([-1.2, 1])


@pytest.mark.parametrize(
    "error", [ValueError, StopIteration, np.linalg.LinAlgError, KeyboardInterrupt]
)
@pytest.mark.parametrize("constraints", [(), {"type": "<=", "fun": np.sum}])
@pytest.mark.parametrize("calls", [0, 3, 12, 20, 55])
def test_an_exception_in_the_function_reaches_the_user(error, constraints, calls):
    raised, seen = error("mine"), []

    def failing(x):
        if len(seen) == calls:
            raise raised
        seen.append(x)
        return rosen(x)

    with pytest.raises(error) as caught:
        minimize(failing, [-1.2, 1], constraints=constraints)
    assert caught.value is raised


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x0": [np.nan, 1]}, "x0 holds NaN"),
        ({"x0": []}, "non-empty vector"),
        ({"x0": [[1, 2], [3, 4]]}, "non-empty vector"),
        ({"x0": [1j, 2]}, "real numbers"),
        ({"fun": None}, "fun must be a function"),
        ({"fun": lambda x: x}, "must be one number"),
        ({"fun": lambda x: None}, "real numbers"),
        ({"fun": lambda x: np.nan}, "nan at x0"),
        ({"jac": lambda x: np.ones(3)}, r"jac must have shape \(2,\)"),
        ({"jac": True}, "must return the pair"),
        ({"hess": lambda x: np.eye(3)}, "hess must have shape"),
        ({"method": "simplex"}, "method must be"),
        ({"tol": -1}, "tol must be"),
        ({"method": "newton", "options": {"max_iter": 1}}, "Unknown solver options: max_iter"),
        ({"options": {"learning_rate": 0}}, "learning_rate must be"),
        ({"bounds": [(1, 0), (0, 1)]}, "no room"),
        ({"bounds": [(0, 1)] * 3}, "3 entries"),
        ({"bounds": (0, 1)}, "pair for each variable"),
        ({"constraints": {"type": "<", "fun": np.sum}}, "type must be"),
        ({"constraints": {"type": "eq"}}, "fun must be a function"),
        ({"constraints": [np.sum]}, "must be a dict"),
        (
            {"constraints": {"type": "eq", "fun": np.sum}, "options": {"learning_rate": 1}},
            "line search",
        ),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        minimize(**{"fun": rosen, "x0": [0, 0]} | change)


def test_the_plain_functions_load_neither_scikit_learn_nor_numba():
    script = """
import sys, fastsearch as fs
fs.minimize(lambda x: x @ x, [1, 2], constraints={"type": "eq", "fun": lambda x: x[0] - 1})
fs.minimize_stochastic(lambda x, i: x - i, [0.0], 3)
fs.newton_root(lambda x: x - 1, 0), fs.conjugate_gradient([[1]], [1])
assert not {"sklearn", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
