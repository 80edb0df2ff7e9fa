"""Sequential quadratic programming: step to the minimum of a quadratic model within the
constraints' linearisations, as far as an exact penalty function falls.

Near the end, `optimality.Check` takes over: it confirms the point or finds a better one.
"""

from math import inf

import numpy as np

from fastsearch.optimize.bfgs import estimate
from fastsearch.optimize.box import EPS
from fastsearch.optimize.kkt import Conditions, KKTReport
from fastsearch.optimize.lagrangian import Program
from fastsearch.optimize.objective import Point
from fastsearch.optimize.optimality import Check
from fastsearch.optimize.progress import Progress, Status, horizon
from fastsearch.optimize.restoration import least_violation, row_units
from fastsearch.optimize.subproblem import Step, best_step
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import OutOfTime

ARMIJO = 1e-4
MAX_TRIALS = 20
MAX_REACH = 10  # A step changes no variable by more than this many times its size.
ARRIVED = 1e-4  # After a relative step this short, the error is far shorter: time for the check.
LEAST_GAIN = 1e-9  # The same for a step that promised this share of the objective.
NEAR = 1e-3  # A relative violation or a step from which Newton's method can be trusted.
ELASTIC_PRICE = 1e3  # Of breaking a row by its own unit, in units of the objective.
PATIENCE = 10  # Infeasible iterations that fail to cut the violation before it is minimised alone.
CHECK_PERIOD = 100  # Iterations, after which the true Hessian may help a search that creeps.
MAX_CHECKS = 200
MAX_SETBACKS = 4  # Fresh starts from a point that no step improves.
FAR = 1e14  # Times the size of the start: there, a falling objective is unbounded.


class SQP:
    def __init__(self, program: Program, x0: Array, tol: float) -> None:
        self.program = program
        self.objective = program.objective
        self.box = program.box
        self.tol = tol
        self.objective.careful = False
        self.point = self.objective.start(x0)
        self.at = self.first = program.start(self.point)
        self.check = Check(program, tol, self.point.f)
        self.idle_variables: tuple[int, ...] = ()
        self.checks = self.setbacks = self.unchecked = 0
        self.values_before_check = 0
        self._start_afresh()

    def run(self, progress: Progress) -> Status:
        self.progress = progress
        progress.note(self.at.x, self.program.sign * self.at.f)
        try:
            while not (status := progress.halt or self._iterate()):
                pass
            if status is Status.MAXITER and self._is_feasible(self.tol):
                self.values_before_check = self.objective.nfev
                verdict = self.check(self.point)
                return verdict.status if verdict.status is Status.CONVERGED else status
            return status
        except OutOfTime:
            return self.objective.cut_short

    def report(self) -> KKTReport:
        """At the last point. If no check saw it, the report uses what derivatives are at hand."""
        if self.check.at is not None and self.check.at.x is self.point.x:
            self.at = self.check.at
            return self.check.report
        self.objective.set_limits()
        if self.at.x is not self.point.x:
            self.at = self.program.linearise(self.point)
        return Conditions(self.program, self.point, self.at, self.tol).report()

    def _start_afresh(self) -> None:
        """Forget the model. The first step then moves the steepest variable by its own size."""
        at = self.at
        size = np.maximum(np.abs(at.x), self.box.floor.max())
        self.unit = np.abs(at.g * size).max() or abs(at.f) or 1.0
        self.hessian = estimate(self.unit / size**2)
        self.weights = np.zeros(len(at.c))
        self.step: Step | None = None
        self.row_units = row_units(at)
        self.least_violation = inf
        self.stuck = 0

    def _iterate(self) -> Status | None:
        at = self.at
        if not (step := self._plan()):
            return self._recover()
        self.step = step
        change = self._merit(at.f + at.g @ step.d, at.c + at.J @ step.d) - self._merit(at.f, at.c)
        length = self.box.length(at.x, step.d)
        if not (found := length > self.tol and change < 0 and self._line_search(step, change)):
            return self._recover()
        self.unchecked += 1
        point, c = found
        arrived = length <= ARRIVED or -change <= LEAST_GAIN * abs(point.f)
        if (arrived or self.unchecked >= CHECK_PERIOD) and self._is_feasible(NEAR, c):
            return self._advance(point) or self._confirm()
        status = self._move_to(point, c)
        slope_change = self.at.g - at.g + step.multipliers @ (self.at.J - at.J)
        self.hessian.update(point.x - at.x, slope_change)
        return status or self._watch_violation()

    def _plan(self) -> Step | None:
        """The step, with the merit's weights raised to its multipliers by Powell's rule."""
        form = self.hessian.form()
        step = best_step(self.program, self.at, form, self.step and self.step.signs)
        self.elastic = step is None
        if step is None:  # The linearisations contradict each other.
            self.weights = ELASTIC_PRICE * self.unit / self.row_units
            return best_step(self.program, self.at, form, penalties=self.weights)
        needed = np.abs(step.multipliers)
        self.weights = np.maximum(needed, (self.weights + needed) / 2)
        return step

    def _merit(self, f: float, c: Array) -> float:
        return f + float(self.weights @ np.abs(self.program.rows.excess(c)))

    def _line_search(self, step: Step, change: float) -> tuple[Point, Array] | None:
        at = self.at
        start = self._merit(at.f, at.c)
        reach = (np.abs(step.d) / np.maximum(np.abs(at.x), self.box.floor.max())).max()
        t = min(1.0, MAX_REACH / reach)
        for trial in range(MAX_TRIALS):
            point, c, merit = self._try(t * step.d)
            if trial == 0 and t == 1 and not merit <= start + ARMIJO * change:
                point, c, merit = self._corrected(step, point, c, merit, start)
            if merit <= start + ARMIJO * t * change:
                return point, c
            excess = merit - start - t * change
            t *= min(max(-t * change / (2 * excess), 0.1), 0.5) if excess < inf else 0.25
            if (
                -t * change <= EPS * abs(start)
                or t * self.box.length(at.x, step.d) < 1e-3 * self.tol
            ):
                break
        return None

    def _try(self, d: Array) -> tuple[Point, Array, float]:
        x, box = self.at.x, self.box
        # x + (bound - x) may miss the bound by a rounding.
        end = np.where(
            d >= box.upper - x, box.upper, np.where(d <= box.lower - x, box.lower, x + d)
        )
        point = self.objective.at(end)
        c = self.program.rows.values(point.x)
        return point, c, self._merit(point.f, c)

    def _corrected(
        self, step: Step, point: Point, c: Array, merit: float, start: float
    ) -> tuple[Point, Array, float]:
        """Where only the rows' curvature spoils a step (Maratos' effect), bend it back to them."""
        at = self.at
        if self.elastic or not (merit < inf and point.f + step.multipliers @ c < start):
            return point, c, merit
        bent = at._replace(c=c - at.J @ step.d)
        second = best_step(self.program, bent, self.hessian.form(), step.signs)
        length = self.box.length(at.x, step.d)
        if second is None or self.box.length(at.x, second.d - step.d) > length / 2:
            return point, c, merit
        corrected = self._try(second.d)
        return corrected if corrected[2] < merit else (point, c, merit)

    def _advance(self, point: Point) -> Status | None:
        self.point = point
        if self.progress.nit < self.progress.maxiter:  # The check may mend the last iterate.
            self.progress.advance(point.x, self.program.sign * point.f)
        return Status.STOPPED if self.progress.halt is Status.STOPPED else None

    def _move_to(self, point: Point, c: Array | None = None) -> Status | None:
        if point is not self.point and (stopped := self._advance(point)):
            return stopped
        if point.f == -inf or point.x @ point.x > horizon(self.first.x, FAR):
            return self._ran_off()
        self.at = self.program.linearise(point, c)
        return None if self.at.finite else Status.NOT_FINITE

    def _ran_off(self) -> Status:
        """Any violation looks small this far out, so settle feasibility back at the start."""
        x, infeasible = least_violation(self.program, self.first, self.tol)
        if infeasible:
            self.point = self.objective.at(x)
        return Status.INFEASIBLE if infeasible else Status.UNBOUNDED

    def _is_feasible(self, tol: float, c: Array | None = None) -> bool:
        """Roughly: by the rows' change over the size of x."""
        excess = np.abs(self.program.rows.excess(self.at.c if c is None else c))
        return bool((excess <= tol * self.at.row_sizes(self.box.size(self.at.x))).all())

    def _watch_violation(self) -> Status | None:
        violation = np.abs(self.program.rows.excess(self.at.c) / self.row_units).sum()
        if violation < self.least_violation / 2 or (self._is_feasible(NEAR) and not self.elastic):
            self.least_violation = violation if violation < self.least_violation / 2 else inf
            self.stuck = 0
        else:
            self.stuck += 1 + 2 * self.elastic
        return self._restore() if self.stuck > 2 * PATIENCE else None

    def _recover(self) -> Status | None:
        """No step helps: the point is a solution, or the model or the penalty is at fault."""
        return self._confirm() if self._is_feasible(NEAR) else self._restore()

    def _restore(self) -> Status | None:
        if not (self.objective.careful or self.program.rows.has_jacobian):
            # Forward differences may be what failed, as they do in single precision.
            self.objective.take_care(self.point)
            status = self._move_to(self.point)
            self._start_afresh()
            return status
        x, infeasible = least_violation(self.program, self.at, self.tol)
        self.setbacks += 1
        status = self._move_to(self.objective.at(x))
        self._start_afresh()
        if infeasible:
            return Status.INFEASIBLE
        return status or (Status.STALLED if self.setbacks > MAX_SETBACKS else None)

    def _confirm(self) -> Status | None:
        """Check the point, and take the Newton steps that the check offers while they are short."""
        self.values_before_check = self.objective.nfev
        self.unchecked = 0
        was_careful = self.objective.careful
        point = self.check.settle(self.point, self.at, self.step)
        while True:
            self.checks += 1
            status, better, self.idle_variables = self.check(point)
            if better is None or self.checks > MAX_CHECKS:
                break
            length = self.box.length(point.x, better.x - point.x)
            point = better
            if length > 10 * NEAR or self.progress.halt:
                # With the end still far off, rough differences will do, unless they led us here.
                self.objective.careful = was_careful or self.checks > 1
                return self._move_to(point)
        if point is not self.point and (stopped := self._advance(point)):
            return stopped
        if status is not Status.STALLED or self.checks > MAX_CHECKS:
            return status
        return self._try_again()

    def _try_again(self) -> Status | None:
        """The check has failed and knows no better point, so go on from careful derivatives."""
        self.setbacks += 1
        if self.setbacks > MAX_SETBACKS:
            return Status.STALLED
        status = self._move_to(self.point)
        if not status and self.check.report.relative["primal_feasibility"] > self.tol:
            return self._restore()
        self._start_afresh()
        return status
