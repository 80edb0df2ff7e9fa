"""The choice of a route, from the problem's shape and the costs that its `Matrix` states.

Among the solvers, only this package asks whether X is sparse, coded or memory-mapped.
"""

# ruff: noqa: F403
from fastsearch.solvers.plan.base import *
from fastsearch.solvers.plan.hinge import *
from fastsearch.solvers.plan.least_squares import *
from fastsearch.solvers.plan.newton import *
from fastsearch.solvers.plan.proximal import *
from fastsearch.solvers.plan.ridge import *
from fastsearch.solvers.plan.working_set import *
