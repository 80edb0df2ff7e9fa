"""Dask's arrays and data frames as lists of row chunks, and the scheduler that works on them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import ceil
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef

from fastsearch.runtime.arrays import Array

Graph = dict[Any, Any]

GROUP_BYTES = 1 << 28  # A task holds all its chunks in memory, and Dask cannot spill them.


class _UniqueTask(Task):
    """Its key is used once. Dask would otherwise identify it by pickling and hashing its parts."""

    def __dask_tokenize__(self) -> Any:
        return self.key


@dataclass(frozen=True)
class Chunks:
    """Values in order: `graph` says how to compute each of `keys`, or where it is kept."""

    graph: Graph
    keys: list[Any]

    @classmethod
    def of(cls, label: str, nodes: list[Any], *inputs: "Chunks") -> "Chunks":
        """Each node is (function, *arguments), where an argument may refer to the inputs."""
        name = f"fastsearch-{label}-{uuid4().hex}"
        graph = {(name, k): _UniqueTask((name, k), *node) for k, node in enumerate(nodes)}
        needed = {key: node for chunks in inputs for key, node in chunks.graph.items()}
        return cls(needed | graph, list(graph))

    @property
    def refs(self) -> list[TaskRef]:
        return [TaskRef(key) for key in self.keys]


class Scheduler:
    """The `Client` that Dask would use or, without one, its local scheduler."""

    def __init__(self) -> None:
        self._get: Any = get_scheduler(cls=da.Array)
        self._client = getattr(self._get, "__self__", None)
        self._spent: Any = None

    def spread(self, *arrays: da.Array) -> list[Chunks]:
        """The arrays' chunks. Workers hold them for the fit; this process never does."""
        ready = dask.persist(*arrays) if self._client else dask.optimize(*arrays)
        return [Chunks(dict(a.__dask_graph__()), list(flatten(a.__dask_keys__()))) for a in ready]

    def groups(self, chunks: Chunks, size: float) -> list[list[int]]:
        """Which chunks, of at most `size` bytes each, to visit in one task: a thread's share of
        those on one worker. A cluster spends milliseconds on a task, however little it does."""
        if self._client is None:
            return [[k] for k in range(len(chunks.keys))]
        from distributed import wait

        futures, held = [chunks.graph[key] for key in chunks.keys], defaultdict(list)
        wait(futures)
        holders, threads = self._client.who_has(futures), self._client.nthreads()
        for k, key in enumerate(chunks.keys):
            held[min(holders[key], default=None)].append(k)
        groups = []
        for worker, own in held.items():
            count = max(threads.get(worker, len(own)), ceil(len(own) * size / GROUP_BYTES))
            groups += [own[k::count] for k in range(min(count, len(own)))]
        return groups

    def run(self, wanted: Chunks, kept: list[Any]) -> tuple[list[Any], Chunks]:
        """One round: the values of `wanted`, and the keys `kept`, left where they were computed."""
        if self._client is None:
            values, held = self._get(wanted.graph, [wanted.keys, kept])
            return list(values), Chunks(
                dict(zip(kept, map(DataNode, kept, held), strict=True)), kept
            )
        # Dask hashes the graph that it is given, and the cluster knows the futures' keys already.
        tasks = {key: node for key, node in wanted.graph.items() if isinstance(node, Task)}
        futures, held = self._get(tasks, [wanted.keys, kept], sync=False)
        # A client writes at most every 10 ms, so releasing futures would hold up the next round.
        self._spent = wanted, futures
        return self._client.gather(futures), Chunks(dict(zip(kept, held, strict=True)), kept)


@dataclass(frozen=True)
class Table:
    """Chunks of whole rows, with the number of rows in each."""

    chunks: Chunks
    lengths: list[int]

    def between(self, start: int, stop: int) -> Task:
        """The task that gathers those rows."""
        firsts = accumulate(self.lengths, initial=0)
        pieces = [
            (slice(max(start - first, 0), stop - first), TaskRef(key))
            for key, first, length in zip(self.chunks.keys, firsts, self.lengths, strict=False)
            if max(start, first) < min(stop, first + length)
        ]
        return Task(None, _joined, tuple(at for at, _ in pieces), *(ref for _, ref in pieces))


def tables(scheduler: Scheduler, arrays: list[da.Array]) -> Iterator[Table]:
    """Arrays from `by_rows`. Lengths that Dask does not know cost one round for them all."""
    spread = scheduler.spread(*arrays)
    unknown = [chunks for a, chunks in zip(arrays, spread, strict=True) if np.isnan(a.shape[0])]
    count = Chunks.of("count", [(_length, ref) for c in unknown for ref in c.refs], *unknown)
    counted = iter(scheduler.run(count, [])[0] if unknown else [])
    for a, chunks in zip(arrays, spread, strict=True):
        known = not np.isnan(a.shape[0])
        yield Table(chunks, [length if known else next(counted) for length in a.chunks[0]])


def by_rows(values: Any, name: str, convert: Callable[[Any], Array] = np.asarray) -> da.Array:
    """An array whose chunks hold whole rows. `convert` reads one partition of a data frame."""
    if hasattr(type(values), "to_dask_array"):
        values = values.map_partitions(convert, meta=convert(values._meta))
    if not isinstance(values, da.Array):
        kind = type(values).__name__
        raise TypeError(f"{name} is a {kind}. From Dask, pass an array, a data frame or a series.")
    if values.ndim == 0 or np.isnan(values.shape[1:]).any():
        raise ValueError(f"{name} needs rows of a known length; its shape is {values.shape}.")
    return values.rechunk(dict.fromkeys(range(1, values.ndim), -1))


def features(X: Any) -> da.Array:
    """`by_rows` for X."""
    if hasattr(type(X), "columns"):
        for column, dtype in X.dtypes.items():
            if dtype.kind not in "biuf":
                raise ValueError(f"X must hold numbers, but its column {column!r} holds {dtype}.")
    array = by_rows(X, "X", _numbers)
    if array.ndim != 2 or 0 in array.shape[1:]:
        raise ValueError(f"X must be 2-D with at least one column; its shape is {array.shape}.")
    return array


def _numbers(frame: Any) -> Array:
    single = np.all(frame.dtypes == np.float32)
    return frame.to_numpy(np.float32 if single else np.float64, na_value=np.nan)


def _length(chunk: Any) -> int:
    return chunk.shape[0]


def _joined(slices: tuple[slice, ...], *chunks: Array) -> Array:
    return np.concatenate([chunk[at] for at, chunk in zip(slices, chunks, strict=True)])
