"""What every search shares: its limits, its callback, its record and the way it reports its end."""

from enum import Enum
from inspect import signature
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array

RULES = {
    "tol": rules.NONE | rules.NONNEGATIVE,
    "maxiter": rules.NONE | rules.integer(0),
    "max_time": rules.COMMON["max_time"],
    "learning_rate": rules.NONE | rules.POSITIVE | rules.instance("an InverseTime", InverseTime),
    "callback": rules.NONE | rules.CALLABLE,
    "record": rules.BOOLEAN,
}

# A search looks at points where a function overflows or is undefined, and handles what it finds.
quietly = np.errstate(all="ignore")


class Status(Enum):
    CONVERGED = 0, "Converged: the answer has passed its check."
    MAXITER = 1, "The iterations ran out before the answer passed its check; raise maxiter."
    MAXFUN = 1, "The values of fun ran out before the answer passed its check; raise maxfun."
    STALLED = (
        2,
        (
            "No step makes progress, but the point does not pass its check. Look for a wrong "
            "derivative, a kink or a degenerate constraint; rescale, start elsewhere or raise tol."
        ),
    )
    SADDLE = (
        3,
        (
            "The point is a saddle or a maximum, not a minimum. Leave out learning_rate, so that a "
            "line search can move on, or start elsewhere."
        ),
    )
    FLAT = (
        4,
        (
            "The function is flat here to within rounding, so a minimum cannot be told from a "
            "plateau or from a limit that is never reached."
        ),
    )
    UNBOUNDED = 5, "The problem is unbounded: the objective keeps improving as x runs off."
    DIVERGED = 6, "The iterates diverged; lower learning_rate."
    NOT_FINITE = 7, "A derivative or product is NaN or infinite at x; add bounds or rescale."
    INFEASIBLE = (
        8,
        (
            "The problem is infeasible: x minimises the violation of the constraints, which is not "
            "zero. Unless they are convex, another start may still find a feasible point."
        ),
    )
    INDEFINITE = 9, "The matrix is not positive definite, as conjugate gradient needs it to be."
    MAX_TIME = 10, "The time ran out; raise max_time or start again from x."
    STOPPED = 99, "`callback` raised `StopIteration`."


class Progress:
    """Counts iterations. `halt` holds the reason to stop, once there is one."""

    def __init__(
        self,
        maxiter: int,
        max_time: float | None = None,
        callback: Any = None,
        record: bool = False,
    ) -> None:
        self.maxiter, self.nit = maxiter, 0
        self.deadline = inf if max_time is None else perf_counter() + max_time
        self._callback = callback and _in_scipy_style(callback)
        self._stopped = False
        self._record: list[tuple[Any, Any]] | None = [] if record else None

    @property
    def watched(self) -> bool:
        return bool(self._callback) or self._record is not None

    @property
    def halt(self) -> Status | None:
        if self._stopped:
            return Status.STOPPED
        if self.nit >= self.maxiter:
            return Status.MAXITER
        return Status.MAX_TIME if perf_counter() > self.deadline else None

    def note(self, x: Array, fun: Any) -> None:
        if self._record is not None:
            self._record.append((x.copy(), fun))

    def advance(self, x: Array, fun: Any) -> None:
        self.nit += 1
        self.note(x, fun)
        if self._callback:
            try:
                self._callback(x.copy(), fun)
            except StopIteration:
                self._stopped = True

    def result(self, status: Status, x: Any, **fields: Any) -> OptimizeResult:
        if self._record is not None:
            iterates, values = zip(*self._record, strict=True)
            fields |= {"iterates": np.array(iterates), "fun_values": np.array(values)}
        code, message = status.value
        return OptimizeResult(
            x=x, success=code == 0, status=code, message=message, nit=self.nit, **fields
        )


def rate_at(learning_rate: float | InverseTime, t: Any) -> Any:
    return learning_rate(t) if callable(learning_rate) else learning_rate


def horizon(x0: Array, factor: float = 1e30) -> float:
    """The squared norm beyond which a search from x0 has run off to infinity."""
    return float(factor**2 * max(x0.dot(x0), 1))


def wants_result(callback: Any) -> bool:
    """Whether its one parameter is named `intermediate_result`. Any other callback gets x."""
    try:
        return set(signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # Some built-in functions have no signature.
        return False


def _in_scipy_style(callback: Any) -> Any:
    if wants_result(callback):
        return lambda x, fun: callback(intermediate_result=OptimizeResult(x=x, fun=fun))
    return lambda x, fun: callback(x)
