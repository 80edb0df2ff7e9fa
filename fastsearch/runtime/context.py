"""What one fit runs on: its kernels, its threads, its clock and its progress bar."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf, isnan
from time import perf_counter
from typing import Self

from fastsearch.kernels import select
from fastsearch.runtime.progress import Bar
from fastsearch.runtime.threads import Team

# Once set, every running fit ends as it would at its time limit. The command sets it on SIGTERM.
stop_requested = threading.Event()
ALWAYS_COUNTED = ("alpha", "epoch")  # Paths and SGD report no gap on the way.


class OutOfTime(Exception):
    """Ends a `Context.abandonable` block."""


class Context:
    """Use it in a `with` block, which ends its threads and its bar."""

    def __init__(
        self,
        backend: str = "auto",
        n_jobs: int | None = 1,
        max_time: float | None = None,
        verbose: int = 0,
        label: str = "",
        tol: float | None = None,
    ) -> None:
        self.kernels = select(backend)
        self.team = Team(n_jobs)
        self._start = perf_counter()
        self._max_time = inf if max_time is None else max_time
        self._abandonable = False
        self._bar = Bar(label, tol) if verbose else None

    @classmethod
    def of(cls, model: object) -> Self:
        """For work on a fitted model, which may be scikit-learn's."""
        return cls(getattr(model, "backend", "auto"), getattr(model, "n_jobs", None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        stopped = self._bar is not None and self.expired
        self.team.close()
        if self._bar is not None:
            self._bar.close(finished=exception[0] is None and not stopped)

    @property
    def seconds(self) -> float:
        return perf_counter() - self._start

    @property
    def expired(self) -> bool:
        """Whether to stop now and keep the best point. Solvers ask between compiled calls."""
        return self.seconds >= self._max_time or self.team.cancelled or stop_requested.is_set()

    @contextmanager
    def abandonable(self) -> Iterator[None]:
        """For work that is of no use half done: a `checkpoint` past the limit ends the block."""
        before, self._abandonable = self._abandonable, True
        try:
            with suppress(OutOfTime):
                yield
        finally:
            self._abandonable = before

    def checkpoint(self) -> None:
        if self._abandonable and self.expired:
            raise OutOfTime

    def expect(self, steps: int, unit: str = "alpha") -> None:
        """Make the bar count these. Of a single step, the digits of the gap tell more."""
        if self._bar is not None and (steps > 1 or unit in ALWAYS_COUNTED):
            self._bar.expect(steps, unit)

    def advance(self, steps: int = 1, unit: str = "alpha") -> None:
        if self._bar is not None:
            self._bar.advance(steps, unit)

    def report(self, objective: float, gap: float) -> None:
        """Show an outer iteration's figures."""
        if self._bar is not None:
            error = float(gap) / abs(float(objective)) if objective else inf if gap else 0
            self._bar.report(error, {"objective": objective} | ({} if isnan(gap) else {"gap": gap}))

    def report_error(self, error: float) -> None:
        """For a solver whose `tol` bounds another relative error than the gap."""
        if self._bar is not None:
            self._bar.report(error, {"error": error})


class History:
    """A solver's record of each outer iteration; an estimator's `history_` is its `columns()`."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.rows: list[tuple[float, float, float]] = []

    def record(self, objective: float, gap: float) -> None:
        self.rows.append((float(objective), float(gap), self.context.seconds))
        self.context.report(objective, gap)

    def columns(self) -> dict[str, list[float]]:
        names = ("objective", "gap", "seconds")
        return {name: [row[k] for row in self.rows] for k, name in enumerate(names)}
