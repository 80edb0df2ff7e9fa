"""`minimize`: read SciPy's arguments, choose a method and report the result."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from scipy.optimize import OptimizeResult

from fastsearch.optimize.augmented import AugmentedLagrangian
from fastsearch.optimize.box import Box
from fastsearch.optimize.constraints import Constraints
from fastsearch.optimize.descent import METHODS, Descent, choose_method
from fastsearch.optimize.inputs import Function, finite_vector
from fastsearch.optimize.lagrangian import Program
from fastsearch.optimize.objective import Functions, Objective, OutOfTime
from fastsearch.optimize.progress import RULES, Progress, quietly
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import NONE, ParameterError, check_all, one_of

_OPTIONS = {"maxiter": None, "learning_rate": None, "max_time": None, "record": False}


@quietly
def minimize(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Find a local minimum of a function, and check that it is one.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args)``, a number. Where it is NaN or +inf, the step is shortened.
    x0 : array_like of shape (n,)
        The start, which is clipped to the bounds.
    args : tuple
        Further arguments of `fun`, `jac`, `hess` and `hessp`.
    method : {"gradient", "subgradient", "newton", "cg", "coordinate", "lbfgs"}, optional
        By default "newton" with a Hessian, with constraints or for n <= 25, "lbfgs" otherwise,
        and "gradient" with a learning rate.
    jac : callable or True, optional
        The gradient or a subgradient; True if `fun` returns the pair (value, gradient).
    hess, hessp : callable, optional
        The Hessian (dense, sparse or a LinearOperator), or its product ``hessp(x, v, *args)``.
        Finite differences stand in for each missing derivative.
    bounds : Bounds or sequence of (lower, upper), optional
        No function is called outside them.
    constraints : dict, LinearConstraint, NonlinearConstraint or a sequence of them
        As in SciPy. A dict's "type" may also be "<=", ">=" or "==", which compare its "fun" with 0.
    tol : float, default 1e-8
        The distance to the minimum that is allowed, relative to the size of each variable; with
        constraints, the relative residual allowed in each KKT condition.
    callback : callable, optional
        Called after each iteration with x, or with an OptimizeResult if its parameter is named
        ``intermediate_result``. It may raise StopIteration to end the search.
    options : dict, optional
        ``maxiter``; ``learning_rate``, a number or an InverseTime in place of the line search;
        ``max_time`` in seconds; ``record``, whether to keep the iterates.

    Returns
    -------
    OptimizeResult
        ``x``, ``fun``, ``success``, ``status``, ``message``, ``method``, ``nit``, ``nfev``,
        ``njev``, ``nhev`` and ``jac`` (which may be None if the time ran out). With constraints
        also ``multipliers`` and ``kkt``. With ``record`` also ``iterates``, of shape (nit + 1, n)
        with the start first, and their ``fun_values``, of shape (nit + 1,).
    """
    x0 = finite_vector("x0", x0)
    functions, box = Functions.of(fun, args, jac, hess, hessp), Box.around(x0, bounds)
    rows = Constraints(constraints, box.clip(x0), box)
    if rows.count:
        return solve_program(Program(functions, rows, box), x0, method, tol, callback, options)
    method, tol, settings = _settings(method, tol, callback, options)
    rate = settings.pop("learning_rate")
    method = method or ("gradient" if rate else choose_method(functions, len(x0)))
    progress = _progress(max(10_000, 200 * len(x0)), callback, **settings)
    # Cheap differences will do where a line search and a later check catch their errors.
    careful = bool(rate) or method == "subgradient"
    objective = Objective(functions, box, careful, progress.deadline)
    descent = Descent(objective, x0, method, tol, rate)
    status, point = descent.run(progress), descent.answer
    with suppress(OutOfTime):
        objective.gradient(point)
    fields = {"fun": point.f, "jac": point.g, "method": method} | objective.counts()
    return progress.result(status, point.x, **fields)


def solve_program(
    program: Program, x0: Array, method: Any, tol: Any, callback: Any, options: Any
) -> OptimizeResult:
    method, tol, settings = _settings(method, tol, callback, options)
    if settings.pop("learning_rate") or method == "subgradient":
        raise ParameterError(
            "Constraints need a line search: leave out learning_rate and method='subgradient'."
        )
    solver = AugmentedLagrangian(program, x0, method or "newton", tol)
    return solver.run(_progress(100, callback, **settings))


def _settings(method: Any, tol: Any, callback: Any, options: Any) -> tuple[Any, float, Any]:
    method = method.lower() if isinstance(method, str) else method
    (NONE | one_of(*METHODS)).check("method", method)
    settings = _OPTIONS | dict(options or {})
    if unknown := [name for name in settings if name not in _OPTIONS]:
        raise ParameterError(f"Unknown options {unknown}; the options are {list(_OPTIONS)}.")
    check_all(RULES, settings | {"tol": tol, "callback": callback})
    return method, 1e-8 if tol is None else tol, settings


def _progress(default: int, callback: Any, maxiter: int | None, **settings: Any) -> Progress:
    return Progress(default if maxiter is None else maxiter, callback=callback, **settings)
