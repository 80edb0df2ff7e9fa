"""Search methods and Lagrangian duality for the user's own functions, in SciPy's conventions."""

from fastsearch.optimize.driver import minimize
from fastsearch.optimize.linear import conjugate_gradient
from fastsearch.optimize.problem import ConstrainedProblem, check_kkt
from fastsearch.optimize.quadratic import solve_qp
from fastsearch.optimize.roots import newton_root
from fastsearch.optimize.stochastic import minimize_stochastic

__all__ = [
    "ConstrainedProblem",
    "check_kkt",
    "conjugate_gradient",
    "minimize",
    "minimize_stochastic",
    "newton_root",
    "solve_qp",
]
