"""What the plans of every family share."""

from dataclasses import dataclass

from fastsearch.data.matrix import Matrix
from fastsearch.solvers import tuning

CHOLESKY = "Newton, Cholesky"
CONJUGATE_GRADIENT = "Newton, conjugate gradient"


@dataclass(frozen=True)
class Plan:
    """How a model was fitted. Where the route changed on the way, this is the last.

    Attributes
    ----------
    route : the method.
    reason : why it was chosen.

    Examples
    --------
    >>> from fastsearch import LogisticRegression
    >>> LogisticRegression().fit([[0], [1], [2], [3]], [0, 1, 0, 1]).plan_.route
    'Newton, conjugate gradient'
    """

    route: str
    reason: str

    def __str__(self) -> str:
        return f"{self.route}: {self.reason}"


AT_ONCE = Plan("none", "the start was already optimal")


def asked_for(route: str) -> Plan:
    return Plan(route, "`solver` asked for it")


def cholesky_cost(k: int) -> float:
    """Rough nanoseconds."""
    return k**3 / 60


def sparse_parts(X: Matrix) -> int:
    """The parts of a compiled loop's pass over X, each of which has its own sums."""
    most = X.size // max(tuning.PART_ENTRIES, tuning.ENTRIES_PER_SUM * X.shape[1])
    return max(min(most, X.context.team.free), 1) if X.is_sparse else 1
