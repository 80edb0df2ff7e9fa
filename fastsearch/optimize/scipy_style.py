"""What SciPy's methods put in a result, or hand to a callback, beyond what ours do."""

from contextlib import suppress
from inspect import signature
from itertools import count
from typing import Any

import numpy as np
from scipy.optimize import LbfgsInvHessProduct, OptimizeResult

from fastsearch.linalg import cholesky
from fastsearch.optimize.constraints import Constraints
from fastsearch.optimize.descent import Descent
from fastsearch.optimize.inputs import as_tuple, bind, finite_vector
from fastsearch.optimize.lagrangian import Program
from fastsearch.optimize.model import MAX_DENSE, SAME_HESSIAN
from fastsearch.optimize.objective import split
from fastsearch.optimize.progress import wants_result
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import OutOfTime

# Where a method's own codes differ from ours. To trust-constr, 0 is a failure and 2 a success.
_STATUSES = {
    "slsqp": {1: 9, 2: 8, 8: 4},
    "trust-constr": {0: 1, 1: 0, 99: 3} | dict.fromkeys((2, 3), 4),
}


def dress(result: OptimizeResult, program: Program, named: str | None) -> None:
    """Change a result as the users of the method `named` expect it."""
    result.status = _STATUSES.get(named or "", {}).get(result.status, result.status)
    if named == "slsqp" and "multipliers" in result:
        result.multipliers = _slsqp_multipliers(program.rows, result.multipliers)
    if named == "trust-constr" and "kkt" in result:
        result.update(_trust_constr_fields(program.rows, result, program.box.bounded))
    if "iterates" in result:
        result.allvecs = list(result.iterates)


def custom(method: Any, fun: Any, x0: Any, options: Any, tol: Any, **arguments: Any) -> Any:
    """Call the user's own method as SciPy would."""
    arguments["args"] = args = as_tuple(arguments["args"])
    if arguments["jac"] is True:
        value, gradient = split(bind("fun", fun, args))
        fun, arguments["jac"] = (lambda x, *_: value(x)), (lambda x, *_: gradient(x))
    elif not callable(arguments["jac"]):
        arguments["jac"] = None
    options = ({} if tol is None else {"tol": tol}) | dict(options or {})
    return method(fun, finite_vector("x0", x0), **arguments, **options)


def _slsqp_multipliers(rows: Constraints, multipliers: Array) -> Array:
    """Equalities first, with L = f - m'c. Then each constraint's lower limits and its upper ones,
    where a constraint that also holds equalities comes after all that do not."""
    equalities = [np.zeros(0)]
    inequalities: list[Array] = []
    mixed: list[Array] = []
    for block, part in zip(rows.blocks, rows.by_block(multipliers), strict=True):
        equal, lower = block.sides.equality, block.sides.sign < 0
        equalities.append(-part[equal])
        (mixed if equal.any() else inequalities).extend([part[lower], part[~lower & ~equal]])
    return np.concatenate(equalities + inequalities + mixed)


def _trust_constr_fields(
    rows: Constraints, result: OptimizeResult, bounded: bool
) -> dict[str, Any]:
    """`v` has an array for each constraint, then one for the bounds, positive on upper limits."""
    parts = zip(rows.blocks, rows.by_block(result.multipliers), strict=True)
    v = [np.bincount(b.sides.entry, b.sides.sign * part, b.size) for b, part in parts]
    constr = [np.atleast_1d(block.fun(result.x)) for block in rows.blocks]
    return {
        "v": v + [result.kkt.bound_multipliers] * bounded,
        "constr": constr + [result.x] * bounded,
        "constr_violation": result.kkt.primal_feasibility,
        "optimality": result.kkt.stationarity,
        "grad": result.jac,
        "niter": result.nit,
    }


def trust_constr_callback(callback: Any) -> Any:
    """That method's callback takes (x, state), and ends the search by returning True."""
    if callback is None or wants_result(callback):
        return callback
    try:
        signature(callback).bind(None, None)
    except (TypeError, ValueError):
        return callback
    iterations = count(1)

    def adapted(intermediate_result: OptimizeResult) -> None:
        intermediate_result.nit = intermediate_result.niter = next(iterations)
        if callback(intermediate_result.x, intermediate_result):
            raise StopIteration

    return adapted


def inverse_hessian(descent: Descent, named: str | None, converged: bool) -> Any:
    """An array as from BFGS, or an operator as from L-BFGS-B.

    People read standard errors from it. So it inverts the Hessian that the check measured, and for
    BFGS measures one if need be. Otherwise, and for L-BFGS-B, it comes from the last steps.
    """
    objective, x = descent.objective, descent.answer.x
    as_array = named == "bfgs" or (
        named is None and not objective.box.bounded and len(x) <= MAX_DENSE
    )
    where, H = objective.last_hessian or (x, None)
    if named == "l-bfgs-b" or not (
        converged and objective.box.length(x, where - x) <= SAME_HESSIAN
    ):
        H = None
    if H is None and converged and named == "bfgs" and len(x) <= MAX_DENSE:
        with suppress(OutOfTime):
            H = objective.hessian(descent.answer)
    if H is not None and (factor := cholesky((H + H.T) / 2)) is not None:
        if as_array:
            return factor.inverse()
        steps = factor.inverse_root().T  # BFGS over n conjugate steps gives the inverse exactly.
        return LbfgsInvHessProduct(steps, steps @ H)
    steps, changes = descent.direction.pairs()
    return _dense_estimate(steps, changes) if as_array else LbfgsInvHessProduct(steps, changes)


def _dense_estimate(steps: Array, changes: Array) -> Array:
    B = np.eye(steps.shape[1])
    if len(steps):
        B *= (steps[-1] @ changes[-1]) / (changes[-1] @ changes[-1])
    for s, y in zip(steps, changes, strict=True):
        By, sy = B @ y, s @ y
        half = np.outer(s / sy, (1 + y @ By / sy) / 2 * s - By)
        B += half + half.T
    return B


def summary(result: OptimizeResult) -> str:
    counts = {"Iterations": "nit", "Function evaluations": "nfev", "Gradient evaluations": "njev"}
    lines = [f"Current function value: {result.fun:g}"]
    lines += [f"{label}: {result[name]}" for label, name in counts.items()]
    return "\n         ".join([result.message, *lines])
