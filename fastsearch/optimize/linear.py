"""`conjugate_gradient`: solve Ax = b, and believe only the residual that is computed afresh."""

from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator

from fastsearch.kernels import select
from fastsearch.optimize.box import generic_direction
from fastsearch.optimize.inputs import Function, finite_vector, real_array, shaped
from fastsearch.optimize.progress import RULES, Progress, Status, quietly
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import NONNEGATIVE, check_all
from fastsearch.solvers.krylov import Product, solve_cg


@quietly
def conjugate_gradient(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    tol: float = 1e-8,
    M: Any = None,
    maxiter: int | None = None,
    callback: Function | None = None,
    max_time: float | None = None,
    record: bool = False,
) -> OptimizeResult:
    """Solve Ax = b for a symmetric positive definite A; that is, minimise x'Ax / 2 - b'x.

    Parameters
    ----------
    A : array_like, sparse matrix, LinearOperator or callable, of shape (n, n)
    b : array_like of shape (n,)
    x0 : array_like of shape (n,), default zero
    tol : float, default 1e-8
        Success means ``|b - Ax| <= tol |b|`` for the x that is returned.
    M : like A, optional
        The preconditioner: a positive definite approximation of the inverse of A.
    maxiter : int, default max(10 n, 1000)
    callback, max_time, record
        As in `minimize`.

    Returns
    -------
    OptimizeResult
        ``x``, ``fun`` (the quadratic), ``residual`` (``|b - Ax| / |b|``), ``success``, ``status``,
        ``message`` and ``nit``; with `record` also ``iterates`` and ``fun_values``.

    Examples
    --------
    >>> from fastsearch import conjugate_gradient
    >>> conjugate_gradient([[2, 1], [1, 3]], [4, 7]).x.round(6)
    array([1., 2.])
    """
    check_all(RULES | {"tol": NONNEGATIVE}, locals())
    b = finite_vector("b", np.squeeze(b))
    n = len(b)
    x = np.zeros(n) if x0 is None or not b.any() else shaped("x0", finite_vector("x0", x0), n)
    maxiter = max(10 * n, 1000) if maxiter is None else maxiter
    progress = Progress(maxiter, max_time, callback, record)
    system = _System(_product("A", A, n), b, x, None if M is None else _product("M", M, n))
    status = system.solve(tol, progress)
    result = progress.result(status, system.x, fun=system.value(), residual=system.residual())
    if not result.success:
        result.message += system.diagnosis(status)
    return result


class _System:
    def __init__(self, multiply: Product, b: Array, x: Array, precondition: Product | None) -> None:
        self.multiply, self.precondition, self.b = multiply, precondition, b
        self.unit = np.abs(b).max() or 1.0  # In these units, squares cannot overflow or vanish.
        self.x, self.r = x, b - multiply(x) if x.any() else b

    def residual(self) -> float:
        return float(np.linalg.norm(self.r / self.unit) / (np.linalg.norm(self.b / self.unit) or 1))

    def value(self, dx: Any = 0.0, r: Array | None = None) -> float:
        return float(-(self.x + dx).dot(self.b + (self.r if r is None else r)) / 2)

    def solve(self, tol: float, progress: Progress) -> Status:
        """Rounding parts the recurrence from the true residual, so restart while that helps."""
        progress.note(self.x, self.value())
        previous = np.inf
        while not (residual := self.residual()) <= tol:
            if not np.isfinite(residual):
                return Status.NOT_FINITE
            if status := progress.halt or (Status.STALLED if residual >= previous else None):
                return status
            previous = residual
            if (p := self._run(max(0.9 * tol / residual, 1e-16), progress)) is not None:
                finite = np.isfinite(self.multiply(p)).all()
                return Status.INDEFINITE if finite else Status.NOT_FINITE
        return Status.CONVERGED

    def diagnosis(self, status: Status) -> str:
        u = generic_direction(len(self.b))
        v = np.roll(u, 1) ** 3
        Au, Av = self.multiply(u), self.multiply(v)
        if abs(v @ Au - u @ Av) > 1e-5 * (np.abs(v) @ np.abs(Au)):
            return " A is not symmetric."
        if status is Status.STALLED:
            return f" Rounding error holds the relative residual at {self.residual():.2g}."
        return ""

    def _run(self, rtol: float, progress: Progress) -> Array | None:
        """One run of the iteration. Returns the direction of non-positive curvature, if any."""

        def stop(dx: Array, r: Array) -> bool:
            if progress.watched:
                progress.advance(self.x + self.unit * dx, self.value(self.unit * dx, self.unit * r))
            else:
                progress.nit += 1
            return progress.halt is not None

        b = self.r / self.unit
        rules = rtol, progress.maxiter, self.precondition, stop, select("auto").dense.conjugate_step
        solution = solve_cg(self.multiply, b, *rules)
        self.x = self.x + self.unit * solution.x
        self.r = self.b - self.multiply(self.x)
        return solution.nonpositive


def _product(name: str, A: Any, n: int) -> Product:
    if callable(A) and not isinstance(A, LinearOperator):
        return lambda v: np.ascontiguousarray(shaped(f"The value of {name}", A(v.copy()), n))
    if issparse(A):
        A = A.tocsr() if A.format in ("lil", "dok") else A
    elif not isinstance(A, LinearOperator):
        A = np.asarray(A)
        A = A if A.dtype == float else real_array(name, A)
    if A.shape != (n, n):
        raise ValueError(f"{name} must have shape {(n, n)} to match b; got {A.shape}.")
    if np.dtype(A.dtype).kind == "c":
        raise TypeError(f"{name} must be real.")
    return lambda v: np.ascontiguousarray(A @ v, float)
