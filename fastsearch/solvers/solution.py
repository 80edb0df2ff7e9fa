"""What a solver is given beside its problem, and what it returns for one alpha."""

from dataclasses import dataclass, field
from math import inf

import numpy as np

from fastsearch.problems.certificate import Certificate
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.plan import AT_ONCE, Plan

NOWHERE, NOTHING = np.zeros(0, np.int64), np.zeros(0)
UNJUDGED = Certificate(inf, -inf, inf, inf, False, "Not converged: no objective was finite.")


@dataclass(frozen=True)
class Effort:
    tol: float
    max_iter: int
    solver: str = "auto"  # Under a smooth penalty, it may be "newton", "cg" or "gradient".
    learning_rate: float | InverseTime | None = None


@dataclass
class Solution:
    """The `values` are the point's, in the units of X, on its `coordinates`; the others are 0."""

    alpha: float
    coordinates: Array | slice = field(default_factory=lambda: NOWHERE)
    values: Array = field(default_factory=lambda: NOTHING)
    certificate: Certificate = UNJUDGED
    n_iter: int = 0
    loss: float = inf
    plan: Plan = AT_ONCE

    def dense(self, size: int) -> Array:
        values = np.zeros(size)
        values[self.coordinates] = self.values
        return values
