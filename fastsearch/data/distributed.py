"""`Parts` on Dask: the tasks go to the chunks of X, and only their sums come back.

A chunk's other vectors (y, the weights, a solver's scores) are its *state*, which stays beside it.
Every state is the result of a task, so Dask can compute it again when a worker is lost.
Chunks that lie together form a *batch*, which has one task in a round and one list of states.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from dask.task_spec import List, Task

from fastsearch.data.chunks import (
    Chunks,
    Scheduler,
    Table,
    array_tables,
    by_rows,
    concatenated,
    is_frame,
    partitions,
)
from fastsearch.data.coded import Coded
from fastsearch.data.features import Reading, censuses
from fastsearch.data.frames import Frame, read_frame
from fastsearch.data.layout import Layout
from fastsearch.data.levels import Census
from fastsearch.data.samples import (
    Samples,
    as_matrix,
    as_numbers,
    as_offset,
    as_weights,
    in_memory,
    is_dask,
    refuse_masked,
    row_counts,
    weight,
)
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context
from fastsearch.runtime.threads import add

R = TypeVar("R")
Call = Callable[[Samples], Any]
State = tuple[type[Samples], dict[str, Any]]  # Plain containers, whose size Dask can measure.

FAN_IN = 8  # The most results that are added in one place.
STATE_BYTES = 64  # For each row: y, the weights, and what a solver keeps beside them.


class Pending(NamedTuple):
    """Each batch's states, and the transforms that wait for the next round: a call per chunk."""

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
    batches: list[list[int]]
    pending: Pending
    has_offset: bool = False
    groups: Array | None = None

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

    def without_levels(self, columns: Array) -> "DaskSamples":
        chunks = self.chunks.map("references", partial(Coded.without, columns=columns))
        return replace(self, chunks=self.scheduler.persist(chunks))

    def targets(self) -> Array:
        """All of y, in this process."""
        pieces = dict(self._round([partial(_numbered, k) for k in range(len(self.chunks.keys))]))
        return np.concatenate([pieces[k] for k in sorted(pieces)])

    def _then(self, calls: list[Call]) -> "DaskSamples":
        states, waiting = self.pending
        return replace(self, pending=Pending(states, (*waiting, calls)))

    def _counts(self, rows: Array) -> list[Array]:
        """How often each chunk's rows occur, in few bytes: one number if they are all alike."""
        counts = row_counts(rows, self.shape[0])
        pieces = np.split(counts.astype(np.min_scalar_type(counts.max())), self.edges[1:-1])
        return [piece[:1] if piece.min() == piece.max() else piece for piece in pieces]

    def _round(self, calls: list[Call]) -> Any:
        """Bring the states up to date, and add up the calls' results, batch by batch."""
        states, waiting = self.pending
        if waiting:
            steps = [partial(_advanced, steps) for steps in zip(*waiting, strict=True)]
            states = self._visit("transform", list, steps, states)
        sums = self._visit("total", _sum, [partial(_result, call) for call in calls], states)
        while len(refs := sums.refs) > FAN_IN:
            groups = [refs[k : k + FAN_IN] for k in range(0, len(refs), FAN_IN)]
            sums = Chunks.of("add", [(_sum, List(*group)) for group in groups], sums)
        results, kept = self.scheduler.run(sums, states.keys)
        self.pending = Pending(kept)
        return _sum(results)

    def _visit(self, label: str, join: Any, visits: list[Any], states: Chunks) -> Chunks:
        """For each batch, `join` of its chunks' visits."""
        backend, X, nodes = self.context.kernels.backend, self.chunks.refs, []
        for batch, state in zip(self.batches, states.refs, strict=True):
            own = [(visits[k], self.edges[k]) for k in batch]
            nodes.append((partial(_at_batch, join, own, backend), state, *(X[k] for k in batch)))
        return Chunks.of(label, nodes, self.chunks, states)


def read(
    X: Any,
    y: Any,
    sample_weight: Any,
    context: Context,
    reading: Reading,
    offset: Any = None,
    groups: Any = None,
) -> tuple[DaskSamples, Layout]:
    """Cut the other vectors as X is cut. The values of y stay as they are, unchecked."""
    scheduler = Scheduler()
    given = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
    tables, layout = _tables(scheduler, {k: v for k, v in given.items() if is_dask(v)}, reading)
    table, sources = tables.pop("X"), given | tables
    edges = sorted(set(accumulate(table.lengths, initial=0)))
    pieces = (_cut(sources[name], name, edges) for name in ("y", "sample_weight", "offset"))
    states = [Task(None, _first_state, *vectors) for vectors in zip(*pieces, strict=True)]
    filled = [key for key, length in zip(table.chunks.keys, table.lengths, strict=True) if length]
    chunks = Chunks(table.chunks.graph, filled)
    itemsize = np.dtype(float).itemsize if is_frame(X) else X.dtype.itemsize
    batches = scheduler.groups(chunks, max(table.lengths) * (layout.width * itemsize + STATE_BYTES))
    nodes = [(list, List(*(states[k] for k in batch))) for batch in batches]
    pending = Pending(Chunks.of("state", nodes, *(other.chunks for other in tables.values())))
    shapes = (edges[-1], len(layout.owners)), np.shape(y._meta if is_frame(y) else y)[1:]
    if "groups" in tables:
        groups = concatenated(
            scheduler.run(tables["groups"].chunks.map("groups", np.asanyarray), [])[0], "groups"
        )
    samples = DaskSamples(
        context, *shapes, scheduler, chunks, edges, batches, pending, offset is not None, groups
    ).transform(_with_checked_vectors)
    if sample_weight is not None and not samples.total(weight):
        raise ValueError("Every sample_weight is zero; at least one must be positive.")
    return reading.with_references(samples, layout)


def gather(function: Callable[[Any], Array], X: Any, vectors: dict[str, Any]) -> list[Any]:
    """function(X), taken chunk by chunk, and then the vectors: in memory, from one computation."""
    scheduler, lazy = Scheduler(), {k: v for k, v in ({"X": X} | vectors).items() if is_dask(v)}
    arrays = {name: by_rows(v, name) for name, v in lazy.items() if not is_frame(v)}
    sources = partitions({name: v for name, v in lazy.items() if is_frame(v)})
    sources |= zip(arrays, scheduler.spread(*arrays.values()), strict=True)
    wanted = {
        k: v.map("gather", function if k == "X" else np.asanyarray) for k, v in sources.items()
    }
    results = iter(scheduler.run(scheduler.persist(Chunks.joined([*wanted.values()])), [])[0])
    found = {k: concatenated([next(results) for _ in v.keys], k) for k, v in wanted.items()}
    return [found.get(name, value) for name, value in ({"X": X} | vectors).items()]


def _tables(
    scheduler: Scheduler, lazy: dict[str, Any], reading: Reading
) -> tuple[dict[str, Table], Layout]:
    """X as its chunks' numbers and codes, and the vectors that are Dask's too."""
    X = lazy["X"]
    arrays = {name: by_rows(v, name) for name, v in lazy.items() if not is_frame(v)}
    if is_frame(X) and (X.ndim != 2 or X.columns.empty):
        raise ValueError("X must be 2-D with at least one column; pass a data frame, not a series.")
    layout, tables = reading.columns(X), array_tables(scheduler, arrays)
    named = reading.factors(layout)
    sources = partitions({name: v for name, v in lazy.items() if is_frame(v)})
    if named and not is_frame(X):
        sources["X"] = tables["X"].chunks
    readers = {"X": partial(_read_chunk, named)}
    sources = {k: v.map("convert", readers.get(k, np.asarray)) for k, v in sources.items()}
    found: dict[int, Census] = {}
    if sources:
        kept, descriptions = scheduler.keep(Chunks.joined([*sources.values()]), _describe)
        ends = accumulate((len(source.keys) for source in sources.values()), initial=0)
        for name, (a, b) in zip(sources, pairwise(ends), strict=True):
            lengths = [length for length, _ in descriptions[a:b]]
            tables[name] = Table(Chunks(kept.graph, kept.keys[a:b]), lengths)
        for _, counted in descriptions:
            found |= {j: found[j] + c if j in found else c for j, c in counted.items()}
    if not sum(tables["X"].lengths):
        raise ValueError("X must have at least one row; its chunks are all empty.")
    if "X" in sources:
        layout = layout.with_levels(found, named) if reading.fitted is None else layout
        chunks = tables["X"].chunks.map("encode", partial(layout.encode, unseen=reading.unseen))
        tables["X"] = replace(tables["X"], chunks=scheduler.persist(chunks))
    return tables, layout


def _cut(source: Any, name: str, edges: list[int]) -> list[Any]:
    """A `Table`, an array in memory or one number for every row, between those edges."""
    if source is None and name != "y":
        return [None] * (len(edges) - 1)
    lazy = isinstance(source, Table)
    values = source if lazy else np.asarray(in_memory(source, name))
    if not lazy and values.ndim == 0 and name != "y":
        return [values] * (len(edges) - 1)
    m = sum(source.lengths) if lazy else len(np.atleast_1d(values))
    if m != edges[-1]:
        raise ValueError(
            f"X has {edges[-1]} rows, but {name} has {m}: inconsistent numbers of samples."
        )
    return [source.between(a, b) if lazy else values[a:b] for a, b in pairwise(edges)]


# The rest runs on the workers.


def _at_batch(join: Any, visits: list[Any], backend: str, states: list[State], *chunks: Any) -> Any:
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


def _read_chunk(factors: set[int], chunk: Any) -> Frame:
    refuse_masked(chunk, "X")
    return read_frame(chunk, factors)


def _describe(chunk: Any) -> tuple[int, dict[int, Census]]:
    return chunk.shape[0], censuses(chunk) if isinstance(chunk, Frame) else {}


def _first_state(y: Array, weights: Array | None, offset: Array | None) -> State:
    return Samples, {"y": y, "weights": weights, "offset": offset}


def _with_checked_vectors(part: Samples) -> Samples:
    """One chunk's weights may all be zero."""
    m, weights = part.shape[0], part.weights
    refuse_masked(part.y, "y")
    refuse_masked(weights, "sample_weight")
    idle = (
        weights is not None and weights.ndim < 2 and not as_numbers(weights, "sample_weight").any()
    )
    weights = np.zeros(m) if idle else as_weights(weights, m)
    return Samples(part.X, np.asarray(part.y), weights, offset=as_offset(part.offset, m))


def _apply(task: Callable[..., R], args: tuple[Any, ...], part: Samples) -> R:
    return task(part, *args)


def _counted(counts: Array, part: Samples) -> Samples:
    return part.repeated(counts)


def _numbered(k: int, part: Samples) -> list[tuple[int, Array]]:
    return [(k, part.y)]


def _on_each(task: Call, counts: tuple[Array, ...], part: Samples) -> tuple[Any, ...]:
    return tuple(task(_counted(each, part)) for each in counts)


def _sum(results: Iterable[Any]) -> Any:
    return reduce(add, results)
