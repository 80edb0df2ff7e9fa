"""`solve_qp`: read a convex quadratic program in SciPy's forms, and report its solution."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, OptimizeResult

from fastsearch.optimize.box import check_room, limits_of
from fastsearch.optimize.constraints import Sides, stacked
from fastsearch.optimize.inputs import finite_matrix, finite_vector
from fastsearch.optimize.kkt import CONDITIONS, KKTReport
from fastsearch.optimize.progress import Status, quietly
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.runtime.rules import COMMON, POSITIVE, check_all, integer
from fastsearch.solvers import qp
from fastsearch.solvers.qp.driver import MAX_ITERATIONS

NO_LIMIT = 1e20  # What the files of quadratic programs, and most solvers, write for infinity.

_RULES = COMMON | {"tol": POSITIVE, "maxiter": integer(0)}
_MESSAGES = {
    Status.CONVERGED: "Converged: the KKT conditions and the duality gap are within tol.",
    Status.INFEASIBLE: (
        "The program is infeasible, as `proof` shows. x breaks the constraints least."
    ),
    Status.UNBOUNDED: (
        "The program is unbounded: from x, the objective falls without end along `proof`."
    ),
    Status.MAX_TIME: "The time ran out; raise max_time.",
    Status.STALLED: (
        "Rounding error keeps the KKT conditions above tol. The program may be barely feasible or "
        "barely bounded; rescale it or raise tol."
    ),
}


@quietly
def solve_qp(
    P: Any,
    q: Any,
    constraints: Any = (),
    bounds: Any = None,
    tol: float = 1e-8,
    *,
    maxiter: int = MAX_ITERATIONS,
    max_time: float | None = None,
    backend: str = "auto",
    n_jobs: int | None = None,
    verbose: int = 0,
) -> OptimizeResult:
    """Minimise x'Px / 2 + q'x subject to linear constraints and bounds, and prove the outcome.

    Parameters
    ----------
    P : array_like or sparse matrix of shape (n, n)
        Symmetric and positive semidefinite. None or 0 gives a linear program.
    q : array_like of shape (n,)
    constraints : LinearConstraint or a sequence of them
        Dense or sparse. A limit of 1e20 or more, here or in `bounds`, is no limit.
    bounds : Bounds or sequence of (lower, upper), optional
    tol : float, default 1e-8
        What is allowed of the duality gap and of each row's and each variable's residual,
        relative to the size of its terms.
    maxiter : int, default 300
    max_time : float, optional
        Seconds, after which the best point so far is returned.
    backend : {"auto", "compiled", "numpy"}
    n_jobs : int, optional
        Threads for a large dense factorisation; by default every core.
    verbose : int, default 0
        Whether to show a progress bar.

    Returns
    -------
    OptimizeResult
        ``x``, ``fun``, ``jac``, ``success``, ``status``, ``message``, ``method``, ``nit``,
        ``multipliers`` and ``kkt`` as from `minimize`; the duality ``gap``; and ``proof``. That
        is None unless the program is unbounded, when it is a direction of endless descent, or
        infeasible, when it is a weight for each row of the constraints' matrices (positive for
        its upper limit) that combines them into one that no x within the bounds can meet.

    Examples
    --------
    >>> from scipy.optimize import LinearConstraint
    >>> from fastsearch import solve_qp
    >>> result = solve_qp([[2, 0], [0, 2]], [0, 0], LinearConstraint([1, 1], lb=1))
    >>> result.x.round(9), result.multipliers.round(9)
    (array([0.5, 0.5]), array([1.]))
    """
    check_all(_RULES, locals())
    program = _read(P, q, constraints, bounds)
    with Context(backend, n_jobs, max_time, verbose, "solve_qp", tol) as context:
        found = qp.solve(program, context, tol, maxiter)
    status = Status[found.outcome.name]
    code, message = status.value
    report = _report(program, found, tol)
    n = len(found.x)
    return OptimizeResult(
        x=found.x,
        fun=found.errors.objective,
        jac=found.gradient,
        success=status is Status.CONVERGED,
        status=code,
        message=_MESSAGES.get(status, message),
        method="qp",
        nit=found.iterations,
        multipliers=report.multipliers,
        kkt=report,
        gap=found.errors.absolute_gap if found.proof is None else np.inf,
        proof=found.proof[n:] if found.proof is not None and len(found.proof) > n else found.proof,
    )


def _read(P: Any, q: Any, constraints: Any, bounds: Any) -> qp.QuadraticProgram:
    q = finite_vector("q", np.squeeze(q.toarray() if sparse.issparse(q) else q))
    n = len(q)
    if P is None or (np.isscalar(P) and P == 0):
        P = sparse.coo_array((n, n))
    P = finite_matrix("P", P)
    if P.shape != (n, n):
        raise ValueError(f"P must have shape {(n, n)} to match q; got {P.shape}.")
    if not isinstance(constraints, list | tuple):
        constraints = [] if constraints is None else [constraints]
    blocks = [_matrix(each, n) for each in constraints] or [np.empty((0, n))]
    lower, upper = limits_of(bounds, n)
    lower = np.concatenate([lower, *(each.lb for each in constraints)])
    upper = np.concatenate([upper, *(each.ub for each in constraints)])
    lower[lower <= -NO_LIMIT] = -np.inf
    upper[upper >= NO_LIMIT] = np.inf
    check_room("A constraint's limits", lower, upper)
    return qp.QuadraticProgram(P, q, stacked(blocks), lower, upper)


def _matrix(constraint: Any, n: int) -> Any:
    if not isinstance(constraint, LinearConstraint):
        raise TypeError(
            f"Each constraint must be a LinearConstraint; got {type(constraint).__name__}. "
            "minimize takes the other kinds."
        )
    A = finite_matrix("The matrix of a LinearConstraint", constraint.A)
    if A.shape[1] != n:
        raise ValueError(f"A LinearConstraint has shape {A.shape}, but q has {n} entries.")
    return A


def _report(program: qp.QuadraticProgram, found: qp.Solution, tol: float) -> KKTReport:
    n = len(found.x)
    sides = Sides.of(program.lower[n:], program.upper[n:])
    multipliers = sides.split(found.multipliers[n:])
    values = sides.rows(found.values[n:])
    violations: Array = np.where(sides.equality, np.abs(values), values)
    errors = found.errors
    return KKTReport(
        float(np.abs(found.residual).max()),
        float(violations.max(initial=0)),
        0.0,
        float(np.abs(multipliers * values).max(initial=0, where=~sides.equality)),
        dict(zip(CONDITIONS, (errors.dual, errors.primal, 0.0, errors.gap), strict=True)),
        multipliers,
        found.multipliers[:n],
        tol,
        convex=True,
    )
