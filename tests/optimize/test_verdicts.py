"""Success must mean a minimum, whatever the units, the precision or the shape of the function."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from benchmarks.optimize.nist import MODELS, Regression
from fastsearch import check_kkt, minimize

methods = pytest.mark.parametrize("method", ["gradient", "newton", "cg", "coordinate", "lbfgs"])
# Steepest descent takes for ever where the curvature vanishes.
fast_methods = pytest.mark.parametrize("method", ["newton", "cg", "coordinate", "lbfgs"])
CENTRE, WEIGHTS = np.array([1, -2, 3]), np.array([1, 4, 9])


@methods
@pytest.mark.parametrize("scale", [1e-100, 1e-9, 1e9, 1e100])
def test_the_units_of_the_function_do_not_matter(method, scale):
    result = minimize(lambda x: scale * WEIGHTS @ (x - CENTRE) ** 2, np.zeros(3), method=method)
    assert result.success
    assert_allclose(result.x, CENTRE, rtol=1e-7)


@methods
@pytest.mark.parametrize("start", [0, 0.3])
@pytest.mark.parametrize("unit", [1e-10, 1e10])
def test_the_units_of_the_variables_do_not_matter(method, start, unit):
    result = minimize(
        lambda x: WEIGHTS @ (x / unit - CENTRE) ** 2, np.full(3, start * unit), method=method
    )
    assert result.success
    assert_allclose(result.x / unit, CENTRE, rtol=1e-3)


@methods
@pytest.mark.parametrize("jac", [None, lambda x: 2 * (x - CENTRE)])
def test_a_large_constant_does_not_hide_the_minimum(method, jac):
    result = minimize(
        lambda x: 1e10 + np.sum((x - CENTRE) ** 2), np.zeros(3), method=method, jac=jac
    )
    assert result.success
    assert_allclose(result.x, CENTRE, atol=1e-7 if jac else 1e-3)


def test_a_narrow_dip_far_from_zero():
    result = minimize(lambda x: np.cosh(x[0] - 1e6), 1e6 + 3)
    assert result.success
    assert_allclose(result.x, 1e6, rtol=1e-8)


def saddle(x):
    return x[0] ** 2 + (x[1] ** 2 - 1) ** 2 + np.sum(x[2:] ** 2)


def saddle_gradient(x):
    return np.r_[2 * x[0], 4 * x[1] * (x[1] ** 2 - 1), 2 * x[2:]]


@methods
@pytest.mark.parametrize(("n", "jac"), [(2, None), (2, saddle_gradient), (1200, saddle_gradient)])
def test_a_line_search_leaves_a_saddle(method, n, jac):
    result = minimize(saddle, np.eye(n)[0], method=method, jac=jac)
    assert result.success
    assert_allclose(np.abs(result.x), np.eye(n)[1], atol=1e-7)


def test_pure_newton_names_the_saddle():
    result = minimize(saddle, [1, 0], method="newton", options={"learning_rate": 1})
    assert not result.success
    assert "saddle" in result.message
    assert_allclose(result.x, 0, atol=1e-7)


@methods
def test_a_value_that_is_not_finite_shortens_the_step(method):
    result = minimize(
        lambda x: 50 * x[0] - np.log(x[0]) if x[0] > 0 else np.inf, 0.5, method=method
    )
    assert result.success
    assert_allclose(result.x, 0.02, atol=1e-8)


@methods
@pytest.mark.parametrize("report", [np.float32, float])
@pytest.mark.parametrize("offset", [0, 10])
def test_a_function_in_single_precision(method, report, offset):
    result = minimize(
        lambda x: report(offset + np.sum((x.astype(np.float32) - 3) ** 2)), [0, 1], method=method
    )
    assert result.success
    assert_allclose(result.x, 3, atol=1e-3 if offset else 1e-5)


@pytest.mark.parametrize("method", ["gradient", "newton", "cg", "lbfgs"])
def test_a_gradient_that_reuses_its_array(method):
    buffer = np.empty(2)

    def gradient(x):
        buffer[:] = rosen_der(x)
        return buffer

    assert_allclose(minimize(rosen, [-1.2, 1], method=method, jac=gradient).x, 1, atol=1e-7)


@fast_methods
@pytest.mark.parametrize(
    "fun",
    [
        lambda x: x[0] ** 4 + x[1] ** 2,
        lambda x: (x[0] + x[1]) ** 2,
        lambda x: (x @ x - 1) ** 2,
    ],
    ids=["quartic", "valley", "ring"],
)
def test_a_degenerate_minimum_is_a_minimum(method, fun):
    result = minimize(fun, [1, 2], method=method)
    assert result.success
    assert result.fun < 1e-14


@fast_methods
@pytest.mark.parametrize(
    "fun",
    [lambda x: x[0] + x[1] ** 2, lambda x: x[0] ** 3 + x[1] ** 2, lambda x: x[1] ** 2 - x[0] ** 2],
    ids=["slope", "inflection", "saddle"],
)
def test_an_unbounded_function_says_so(method, fun):
    result = minimize(fun, [1, 2], method=method)
    assert "unbounded" in result.message


@methods
@pytest.mark.parametrize("start", [0, 1000])
def test_a_limit_that_is_never_reached_is_no_minimum(method, start):
    assert not minimize(lambda x: 1 + np.exp(-x[0]), start, method=method).success


@methods
@pytest.mark.parametrize(
    "jac", [lambda x: -2 * x, lambda x: 2 * (x - 1), lambda x: 0 * x, lambda x: x * np.nan]
)
def test_a_wrong_gradient_gives_no_false_success(method, jac):
    result = minimize(lambda x: x @ x, [2, 3], method=method, jac=jac, options={"maxiter": 100})
    assert not result.success or result.fun < 1e-8


@methods
@pytest.mark.parametrize("given", [False, True])
def test_a_kink_that_traps_a_method_is_no_minimum(method, given):
    def fun(x):
        return 3 * abs(x[0] - x[1]) + (x[0] + x[1] - 2) ** 2 / 10

    def jac(x):
        return 3 * np.sign(x[0] - x[1]) * np.array([1, -1]) + (x[0] + x[1] - 2) / 5

    result = minimize(fun, [3, 4], method=method, jac=given and jac, options={"maxiter": 100})
    assert not result.success or result.fun < 1e-7


@methods
def test_bounds_decide_whether_negative_curvature_matters(method):
    box = [(0, 1), (0, 1)]
    assert minimize(lambda x: x[0] * x[1], [0, 0], method=method, bounds=box).success
    result = minimize(lambda x: -x @ x, [0, 0], method=method, bounds=box)
    assert (result.success, result.fun) == (True, -2)


@methods
def test_a_saddle_with_no_curvature_is_left(method):
    result = minimize(np.prod, np.zeros(3), method=method, bounds=[(-1, 1)] * 3)
    assert (result.success, result.fun) == (True, -1)


def test_variables_of_very_different_sizes():
    def brown(x):
        return (x[0] - 1e6) ** 2 + (x[1] - 2e-6) ** 2 + (x[0] * x[1] - 2) ** 2

    assert_allclose(minimize(brown, [1, 1]).x, [1e6, 2e-6], rtol=1e-7)


def test_the_default_method_copes_with_bad_conditioning():
    weights = np.geomspace(1, 1e10, 60)
    result = minimize(
        lambda x: (weights @ (x - 1) ** 2, 2 * weights * (x - 1)), 0 * weights, jac=True
    )
    assert result.success
    assert_allclose(result.x, 1)


def test_nist_regressions(shared_data):
    problems = [Regression.read(shared_data, name) for name in MODELS]
    runs = [(p, minimize(p.squares, start)) for p in problems for start in p.starts]
    assert sum(p.digits(result.x) >= 4 for p, result in runs) >= 48
    with np.errstate(all="ignore"):
        assert all(p.is_local_minimum(result.x) for p, result in runs if result.success)


@pytest.mark.parametrize("fun", [lambda x: -np.exp(-x @ x), lambda x: 1 + np.exp(-x[0])])
def test_a_far_bound_does_not_make_a_plateau_a_minimum(fun):
    assert minimize(fun, [30.0, 30.0], bounds=[(-1e3, 1e6)]).status == 4


@methods
@pytest.mark.parametrize("maxiter", [2, None])
def test_the_result_has_the_gradient_at_its_point(method, maxiter):
    options = {"maxiter": maxiter}
    result = minimize(lambda x: np.cosh(x - CENTRE).sum(), np.zeros(3), (), method, options=options)
    assert_allclose(result.jac, np.sinh(result.x - CENTRE), atol=1e-6)


IDLE = {"type": ">=", "fun": lambda x: x[0] + 5}


@pytest.mark.parametrize("constraints", [(), IDLE])
@pytest.mark.parametrize("x0", [[0], [0, 1]])
def test_a_bell_whose_tail_has_underflowed_is_found(constraints, x0):
    result = minimize(
        lambda x: x[1:] @ x[1:] - np.exp(-((x[0] - 50) ** 2)), x0, constraints=constraints
    )
    assert result.success
    assert_allclose([result.x[0], result.fun], [50, -1])


@pytest.mark.parametrize("constraints", [(), IDLE])
@pytest.mark.parametrize("n", [2, 40])
@pytest.mark.parametrize("depth", [0, 1])
def test_a_variable_that_moves_nothing_is_named(constraints, n, depth):
    def fun(x):
        return np.sum((x[1:] - 1) ** 2) - depth * np.exp(-((x[0] - 12345) ** 2))

    result = minimize(fun, np.zeros(n), constraints=constraints)
    assert result.status == 4 and "x[0]:" in result.message
    assert minimize(fun, np.zeros(n), bounds=[(0, 0)] + [(None, None)] * (n - 1)).success


@pytest.mark.parametrize(
    ("fun", "row", "optimum"),
    [
        (lambda x: 0, lambda x: x[0] + x[1] - 1, 0),
        (lambda x: 0, lambda x: x[0] - 1, 0),
        (lambda x: 0, lambda x: 1 - x @ x, 0),
        (lambda x: x[0] ** 2, lambda x: x[0] + x[1] - 1, 0),
        (lambda x: x[0] + x[1], lambda x: x[0] + x[1] - 1, 1),
        (lambda x: (x[0] - x[1]) ** 2, lambda x: x[0] + 5, 0),
        (lambda x: x @ x, lambda x: x @ x - 1, 1),
    ],
)
def test_valleys_and_feasibility_problems_succeed_under_constraints(fun, row, optimum):
    result = minimize(fun, [3, 2], constraints={"type": "ineq", "fun": row})
    assert result.success and row(result.x) > -1e-8
    assert_allclose(result.fun, optimum, atol=1e-8)


def test_a_limit_that_is_never_reached_is_no_minimum_under_constraints():
    assert not minimize(lambda x: 1 + np.exp(-x[0]), 0, constraints=IDLE).success


@pytest.mark.parametrize("method", ["newton", "lbfgs", "sqp"])
@pytest.mark.parametrize(
    ("unit", "n", "given"), [(1e10, 1, False), (1e10, 1, True), (1e16, 2, False)]
)
def test_a_minute_variable_that_starts_at_zero_is_resolved(method, unit, n, given):
    def jac(x):
        return np.append(4 * unit * (unit * x[0] - 3) ** 3, 2 * (x[1:] - 1))

    def fun(x):
        return (unit * x[0] - 3) ** 4 + np.sum((x[1:] - 1) ** 2)

    result = minimize(fun, np.zeros(n), method=method, jac=given and jac)
    assert result.success
    assert_allclose(result.x[0] * unit, 3, rtol=1e-3)


def test_a_row_is_judged_by_its_own_terms():
    row = {"type": ">=", "fun": lambda x: 1e9 * x[0] - 500}
    assert not check_kkt(lambda x: x @ x, [0], constraints=row).satisfied
    assert not check_kkt(lambda x: x[0], [9e-7], constraints=row).satisfied
    assert not check_kkt(lambda x: x[0], [0], bounds=[(5e-7, None)]).satisfied
    assert check_kkt(lambda x: x[0], [5e-7], constraints=row).satisfied
    assert_allclose(minimize(lambda x: x @ x, [0], constraints=row).x, 5e-7)
    rounded_zero = {"type": ">=", "fun": lambda x: 1e9 * x[0]}
    assert check_kkt(lambda x: x[0], [-1e-9], constraints=rounded_zero).satisfied


@pytest.mark.parametrize("method", ["newton", "cg", "lbfgs"])
def test_a_variable_that_cancels_is_not_followed_to_where_it_overflows(method):
    def fun(x):
        return math.log(math.exp(x[0] + x[1]) + math.exp(x[0])) - x[0] - x[1] / 4

    result = minimize(fun, [0, 0], method=method)
    assert result.status == 4 and "x[0]:" in result.message
    assert_allclose(result.x[1], -math.log(3), rtol=1e-6)
