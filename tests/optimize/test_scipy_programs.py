"""Programs written for SciPy, judged by what SciPy gives."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize import (
    BFGS,
    SR1,
    LinearConstraint,
    NonlinearConstraint,
    OptimizeWarning,
    rosen,
    rosen_der,
    rosen_hess,
)

from fastsearch import minimize
from fastsearch.kernels import select

START = [1.3, 0.7, 0.8, 1.9, 1.2]


@pytest.mark.parametrize(
    ("method", "ours", "options"),
    [
        ("BFGS", "lbfgs", {"gtol": 1e-6, "eps": 1e-7, "norm": 2, "return_all": True}),
        ("l-Bfgs-B", "lbfgs", {"ftol": 1e-15, "maxfun": 1e5, "maxcor": 3, "iprint": -1}),
        ("CG", "cg", {"maxiter": 1e4}),
        ("Newton-CG", "newton", {"xtol": 1e-8}),
        ("TNC", "lbfgs", {"ftol": -1, "maxfun": None}),
        ("SLSQP", "lbfgs", {"ftol": 1e-9, "disp": False}),
        ("dogleg", "newton", {"initial_trust_radius": 2}),
        ("trust-ncg", "newton", {}),
        ("trust-krylov", "newton", {}),
        ("trust-exact", "newton", {"maxiter": np.inf}),
        ("trust-constr", "newton", {"verbose": 0, "finite_diff_rel_step": 1e-7}),
    ],
)
def test_each_method_runs_with_its_options(method, ours, options):
    result = minimize(rosen, START, method=method, options=options)
    assert (result.success, result.method) == (True, ours)
    assert_allclose(result.x, 1, atol=1e-5)


@pytest.mark.parametrize(("method", "nearest"), [("Nelder-Mead", "newton"), ("COBYLA", "sqp")])
def test_a_method_with_no_counterpart_names_the_nearest(method, nearest):
    with pytest.raises(ValueError, match=f"nearest is method='{nearest}'"):
        minimize(rosen, START, method=method)


def test_options_have_their_effects(capsys):
    result = minimize(rosen, START, method="L-BFGS-B", options={"maxfun": 30, "disp": True})
    assert (result.status, result.nfev) == (1, 30) and "maxfun" in capsys.readouterr().out
    result = minimize(rosen, START, jac=rosen_der, method="BFGS", options={"gtol": 1e-11})
    assert np.abs(result.jac).max() <= 1e-11
    seen = []
    minimize(lambda x: seen.append(x[0]) or x @ x, [1.0], method="SLSQP", options={"eps": 0.25})
    assert seen[:2] == [1, 1.25]
    with pytest.warns(OptimizeWarning, match="Unknown solver options: colour"):
        assert minimize(rosen, START, method="BFGS", options={"colour": 1}).success


@pytest.mark.parametrize("n", [5, 40])
def test_hess_inv_is_the_inverse_hessian(n):
    arguments = {"fun": rosen, "x0": np.full(n, 0.9), "jac": rosen_der}
    expected = np.linalg.inv(rosen_hess(np.ones(n)))
    assert_allclose(minimize(**arguments, method="BFGS").hess_inv, expected, atol=1e-4)
    for estimate in (
        minimize(**arguments).hess_inv,
        minimize(**arguments, method="L-BFGS-B").hess_inv.todense(),
        minimize(**arguments, bounds=[(-5, 5)] * n).hess_inv.todense(),
    ):
        assert estimate.shape == (n, n) and np.linalg.eigvalsh(estimate).min() > 0


def test_loose_forms_of_the_arguments():
    row = {"type": "eq", "fun": lambda x, a, b: a * x[0] - b, "args": np.array([2, 1]), "note": ""}
    bounds = [(np.array([0.0]), np.array([1.0])), (None, np.array([0.2]))]
    result = minimize(rosen, [0, 0], hess=BFGS(), bounds=bounds, constraints=row)
    assert_allclose(result.x, [0.5, 0.2])
    assert minimize(rosen, START, jac="2-point", hess=SR1(), method="trust-constr").success


def test_a_bad_start_merely_fails():
    result = minimize(lambda x: np.log(x[0]), [-1], method="BFGS")
    assert not result.success and "nan at x0" in result.message


def test_a_function_can_be_the_method():
    def one_step(fun, x0, args, jac, rate, **rest):
        return fun(x0 - rate * jac(x0, *args), *args)

    both = lambda x, a: ((x - a) @ (x - a), 2 * (x - a))  # noqa: E731
    assert minimize(both, [0], 3, one_step, True, options={"rate": 0.25}) == 2.25


def test_a_constraint_may_return_a_table():
    row = {"type": "ineq", "fun": lambda x: x.reshape(2, 2) - 1}
    assert_allclose(minimize(lambda x: x @ x, np.zeros(4), method="SLSQP", constraints=row).x, 1)


MIXED = [
    LinearConstraint(np.eye(7)[:3], [1, -9, 2], [1, -1, 9]),
    {"type": "ineq", "fun": lambda x: x[3] - 3},
    NonlinearConstraint(lambda x: x[4:6], [-9, 5], [-4, 9]),
    {"type": "eq", "fun": lambda x: 6 - x[6]},
]


@pytest.mark.filterwarnings("ignore::scipy.optimize.OptimizeWarning")
def test_slsqp_multipliers_have_scipys_order_and_signs():
    arguments = {"fun": lambda x: x @ x, "x0": np.zeros(7), "constraints": MIXED}
    ours = minimize(**arguments, method="SLSQP").multipliers
    assert_allclose(ours, [2, -12, 6, 0, 10, 8, 0, 0, 4, 2, 0], atol=1e-6)
    theirs = scipy.optimize.minimize(**arguments, method="SLSQP")
    assert_allclose(ours, theirs.get("multipliers", ours), atol=1e-4)  # SciPy has them from 1.16.
    assert_allclose(
        minimize(**arguments).multipliers, [-2, 0, 2, 4, 0, 6, 0, 8, 10, 0, 12], atol=1e-6
    )


def test_trust_constr_has_its_own_fields_and_callback():
    arguments = {"fun": lambda x: x @ x, "x0": np.ones(7), "method": "trust-constr"}
    result = minimize(**arguments, constraints=MIXED)
    assert_allclose(np.concatenate(result.v), [-2, 2, -4, -6, 8, -10, 12], atol=1e-6)
    assert result.constr_violation < 1e-9
    stopped = minimize(
        rosen, START, method="trust-constr", callback=lambda x, state: state.nit == 3
    )
    assert (stopped.success, stopped.nit) == (False, 3)


@pytest.mark.parametrize("upper", [np.inf, 0.7])
def test_the_compiled_iterations_follow_their_twin(upper):
    ends = []
    for backend in ("compiled", "numpy"):
        memory = select(backend).search.Memory(np.full(6, -np.inf), np.full(6, upper), 3)
        memory.direction(np.zeros(6), rosen_der(np.zeros(6)))
        x = np.linspace(0.1, 0.2, 6)
        state = [x, rosen(x), rosen_der(x), 0]
        for _ in range(15):
            memory.descend(rosen, lambda x, f: rosen_der(x), state, np.ones(6), 1e-8, 1)
        ends.append(state)
    assert ends[0][3] == ends[1][3] > 10 and ends[0][1] < rosen(x)
    assert_allclose(ends[0][0], ends[1][0], rtol=1e-7)
