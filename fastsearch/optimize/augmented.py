"""Solve a constrained problem by the method of multipliers, with a Newton finish.

Each round minimises the augmented Lagrangian over the box and updates the multipliers. A checked
minimum of it that meets the KKT conditions is a local minimum of the problem itself.
"""

from math import inf

import numpy as np
from scipy.optimize import OptimizeResult

from fastsearch.optimize.box import Box
from fastsearch.optimize.descent import Descent
from fastsearch.optimize.kkt import kkt_report, row_sizes
from fastsearch.optimize.lagrangian import Curvature, Linearisation, Program
from fastsearch.optimize.model import MAX_DENSE
from fastsearch.optimize.objective import Functions, Objective, OutOfTime, Point
from fastsearch.optimize.progress import Progress, Status, horizon
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import Product

_MINIMAL = (Status.CONVERGED, Status.FLAT)
_MAX_PENALTY = 1e12


class Augmented(Objective):
    """weight * f0 + sum_i (shifted_i^2 - multiplier_i^2) / (2 rho_i), where shifted_i is
    multiplier_i + rho_i c_i, cut off at zero for an inequality."""

    def __init__(
        self, program: Program, multipliers: Array, rho: Array, box: Box, weight: float = 1.0
    ) -> None:
        functions = Functions(self._value, self._gradient)
        super().__init__(functions, box, careful=False, deadline=program.objective.deadline)
        self.program, self.multipliers, self.rho, self.weight = program, multipliers, rho, weight

    def shifted(self, c: Array) -> Array:
        return self.program.rows.excess(self.multipliers + self.rho * c)

    def take_care(self, point: Point) -> None:
        if not (self.careful or self.program.has_derivatives):
            point.g = None
        self.careful = True

    def prefers_matrix(self, point: Point) -> bool:
        return self.n <= 200  # The penalty's conditioning is hard on conjugate gradient.

    def hessian(self, point: Point) -> Array:
        curvature, J = self._second_order(point.x)
        return curvature.matrix() + J.T @ J

    def hessian_product(self, point: Point) -> Product:
        curvature, J = self._second_order(point.x)
        product = curvature.product()
        return lambda v: product(v) + (J @ v) @ J

    def _value(self, x: Array) -> float:
        c = self.program.rows.values(x)
        c = np.where(self.program.rows.equality, c, np.maximum(c, -self.multipliers / self.rho))
        penalty = c @ (self.multipliers + self.rho * c / 2)
        return self.weight * self.program.objective.value(x) + penalty

    def _gradient(self, x: Array) -> Array:
        at = self.program.linearise(x, self.careful)
        return self.weight * at.g + self.shifted(at.c) @ at.J

    def _second_order(self, x: Array) -> tuple[Curvature, Array]:
        """The Lagrangian's Hessian, and the J whose J'J the penalty adds to it."""
        at = self.program.linearise(x, self.careful)
        active = self.program.rows.equality | (self.multipliers + self.rho * at.c >= 0)
        curvature = self.program.curvature(x, self.shifted(at.c), self.weight, self.careful)
        return curvature, at.J[active] * np.sqrt(self.rho[active, None])


class AugmentedLagrangian:
    def __init__(self, program: Program, x0: Array, method: str, tol: float) -> None:
        self.program, self.method, self.tol = program, method, tol
        self.start = program.start(x0)
        self.multipliers = np.zeros(program.rows.count)
        self.penalty = 10.0
        self._move_to(self.start)

    def run(self, progress: Progress) -> OptimizeResult:
        program = self.program
        progress.note(self.at.x, program.sign * self.at.f)
        program.objective.deadline = progress.deadline
        try:
            while not (status := progress.halt):
                status = self._round()
                progress.advance(self.at.x, program.sign * self.at.f)
                if status:
                    break
        except OutOfTime:
            status = Status.MAX_TIME
        finally:
            program.objective.deadline = inf
        report = kkt_report(program, self.at.x, self.tol)
        fields = {"fun": program.sign * self.at.f, "jac": program.sign * self.at.g, "kkt": report}
        fields |= {"multipliers": report.multipliers, "method": self.method}
        return progress.result(status, self.at.x, **fields, **program.objective.counts())

    def _move_to(self, at: Linearisation) -> None:
        """Weigh each row there, so that neither its units nor the objective's matter."""
        self.at, size = at, np.maximum(np.abs(at.x), 1)
        self.row_unit = np.maximum(np.abs(at.J * size).max(axis=1, initial=0), np.abs(at.c))
        self.row_unit[self.row_unit == 0] = 1.0
        change = self.program.curvature(at.x, 0 * at.c).product()(size) * size
        unit = np.abs(at.g * size).max()
        self.unit = max(unit, 0.01 * np.abs(np.nan_to_num(change, posinf=0)).max()) or 1.0

    def _violation(self, at: Linearisation) -> float:
        return float(np.abs(self.program.rows.excess(at.c) / self.row_unit).max(initial=0))

    def _is_feasible(self, at: Linearisation) -> bool:
        allowed = self.tol * row_sizes(at, self.program.box.size(at.x))
        return bool((np.abs(self.program.rows.excess(at.c)) <= allowed).all())

    def _meets_kkt(self) -> bool:
        return kkt_report(self.program, self.at.x, self.tol).satisfied

    def _minimise(self, objective: Augmented) -> tuple[Status, Linearisation]:
        descent = Descent(objective, self.at.x, self.method, self.tol)
        status = descent.run(Progress(200 if self.method == "newton" else 5000))
        if status is Status.MAX_TIME:
            raise OutOfTime
        return status, self.program.linearise(descent.answer.x)

    def _round(self) -> Status | None:
        # The augmented Lagrangian may be unbounded when the problem is not, so fence it in.
        radius = 100 * max(np.abs(self.at.x).max(), 1)
        fence = self.program.box.near(self.at.x, np.full_like(self.at.x, radius))
        rho = self.penalty * self.unit / self.row_unit**2
        objective = Augmented(self.program, self.multipliers, rho, fence)
        status, at = self._minimise(objective)
        if not at.finite:
            return Status.NOT_FINITE
        if np.abs(at.x - self.at.x).max() >= 0.99 * radius:
            return self._at_fence(at)
        before, self.at, self.multipliers = self.at, at, objective.shifted(at.c)
        if status in _MINIMAL and self._is_feasible(at) and self._meets_kkt():
            # The finish adds digits, but the check stands only for points close by.
            if self._finish(reach=100 * self.tol) and not self._meets_kkt():
                self.at = at
            return Status.CONVERGED
        if self._finish(reach=1.0):
            # A wrong derivative leaves every round unchecked, so hurry to the end of those.
            return self._stiffen(2 if status in _MINIMAL else 20)
        quick = self._violation(at) < 0.1 * self._violation(before)
        return None if quick else self._stiffen(10)

    def _at_fence(self, at: Linearisation) -> Status | None:
        """Follow a run to the fence only if it keeps close to the constraints."""
        excess = np.abs(self.program.rows.excess(at.c))
        drift = (excess / row_sizes(at, np.maximum(np.abs(at.x), 1))).max(initial=0)
        if drift > 1e-2 and self._violation(at) >= self._violation(self.at):
            return self._stiffen(10)
        if at.x @ at.x > horizon(self.start.x, 1e14):
            # Any violation looks small this far out, so settle feasibility back at the start.
            self._move_to(self.start)
            if infeasible := self._restore():
                return infeasible
            self.at = at
            return Status.UNBOUNDED
        self._move_to(at)
        return None

    def _stiffen(self, factor: float) -> Status | None:
        before, self.penalty = self.penalty, self.penalty * factor
        if before < 1e6 <= self.penalty or self.penalty > _MAX_PENALTY:
            return self._restore() or (Status.STALLED if self.penalty > _MAX_PENALTY else None)
        return None

    def _restore(self) -> Status | None:
        """Minimise the violation alone. A checked minimum above zero shows infeasibility."""
        if self._is_feasible(self.at):
            return None
        zero, rho = np.zeros_like(self.multipliers), self.row_unit**-2.0
        status, at = self._minimise(Augmented(self.program, zero, rho, self.program.box, 0.0))
        if status in _MINIMAL and self._violation(at) > max(100 * self.tol, 1e-10):
            self.at = at
            return None if self._is_feasible(at) else Status.INFEASIBLE
        return None

    def _finish(self, reach: float) -> bool:
        """Newton's method on the KKT equations of the active rows, kept only if it converges."""
        rows, box = self.program.rows, self.program.box
        at, multipliers, previous = self.at, self.multipliers.copy(), reach
        active, free = rows.equality | (multipliers > 0), ~box.touches(at.x)
        if free.sum() + active.sum() > 2 * MAX_DENSE:
            return False
        for _ in range(10):
            step, change = self._kkt_step(at, multipliers, active, free)
            length = box.length(at.x, step)
            if not length < previous:
                break
            at, previous = self.program.linearise(at.x + step), length / 2
            multipliers[active] += change
            if length <= 1e-2 * self.tol or not at.finite:
                break
        signs = multipliers[~rows.equality] >= -1e-8 * np.abs(multipliers).max(initial=0)
        if not (
            previous < min(reach, 1e-6) and at.finite and signs.all() and self._is_feasible(at)
        ):
            return False
        self.at, self.multipliers = at, rows.excess(multipliers)
        return True

    def _kkt_step(
        self, at: Linearisation, multipliers: Array, active: Array, free: Array
    ) -> tuple[Array, Array]:
        """Solved in scaled units, and by least squares since active rows may depend on others."""
        size, rows = np.maximum(np.abs(at.x), 1)[free], self.row_unit[active]
        H = self.program.curvature(at.x, multipliers).matrix()[np.ix_(free, free)]
        H = np.nan_to_num(H, posinf=0, neginf=0) * np.outer(size, size)
        g = (at.g + multipliers @ at.J)[free] * size
        unit = max(np.abs(H).max(initial=0), np.abs(at.g[free] * size).max(initial=0)) or 1.0
        J = at.J[np.ix_(active, free)] * size / rows[:, None]
        system = np.block([[H / unit, J.T], [J, np.zeros((len(J), len(J)))]])
        solution = np.linalg.lstsq(system, -np.append(g / unit, at.c[active] / rows), 1e-12)[0]
        step = np.zeros_like(at.x)
        step[free] = solution[: len(size)] * size
        return step, solution[len(size) :] * unit / rows
