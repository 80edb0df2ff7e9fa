import _thread
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, lsq_linear

from benchmarks.optimize.maros import Program
from fastsearch import solve_qp
from fastsearch.kernels import select

inf = np.inf


def planted(seed, n, m, rank, density=1.0, spread=0):
    """A program built around a point that meets the KKT conditions, with every kind of limit."""
    rng = np.random.default_rng(seed)
    F, A = (rng.normal(size=(k, n)) * (rng.random((k, n)) < density) for k in (rank, m))
    A[-1] = A[0]  # Dependent rows.
    x = rng.normal(size=n)
    v = np.append(x, A @ x)
    kind = rng.choice(7, n + m, p=[0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.1])
    lower = v - np.choose(kind, [inf, 0, 1, 0, 2, 0, 1e6])
    upper = v + np.choose(kind, [inf, inf, 0, 0, 3, 1, inf])
    w = np.choose(kind, [0, -1, 1, rng.normal(), 0, 0, 0]) * rng.random(n + m)
    q = -F.T @ (F @ x) - w[:n] - w[n:] @ A
    columns, rows = (10.0 ** rng.uniform(-spread, spread, k) for k in (n, m))
    F, A, unit = F * columns, A * columns * rows[:, None], np.append(1 / columns, rows)
    program = Program(F.T @ F, q * columns, 0.0, A, lower * unit, upper * unit)
    return program, program.objective(x / columns)


def test_the_nearest_point_in_a_half_plane(backend):
    result = solve_qp(2 * np.eye(2), [0, 0], LinearConstraint([1, 1], lb=1), backend=backend)
    assert result.success and result.kkt.global_optimum and result.proof is None
    assert_allclose([*result.x, *result.multipliers, result.fun], [0.5, 0.5, 1, 0.5], rtol=1e-12)
    assert 0 <= result.gap < 1e-12


@pytest.mark.parametrize("spread", [0, 4])
@pytest.mark.parametrize(
    "shape",
    [(3, 2, 3), (12, 30, 0), (20, 8, 5), (70, 9, 70), (64, 150, 20), (150, 90, 60, 0.03)],
    ids=str,
)
def test_planted_optima(backend, shape, spread):
    for seed in range(6 if backend == "compiled" else 1):
        program, optimum = planted(seed, *shape[:3], *shape[3:], spread=spread)
        result = solve_qp(**program.arguments(), backend=backend)
        assert result.success and result.kkt.satisfied
        assert_allclose([result.fun, program.objective(result.x)], optimum, rtol=1e-8)
        assert program.violation(result.x) < 1e-8


@pytest.mark.parametrize("seed", range(4))
def test_linear_programs_and_their_multipliers_match_highs(seed):
    rng = np.random.default_rng(seed)
    A, b, c = rng.uniform(size=(8, 6)), rng.uniform(1, 2, 8), -rng.uniform(size=6)
    expected = linprog(c, A, b, [np.ones(6)], [1.5])
    rows = [
        LinearConstraint(sparse.coo_array(-A), -b, 1e20),
        LinearConstraint(np.ones(6), 1.5, 1.5),
    ]
    result = solve_qp(None, c, rows, Bounds(0))
    assert_allclose(result.x, expected.x, atol=1e-12)
    marginals = np.append(expected.ineqlin.marginals, expected.eqlin.marginals)
    assert_allclose(result.multipliers, -marginals, atol=1e-10)
    assert_allclose(result.kkt.bound_multipliers, -expected.lower.marginals, atol=1e-10)


@pytest.mark.parametrize("n", [10, 100])
def test_bounded_least_squares_lands_exactly_on_its_bounds(n):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2 * n, n)), rng.normal(size=2 * n)
    expected = lsq_linear(X, y, (0, 0.1), method="bvls")
    x = solve_qp(X.T @ X, -X.T @ y, bounds=[(0, 0.1)] * n).x
    assert_allclose(x, expected.x, atol=1e-12)
    assert_array_equal((x == 0.1) * 1 - (x == 0), expected.active_mask)


@pytest.mark.parametrize("cost", [1e-12, 1e12])
@pytest.mark.parametrize("unit", [1e-10, 1e10])
def test_units_do_not_matter(cost, unit):
    row = LinearConstraint([1, 2], lb=5 * unit)
    result = solve_qp(cost * np.eye(2), [0, 0], row, Bounds(0))
    assert result.success
    assert_allclose(result.x, [unit, 2 * unit], rtol=1e-9)


@pytest.mark.parametrize("q", [[0, 0], [1, 2], [1, 0]])
@pytest.mark.parametrize("P", [0, np.eye(2)])
def test_a_solution_at_zero(P, q):
    result = solve_qp(P, q, LinearConstraint([1, -1], lb=0), Bounds(0))
    assert result.success and abs(result.fun) < 1e-15


@pytest.mark.parametrize("curvature", [1e-6, 1e-10, 1e-20])
def test_a_far_optimum_is_neither_missed_nor_called_unbounded(curvature):
    result = solve_qp(np.diag([1, curvature]), [1, -1], bounds=[(None, None), (0, None)])
    assert result.success
    assert_allclose(result.x, [-1, 1 / curvature], rtol=1e-7)


@pytest.mark.parametrize("margin", [1, 1e-4])
@pytest.mark.parametrize(
    "shape", [(4, 3, 2), (30, 20, 0), (70, 9, 70), (150, 90, 60, 0.03)], ids=str
)
def test_infeasibility_comes_with_its_proof(backend, shape, margin):
    for seed in range(4 if backend == "compiled" else 1):
        program, _ = planted(seed, *shape)
        n = len(program.q)
        weights = np.isfinite(program.upper) & (np.arange(len(program.upper)) % 2 == 0)
        row = weights @ np.vstack([np.eye(n), program.A])
        program = program._replace(
            A=np.vstack([program.A, row]),
            lower=np.append(program.lower, program.upper[weights].sum() + margin),
            upper=np.append(program.upper, inf),
        )
        result = solve_qp(**program.arguments(), backend=backend)
        assert result.status == 8 and "infeasible" in result.message and not result.kkt.satisfied
        w = np.append(-result.proof @ program.A, result.proof)
        used = np.abs(w) > 1e-9
        assert w[used] @ np.where(w > 0, program.upper, program.lower)[used] < 0


@pytest.mark.parametrize("shape", [(4, 3, 2), (30, 20, 0), (70, 9, 40)], ids=str)
def test_unboundedness_comes_with_its_proof(backend, shape):
    n, m, rank = shape
    for seed in range(4 if backend == "compiled" else 1):
        rng = np.random.default_rng(seed)
        d, F, A = rng.random(n), rng.normal(size=(rank, n)), rng.normal(size=(m, n))
        F -= np.outer(F @ d, d) / (d @ d)
        A *= np.sign(A @ d)[:, None]
        q = rng.normal(size=n)
        q -= d * (q @ d + 1) / (d @ d)
        result = solve_qp(F.T @ F, q, LinearConstraint(A, lb=1), Bounds(0), backend=backend)
        assert result.status == 5 and "unbounded" in result.message
        ray = result.proof
        assert q @ ray < 0 and min(ray.min(), (A @ ray).min(), (A @ result.x - 1).min()) > -1e-9
        assert_allclose(F @ ray, 0, atol=1e-8)


def test_a_program_with_a_ray_and_no_point_is_infeasible():
    rows = LinearConstraint([[0, 1], [0, 1]], [1, -inf], [inf, 0])
    assert solve_qp(0, [-1, 0], rows).status == 8
    assert solve_qp(0, [-1, 0]).status == 5
    assert solve_qp(0, [1, 0], LinearConstraint([0, 0], lb=1), Bounds(0)).status == 8


def indefinite(n):
    Q = np.linalg.qr(np.random.default_rng(0).normal(size=(n, n)))[0]
    return Q * np.append(np.ones(n - 1), -1e-3) @ Q.T


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"P": np.diag([1, -1e-12])}, "indefinite"),
        ({"P": [[0, 1], [1, 0]]}, "indefinite"),
        ({"P": sparse.csr_array([[1, 1.01], [1.01, 1]])}, "indefinite"),
        ({"P": indefinite(20), "q": np.ones(20)}, "indefinite"),
        ({"P": indefinite(80), "q": np.ones(80)}, "indefinite"),
        ({"P": [[2, 1], [0, 2]]}, "not symmetric"),
        ({"P": np.triu(np.ones((80, 80))), "q": np.ones(80)}, "not symmetric"),
        ({"P": [[1, 0], [0, np.nan]]}, "P holds NaN"),
        ({"P": np.eye(3)}, r"shape \(2, 2\)"),
        ({"P": np.eye(2) * 1j}, "real numbers"),
        ({"q": [1, inf]}, "q holds NaN"),
        ({"constraints": LinearConstraint([1, np.nan], 0)}, "LinearConstraint holds NaN"),
        ({"constraints": LinearConstraint([1, 1, 1], 0)}, "q has 2 entries"),
        ({"constraints": LinearConstraint([1, 1], np.nan)}, "no room"),
        ({"constraints": {"type": "eq", "fun": np.sum}}, "must be a LinearConstraint"),
        ({"bounds": [(0, 1)] * 3}, "3 entries"),
        ({"tol": 0}, "tol must be"),
    ],
)
def test_bad_input_is_named(backend, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        solve_qp(**{"P": np.eye(2), "q": [1, 1]} | change, backend=backend)


@pytest.mark.parametrize("n", [20, 100])
def test_a_singular_covariance_in_single_precision_is_taken(n):
    returns = np.random.default_rng(0).normal(1, 1, size=(n // 2, n)).astype(np.float32)
    P = returns.T @ returns
    assert solve_qp(P, np.zeros(n), LinearConstraint(np.ones(n), 1, 1), Bounds(0)).success


def test_untidy_sparse_input_is_read_and_left_alone():
    P = sparse.csr_array((np.array([1.0, 0, 1, 2]), [0, 1, 0, 1], [0, 3, 4]), (2, 2))
    result = solve_qp(P, [-2, -4])
    assert_allclose(result.x, [1, 2])
    assert P.data.tolist() == [1, 0, 1, 2] and P.indices.tolist() == [0, 1, 0, 1]


def grid(side):
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    P = sparse.kronsum(sparse.kronsum(line, line), line, "csr")
    return {"P": P, "q": np.random.default_rng(0).normal(size=side**3), "bounds": Bounds(0)}


def test_limits_of_time_and_iterations():
    assert solve_qp(**grid(8), max_time=0).status == 10
    result = solve_qp(**grid(8), maxiter=2)
    assert (result.status, result.nit, result.kkt.satisfied) == (1, 2, False)


def test_ctrl_c_is_seen():
    program = grid(40)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        solve_qp(**program)
        time.sleep(60)


@pytest.mark.parametrize("seed", range(4))
def test_the_sparse_factor_solves_a_quasi_definite_system(backend, seed):
    rng = np.random.default_rng(seed)
    n, size = 40 * seed + 3, 70 * seed + 4
    K = sparse.random_array((size, size), density=0.03 * seed, random_state=rng).toarray()
    K[0] = rng.random(size)  # A dense row.
    K = sparse.csr_array(K + K.T)
    shift = np.where(np.arange(size) < n, 1.0, -1.0) * (1 + K.sum(axis=1).max())
    kernels, indptr = select(backend), K.indptr.astype(np.int64)
    order = kernels.ordering.minimum_degree(indptr, K.indices, bool)
    assert sorted(order) == list(range(size))
    factor = kernels.ldl.Factor(indptr, K.indices, K.data, order, n)
    b, x = rng.normal(size=(2, size))
    assert factor.factor(shift, bool) and factor.repairs == 0
    factor.solve(b, b, 0, x)
    assert_allclose(K @ x + shift * x, b, atol=1e-12)


# The optima, on which PIQP agrees to seven digits.
@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("CVXQP2_M", 8.2015543e05),
        ("DUALC8", 1.8309359e04),
        ("GOULDQP3", 2.0627840e00),
        ("LISWET1", 3.6122402e01),
        ("QAFIRO", -1.5907818e00),
        ("QFFFFF80", 8.7314747e05),
        ("QGFRDXPN", 1.0079059e11),
        ("YAO", 1.9770426e02),
    ],
)
def test_maros_and_meszaros(shared_data, name, optimum):
    program = Program.read(shared_data / "maros" / f"{name}.mat")
    result = solve_qp(**program.arguments())
    assert result.success and program.violation(result.x) < 1e-8
    assert_allclose(program.objective(result.x), optimum, rtol=2e-7)
