"""A fit's threads: a Python pool over calls that release the GIL, with BLAS held to one thread.

Each fit owns its pool and ends it, so nothing outlives a fit or breaks in a forked child.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, reduce
from itertools import pairwise
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Work is counted in entries of X read. Below the first figure, waking a thread costs more than it
# saves; the second bounds one compiled call, so that Ctrl-C is seen between calls.
MIN_SHARED_WORK = 1 << 20
MAX_CALL_WORK = 1 << 23


def thread_count(n_jobs: int | None) -> int:
    """None is every core that the process may use; negative counts go as in joblib."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    if n_jobs is None:
        return cores
    return n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)


def add(a: Any, b: Any) -> Any:
    """a + b, where tuples add entry by entry."""
    return tuple(map(add, a, b)) if isinstance(a, tuple) else a + b


@cache
def _controller(with_scipy_blas: bool) -> Any:
    """Finding the BLAS libraries takes milliseconds, so look again only once SciPy's has loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """The BLAS limit is process-wide: the first fit sets it and the last restores the user's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    def acquire(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limit = _controller("scipy.linalg" in sys.modules).limit(limits=1)
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limit.restore_original_limits()

    def renew_lock(self) -> None:
        self._lock = threading.Lock()


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.renew_lock)


class Team:
    """The caller and `size - 1` helpers, started only when there is work to share.

    A call made from inside a task runs on that task's thread.
    """

    def __init__(self, n_jobs: int | None = 1) -> None:
        self.size = thread_count(n_jobs)
        self.cancelled = False
        self._sharing = False
        self._pool: ThreadPoolExecutor | None = None

    @property
    def free(self) -> int:
        """The threads that a call from here could use."""
        return 1 if self._sharing else self.size

    def split(self, n: int, work: float, multiple: int = 1) -> list[slice]:
        """Cut range(n), which costs `work` in all, into equal bounded pieces for the threads."""
        if work < MIN_SHARED_WORK:
            return [slice(0, n)]
        threads = self.free
        units = -(-n // multiple)
        pieces = max(min(threads * int(-(-work // (MAX_CALL_WORK * threads))), units), 1)
        edges = [min(units * k // pieces * multiple, n) for k in range(pieces + 1)]
        return [slice(a, b) for a, b in pairwise(edges)]

    def map(self, task: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """[task(item) for item in items], each item going to the next free thread."""
        jobs = list(items)
        if len(jobs) <= 1:
            return [task(job) for job in jobs]
        results: list[Any] = [None] * len(jobs)
        queue = iter(range(len(jobs)))

        def drain() -> None:
            for k in self._until_cancelled(queue):
                results[k] = task(jobs[k])

        self._on_threads(drain, len(jobs))
        return results

    def total(self, task: Callable[[T], R], items: Sequence[T]) -> R:
        """The sum of task(item), in a fixed order and with one partial sum per thread."""
        if len(items) == 1:
            return task(items[0])
        shares = [items[k :: self.size] for k in range(min(self.size, len(items)))]
        sums = self.map(lambda share: reduce(add, map(task, self._until_cancelled(share))), shares)
        return reduce(add, sums)

    @contextmanager
    def helping(self, loop: Any, count: int) -> Iterator[None]:
        """While the block runs a compiled loop, so many helpers wait inside it for its passes."""
        if not count:
            yield
            return
        self.limit_blas()
        assert self._pool is not None
        helpers: list[Future[None]] = []
        loop.summon()
        try:
            helpers.extend(self._pool.submit(loop.help, k + 1) for k in range(count))
            yield
        finally:
            loop.dismiss()
            wait([helper for helper in helpers if not helper.cancel()])

    def limit_blas(self) -> None:
        """Hold BLAS to one thread until `close`: its idle threads spin and would fight ours."""
        if self._pool is None:
            _serial_blas.acquire()
            self._pool = ThreadPoolExecutor(max(self.size - 1, 1), "fastsearch")

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            try:
                pool.shutdown()
            finally:
                _serial_blas.release()

    def _until_cancelled(self, items: Iterable[T]) -> Iterable[T]:
        for item in items:
            if self.cancelled:
                raise _Cancelled
            yield item

    def _on_threads(self, drain: Callable[[], None], jobs: int) -> None:
        if self._sharing:
            return drain()
        self.limit_blas()
        assert self._pool is not None
        errors: list[BaseException] = []

        def guarded() -> None:
            try:
                drain()
            except BaseException as error:
                errors.append(error)
                self.cancelled = True

        self._sharing = True
        helpers: list[Future[None]] = []
        try:
            helpers.extend(self._pool.submit(guarded) for _ in range(min(self.size, jobs) - 1))
            guarded()
            for helper in helpers:
                if not helper.cancel():  # One that has yet to wake has nothing left to do.
                    helper.result()
            self._sharing = self.cancelled = False
        except BaseException:
            # Ctrl-C while starting or awaiting the helpers. Both flags stay up, since one that was
            # being started is not in the list.
            self.cancelled = True
            wait(helpers)
            raise
        finally:
            # A cancelled job lingers in the pool's queue, and must not keep the task's arrays.
            drain = lambda: None  # noqa: E731
        if errors:
            raise errors[0]


class _Cancelled(BaseException):
    """Unwinds a task after another has failed. The caller sees that first failure."""
