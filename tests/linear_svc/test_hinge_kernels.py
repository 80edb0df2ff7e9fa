"""The compiled hinge kernels against their NumPy reference, and the smooth loss by differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastsearch.data.samples import Samples
from fastsearch.kernels import select
from fastsearch.kernels.reference.dual_ascent import CRAMMER_SINGER, HINGE, SQUARED_HINGE
from fastsearch.losses.squared_hinge import SquaredHinge

BOTH = [select("compiled").hinge, select("numpy").hinge]


@given(
    m=st.integers(1, 30),
    n=st.integers(1, 40),
    density=st.sampled_from([0, 0.3, 0.9, None]),
    real=st.sampled_from([np.float32, np.float64]),
    index=st.sampled_from([np.int32, np.int64]),
    kind=st.sampled_from([HINGE, SQUARED_HINGE, CRAMMER_SINGER]),
    K=st.sampled_from([1, 2, 5, 11, 30]),
    copies=st.sampled_from([1, 2]),
    stored=st.sampled_from([np.float32, np.float64]),
)
def test_sweeps_agree(m, n, density, real, index, kind, K, copies, stored):
    r = np.random.default_rng(m * n)
    X, center = r.normal(size=(m, n)).astype(real), r.normal(size=n) * (density is None)
    if density is None:
        lines = X.ravel(), np.empty(0, index), np.arange(m + 1, dtype=index) * n, center
    else:
        X *= r.random((m, n)) < density
        A = sparse.csr_array(X)
        lines = A.data, A.indices.astype(index), A.indptr.astype(index), np.empty(0)
    rows, K = np.arange(copies * m), max(K, 2 * (kind == CRAMMER_SINGER))
    signs = np.where(r.integers(max(K, 2), size=(len(rows), 1)) == np.arange(K), 1.0, -1.0)
    signs[:, 0] = np.where(signs.max(axis=1) < 0, 1 - 2 * (kind != CRAMMER_SINGER), signs[:, 0])
    costs, results = signs * r.choice([0, 0.1, 5], (len(rows), 1)), []
    goals, settings = r.normal(size=len(rows)), np.array([0.5, 1.2, 2, 1.3, 1, 1])
    for kernels in select("compiled").dual_ascent, select("numpy").dual_ascent:
        squares, a, state = np.empty(m), np.zeros(costs.shape), np.zeros((4, K))
        W = np.zeros((n, 32 if K > 1 else 1), stored)
        kernels.row_squares(*lines, squares)
        assert_allclose(squares, np.square(X - center).sum(axis=1))
        problem = squares, goals, costs, kind, settings, rows
        kernels.ascend(*lines, *problem, 0, 0, 7, a, W, state, np.ones(len(rows)))
        signed = a if kind == CRAMMER_SINGER else a * signs
        assert_allclose(W[:, :K], np.tile(X - center, (copies, 1)).T @ signed, atol=1e-4)
        assert_allclose(state[1], signed.sum(axis=0), atol=1e-12)
        results.append(np.hstack([state.ravel(), a.ravel()]))
    assert_allclose(*results, rtol=1e-3, atol=1e-3 if np.float32 in (real, stored) else 1e-9)


def test_compression_and_projection(backend):
    kernels, r = select(backend).dual_ascent, np.random.default_rng(0)
    Z, totals = r.normal(size=(40, 6)) * r.integers(0, 2, (40, 6)), r.choice([0, 0.1, 3], 40)
    assert_allclose(sparse.csr_array(kernels.compress(Z), Z.shape).toarray(), Z)
    P = kernels.project(Z, totals)
    assert_allclose(P.sum(axis=1), totals, atol=1e-14)
    assert P.min() >= 0
    assert_allclose(P * (Z - P - (Z - P).max(axis=1, keepdims=True)), 0, atol=1e-14)


@given(m=st.integers(1, 70), squared=st.booleans())
def test_sums_over_rows_agree(m, squared):
    r = np.random.default_rng(m)
    u, q = r.normal(size=(2, m)) * r.integers(0, 2, (2, m))
    costs, signs, results = r.choice([0, 0.1, 5], m), r.choice([-1.0, 1.0], m), []
    a = costs * r.choice([0, 0.4, 1], m)
    for kernels in BOTH:
        out = np.empty((4, m))
        kernels.respond(u, a, costs / 3, costs, signs, a, out)
        slope = kernels.slope(out[0], costs / 3, costs, q, 0.7)
        results.append(np.hstack([kernels.totals(u, a, costs, squared), slope, *out]))
    assert_allclose(*results, atol=1e-12)


@pytest.mark.parametrize("score", [-1e4, -0.3, 0.9, 1.1, 1e4])
def test_the_squared_hinge_has_those_derivatives(score):
    z, ones = score + np.array([-1e-3, 0, 1e-3]), np.ones(3)
    rows = Samples(None, ones, 3 * ones)
    loss, slope, curvature = SquaredHinge(), np.empty(3), np.empty(3)
    values, total = (
        3 * np.maximum(1 - z, 0) ** 2,
        loss.derivatives(rows, z, slope, curvature),
    )
    assert total == pytest.approx(values.sum())
    assert slope[1] == pytest.approx((values[2] - values[0]) / 2e-3)
    assert curvature[1] == pytest.approx((slope[2] - slope[0]) / 2e-3)
    assert total + loss.conjugate(rows, slope) == pytest.approx(slope @ z)


@pytest.mark.parametrize("n", [1, 7, 8, 20, 70])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("form", ["dense", "sparse", "products"])
def test_compiled_newton_steps_reach_the_minimum(backend, n, intercept, real, form):
    rng, kernels = np.random.default_rng(n), select(backend).squared_hinge
    X = (rng.normal(size=(161, n)) * (rng.random((161, n)) < 0.5)).astype(real)
    A, center = sparse.csr_array(X), rng.normal(size=n) * (form == "dense")
    rows = A.data, A.indices, A.indptr
    if form == "dense":
        rows = np.empty((161, (n // 16 + 1) * 16), real), None, None
        kernels.pad(X, center, intercept, rows[0])
    products, parts = 60 * (form == "products"), 1 + n % 3
    newton = kernels.Newton(rows, n, intercept, n**0.5, np.ones(161), products, parts)
    for _ in range(2):  # The second machine starts from the first one's Hessian.
        signs, costs = np.sign(X[:, 0] + 0.3 * rng.normal(size=161)), rng.integers(0, 3, 161) / 1
        newton.begin(signs, costs, np.zeros(n + 1))
        steps, w = newton.run(0.0, log := np.empty((50, 2))), newton.w
        pull = 2 * costs * signs * np.maximum(1 - signs * ((X - center) @ w[:-1] + w[-1]), 0)
        error = 1e-3 if real is np.float32 else 1e-5
        assert_allclose(pull @ (X - center), w[:-1], atol=error)
        assert abs(pull.sum() if intercept else w[-1]) < error
        assert (np.diff(log[:steps, 0]) <= 1e-9).all()


@given(m=st.integers(1, 70), squared=st.booleans(), inside=st.sampled_from([0, 0.4]))
def test_balanced_multipliers_are_feasible(m, squared, inside):
    r = np.random.default_rng(m)
    costs, signs = r.choice([0, 0.1, 5], m), r.choice([-1.0, 1.0], m)
    a = costs * r.choice([0, inside, 1], m)
    ours, reference = (kernels.balanced(a, signs, costs, squared) for kernels in BOTH)
    assert abs(ours @ signs) < 1e-12 and ours.min() >= 0 and (squared or (ours <= costs).all())
    assert abs(reference @ signs) < 1e-12 and np.abs(ours - a).sum() <= abs(a @ signs) + 1e-12
