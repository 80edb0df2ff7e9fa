"""Sequential minimal optimisation for the dual of every kernel machine."""

from fastsearch.solvers.smo.driver import Solution, solve, solve_path
from fastsearch.solvers.smo.progress import Settings

__all__ = ["Settings", "Solution", "solve", "solve_path"]
