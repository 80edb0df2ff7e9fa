"""Sequential minimal optimisation for the dual of every kernel machine."""

from fastsearch.solvers.smo.driver import Settings, Solution, solve

__all__ = ["Settings", "Solution", "solve"]
