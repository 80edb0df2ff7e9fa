"""The one iteration loop. A method is a direction rule plus a step rule."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

from fastsearch.optimize import directions, steps
from fastsearch.optimize.objective import SMALL, Functions, Objective, Point
from fastsearch.optimize.progress import Progress, Status, horizon
from fastsearch.optimize.verify import KinkVerifier, Verifier
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import OutOfTime

_MAX_CHECKS = 200  # A search that needs more is creeping along a kink.
_PLAIN_RUN = 50

StepRule = Callable[[Point, Array], Point | None]


class Method(NamedTuple):
    direction: type[directions.Steepest]
    step: Callable[[Objective], StepRule]  # The rule to use where there is no learning rate.


METHODS = {
    "gradient": Method(directions.Steepest, lambda f: steps.LineSearch(f, 0.9)),
    "subgradient": Method(directions.Steepest, steps.TargetLevel),
    "newton": Method(directions.Newton, lambda f: steps.LineSearch(f, 0.5, unit=True)),
    "cg": Method(directions.Conjugate, lambda f: steps.LineSearch(f, 0.1)),
    "coordinate": Method(directions.Coordinate, lambda f: steps.LineSearch(f, 1e-4)),
    "lbfgs": Method(directions.QuasiNewton, lambda f: steps.LineSearch(f, 0.9, unit=True)),
}


def choose_method(functions: Functions, n: int) -> str:
    return "newton" if functions.hess or functions.hessp or n <= SMALL else "lbfgs"


class Descent:
    """Step until the steps are negligible, then have the point checked.

    A failed check offers a better point, from which the search goes on. With a learning rate the
    offer is declined, so that the iterates are exactly the textbook's.
    """

    def __init__(
        self,
        objective: Objective,
        x0: Array,
        method: str,
        tol: float,
        learning_rate: float | InverseTime | None = None,
        gtol: float = inf,
        memory: int | None = None,
    ) -> None:
        self.objective, self.scheduled = objective, learning_rate is not None
        self.point = self.best = objective.start(x0)
        self.horizon = horizon(self.point.x)
        direction, step = METHODS[method]
        settings: dict[str, Any] = {"newton": [self.scheduled], "lbfgs": [memory]}
        self.direction = direction(objective, *settings.get(method, []))
        self.step = steps.Scheduled(objective, learning_rate) if learning_rate else step(objective)
        self.keeps_best = method == "subgradient"
        verifier = KinkVerifier if self.keeps_best else Verifier
        self.verify = verifier(objective, self.point, tol, gtol, polish=not self.scheduled)
        self.patience = objective.n if method == "coordinate" else 1
        # The default method for large problems is checked now and then, lest conditioning beat it.
        self.period = 10 * objective.n + 200 if method == "lbfgs" and not self.scheduled else inf
        self.due = self.period
        self.next = "search"  # The kind of iteration, as the kernel's `descend` names them.
        self.idle_variables: tuple[int, ...] = ()
        self.negligible, self.idle, self.checks = tol, 0, 0

    @property
    def answer(self) -> Point:
        return self.best if self.keeps_best else self.point

    def run(self, progress: Progress) -> Status:
        progress.note(self.point.x, self.point.f)
        try:
            while not (status := progress.halt or self._iterate(progress)):
                pass
            if status is Status.MAXITER:
                verdict = self.verify(self.answer).status
                return verdict if verdict is Status.CONVERGED else status
            return status
        except OutOfTime:
            self.point = self.best
            return self.objective.cut_short

    def _run_plainly(self, progress: Progress) -> Status | None:
        """L-BFGS's ordinary iterations, compiled. A run ends in time to look at the limits."""
        assert isinstance(self.direction, directions.QuasiNewton)
        objective, start = self.objective, self.point
        left = int(min(progress.maxiter, self.due) - progress.nit)
        state: list[Any] = [start.x, start.f, objective.gradient(start), 0]
        try:
            self.next = self.direction.memory.descend(
                objective.value,
                objective.gradient_at,
                state,
                objective.box.floor,
                self.negligible,
                min(left, 1 if progress.watched else _PLAIN_RUN),
            )
        finally:
            if state[3]:
                progress.nit += state[3] - 1
                self.best = self.point = Point(*state[:3])
        return self._move(self.point, progress) if state[3] else None

    def _iterate(self, progress: Progress) -> Status | None:
        if self.next == "plain" and progress.nit < self.due:
            return self._run_plainly(progress)
        arrived = self.next == "check"
        self.next = "plain" if self.period < inf else "search"
        if arrived:
            return self._check(None, progress)
        following = self.step(self.point, self.direction(self.point))
        self.idle = self.idle + 1 if self._is_idle(following) else 0
        if self.idle >= self.patience or progress.nit >= self.due:
            return self._check(following, progress)
        return None if following is None else self._move(following, progress)

    def _check(self, following: Point | None, progress: Progress) -> Status | None:
        self.idle, self.checks = 0, self.checks + 1
        self.period = max(self.period / 2, 10)
        self.due = progress.nit + self.period
        status, offer, self.idle_variables = self.verify(self.answer)
        if self.scheduled:
            moves = following is not None and (following.x != self.point.x).any()
            offer = following if moves and status is Status.STALLED else None
            self.negligible /= 4
        if offer is None:
            return status
        ends = status is Status.CONVERGED or self.checks >= _MAX_CHECKS
        return self._move(offer, progress) or (status if ends else None)

    def _is_idle(self, following: Point | None) -> bool:
        # A scheduled step goes on making progress after f has ceased to show it.
        blind = self.keeps_best or (self.scheduled and self.checks > 0)
        if following is None or (following.f == self.point.f and not blind):
            return True
        x = self.point.x
        return self.objective.box.length(x, following.x - x) <= self.negligible

    def _move(self, point: Point, progress: Progress) -> Status | None:
        self.point = point
        self.best = point if point.f <= self.best.f else self.best
        progress.advance(point.x, point.f)
        if point.f == -inf or point.x.dot(point.x) > self.horizon:
            self.point = self.best
            return Status.UNBOUNDED if point is self.best else Status.DIVERGED
        return None
