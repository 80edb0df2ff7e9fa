"""Sequential minimal optimisation for the dual of every kernel machine."""

from fastsearch.solvers.smo.driver import Solution, Solver
from fastsearch.solvers.smo.progress import Settings

__all__ = ["Settings", "Solution", "Solver"]
