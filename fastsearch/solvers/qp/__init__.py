"""Convex quadratic programs: min x'Px / 2 + q'x with limits on x and on Ax."""

from fastsearch.solvers.qp.driver import Outcome, Solution, solve
from fastsearch.solvers.qp.program import QuadraticProgram

__all__ = ["Outcome", "QuadraticProgram", "Solution", "solve"]
