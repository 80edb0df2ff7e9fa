"""`minimize`: read SciPy's arguments, choose a method and report the result."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from fastsearch.optimize import scipy_style
from fastsearch.optimize.box import Box
from fastsearch.optimize.constraints import Constraints
from fastsearch.optimize.descent import Descent, choose_method
from fastsearch.optimize.inputs import Function, finite_vector, shaped
from fastsearch.optimize.kkt import KKT_TOL, Conditions
from fastsearch.optimize.lagrangian import Program
from fastsearch.optimize.objective import Functions, Objective, StartError
from fastsearch.optimize.progress import Progress, Status, quietly
from fastsearch.optimize.settings import SCIPY_METHODS, Settings
from fastsearch.optimize.sqp import SQP
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import OutOfTime
from fastsearch.runtime.rules import ParameterError


@quietly
def minimize(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: str | Function | None = None,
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
    method : str, optional
        "gradient", "subgradient", "newton", "cg", "coordinate", "lbfgs" or "sqp". By default
        "newton" with a Hessian or for n <= 25, "lbfgs" otherwise, and "gradient" with a learning
        rate. Constraints always take "sqp". One of SciPy's names, in any letter case, runs the
        nearest of these. A function is called as SciPy would call it.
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
        ``max_time`` in seconds; ``record``, whether to keep the iterates; and SciPy's, such as
        ``gtol``, ``ftol``, ``xtol``, ``maxfun``, ``eps`` and ``disp``.

    Returns
    -------
    OptimizeResult
        ``x``, ``fun``, ``success``, ``status``, ``message``, ``method``, ``nit``, ``nfev``,
        ``njev``, ``nhev`` and ``jac`` (which may be None if the time ran out). With constraints or
        bounds also ``multipliers`` and ``kkt``; from "sqp" ``nfev_search``, the values taken before
        the final check; and ``hess_inv`` where SciPy gives it. With ``record`` also ``iterates``,
        of shape (nit + 1, n) with the start first, and their ``fun_values``.

    Examples
    --------
    >>> from fastsearch import minimize
    >>> half_plane = {"type": ">=", "fun": lambda x: x[0] + x[1] - 1}
    >>> result = minimize(lambda x: x @ x, [3, -1], constraints=half_plane)
    >>> result.success, result.x.round(6), result.multipliers.round(6)
    (True, array([0.5, 0.5]), array([1.]))
    """
    if callable(method):
        given = {"args": args, "jac": jac, "hess": hess, "hessp": hessp, "callback": callback}
        return scipy_style.custom(
            method, fun, x0, options, tol, bounds=bounds, constraints=constraints, **given
        )
    x0 = finite_vector("x0", x0)
    settings = Settings.read(method, tol, callback, options)
    box = Box.around(x0, bounds)
    objective = Objective(Functions.of(fun, args, jac, hess, hessp), box)
    return search(Program(objective, Constraints(constraints, box.clip(x0), box)), x0, settings)


def search(
    program: Program, x0: Array, settings: Settings, reported: bool = False
) -> OptimizeResult:
    """If `reported`, the result has a KKT report even where there is no bound and no row."""
    named, rows = settings.named, program.rows
    constrained = rows.count > 0 or named == "sqp"
    maxiter = max(1000, 10 * len(x0)) if constrained else max(10_000, 200 * len(x0))
    callback = settings.callback
    progress = Progress(
        maxiter if settings.maxiter is None else settings.maxiter,
        settings.max_time,
        scipy_style.trust_constr_callback(callback) if named == "trust-constr" else callback,
        settings.record,
    )
    _set_steps(program.box, settings)
    if named == "tnc" and settings.maxfun and not program.objective.functions.jac:
        settings.maxfun *= len(x0) + 1  # TNC counts a value with its differences as one.
    reported = reported or program.box.bounded or named in ("slsqp", "trust-constr")
    try:
        if constrained:
            result = _by_sqp(program, x0, settings, progress)
        else:
            result = _by_descent(program, x0, settings, progress, reported)
    except StartError as error:
        if named not in SCIPY_METHODS:
            raise
        # SciPy's programs try many starts in a loop, and expect a bad one merely to fail.
        progress.note(x0, np.nan)
        result = progress.result(Status.NOT_FINITE, x0, fun=np.nan, jac=None, method=None)
        result.message = str(error)
    result.update(program.objective.counts())
    if result.jac is not None and program.box.bounded and not program.objective.functions.jac:
        result.jac[program.box.lower == program.box.upper] = np.nan  # No difference can be taken.
    scipy_style.dress(result, program, named)
    if settings.disp:
        print(scipy_style.summary(result))
    return result


def _set_steps(box: Box, settings: Settings) -> None:
    n = len(box.floor)
    steps = settings.finite_diff_rel_step if settings.eps is None else settings.eps
    if steps is not None and np.all(steps):
        steps = np.abs(
            steps if np.size(steps) == 1 else shaped("The step of differences", steps, n)
        )
        if settings.eps is None:
            box.relative_step = steps
        else:
            box.absolute_step, box.relative_step = steps, np.finfo(float).eps


def _by_sqp(program: Program, x0: Array, settings: Settings, progress: Progress) -> OptimizeResult:
    if settings.learning_rate or settings.named == "subgradient":
        raise ParameterError(
            "Constraints need a line search: leave out learning_rate and method='subgradient'."
        )
    solver = SQP(program, x0, settings.tol)
    program.objective.set_limits(progress.deadline, settings.maxfun)
    status = solver.run(progress)
    report = solver.report()
    result = progress.result(
        status,
        solver.point.x,
        fun=program.sign * solver.point.f,
        jac=program.sign * solver.at.g,
        method="sqp",
        multipliers=report.multipliers,
        kkt=report,
        nfev_search=solver.values_before_check or program.objective.nfev,
    )
    if status is Status.CONVERGED and solver.check.is_constant:
        result.message += (
            " The objective had one value at all the points tried around x, so the check shows "
            "only that x is feasible."
        )
    return _naming(result, status, solver.idle_variables)


def _by_descent(
    program: Program, x0: Array, settings: Settings, progress: Progress, reported: bool
) -> OptimizeResult:
    objective, named, rate = program.objective, settings.named, settings.learning_rate
    method = SCIPY_METHODS.get(named or "", named)
    method = method or ("gradient" if rate else choose_method(objective.functions, len(x0)))
    # Cheap differences will do where a line search and a later check catch their errors.
    objective.careful = bool(rate) or method == "subgradient"
    descent = Descent(objective, x0, method, settings.tol, rate, settings.gtol, settings.maxcor)
    objective.set_limits(progress.deadline, settings.maxfun)
    status = descent.run(progress)
    point = descent.answer
    fields: dict[str, Any] = {"fun": program.sign * point.f, "jac": None, "method": method}
    if reported:
        fields["multipliers"] = np.zeros(0)
    if named in (None, "bfgs", "l-bfgs-b"):
        fields["hess_inv"] = scipy_style.inverse_hessian(descent, named, status is Status.CONVERGED)
    with suppress(OutOfTime):
        fields["jac"] = program.sign * objective.gradient(point)
        if reported:
            tol = max(settings.tol, KKT_TOL)  # Here tol is a distance, and no residual.
            fields["kkt"] = Conditions(program, point, program.linearise(point), tol).report()
    return _naming(progress.result(status, point.x, **fields), status, descent.idle_variables)


def _naming(result: OptimizeResult, status: Status, idle: tuple[int, ...]) -> OptimizeResult:
    if idle and status is Status.FLAT:
        names = ", ".join(f"x[{j}]" for j in idle)
        result.message += (
            f" Neither it nor an active constraint changes with {names}: start nearer to where it "
            "does, or fix an unused variable by equal bounds."
        )
    return result
