import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import LinearConstraint, NonlinearConstraint, linprog, nnls

from fastsearch import ConstrainedProblem, check_kkt, minimize
from fastsearch.optimize.nonnegative import nonnegative_least_squares


def norm(x):
    return x @ x


def constraint(kind, fun):
    return {"type": kind, "fun": fun}


HALF_PLANE = constraint(">=", lambda x: x[0] + x[1] - 1)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "written",
    [
        HALF_PLANE,
        constraint("<=", lambda x: 1 - x.sum()),
        constraint("==", lambda x: 1 - x.sum()),
        {"type": "ineq", "fun": lambda x, b: x.sum() - b, "jac": lambda x, b: [1, 1], "args": (1,)},
        LinearConstraint([1, 1], lb=1),
        LinearConstraint(sparse.csr_array([[-1, -1]]), ub=-1),
        NonlinearConstraint(np.sum, 1, np.inf),
    ],
)
def test_every_form_of_the_nearest_point_in_a_half_plane(written, sign):
    problem = ConstrainedProblem(
        lambda x: sign * norm(x), [3, -1], constraints=written, maximize=sign < 0, convex=True
    )
    primal, dual = problem.solve(), problem.solve_dual()
    assert primal.success and primal.kkt.global_optimum and dual.success and dual.is_bound
    assert_allclose(
        [*primal.x, *primal.multipliers, *dual.multipliers], [0.5, 0.5, 1, 1], rtol=1e-7
    )
    assert_allclose([primal.fun, dual.fun], sign * 0.5)
    assert abs(problem.duality_gap()) < 1e-9
    assert_allclose(problem.dual_function([3]), sign * (3 - 3**2 / 2))
    assert problem.lagrangian([2, 1], [3]) == sign * (5 + 3 * (1 - 3))


def test_the_standard_form():
    rows = [HALF_PLANE, constraint("=", lambda x: x[0] - 5), LinearConstraint([0, 1], -1, 4)]
    form = ConstrainedProblem(norm, [0, 0], constraints=rows, maximize=True).standard_form()
    assert form.objective([1, 2]) == -5
    assert form.inequalities([1, 2]).tolist() == [-2, -3, -2]
    assert form.equalities([1, 2]).tolist() == [-4]


def test_the_gap_of_any_pair_bounds_the_distance_from_the_optimum():
    problem = ConstrainedProblem(norm, [0, 0], constraints=HALF_PLANE, convex=True)
    assert_allclose(problem.duality_gap([1, 1], [0.5]), 2 - 0.375)
    assert problem.duality_gap([0, 0], [1]) == np.inf
    with pytest.raises(ValueError, match="must not be negative"):
        problem.dual_function([-1])


@pytest.mark.parametrize("method", ["gradient", "cg", "coordinate", "lbfgs"])
def test_constraints_turn_any_smooth_method_into_sqp(method):
    result = minimize(norm, [3, -1], method=method, constraints=HALF_PLANE)
    assert (result.success, result.method) == (True, "sqp")
    assert_allclose(result.x, 0.5)


@pytest.mark.parametrize("row_scale", [1e-9, 1e9])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_scale_the_multiplier_and_nothing_else(scale, row_scale):
    row = constraint(">=", lambda x: row_scale * (x.sum() - 1))
    result = minimize(lambda x: scale * norm(x), [0, 0], constraints=row)
    assert result.success
    assert_allclose([*result.x, *result.multipliers], [0.5, 0.5, scale / row_scale], rtol=1e-7)
    assert not check_kkt(lambda x: scale * norm(x), [0.6, 0.4], constraints=row).satisfied


@pytest.mark.parametrize("seed", range(4))
def test_linear_programs_match_highs(seed):
    rng = np.random.default_rng(seed)
    A, b, c = rng.uniform(size=(8, 6)), rng.uniform(1, 2, 8), -rng.uniform(size=6)
    expected = linprog(c, A, b)
    problem = ConstrainedProblem(
        c.dot,
        np.zeros(6),
        constraints=LinearConstraint(A, ub=b),
        bounds=[(0, None)] * 6,
        convex=True,
    )
    dual = problem.solve_dual()
    assert dual.success and dual.is_bound
    assert_allclose([dual.fun, dual.primal.fun], expected.fun)
    assert_allclose(dual.multipliers, -expected.ineqlin.marginals, atol=1e-8)
    assert_allclose(dual.primal.kkt.bound_multipliers, -expected.lower.marginals, atol=1e-8)
    assert problem.dual_function(0.5 * dual.multipliers) == -np.inf


def test_many_variables():
    target = np.linspace(-1, 1, 300)
    result = minimize(
        lambda x: (norm(x - target), 2 * (x - target)),
        np.zeros(300),
        jac=True,
        bounds=[(0, None)] * 300,
        constraints=LinearConstraint(np.ones(300), 1, 1),
    )
    assert result.success
    assert_allclose(result.x, np.maximum(target - result.multipliers / 2, 0), atol=1e-9)
    assert_allclose(result.x.sum(), 1)


def test_repeated_constraints_share_their_multiplier():
    result = minimize(norm, [3, -1], constraints=[HALF_PLANE] * 3)
    assert result.success
    assert_allclose(result.multipliers.sum(), 1)


def test_a_kkt_point_that_is_a_maximum_is_left():
    circle = constraint("eq", lambda x: norm(x) - 1)
    assert check_kkt(lambda x: x[0], [1, 0], constraints=circle).satisfied
    assert_allclose(minimize(lambda x: x[0], [1, 0], constraints=circle).x, [-1, 0], atol=1e-7)


def test_a_constant_objective_asks_only_for_a_feasible_point():
    result = minimize(lambda x: 0, [0, 0], constraints=HALF_PLANE)
    assert result.success and "only that x is feasible" in result.message
    assert result.x.sum() >= 1 - 1e-8


@pytest.mark.parametrize("row", [lambda x: x[0] + 5, lambda x: x.sum() + 5, lambda x: x.sum() - 1])
def test_an_objective_that_has_underflowed_is_no_constant(row):
    bell = minimize(
        lambda x: -np.exp(-np.sum((x - [12345, -678]) ** 2)),
        [0, 0],
        constraints={"type": "ineq", "fun": row},
    )
    assert bell.status == 4


@pytest.mark.parametrize(
    "given",
    [
        {"constraints": [HALF_PLANE, constraint("<=", np.sum)]},
        {"constraints": constraint("eq", lambda x: norm(x) + 1)},
        {"constraints": HALF_PLANE, "bounds": [(0, 0.4)] * 2},
        {"constraints": LinearConstraint([[1, 1], [1, 1]], [1, 1.001], [1, 1.001])},
    ],
)
@pytest.mark.parametrize("fun", [norm, lambda x: x[0]])
def test_an_infeasible_problem_says_so(fun, given):
    result = minimize(fun, [1, 2], **given)
    assert "infeasible" in result.message
    assert not result.success and not result.kkt.satisfied


@pytest.mark.parametrize(
    "row",
    [
        HALF_PLANE,
        constraint("eq", lambda x: x[0] - 3 * x[1]),
        constraint("<=", lambda x: x[1] ** 2 - x[0]),
    ],
)
def test_an_unbounded_problem_says_so(row):
    assert "unbounded" in minimize(lambda x: -x[0], [1, 2], constraints=row).message


def test_the_dual_of_an_infeasible_problem_is_unbounded():
    rows = [HALF_PLANE, constraint("<=", np.sum)]
    assert (
        ConstrainedProblem(norm, [0, 0], constraints=rows, convex=True).solve_dual().fun == np.inf
    )


def test_a_nonconvex_problem_has_a_gap():
    """g(lambda) = min(-lambda / 2, lambda / 2 - 1) peaks at -1/2, below the optimum -1/4."""
    problem = ConstrainedProblem(
        lambda x: -norm(x), 0.2, bounds=[(0, 1)], constraints=constraint("<=", lambda x: 2 * x - 1)
    )
    dual = problem.solve_dual()
    assert_allclose(
        [dual.primal.fun, dual.fun, dual.gap, *dual.multipliers], [-0.25, -0.5, 0.25, 0.5]
    )
    assert dual.success and not dual.is_bound
    assert "no bound" in dual.message


def test_the_dual_is_maximised_where_it_is_smooth():
    """Two wells, with the constraint on the hill between them and a second one on a bowl."""
    rows = [constraint("eq", lambda x: x[0]), constraint(">=", lambda x: x[1] - 1)]
    problem = ConstrainedProblem(
        lambda x: (x[0] ** 2 - 1) ** 2 + x[0] + x[1] ** 2, [0.3, 0], constraints=rows
    )
    dual = problem.solve_dual()
    assert dual.success
    assert_allclose([dual.fun, dual.gap, *dual.multipliers], [1, 1, -1, 2], rtol=1e-3)


def test_a_dual_function_that_is_nowhere_finite():
    problem = ConstrainedProblem(lambda x: -norm(x), 0.2, constraints=LinearConstraint([1], -1, 1))
    assert problem.dual_function([1, 2]) == -np.inf
    assert problem.solve_dual().fun == -np.inf


def test_a_dual_value_that_is_never_reached_is_finite():
    row = constraint("<=", lambda x: x - 2)
    problem = ConstrainedProblem(
        lambda x: 1 / x[0], 1, bounds=[(0.1, None)], constraints=row, convex=True
    )
    assert_allclose(
        [problem.dual_function([0]), problem.dual_function([1 / 4])], [0, 0.5], atol=1e-4
    )


def test_differences_too_large_to_hold_are_refused():
    with pytest.raises(ValueError, match="Give it a sparse jac"):
        minimize(norm, np.ones(10**4), constraints=constraint("ineq", np.diff))


def test_slater_points():
    disc = constraint("<=", lambda x: norm(x) - 1)
    rows = [disc, HALF_PLANE, constraint("eq", lambda x: x[0] - 2 * x[1])]
    x = ConstrainedProblem(norm, [5, 5], constraints=rows).slater_point()
    assert norm(x) < 1 < x.sum()
    assert_allclose(x[0], 2 * x[1])
    for edge in (1, 2):
        rows = [disc, constraint(">=", lambda x, edge=edge: x[0] - edge)]
        assert ConstrainedProblem(norm, [5, 5], constraints=rows).slater_point() is None


@pytest.mark.parametrize(
    ("fun", "x", "multipliers", "failing"),
    [
        (norm, [0.5, 0.5], None, set()),
        (norm, [1, 0], None, {"stationarity"}),
        (norm, [0, 0], None, {"primal_feasibility"}),
        (lambda x: -norm(x), [0.5, 0.5], None, {"dual_feasibility"}),
        (norm, [1, 1], [2], {"complementary_slackness"}),
        (lambda x: norm(x - 1), [1 + 1e-9, 1], None, set()),
    ],
)
def test_each_kkt_condition_fails_by_itself(fun, x, multipliers, failing):
    report = check_kkt(fun, x, constraints=HALF_PLANE, multipliers=multipliers)
    assert {name for name, residual in report.relative.items() if residual > 1e-6} == failing
    assert report.satisfied == (not failing)
    assert all(getattr(report, name) > 0.5 for name in failing)
    assert [line.split()[-1] for line in str(report).splitlines()[1:5]].count("no") == len(failing)


def test_only_a_convex_declaration_claims_a_global_optimum():
    assert "global" not in str(check_kkt(norm, [0.5, 0.5], constraints=HALF_PLANE))
    assert "global" in str(check_kkt(norm, [0.5, 0.5], constraints=HALF_PLANE, convex=True))


def test_a_steep_variable_hides_no_other():
    def fun(x):
        return 1e9 * x[0] + (x[1] - 1) ** 2

    bounds = [(0, None), (None, None)]
    assert check_kkt(fun, [0, 1], bounds=bounds).satisfied
    assert not check_kkt(fun, [0, 5], bounds=bounds).satisfied
    assert not check_kkt(fun, [-1, 1], bounds=bounds).satisfied


@pytest.mark.parametrize("shape", [(10, 4), (4, 10), (30, 30)])
def test_nonnegative_least_squares_matches_scipy(shape):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=shape), rng.normal(size=shape[0])
    w = nonnegative_least_squares(A, b)
    assert (w >= 0).all()
    assert_allclose(np.linalg.norm(A @ w - b), nnls(A, b)[1], atol=1e-12)


def hard_margin(X, y):
    """The variables are (w, b)."""
    margins = LinearConstraint(y[:, None] * np.column_stack([X, np.ones(len(y))]), lb=1)
    return ConstrainedProblem(
        lambda v: norm(v[:-1]) / 2, np.zeros(X.shape[1] + 1), constraints=margins, convex=True
    )


def test_the_hard_margin_of_three_points():
    problem = hard_margin(np.array([[3, 3], [4, 3], [1, 1]]), np.array([1, 1, -1]))
    dual = problem.solve_dual()
    assert_allclose(dual.primal.x, [0.5, 0.5, -2])
    assert_allclose(dual.multipliers, [0.25, 0, 0.25], atol=1e-9)
    assert dual.is_bound and abs(dual.gap) < 1e-9
    assert problem.dual_function([1, 0, 0.5]) == -np.inf


@pytest.mark.parametrize("seed", range(3))
def test_the_hard_margin_agrees_with_svc(seed):
    from fastsearch import SVC

    X = np.random.default_rng(seed).normal(size=(60, 3))
    y = np.sign(X @ [1, -2, 0.5] + 0.3)
    svc = SVC(kernel="linear", C=np.inf, tol=1e-10).fit(X, y)
    multipliers = np.zeros(len(y))
    multipliers[svc.support_] = np.abs(svc.dual_coef_[0])
    dual = hard_margin(X, y).solve_dual()
    assert_allclose(dual.primal.x, np.append(svc.coef_, svc.intercept_), rtol=1e-6)
    assert_allclose(dual.multipliers, multipliers, rtol=1e-6)
    assert dual.is_bound and abs(dual.gap) < 1e-8 * dual.fun


@pytest.mark.parametrize("test", [lambda x: x[0] >= 2, lambda x: x >= 2])
def test_a_comparison_is_refused_as_a_constraint(test):
    with pytest.raises(TypeError, match="not True or False"):
        minimize(norm, [3, 3], constraints=constraint("ineq", test))
