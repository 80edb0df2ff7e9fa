import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from fastsearch import conjugate_gradient, newton_root


def test_pure_newton_takes_the_textbook_steps():
    result = newton_root(lambda x: x * x - 2, 1, lambda x: 2 * x, learning_rate=1, record=True)
    assert result.success
    assert isinstance(result.x, float)
    assert_allclose(result.iterates[:4, 0], [1, 3 / 2, 17 / 12, 577 / 408])


@pytest.mark.parametrize(
    ("f", "x0", "root", "rtol"),
    [
        (lambda x: x * x - 2, 1, 2**0.5, 1e-12),
        (lambda x: 1e-30 * (x * x - 2), 1, 2**0.5, 1e-12),
        (lambda x: 1e30 * (x * x - 2), 1, 2**0.5, 1e-12),
        (lambda x: x * x - 2, 2**0.5, 2**0.5, 1e-15),
        (lambda x: x - 1e12, 0, 1e12, 1e-12),
        (lambda x: np.arctan(x - 1), 20, 1, 1e-12),
        (lambda x: np.log(x) + 3, 5, np.exp(-3), 1e-11),
        (lambda x: (x - 1) ** 2, 3, 1, 1e-10),
        (lambda x: x * x - 0.2 * x + 0.01, 3, 0.1, 1e-6),
        (lambda x: np.float32(x) ** 2 - np.float32(2), 1, 2**0.5, 1e-6),
    ],
)
def test_scalar_roots(f, x0, root, rtol):
    result = newton_root(f, x0)
    assert result.success
    assert_allclose(result.x, root, rtol=rtol)


@pytest.mark.parametrize("rate", [None, 1])
@pytest.mark.parametrize("x0", [0, 1, -7.5])
@pytest.mark.parametrize(
    "f", [lambda x: x**6 + x**2 + 2, lambda x: 1 + 1e30 * x * x, np.exp, np.ones_like]
)
def test_no_root_is_no_success(f, x0, rate):
    result = newton_root(f, x0, learning_rate=rate)
    assert not result.success
    assert "No root" in result.message


@pytest.mark.parametrize("fprime", [None, lambda x, r: [2 * x, [1e-9, -1e-9]]])
def test_a_system(fprime):
    result = newton_root(lambda x, r: [x @ x - r * r, 1e-9 * (x[0] - x[1])], [3, 1], fprime, 2)
    assert result.success
    assert_allclose(result.x, 2**0.5, rtol=1e-12)


def test_bad_equations_are_named():
    with pytest.raises(ValueError, match="must have shape"):
        newton_root(np.sum, [1, 2])
    with pytest.raises(ValueError, match="NaN"):
        newton_root(np.log, -1)
    with pytest.raises(ZeroDivisionError):
        newton_root(lambda x: 1 / 0, 1)


def with_spectrum(eigenvalues):
    rng = np.random.default_rng(0)
    Q = np.linalg.qr(rng.normal(size=(len(eigenvalues),) * 2))[0]
    return Q * eigenvalues @ Q.T, rng.normal(size=len(Q))


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, sparse.lil_matrix, aslinearoperator, lambda A: A.dot]
)
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_conjugate_gradient_ends_in_n_steps(form, scale):
    A, b = with_spectrum(np.arange(1.0, 9))
    result = conjugate_gradient(form(A), scale * b, tol=1e-12)
    assert (result.success, result.nit) == (True, 8)
    assert_allclose(result.x, scale * np.linalg.solve(A, b), rtol=1e-9)


def test_the_record_holds_the_falling_quadratic():
    A, b = with_spectrum(np.arange(1.0, 9))
    result = conjugate_gradient(A, b, np.ones(8), record=True)
    assert_allclose(result.fun_values, [x @ A @ x / 2 - b @ x for x in result.iterates])
    assert (np.diff(result.fun_values) < 0).all()
    assert_allclose(result.iterates[[0, -1]], [np.ones(8), result.x])


def test_a_preconditioner_saves_steps():
    A, b = with_spectrum(np.linspace(1, 2, 50))
    A *= np.outer(*[np.geomspace(1, 1e3, 50)] * 2)
    plain = conjugate_gradient(A, b)
    jacobi = conjugate_gradient(A, b, M=sparse.diags_array(1 / A.diagonal()))
    assert jacobi.success
    assert jacobi.nit < plain.nit / 10


@pytest.mark.parametrize("tol", [1e-4, 1e-6, 1e-10, 0])
def test_success_is_judged_by_the_true_residual(tol):
    A, b = with_spectrum(np.geomspace(1, 1e10, 20))
    result = conjugate_gradient(A, b, tol=tol, maxiter=10_000)
    residual = np.linalg.norm(b - A @ result.x) / np.linalg.norm(b)
    assert result.success == (residual <= tol) == (tol >= 1e-6)
    assert_allclose(result.residual, residual)


@pytest.mark.parametrize(
    ("A", "message"),
    [
        ([[1, 0], [0, -1]], "not positive definite"),
        ([[1, 0], [0, 0]], "not positive definite"),
        ([[1, 5], [-5, 1]], "not symmetric"),
        ([[1, 0], [0, np.nan]], "NaN"),
    ],
)
def test_an_unfit_matrix_is_named(A, message):
    result = conjugate_gradient(A, [1, 1])
    assert not result.success
    assert message in result.message
    assert np.isfinite(result.x).all()


def test_trivial_and_misshapen_systems():
    result = conjugate_gradient(np.eye(2), [0, 0], [1, 1])
    assert result.success
    assert not result.x.any()
    with pytest.raises(ValueError, match="to match b"):
        conjugate_gradient(np.eye(3), [1, 1])
