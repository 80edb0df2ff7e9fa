"""`Parts` on Dask: the tasks go to the chunks of X, and only their sums come back.

A chunk's other vectors (y, the weights, a solver's scores) are its *state*, which stays beside it.
Every state is the result of a task, so Dask can compute it again when a worker is lost.
Chunks that lie together form a *group*, which has one task in a round and one list of states.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from dask.task_spec import List, Task

from fastsearch.data.chunks import Chunks, Scheduler, Table, by_rows, features, tables
from fastsearch.data.samples import Samples, as_matrix, as_weights, is_dask, row_counts, weight
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.runtime.threads import add

R = TypeVar("R")
Call = Callable[[Samples], Any]
State = tuple[type[Samples], dict[str, Any]]  # Plain containers, whose size Dask can measure.

FAN_IN = 8  # The most results that are added in one place.


class Plan(NamedTuple):
    """Each group's states, and the transforms that wait for the next round: a call per chunk."""

    states: Chunks
    waiting: tuple[list[Call], ...] = ()


@dataclass
class DaskSamples:
    """Chunk k holds the rows from edges[k] to edges[k + 1] of the user's X."""

    is_remote: ClassVar[bool] = True

    context: Context
    shape: tuple[int, int]
    target_shape: tuple[int, ...]
    scheduler: Scheduler
    chunks: Chunks
    edges: list[int]
    groups: list[list[int]]
    plan: Plan

    def total(self, task: Callable[..., R], *args: Any) -> R:
        return self._round([partial(_apply, task, args)] * len(self.chunks.keys))

    def totals(self, task: Callable[[Samples], R], row_sets: Sequence[Array]) -> list[R]:
        counts = zip(*map(self._counts, row_sets), strict=True)
        return list(self._round([partial(_on_each, task, each) for each in counts]))

    def transform(self, task: Callable[..., Samples], *args: Any) -> "DaskSamples":
        return self._then([partial(_apply, task, args)] * len(self.chunks.keys))

    def on_rows(self, rows: Array) -> "DaskSamples":
        return self._then([partial(_counted, counts) for counts in self._counts(rows)])

    def on_columns(self, columns: Array) -> "DaskSamples":
        shape = self.shape[0], len(columns)
        return replace(self.transform(Samples.on_columns, columns), shape=shape)

    def on_targets(self, which: list[int] | int) -> "DaskSamples":
        return replace(self.transform(Samples.on_targets, which), target_shape=np.shape(which))

    def targets(self) -> Array:
        """All of y, in this process."""
        pieces = dict(self._round([partial(_numbered, k) for k in range(len(self.chunks.keys))]))
        return np.concatenate([pieces[k] for k in sorted(pieces)])

    def _then(self, calls: list[Call]) -> "DaskSamples":
        states, waiting = self.plan
        return replace(self, plan=Plan(states, (*waiting, calls)))

    def _counts(self, rows: Array) -> list[Array]:
        """How often each chunk's rows occur, in few bytes: one number if they are all alike."""
        counts = row_counts(rows, self.shape[0])
        pieces = np.split(counts.astype(np.min_scalar_type(counts.max())), self.edges[1:-1])
        return [piece[:1] if piece.min() == piece.max() else piece for piece in pieces]

    def _round(self, calls: list[Call]) -> Any:
        """Bring the states up to date, and add up the calls' results, group by group."""
        states, waiting = self.plan
        if waiting:
            steps = [partial(_advanced, steps) for steps in zip(*waiting, strict=True)]
            states = self._visit("transform", list, steps, states)
        sums = self._visit("total", _sum, [partial(_result, call) for call in calls], states)
        while len(refs := sums.refs) > FAN_IN:
            groups = [refs[k : k + FAN_IN] for k in range(0, len(refs), FAN_IN)]
            sums = Chunks.of("add", [(_sum, List(*group)) for group in groups], sums)
        results, kept = self.scheduler.run(sums, states.keys)
        self.plan = Plan(kept)
        return _sum(results)

    def _visit(self, label: str, join: Any, visits: list[Any], states: Chunks) -> Chunks:
        """For each group, `join` of its chunks' visits."""
        backend, X, nodes = self.context.kernels.backend, self.chunks.refs, []
        for group, state in zip(self.groups, states.refs, strict=True):
            own = [(visits[k], self.edges[k]) for k in group]
            nodes.append((partial(_at_group, join, own, backend), state, *(X[k] for k in group)))
        return Chunks.of(label, nodes, self.chunks, states)


def read(X: Any, y: Any, sample_weight: Any, context: Context) -> DaskSamples:
    """Cut y and the weights as X is cut. The values of y stay as they are, unchecked."""
    X, scheduler = features(X), Scheduler()
    given = {"y": y, "sample_weight": 1.0 if sample_weight is None else sample_weight}
    lazy = {name: by_rows(values, name) for name, values in given.items() if is_dask(values)}
    table, *others = tables(scheduler, [X, *lazy.values()])
    edges = sorted(set(accumulate(table.lengths, initial=0)))
    if len(edges) == 1:
        raise ValueError("X must have at least one row; its chunks are all empty.")
    sources = given | dict(zip(lazy, others, strict=True))
    pairs = zip(*(_cut(source, name, edges) for name, source in sources.items()), strict=True)
    states = [Task(None, _first_state, *pair) for pair in pairs]
    filled = [key for key, length in zip(table.chunks.keys, table.lengths, strict=True) if length]
    chunks = Chunks(table.chunks.graph, filled)
    groups = scheduler.groups(chunks, max(table.lengths) * X.shape[1] * X.dtype.itemsize)
    nodes = [(list, List(*(states[k] for k in group))) for group in groups]
    shapes = (edges[-1], X.shape[1]), np.shape(lazy.get("y", y))[1:]
    plan = Plan(Chunks.of("state", nodes, *(other.chunks for other in others)))
    samples = DaskSamples(context, *shapes, scheduler, chunks, edges, groups, plan)
    samples = samples.transform(_with_checked_weights)
    if sample_weight is not None and not samples.total(weight):
        raise ValueError("Every sample_weight is zero; at least one must be positive.")
    return samples


def _cut(source: Any, name: str, edges: list[int]) -> list[Any]:
    """A `Table`, an array in memory or one number for every row, between those edges."""
    lazy = isinstance(source, Table)
    values = source if lazy else np.asarray(source)
    if not lazy and values.ndim == 0 and name != "y":
        return [values] * (len(edges) - 1)
    m = sum(source.lengths) if lazy else len(np.atleast_1d(values))
    if m != edges[-1]:
        raise ValueError(
            f"X has {edges[-1]} rows, but {name} has {m}: inconsistent numbers of samples."
        )
    return [source.between(a, b) if lazy else values[a:b] for a, b in pairwise(edges)]


# The rest runs on the workers.


def _at_group(join: Any, visits: list[Any], backend: str, states: list[State], *chunks: Any) -> Any:
    with Context(backend, n_jobs=1) as context:  # The threads are Dask's.
        each = zip(visits, chunks, states, strict=True)
        return join(_at_chunk(f, first, X, state, context) for (f, first), X, state in each)


def _at_chunk(visit: Any, first: int, X: Any, state: State, context: Context) -> Any:
    """visit(part, original), where `original` is the part's X if that is still the user's."""
    kind, fields = state
    try:
        matrix = as_matrix(fields.get("X", X), context)
        whole: dict[str, Any] = fields | {"X": matrix}
        return visit(kind(**whole), None if "X" in fields else matrix)
    except ValueError as error:
        raise ValueError(f"In the chunk that starts at row {first}: {error}") from error


def _result(call: Call, part: Samples, original: Any) -> Any:
    return call(part)


def _advanced(calls: tuple[Call, ...], part: Samples, original: Any) -> State:
    """The state after the calls. It holds an X only if that is no longer the user's chunk."""
    for call in calls:
        part = call(part)
    fields = dict(vars(part), X=part.X.array)
    if part.X is original:
        del fields["X"]
    return type(part), fields


def _first_state(y: Array, weights: Array) -> State:
    return Samples, {"y": y, "weights": weights}


def _with_checked_weights(part: Samples) -> Samples:
    """One chunk's weights may all be zero."""
    m = part.shape[0]
    idle = part.weights.ndim < 2 and (part.weights == 0).all()
    return replace(part, weights=np.zeros(m) if idle else as_weights(part.weights, m))


def _apply(task: Callable[..., R], args: tuple[Any, ...], part: Samples) -> R:
    return task(part, *args)


def _counted(counts: Array, part: Samples) -> Samples:
    return Samples(part.X, part.y, part.weights * counts)


def _numbered(k: int, part: Samples) -> list[tuple[int, Array]]:
    return [(k, part.y)]


def _on_each(task: Call, counts: tuple[Array, ...], part: Samples) -> tuple[Any, ...]:
    return tuple(task(_counted(each, part)) for each in counts)


def _sum(results: Iterable[Any]) -> Any:
    return reduce(add, results)
