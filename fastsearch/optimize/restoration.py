"""Minimise the violation of the constraints alone, to reach them or to show that one cannot."""

import numpy as np

from fastsearch.optimize.descent import Descent, choose_method
from fastsearch.optimize.kkt import row_distances
from fastsearch.optimize.lagrangian import Linearisation, Program
from fastsearch.optimize.objective import Functions, Objective
from fastsearch.optimize.progress import Progress, Status
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import OutOfTime

MAX_ITERATIONS = 2000


def row_units(at: Linearisation) -> Array:
    """A size for each row that its own units scale."""
    units = np.maximum(abs(at.J) @ np.maximum(np.abs(at.x), 1), np.abs(at.c))
    return np.where(units > 0, units, 1.0)


def least_violation(program: Program, at: Linearisation, tol: float) -> tuple[Array, bool]:
    """A point of less violation, and whether it is a checked minimum of it that is above zero."""
    rows, units = program.rows, row_units(at)

    def violation(x: Array) -> float:
        return float(np.square(rows.excess(rows.values(x)) / units).sum() / 2)

    def gradient(x: Array) -> Array:
        c = rows.values(x)
        return (rows.excess(c) / units**2) @ rows.jacobian(x, values=c)

    functions = Functions(violation, gradient)
    objective = Objective(functions, program.box, False, program.objective.deadline)
    descent = Descent(objective, at.x, choose_method(functions, rows.n), tol)
    status = descent.run(Progress(MAX_ITERATIONS))
    if status is Status.MAX_TIME:
        raise OutOfTime
    x = descent.answer.x
    c = rows.values(x)
    distances = row_distances(program, at._replace(x=x, c=c, J=rows.jacobian(x, values=c)), tol)
    # A row whose gradient vanishes where it is met, as x^2 <= 0, never looks met by its own terms.
    broken = (np.abs(rows.excess(distances)) > 100 * tol) & (np.abs(c) > 100 * tol**2 * units)
    return x, status in (Status.CONVERGED, Status.FLAT) and bool(broken.any())
