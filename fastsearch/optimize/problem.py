"""`ConstrainedProblem` and `check_kkt`: Lagrangian duality for the user's own functions."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, NonlinearConstraint, OptimizeResult

from fastsearch.optimize.box import Box
from fastsearch.optimize.constraints import Constraints
from fastsearch.optimize.driver import minimize, search
from fastsearch.optimize.dual import dual_value, maximise_dual
from fastsearch.optimize.inputs import Function, finite_vector, shaped
from fastsearch.optimize.kkt import KKT_TOL, KKTReport, kkt_report
from fastsearch.optimize.lagrangian import Program
from fastsearch.optimize.objective import Functions, Objective
from fastsearch.optimize.progress import Progress, Status, quietly
from fastsearch.optimize.settings import Settings
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import BOOLEAN, NONNEGATIVE, integer


class StandardForm(NamedTuple):
    """Minimise objective(x) within the bounds, with inequalities(x) <= 0 and equalities(x) = 0."""

    objective: Function
    inequalities: Function
    equalities: Function
    bounds: Bounds


class ConstrainedProblem:
    """An objective with constraints, its Lagrangian and its dual.

    In the standard form, a constraint written >= is negated and so is an objective to maximise.
    There is one multiplier for each row of that form, in the order written; those of inequalities
    are never negative. Bounds get none: they are the domain of x. Values of the objective, the
    Lagrangian and the dual are in the user's sign, so the dual of a maximisation lies above it.

    Parameters
    ----------
    fun, x0, args, jac, hess, bounds, constraints
        As in `minimize`. Every search starts from `x0`, which need not be feasible.
    maximize : bool, default False
    convex : bool, default False
        Your word that the standard form is convex: its objective and inequalities are convex and
        its equalities affine. Only then do the KKT conditions prove a global optimum, and only
        then is a computed dual value a bound.

    Examples
    --------
    >>> from fastsearch import ConstrainedProblem
    >>> half_plane = {"type": ">=", "fun": lambda x: x[0] + x[1] - 1}
    >>> problem = ConstrainedProblem(lambda x: x @ x, [0, 0], constraints=half_plane, convex=True)
    >>> dual = problem.solve_dual()
    >>> round(float(dual.fun), 6), dual.is_bound
    (0.5, True)
    """

    def __init__(
        self,
        fun: Function,
        x0: Any,
        args: Any = (),
        *,
        jac: Any = None,
        hess: Any = None,
        bounds: Any = None,
        constraints: Any = (),
        maximize: bool = False,
        convex: bool = False,
    ) -> None:
        BOOLEAN.check("maximize", maximize)
        BOOLEAN.check("convex", convex)
        x0 = finite_vector("x0", x0)
        self._functions, self._box = Functions.of(fun, args, jac, hess), Box.around(x0, bounds)
        self._x0 = self._box.clip(x0)
        self._rows = Constraints(constraints, self._x0, self._box)
        self._sign, self._convex = -1 if maximize else 1, bool(convex)

    def standard_form(self) -> StandardForm:
        """The functions f0, (f_i) and (h_k) of min f0 subject to f_i <= 0 and h_k = 0."""
        rows, objective = self._rows, self._program().objective
        return StandardForm(
            lambda x: objective.value(self._point(x)),
            lambda x: rows.values(self._point(x))[~rows.equality],
            lambda x: rows.values(self._point(x))[rows.equality],
            Bounds(self._box.lower.copy(), self._box.upper.copy()),
        )

    def lagrangian(self, x: Any, multipliers: Any) -> float:
        """f0(x) + sum lambda_i f_i(x) + sum nu_k h_k(x), negated for a maximisation."""
        lagrangian = self._program().lagrangian(self._admissible(multipliers))
        return self._sign * lagrangian.fun(self._point(x))

    @quietly
    def dual_function(self, multipliers: Any) -> float:
        """The least value of the Lagrangian within the bounds; -inf if it is unbounded below.

        For a maximisation, the greatest value or +inf. Unless the problem is declared convex,
        this is the best of several local searches, which may miss the true extreme.
        """
        found = dual_value(self._program(), self._admissible(multipliers), self._x0)
        if not found.checked:
            message = "The minimum of the Lagrangian did not pass its check: this is no bound."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return self._sign * found.value

    @quietly
    def solve(
        self,
        *,
        method: str | None = None,
        tol: float | None = None,
        callback: Function | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> OptimizeResult:
        """Solve the primal problem as `minimize` does; the result has `multipliers` and `kkt`."""
        settings = Settings.read(method, tol, callback, options)
        return search(self._program(), self._x0, settings, reported=True)

    @quietly
    def solve_dual(self, *, tol: float = 1e-8, maxiter: int = 100) -> OptimizeResult:
        """Find the multipliers at which the dual function is best, to a relative `tol`.

        The result has `multipliers` (also as `x`), the dual value `fun`, the primal solution
        `primal`, the `gap` between the two, and `is_bound`: whether `fun` is known to bound the
        optimum, which takes a problem declared convex.
        """
        NONNEGATIVE.check("tol", tol)
        integer(0).check("maxiter", maxiter)
        primal, progress = self.solve(), Progress(maxiter)
        start, x = np.zeros(self._rows.count), self._x0
        ceiling = -inf if primal.status == Status.UNBOUNDED.value[0] else inf
        if primal.success:
            start, x, ceiling = (
                self._rows.excess(primal.multipliers),
                primal.x,
                self._sign * primal.fun,
            )
        status, best = maximise_dual(self._program(), start, x, ceiling, tol, progress)
        result = progress.result(
            Status.STALLED if status is Status.CONVERGED and not best.checked else status,
            best.multipliers,
            multipliers=best.multipliers,
            fun=self._sign * best.value,
            primal=primal,
            gap=ceiling - best.value if primal.success else np.nan,
            is_bound=self._convex and best.checked,
        )
        if best.value == -inf:
            result.message = "The Lagrangian is unbounded at all the multipliers that were tried."
        if not self._convex:
            result.message += " The problem is not declared convex, so this value is no bound."
        return result

    def duality_gap(self, x: Any = None, multipliers: Any = None) -> float:
        """How far the objective at x is from the dual value at `multipliers`; inf if x is not
        feasible. Each defaults to the solution of its problem."""
        x = self.solve().x if x is None else self._point(x)
        report = self.check_kkt(x)
        if not report.relative["primal_feasibility"] <= report.tol:
            return inf
        dual = self.solve_dual().fun if multipliers is None else self.dual_function(multipliers)
        return self._program().objective.value(x) - self._sign * dual

    @quietly
    def check_kkt(self, x: Any, multipliers: Any = None, *, tol: float = KKT_TOL) -> KKTReport:
        """The KKT conditions at x, with the multipliers given or else with the best ones."""
        return kkt_report(self._program(), self._point(x), tol, multipliers)

    @quietly
    def slater_point(self) -> Array | None:
        """A feasible point at which every inequality is strict, or None if the search finds none.

        It minimises s subject to f_i(x) <= s, with each f_i in units of its own size.
        """
        program, rows, box = self._program(), self._rows, self._box
        if not rows.count:
            return self._x0.copy()
        at = program.start(program.objective.at(self._x0))
        slack = np.where(rows.equality, 0, abs(at.J).sum(axis=1) + np.abs(at.c))
        slack[~rows.equality & (slack == 0)] = 1.0
        relaxed = NonlinearConstraint(
            lambda z: rows.values(z[:-1]) - z[-1] * slack,
            np.where(rows.equality, 0, -inf),
            0,
            jac=(lambda z: _bordered(rows.jacobian(z[:-1]), -slack)) if rows.has_jacobian else None,
        )
        bounds = Bounds(np.append(box.lower, -1), np.append(box.upper, inf))
        found = minimize(lambda z: z[-1], np.append(at.x, 1), bounds=bounds, constraints=relaxed)
        at = program.linearise_at(found.x[:-1])
        margin = 1e-7 * np.maximum(at.row_sizes(box.size(at.x)), slack * 1e-2)
        holds = np.where(rows.equality, np.abs(at.c) <= margin, at.c < -margin)
        return at.x if holds.all() else None

    def _program(self) -> Program:
        box = replace(self._box)  # A search may change its steps and its floors.
        return _program(self._functions, self._rows, box, self._sign, self._convex)

    def _point(self, x: Any) -> Array:
        return shaped("x", finite_vector("x", x), len(self._x0))

    def _admissible(self, multipliers: Any) -> Array:
        multipliers = self._rows.multipliers(multipliers)
        if (multipliers[~self._rows.equality] < 0).any():
            raise ValueError("The multiplier of an inequality must not be negative.")
        return multipliers


@quietly
def check_kkt(
    fun: Function,
    x: Any,
    args: Any = (),
    *,
    jac: Any = None,
    constraints: Any = (),
    bounds: Any = None,
    multipliers: Any = None,
    maximize: bool = False,
    convex: bool = False,
    tol: float = KKT_TOL,
) -> KKTReport:
    """Judge any point, such as another solver's answer, by the KKT conditions.

    Parameters
    ----------
    fun, args, jac, constraints, bounds, maximize, convex
        As in `ConstrainedProblem`.
    x : array_like of shape (n,)
    multipliers : array_like, optional
        By default, those that come closest to stationarity.
    tol : float, default 1e-6
        The residual allowed in each condition, relative to the size of its terms. For
        stationarity, a variable's size is taken as ``max(|x_j|, 1)``.

    Returns
    -------
    KKTReport
        ``satisfied``, ``global_optimum``, ``multipliers``, ``bound_multipliers`` and the residuals
        ``stationarity``, ``primal_feasibility``, ``dual_feasibility`` and
        ``complementary_slackness``. It prints as a table.

    Examples
    --------
    >>> from fastsearch import check_kkt
    >>> half_plane = {"type": ">=", "fun": lambda x: x[0] + x[1] - 1}
    >>> check_kkt(lambda x: x @ x, [0.5, 0.5], constraints=half_plane).satisfied
    True
    """
    x = finite_vector("x", x)
    # Unlike a start, an answer near zero shows nothing of its variable's scale.
    box = replace(Box.around(x, bounds), floor=np.ones_like(x))
    rows = Constraints(constraints, box.clip(x), box)
    program = _program(Functions.of(fun, args, jac), rows, box, -1 if maximize else 1, bool(convex))
    return kkt_report(program, x, tol, multipliers)


def _program(functions: Functions, rows: Constraints, box: Box, sign: int, convex: bool) -> Program:
    return Program(
        Objective(functions if sign > 0 else functions.negated(), box), rows, sign, convex
    )


def _bordered(J: Any, column: Array) -> Any:
    return sparse.hstack([J, column[:, None]]) if sparse.issparse(J) else np.c_[J, column]
