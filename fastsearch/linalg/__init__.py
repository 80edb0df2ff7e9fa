"""Dense symmetric systems: the one Cholesky factorisation, with its safeguards."""

from fastsearch.linalg.cholesky import Cholesky, cholesky, jittered_cholesky
from fastsearch.linalg.pivoted import pivoted_cholesky, solve_semidefinite

__all__ = ["Cholesky", "cholesky", "jittered_cholesky", "pivoted_cholesky", "solve_semidefinite"]
