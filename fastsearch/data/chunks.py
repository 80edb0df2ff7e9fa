"""Dask's arrays and data frames as lists of row chunks, and the scheduler that works on them."""

import pickle
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from math import ceil, inf
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.base import collections_to_expr, get_scheduler
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef

from fastsearch.data.samples import refuse_masked
from fastsearch.runtime.arrays import Array

Graph = dict[Any, Any]

GROUP_BYTES = 1 << 28  # A task holds all its chunks in memory, and Dask cannot spill them.
MEMORY_SHARE = 0.05  # Of a worker's limit. It starts to spill at 0.6, and to pause at 0.8.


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

    def map(self, label: str, function: Callable[[Any], Any]) -> "Chunks":
        return Chunks.of(label, [(function, ref) for ref in self.refs], self)

    @staticmethod
    def joined(parts: list["Chunks"]) -> "Chunks":
        graph = {key: node for part in parts for key, node in part.graph.items()}
        return Chunks(graph, [key for part in parts for key in part.keys])


class Scheduler:
    """The `Client` that Dask would use or, without one, its local scheduler."""

    def __init__(self) -> None:
        self._get: Any = get_scheduler(cls=da.Array)
        self._client = getattr(self._get, "__self__", None)
        self._spent: Any = None

    def spread(self, *arrays: da.Array) -> list[Chunks]:
        """The arrays' chunks. Workers hold them for the fit; this process never does."""
        if not arrays:
            return []
        ready = dask.persist(*arrays) if self._client else dask.optimize(*arrays)
        graphs = [_in_order(dict(a.__dask_graph__())) for a in ready]
        return [
            Chunks(g, list(flatten(a.__dask_keys__()))) for g, a in zip(graphs, ready, strict=True)
        ]

    def persist(self, chunks: Chunks) -> Chunks:
        """The same chunks, which a cluster computes once and holds."""
        if self._client is None:
            return chunks
        futures = self._get(chunks.graph, chunks.keys, sync=False)
        return Chunks(dict(zip(chunks.keys, futures, strict=True)), chunks.keys)

    def keep(self, chunks: Chunks, describe: Callable[[Any], Any]) -> tuple[Chunks, list[Any]]:
        """Compute the chunks once and together, and describe each. Computed again, their rows might
        come in another order. So workers hold them, or files that last as long as this object."""
        if self._client is not None:
            chunks = self.persist(chunks)
            return chunks, self.run(chunks.map("describe", describe), [])[0]
        paths = [self._folder / uuid4().hex for _ in chunks.keys]
        writes = [
            (partial(_write, describe, p), ref) for p, ref in zip(paths, chunks.refs, strict=True)
        ]
        descriptions = self.run(Chunks.of("write", writes, chunks), [])[0]
        return Chunks.of("read", [(_read, path) for path in paths]), descriptions

    @cached_property
    def _folder(self) -> Path:
        parent = dask.config.get("temporary-directory", None)
        folder = tempfile.mkdtemp(prefix="fastsearch-", dir=parent)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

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
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        groups = []
        for worker, own in held.items():
            limit = workers.get(worker, {}).get("memory_limit") or inf
            most = min(GROUP_BYTES, MEMORY_SHARE * limit / threads.get(worker, 1))
            count = max(threads.get(worker, len(own)), ceil(len(own) * size / most))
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


def is_frame(values: Any) -> bool:
    """Whether it is one of Dask's data frames or series."""
    return hasattr(type(values), "to_dask_array")


def partitions(frames: Mapping[str, Any]) -> dict[str, Chunks]:
    """The partitions of frames and series, in one graph. Optimised apart, each would have its own
    copy of a shuffle that they share, and its own order of rows."""
    if not frames:
        return {}
    expression = collections_to_expr(list(frames.values())).optimize()
    graph = _in_order(dict(expression.__dask_graph__()))
    keys = expression.__dask_keys__()
    return {name: Chunks(graph, list(own)) for name, own in zip(frames, keys, strict=True)}


def array_tables(scheduler: Scheduler, arrays: Mapping[str, da.Array]) -> dict[str, Table]:
    """Arrays from `by_rows`. Lengths that Dask does not know cost one round for them all."""
    spread = dict(zip(arrays, scheduler.spread(*arrays.values()), strict=True))
    unknown = [name for name, a in arrays.items() if np.isnan(a.shape[0])]
    count = Chunks.joined([spread[name] for name in unknown]).map("count", _length)
    counted = iter(scheduler.run(count, [])[0] if unknown else [])
    return {
        name: Table(spread[name], [next(counted) if name in unknown else m for m in a.chunks[0]])
        for name, a in arrays.items()
    }


def by_rows(values: Any, name: str) -> da.Array:
    """An array whose chunks hold whole rows. For X, there must be columns."""
    if not isinstance(values, da.Array):
        kind = type(values).__name__
        raise TypeError(f"{name} is a {kind}. From Dask, pass an array, a data frame or a series.")
    if values.ndim == 0 or np.isnan(values.shape[1:]).any():
        raise ValueError(f"{name} needs rows of a known length; its shape is {values.shape}.")
    if name == "X" and (values.ndim != 2 or 0 in values.shape[1:]):
        raise ValueError(f"X must be 2-D with at least one column; its shape is {values.shape}.")
    return values.rechunk(dict.fromkeys(range(1, values.ndim), -1))


def concatenated(pieces: list[Any], name: str) -> Array:
    """The chunks of a vector as one array. A mask would be lost, so it is refused."""
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if any(isinstance(piece, np.ma.MaskedArray) for piece in pieces):
        refuse_masked(np.ma.concatenate(pieces), name)
    return np.concatenate([np.asarray(piece) for piece in pieces])


def _in_order(graph: Graph) -> Graph:
    """Dask's shuffle through the disk orders its rows as the threads happen to finish. With each
    write waiting for the one before, every computation of it gives the same order."""
    writes = sorted(k for k in graph if type(k) is tuple and k[0].startswith("shuffle-partition-"))
    for before, key in pairwise(writes):
        if before[0] == key[0]:
            graph[key] = _second, before, graph[key]
    return graph


def _second(first: Any, second: Any) -> Any:
    return second


def _write(describe: Callable[[Any], Any], path: Path, chunk: Any) -> Any:
    with path.open("wb") as file:
        pickle.dump(chunk, file, pickle.HIGHEST_PROTOCOL)
    return describe(chunk)


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _length(chunk: Any) -> int:
    return chunk.shape[0]


def _joined(slices: tuple[slice, ...], *chunks: Array) -> Array:
    pieces = [chunk[at] for at, chunk in zip(slices, chunks, strict=True)]
    masked = any(isinstance(piece, np.ma.MaskedArray) for piece in pieces)
    return np.ma.concatenate(pieces) if masked else np.concatenate(pieces)
