"""Ridge regression and least squares: choose a method for the data, run it, or judge a model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.linalg.cholesky import SERIAL_ORDER
from fastsearch.problems.certificate import Certificate, combine, scaled
from fastsearch.problems.ridge import Point, RidgeProblem
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers import plan, tuning
from fastsearch.solvers.loop import Stopping
from fastsearch.solvers.quadratic.ridge import iterative, leave_one_out
from fastsearch.solvers.quadratic.ridge.bound import Bound
from fastsearch.solvers.quadratic.ridge.diagonal import solve_plain
from fastsearch.solvers.quadratic.ridge.direct import Direct, Small
from fastsearch.solvers.quadratic.ridge.leave_one_out import Summary
from fastsearch.solvers.quadratic.ridge.newton import ByColumns, ByRows, newton_steps

JUDGE_STEPS = 10_000
SOLVER_NAMES = {
    plan.CONJUGATE_GRADIENT: "cg",
    plan.DESCENT: "gradient",
    plan.NONNEGATIVE: "coordinate",
}


class Fit(NamedTuple):
    """One target's answer."""

    w: Array
    b: float
    certificate: Certificate
    iterations: int
    plan: plan.Plan

    @property
    def method(self) -> str:
        return SOLVER_NAMES.get(self.plan.route, "newton")


@dataclass
class Solver:
    """For problems that differ at most in their targets and their penalty's strength."""

    method: str  # "auto", "newton", "cg", "gradient" or, for w >= 0, "coordinate"
    tol: float
    max_iter: int
    history: History
    learning_rate: float | InverseTime | None = None
    # The last that Newton's method solved.
    system: ByColumns | ByRows | Direct | Small | None = None
    _gram: Array | None = None
    # What `solve_plain` left unfinished: normal equations, or some steps.
    _covariance: Array | None = None
    _begun: Fit | None = None

    def solve(self, problem: RidgeProblem, start: Array) -> list[Fit]:
        """`start` has a row of coefficients for each target."""
        context = self.history.context
        if _order(problem) > SERIAL_ORDER:
            context.team.limit_blas()
        start, spent = (self._begun.w[None], self._begun.iterations) if self._begun else (start, 0)
        z = start * problem.loss.norms * (problem.scale > 0)
        best: list[Fit] = []
        for chosen, most in _routes(problem, self.method):
            if chosen.route in SOLVER_NAMES:
                fits = self._iterate(problem, z, chosen, int(min(most, self.max_iter - spent)))
                fits = [fit._replace(iterations=fit.iterations + spent) for fit in fits]
            else:
                fits = self._newton(problem, z, chosen)
            best = list(map(_better, best, fits)) if best else fits
            if context.expired or all(fit.certificate.converged for fit in best):
                break
        return best

    @np.errstate(all="ignore")
    def solve_plain(self, samples: Any, alpha: float, intercept: bool) -> list[Fit] | None:
        """The fit, if it is one that needs no `RidgeProblem`. `solve` goes on from what it left."""
        chosen = plan.for_plain_ridge(samples, alpha, self.method)
        if chosen is None or self.history.context.expired:
            return None
        if chosen.route == plan.CHOLESKY:
            return self._direct(samples, alpha, intercept, chosen)
        if self.max_iter > tuning.PLAIN_CG_STEPS and (
            found := solve_plain(samples, alpha, intercept, self.tol, self.history)
        ):
            self._begun = Fit(*found, chosen)
            return [self._begun] if self._begun.certificate.converged else None
        return None

    def _direct(
        self, samples: Samples, alpha: float, intercept: bool, chosen: plan.Plan
    ) -> list[Fit] | None:
        small = plan.is_small_ridge(samples)
        # The singular values of an unpenalised fit need a float64 factor.
        tries_rough = alpha and not small and plan.takes_rough_gram(*samples.shape)
        for rough in [True, False] if tries_rough else [False]:
            with samples.context.abandonable():
                problem = samples, alpha, intercept
                system = Small(*problem) if small else Direct(*problem, rough)
                if found := system.solve(self.tol):
                    self.system = system
                    total = combine([proof for _, _, proof in found])
                    self.history.record(total.primal, total.gap)
                    return [Fit(*each, 1, chosen) for each in found]
                self._covariance = system.covariance()
        return None

    def leave_one_out(self, problem: RidgeProblem, factors: Array, summary: Summary) -> Any:
        """A summary of the left-out residuals, for the problem's penalty times each factor."""
        order = _order(problem)
        if order > tuning.LARGEST_RIDGE_SYSTEM:
            raise ValueError(
                f"Leaving one out would decompose a matrix of {order} rows, and the limit "
                f"is {tuning.LARGEST_RIDGE_SYSTEM}; pass cv=5."
            )
        if order > SERIAL_ORDER:
            self.history.context.team.limit_blas()
        if order < len(problem.columns):
            return leave_one_out.by_rows(problem, factors, summary)
        if not order:
            return leave_one_out.by_intercept(problem, factors, summary)
        self.method = "newton"  # The Gram matrix is paid for.
        return leave_one_out.by_columns(self._by_columns(problem), factors, summary)

    def _newton(self, problem: RidgeProblem, z: Array, chosen: plan.Plan) -> list[Fit]:
        by_rows = chosen.route == plan.ROW_CHOLESKY
        context = self.history.context
        system: ByColumns | ByRows | None = None
        if len(problem.columns) and not context.expired:
            with context.abandonable():
                shape = len(problem.columns), problem.samples.shape[0]
                rough = problem.l2.any() and plan.takes_rough_gram(*shape)
                system = ByRows(problem, bool(rough)) if by_rows else self._by_columns(problem)
        self.system = system
        stopping = Stopping(context, self.max_iter, patience=1)
        if system is None:
            point, gaps = Bound(problem, 0).gaps(problem, problem.at(z))
        else:
            for point, gaps in newton_steps(system):
                stopping.steps += 1
                self.history.record(problem.factor * point.value.sum(), problem.factor * gaps.sum())
                if stopping.is_spent:
                    break
        W = point.z * problem.scale
        B = problem.intercept(W)
        if isinstance(system, ByColumns) and system.needs_precision and not context.expired:
            point, lack = problem.precisely_at(point)
            step, gaps = system.step(point)
            W += step * problem.scale
            B += lack - (step * problem.scale) @ problem.loss.center
        proofs = problem.certificates(point, gaps, self.tol)
        return [
            Fit(w, b, stopping.explained(proof), stopping.steps, chosen)
            for w, b, proof in zip(W, B, proofs, strict=True)
        ]

    def _by_columns(self, problem: RidgeProblem) -> ByColumns:
        columns = problem.columns
        if self._covariance is not None:
            scale = problem.scale[columns]
            self._gram = self._covariance[columns].take(columns, axis=1) * scale * scale[:, None]
            self._covariance = None
        if self._gram is None or len(self._gram) != len(columns):
            self._gram = problem.loss.gram(columns)
        return ByColumns(problem, columns, self._gram)

    def _iterate(self, problem: RidgeProblem, z: Array, chosen: plan.Plan, limit: int) -> list[Fit]:
        method = SOLVER_NAMES[chosen.route]
        context = self.history.context
        # Gradient descent would never bring a gradient down to its rounding error.
        most = {"gradient": tuning.LARGEST_RIDGE_SYSTEM, "cg": tuning.SMALL_RIDGE_SYSTEM}
        if self.method == "auto":  # More columns than rows are better factored by the rows.
            most["cg"] = min(most["cg"], problem.samples.shape[0])
        bound = Bound(problem, most.get(method, 0))
        histories = [History(context) for _ in z]

        def fit(k: int) -> Fit:
            target = problem.take([k])
            task = target, z[k], self.tol, limit, histories[k]
            if method == "gradient":
                found, proof, steps = iterative.by_gradient(*task, bound, self.learning_rate)
            elif method == "cg":
                found, proof, steps = iterative.by_cg(*task, bound)
            else:
                found, proof, steps = iterative.by_coordinates(*task)
            w = found * problem.scale
            return Fit(w, target.intercept(w)[0], proof, steps, chosen)

        each = map if problem.samples.is_remote else context.team.map
        fits = list(each(fit, range(len(z))))
        self.history.rows += [row for history in histories for row in history.rows]
        return fits


def _order(problem: RidgeProblem) -> int:
    return plan.ridge_order(
        problem.samples, len(problem.columns), int(np.count_nonzero(problem.l2))
    )


def _routes(problem: RidgeProblem, solver: str) -> list[tuple[plan.Plan, float]]:
    counts = len(problem.columns), int(np.count_nonzero(problem.l2)), len(problem.y_center)
    return plan.for_ridge(problem.samples, *counts, solver)


def _better(earlier: Fit, later: Fit) -> Fit:
    if later.certificate.converged or later.certificate.primal <= earlier.certificate.primal:
        return later
    return earlier


def assess(
    problem: RidgeProblem, w: Array, excess: Array, positive: bool, tol: float
) -> list[Certificate]:
    """The certificates of any coefficients w, whose model costs `excess` more than F(w)."""
    if positive:
        each = [iterative.nonnegative(problem.take([k])) for k in range(len(w))]
        proofs = [
            lasso.certify(1.0, v, tol, extra)
            for lasso, v, extra in zip(each, w, excess, strict=True)
        ]
        return [scaled(proof, problem.factor, problem.factor) for proof in proofs]
    bound = Bound(problem, tuning.SMALL_RIDGE_SYSTEM)
    point, gaps = bound.gaps(problem, bound.at(problem, w * problem.loss.norms))
    proofs = _with_excess(problem, point, gaps, excess, tol)
    if all(proof.converged for proof in proofs):
        return proofs
    if len(problem.columns) and _routes(problem, "auto")[0][0].route == plan.CHOLESKY:
        system = ByColumns(problem, problem.columns, problem.loss.gram(problem.columns))
        return _with_excess(problem, point, system.step(point)[1], excess, tol)
    # The optimum's dual point is better. Where it has none, its objective is the least one known.
    fits = Solver("auto", tol / 100, JUDGE_STEPS, History(problem.samples.context)).solve(
        problem, w
    )
    found = [fit.certificate for fit in fits]
    least = np.array([c.primal if np.isnan(c.dual) and c.converged else c.dual for c in found])
    gaps = np.fmin(gaps, point.value - least / problem.factor)
    return _with_excess(problem, point, gaps, excess, tol)


def _with_excess(
    problem: RidgeProblem, point: Point, gaps: Array, excess: Array, tol: float
) -> list[Certificate]:
    # A perfect gradient proves nothing about a wrong intercept.
    gaps = np.where(np.isnan(gaps) & (excess > tol * point.value), point.value, gaps)
    return problem.certificates(point._replace(value=point.value + excess), gaps + excess, tol)
