"""A table's chosen columns as arrays, in one pass and in bounded memory."""

import csv
import re
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import duckdb
import numpy as np

from fastsearch.io.columns import choose_columns
from fastsearch.io.dataset import Dataset, Layout, Request, folded, listing
from fastsearch.io.sources import FLAGS, Source, past_blank_lines
from fastsearch.runtime.arrays import Array

BATCH_CELLS = 1 << 20
IN_MEMORY = 1 << 28  # Bytes. A larger X stays in its temporary file, as a memory map.
# Arrow passes on DuckDB's errors as OSError.
UNREADABLE = (duckdb.Error, OSError, csv.Error, EOFError, zlib.error)
SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}


def read_table(request: Request, opener: Callable[[Any, Request], Source]) -> Dataset:
    try:
        with duckdb.connect(config=SETTINGS) as database:
            source = opener(database, request)
            try:
                return _read(source, request)
            except UNREADABLE as error:
                # Only now, since DuckDB holds in memory every line that it is told to pass over.
                if not re.search(r"Original Line:\s+Expected Number", str(error)):
                    raise
            return _read(past_blank_lines(source), request)
    except UNREADABLE as error:
        # The rest of DuckDB's message advises options of its own.
        cause = str(error).split("Possible")[0].split("The search space")[0].split("\nLINE")[0]
        advice = "" if request.format == "parquet" else FLAGS
        raise ValueError(f"{' '.join(cause.split())[:500].rstrip('.')}. {advice}") from None


def _read(source: Source, request: Request) -> Dataset:
    features, targets, weight = choose_columns(source, request)
    label = targets.pop() if request.labels else None
    n, rest, labels = len(features), [], []
    with tempfile.TemporaryFile() as file:
        for numbers, texts in _batches(source, request, features + targets + weight, label):
            file.write(np.ascontiguousarray(numbers[:, :n]).data)
            rest.append(numbers[:, n:].copy())
            labels.append(texts)
        X = _matrix(file, n, source)
    others = np.concatenate(rest)
    y = others[:, 0] if len(targets) == 1 else others[:, : len(targets)]
    return Dataset(
        X,
        Layout(n, [source.names[j] for j in features]),
        np.concatenate(labels) if request.labels else y,
        others[:, -1] if weight else None,
    )


def _batches(
    source: Source, request: Request, columns: list[int], label: int | None
) -> Iterator[tuple[Array, Array]]:
    """Blocks of rows: the finite numbers of `columns`, and the text of the `label` column."""
    cells = [_number(j, request) for j in columns]
    cells += ["'-'" if label is None else f"coalesce({_text(label)}, '')", _is_blank(source)]
    query = source.scan.select(", ".join(f"{cell} AS v{k}" for k, cell in enumerate(cells)))
    start = blanks = 0
    for batch in query.to_arrow_reader(max(BATCH_CELLS // len(cells), 1)):
        numbers = batch.select(range(len(columns))).to_tensor(null_to_nan=True).to_numpy()
        coded = batch.column(len(columns)).dictionary_encode()  # Equal labels share one string.
        texts = np.array(coded.dictionary.to_pylist(), object)[coded.indices.to_numpy()]
        blank = batch.column(len(columns) + 1).to_numpy(zero_copy_only=False)
        bad = np.column_stack([~np.isfinite(numbers), texts == ""]) & ~blank[:, None]
        if bad.any():
            row, k = divmod(int(bad.argmax()), bad.shape[1])
            raise _bad_cell(source, request, start + row, [*columns, label][k])
        yield numbers[~blank], texts[~blank]
        start, blanks = start + len(blank), blanks + blank.sum()
    if blanks:
        warnings.warn(f"Rows skipped for being empty in every column: {blanks:,}.", stacklevel=2)


def _text(j: int) -> str:
    return f"nfc_normalize(trim(CAST(#{j + 1} AS VARCHAR)))"


def _number(j: int, request: Request) -> str:
    # Swapping the two marks makes 1.234 an error under a decimal comma: it may mean a thousand.
    cell = f"translate(#{j + 1}, ',.', '.,')" if request.decimal == "," else f"#{j + 1}"
    return f"TRY_CAST({cell} AS DOUBLE)"


def _is_blank(source: Source) -> str:
    """Spreadsheets write an empty line as separators alone. Elsewhere its values are missing."""
    count = len(source.names)
    if count == 1 or not source.is_text:
        return "false"
    cells = ", ".join(f"nullif(trim(#{j + 1}), '')" for j in range(count))
    return f"coalesce({cells}) IS NULL"


def _bad_cell(source: Source, request: Request, row: int, j: Any) -> ValueError:
    [(text,)] = source.scan.select(_text(j), f"LIMIT 1 OFFSET {row}").fetchall()
    name = source.names[j]
    where = f"Column {name!r}, row {row + 1} of the data"
    if not text:
        return ValueError(f"{where}: the value is missing. Fill it in or remove the row.")
    if folded(name) in map(folded, request.target):
        fix = "Text labels need a classifier."
    else:
        fix = "Write it as a plain number, or leave the column out of the fit with --ignore."
    return source.error(f"{where}: {listing([text])} is not a finite number. {fix}")


def _matrix(file: IO[bytes], n: int, source: Source) -> Array:
    size = file.tell()
    if size == 0:
        raise source.error("The table has no rows.")
    file.flush()
    X = np.memmap(file, np.float64, "r").reshape(-1, n)  # The map outlives the file's handle.
    return np.array(X) if size <= IN_MEMORY else X
