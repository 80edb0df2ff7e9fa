"""`newton_root`: solve f(x) = 0 by x <- x - J(x)^-1 f(x), for one equation or a system."""

from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from fastsearch.optimize.box import EPS, Box
from fastsearch.optimize.differences import five_point, measure_noise
from fastsearch.optimize.inputs import Function, bind, bind_derivative, finite_vector, shaped
from fastsearch.optimize.progress import RULES, Progress, Status, quietly, rate_at
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import NONNEGATIVE, check_all, integer


@quietly
def newton_root(
    f: Function,
    x0: Any,
    fprime: Function | None = None,
    args: Any = (),
    *,
    tol: float = 1e-12,
    maxiter: int = 200,
    learning_rate: float | InverseTime | None = None,
    callback: Function | None = None,
    max_time: float | None = None,
    record: bool = False,
) -> OptimizeResult:
    """Find a root of a function by Newton's method, and check that it is one.

    Parameters
    ----------
    f : callable
        ``f(x, *args)``, of the shape of x.
    x0 : float or array_like of shape (n,)
    fprime : callable, optional
        The derivative, or the Jacobian of shape (n, n). By default, finite differences.
    args : tuple
    tol : float, default 1e-12
        Success means that f is zero to within its rounding error; or that Newton's step is within
        `tol` of each variable's size, and ``|f| <= tol min(1, |f(x0)|)``.
    maxiter : int, default 200
    learning_rate : float or InverseTime, optional
        1 gives the pure method. By default a step is halved until it brings the root nearer.
    callback, max_time, record
        As in `minimize`.

    Returns
    -------
    OptimizeResult
        ``x`` and ``fun`` (numbers if x0 is one), ``success``, ``status``, ``message``, ``nit`` and
        ``nfev``; with `record` also ``iterates`` and ``fun_values``, both of shape (nit + 1, n).

    Examples
    --------
    >>> from fastsearch import newton_root
    >>> round(float(newton_root(lambda x: x**2 - 2, 1.0).x), 6)
    1.414214
    """
    check_all(RULES | {"tol": NONNEGATIVE, "maxiter": integer(0)}, locals())
    progress = Progress(maxiter, max_time, callback, record)
    shape = np.shape(x0)
    search = _Search(bind("f", f, args), bind_derivative("fprime", fprime, args), x0)
    status = search.run(tol, learning_rate, progress)
    x, fun = search.x.reshape(shape)[()], search.fx.reshape(shape)[()]
    result = progress.result(status, x, fun=fun, nfev=search.nfev)
    if not result.success:
        result.message = f"No root was found: |f| is {np.abs(fun).max():.3g}. {result.message}"
    return result


class _Search:
    def __init__(self, f: Function, fprime: Function | None, x0: Any) -> None:
        self.f, self.fprime, self.nfev = f, fprime, 0
        self.view: Any = 0 if np.ndim(x0) == 0 else slice(None)  # A number stays a number.
        self.x = finite_vector("x0", x0)
        self.fx = finite_vector("f(x0)", self.value(self.x))
        self.box = Box.around(self.x)

    def value(self, x: Array) -> Array:
        self.nfev += 1
        return shaped("The value of f", self.f(x[self.view]), len(x))

    def jacobian(self) -> Array:
        if self.fprime is None:
            return five_point(self.value, self.x, self.fx, self.box).rows.T
        return shaped("The value of fprime", self.fprime(self.x[self.view]), *2 * self.x.shape)

    def run(self, tol: float, learning_rate: Any, progress: Progress) -> Status:
        progress.note(self.x, self.fx)
        small = tol * min(1, np.abs(self.fx).max())
        while self.fx.any():
            J = self.jacobian()
            if not np.isfinite(J).all():
                return Status.NOT_FINITE
            d = _solve(J, -self.fx)
            length = self.box.length(self.x, d)
            if length <= tol and np.abs(self.fx).max() <= small:
                break
            rate = learning_rate and rate_at(learning_rate, progress.nit + 1)
            status = progress.halt or self._step(J, d, rate, progress)
            if status or (rate and length < 1e-6):
                if self._is_rounding_error(J):
                    break
                if status:
                    return status
        return Status.CONVERGED

    def _step(self, J: Array, d: Array, rate: float | None, progress: Progress) -> Status | None:
        """Progress is judged by |J^-1 f|, which the units of the equations do not change."""
        length = self.box.length(self.x, d)
        for t in (rate or 1.0) * 0.5 ** np.arange(60):
            x = self.x + t * d
            if (x == self.x).all():
                break
            fx = self.value(x)
            if np.isfinite(fx).all() and (
                rate or self.box.length(self.x, _solve(J, fx)) < (1 - 1e-4 * t) * length
            ):
                self.x, self.fx = x, fx
                progress.advance(x, fx)
                return None
        return Status.STALLED

    def _is_rounding_error(self, J: Array) -> bool:
        noise = measure_noise(self.value, self.x, self.fx, self.box)
        return bool((np.abs(self.fx) <= 4 * (noise + EPS * np.abs(J) @ np.abs(self.x))).all())


def _solve(J: Array, b: Array) -> Array:
    try:
        return np.linalg.solve(J, b)
    except np.linalg.LinAlgError:
        return np.linalg.lstsq(J, b)[0]
